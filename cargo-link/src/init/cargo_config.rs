//! The settings in `.cargo/config.toml` that make Cargo itself call firmld.

use anyhow::{Result, ensure};
use toml_edit::{Array, Value};

use super::document::{Change, Document};
use crate::config::Config;
use crate::run::BOOT_RUNNER;
use crate::setup::Setup;
use crate::wrapper::Linker;

/// The `.cargo/config.toml` of one folder, as it concerns one target.
pub struct ConfigFile<'a> {
    file: Document,
    /// The configuration in that folder, with what it inherits.
    config: &'a Config,
    target: &'a str,
}

/// The linker that plain Cargo calls.
pub fn linker(config: &Config, target: &str) -> Result<Linker> {
    let flags = config.rustflags(target)?;
    let configured = config.linker(target)?.map(|path| path.display().to_string());
    Ok(Linker::configured(codegen(&flags, "linker=").or(configured.as_deref()), codegen(&flags, "linker-flavor=")))
}

/// The value of the last `-C` option that starts with `name`.
fn codegen<'a>(flags: &'a [String], name: &str) -> Option<&'a str> {
    flags.iter().rev().find_map(|flag| flag.trim_start_matches("-C").strip_prefix(name))
}

impl<'a> ConfigFile<'a> {
    /// Reads the file in the configuration's folder, or starts it.
    pub fn open(config: &'a Config, target: &'a str) -> Result<Self> {
        // Cargo prefers the old name.
        let old_name = config.folder.join(".cargo/config");
        let path = if old_name.exists() { old_name } else { config.folder.join(".cargo/config.toml") };
        Ok(Self { file: Document::open(&path)?, config, target })
    }

    /// Makes the target the default.
    pub fn set_target(&mut self) -> Result<()> {
        self.file.set(&["build"], "target", self.target)
    }

    /// Puts firmld in the place of the configured linker, with the flags that make it do the same.
    pub fn set_linker(&mut self, setup: &Setup) -> Result<()> {
        let (linker, inherited) = (linker(self.config, self.target)?, self.config.rustflags(self.target)?);
        ensure!(
            !matches!(linker, Linker::Gcc | Linker::Clang),
            "this package links through a C compiler, whose arguments firmld does not take\n\
             help: `cargo link` builds it as it is; or remove the compiler and its arguments, and run this again"
        );
        self.file.set(&["target", self.target], "linker", "firmld")?;
        if linker == Linker::FlipLink && setup.options.stack_guard != Some(false) {
            self.add_flag("-Clink-arg=--stack-guard")?;
        }
        if linker == Linker::GnuLd && codegen(&inherited, "linker-flavor=").is_none() {
            self.add_flag("-Clinker-flavor=ld")?;
        }
        // A linker among the flags overrides the key, and the last one counts.
        if codegen(&inherited, "linker=").is_some_and(|name| name != "firmld") {
            self.add_flag("-Clinker=firmld")?;
        }
        Ok(())
    }

    /// Sets a runner, if there is none.
    pub fn set_runner(&mut self, setup: &Setup) -> Result<()> {
        if self.config.runner(self.target)?.is_some() {
            return Ok(());
        }
        let probed = setup.board.as_ref().filter(|board| board.qemu.is_none()).and_then(|board| board.chip.as_ref());
        let runner = probed.map_or(BOOT_RUNNER.join(" "), |chip| format!("probe-rs run --chip {chip}"));
        self.file.set(&["target", self.target], "runner", runner)
    }

    /// Removes the rustflags that the build script's `arguments` replace, since they would reach other packages too.
    pub fn remove_arguments(&mut self, arguments: &[String]) {
        let is_replaced = |old: &str| {
            let choice = ["--board=", "--partition="].into_iter().find(|option| old.starts_with(option));
            arguments.iter().any(|new| new == old || choice.is_some_and(|option| new.starts_with(option)))
        };
        for table in [&["build"][..], &["target", self.target]] {
            let Some(flags) = self.file.array(table, "rustflags") else { continue };
            // Earlier releases always wrote a board. Without one, the flags are the user's.
            if !flags.iter().filter_map(Value::as_str).any(|flag| flag.starts_with("-Clink-arg=--board=")) {
                continue;
            }
            for index in (0..flags.len()).rev() {
                let flag = flags.get(index).and_then(Value::as_str);
                if flag.and_then(|flag| flag.strip_prefix("-Clink-arg=")).is_some_and(is_replaced) {
                    remove(flags, index);
                }
            }
        }
    }

    /// The outcome of the edits.
    pub fn change(self) -> Change {
        self.file.change()
    }

    fn add_flag(&mut self, flag: &str) -> Result<()> {
        // Flags for a target would hide those under `[build]`.
        let own = ["target", self.target];
        let shared = self.file.get(&own, "rustflags").is_none() && self.config.uses_build_rustflags(self.target)?;
        let table: &[&str] = if shared { &["build"] } else { &own };
        if self.file.array(table, "rustflags").is_none() {
            let line = self.file.get(table, "rustflags").and_then(|value| value.as_str()).unwrap_or("");
            let words = Array::from_iter(line.split_whitespace());
            self.file.set(table, "rustflags", words)?;
        }
        self.file.array(table, "rustflags").into_iter().for_each(|flags| append(flags, flag));
        Ok(())
    }
}

/// The library stores the comments that stand before a flag with it, and those have to stay.
fn remove(flags: &mut Array, index: usize) {
    let before = |value: &Value| value.decor().prefix().and_then(|text| text.as_str()).unwrap_or("").to_owned();
    let removed = before(&flags.remove(index));
    let comments = removed.rsplit_once('\n').map_or("", |(comments, _)| comments);
    let joined = |rest: &str| {
        if comments.is_empty() || rest.contains('\n') { format!("{comments}{rest}") } else { removed.clone() }
    };
    match flags.get_mut(index) {
        Some(next) => {
            let prefix = joined(&before(next));
            next.decor_mut().set_prefix(prefix);
        }
        None => flags.set_trailing(joined(flags.trailing().as_str().unwrap_or(""))),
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
