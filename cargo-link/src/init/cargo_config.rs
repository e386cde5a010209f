//! The settings in `.cargo/config.toml` that make Cargo itself call firmld.

use std::path::Path;

use anyhow::{Result, ensure};
use toml_edit::{Array, Value};

use super::document::{Change, Document};
use crate::config::Config;
use crate::run::BOOT_RUNNER;
use crate::setup::Setup;
use crate::wrapper::Linker;

/// Sets the target, the linker and its `arguments`, and a runner if there is none.
pub fn edit(folder: &Path, config: &Config, target: &str, setup: &Setup, arguments: &[String]) -> Result<Change> {
    // Cargo prefers the old name.
    let old_name = folder.join(".cargo/config");
    let mut file = Document::open(&if old_name.exists() { old_name } else { folder.join(".cargo/config.toml") })?;
    let table = ["target", target];

    let inherited = config.rustflags(target)?;
    let flag = |name| inherited.iter().rev().find_map(|flag| flag.trim_start_matches("-C").strip_prefix(name));
    let configured = config.linker(target)?.map(|path| path.display().to_string());
    let linker = Linker::configured(flag("linker=").or(configured.as_deref()), flag("linker-flavor="));
    ensure!(
        !matches!(linker, Linker::Gcc | Linker::Clang),
        "this package links through a C compiler, whose arguments firmld does not take\n\
         help: `cargo link` builds it as it is; or remove the compiler and its arguments, and run this again"
    );
    file.set(&["build"], "target", target)?;
    file.set(&table, "linker", "firmld")?;

    // Flags for a target would hide those under `[build]`.
    let shared = file.get(&table, "rustflags").is_none() && config.uses_build_rustflags(target)?;
    let owner: &[&str] = if shared { &["build"] } else { &table };
    if file.array(owner, "rustflags").is_none() {
        let line = file.get(owner, "rustflags").and_then(|value| value.as_str()).unwrap_or("");
        let words = Array::from_iter(line.split_whitespace());
        file.set(owner, "rustflags", words)?;
    }
    if let Some(flags) = file.array(owner, "rustflags") {
        add_arguments(flags, arguments);
        // A linker among the flags overrides the key, and the last one counts.
        if flag("linker=").is_some_and(|name| name != "firmld") {
            append(flags, "-Clinker=firmld");
        }
    }

    if config.runner(target)?.is_none() {
        let probed = setup.board.as_ref().filter(|board| board.qemu.is_none()).and_then(|board| board.chip.as_ref());
        let runner = probed.map_or(BOOT_RUNNER.join(" "), |chip| format!("probe-rs run --chip {chip}"));
        file.set(&table, "runner", runner)?;
    }
    Ok(file.change())
}

/// Adds the linker's arguments that are missing. A board or partition takes the place of an earlier one.
fn add_arguments(flags: &mut Array, arguments: &[String]) {
    let link_argument =
        |flag: &Value| Some(flag.as_str()?.trim_start_matches("-C").strip_prefix("link-arg=")?.to_owned());
    let old: Vec<_> = flags.iter().map(link_argument).collect();
    for argument in arguments.iter().filter(|&argument| !old.contains(&Some(argument.clone()))) {
        let option = ["--board=", "--partition="].into_iter().find(|option| argument.starts_with(option));
        let earlier =
            old.iter().position(|old| old.as_ref().zip(option).is_some_and(|(old, new)| old.starts_with(new)));
        match earlier {
            Some(index) => {
                let joined = flags.get(index).and_then(Value::as_str).is_some_and(|flag| flag.starts_with("-C"));
                flags.replace(index, format!("{}link-arg={argument}", if joined { "-C" } else { "" }));
            }
            None => append(flags, &format!("-Clink-arg={argument}")),
        }
    }
}

/// In a list of several lines, the flag gets a line of its own, after the comments that end the list.
fn append(flags: &mut Array, flag: &str) {
    let trailing = flags.trailing().as_str().unwrap_or("").to_owned();
    match trailing.rsplit_once('\n') {
        Some((comments, last_line)) => {
            let prefixes = flags.iter().filter_map(|value| value.decor().prefix()?.as_str());
            let indent = prefixes.filter_map(|prefix| Some(prefix.rsplit_once('\n')?.1)).last().unwrap_or("  ");
            let value = Value::from(flag).decorated(format!("{comments}\n{indent}"), "");
            flags.push_formatted(value);
            flags.set_trailing(format!("\n{last_line}"));
        }
        None => flags.push(flag),
    }
}
