//! The few settings that `cargo link` needs from Cargo's configuration and manifests.

mod layers;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anstream::ColorChoice;
use anyhow::{Context, Result, ensure};
use cargo_metadata::cargo_platform::{Cfg, Platform};
use cargo_metadata::{Metadata, MetadataCommand};
use toml::Value;

use self::layers::Layers;
use crate::flags::CargoFlags;

/// Cargo's configuration.
pub struct Config {
    /// The working folder in which it applies.
    pub folder: PathBuf,
    layers: Layers,
}

impl Config {
    /// Reads the configuration that applies in the current folder.
    pub fn load(flags: &CargoFlags) -> Result<Self> {
        Self::load_in(&env::current_dir()?, flags)
    }

    /// Reads the configuration that applies in a folder.
    pub fn load_in(folder: &Path, flags: &CargoFlags) -> Result<Self> {
        Ok(Self { folder: folder.to_owned(), layers: Layers::load(folder, &Vec::from_iter(flags.values("config")))? })
    }

    /// When to use colour.
    pub fn color(&self, flags: &CargoFlags) -> ColorChoice {
        let stored = self.layers.value(&["term", "color"]);
        match flags.values("color").last().or_else(|| stored.as_ref()?.0.as_str()) {
            Some("always") => ColorChoice::Always,
            Some("never") => ColorChoice::Never,
            _ => ColorChoice::Auto,
        }
    }

    /// The project's own wrapper of rustc, such as sccache.
    pub fn rustc_wrapper(&self) -> Option<PathBuf> {
        self.tool("RUSTC_WRAPPER", "rustc-wrapper").filter(|path| !path.as_os_str().is_empty())
    }

    /// The compiler.
    pub fn rustc(&self) -> Command {
        Command::new(self.tool("RUSTC", "rustc").unwrap_or_else(|| "rustc".into()))
    }

    fn tool(&self, variable: &str, key: &str) -> Option<PathBuf> {
        let configured =
            || self.layers.value(&["build", key]).and_then(|(name, root)| Some(program(name.as_str()?, root)));
        env::var_os(variable).map(PathBuf::from).or_else(configured)
    }

    /// The default target, if there is just one.
    pub fn target(&self) -> Option<String> {
        match self.layers.value(&["build", "target"])?.0 {
            Value::String(target) => Some(target),
            list => list.try_into().ok().map(|[target]: [String; 1]| target),
        }
    }

    /// Whether there is any default target.
    pub fn has_target(&self) -> bool {
        self.layers.value(&["build", "target"]).is_some()
    }

    /// A board's target, or its soft-float twin if the project has chosen that.
    pub fn target_for_board(&self, target: &str) -> String {
        self.target().filter(|own| target.strip_suffix("hf") == Some(own)).unwrap_or_else(|| target.to_owned())
    }

    /// The `linker` of a target.
    pub fn linker(&self, triple: &str) -> Result<Option<PathBuf>> {
        Ok(self.of_target(triple, "linker")?.and_then(|(name, root)| Some(program(name.as_str()?, root))))
    }

    /// The rustflags of a target. Of their three kinds of sources, only the first that has any counts.
    pub fn rustflags(&self, triple: &str) -> Result<Vec<String>> {
        let tables = self.tables(triple, "rustflags")?;
        Ok(self.own_rustflags(&tables).unwrap_or_else(|| self.list(&["build", "rustflags"])))
    }

    /// Whether a target's rustflags are those under `[build]`.
    pub fn uses_build_rustflags(&self, triple: &str) -> Result<bool> {
        let own = self.own_rustflags(&self.tables(triple, "rustflags")?);
        Ok(own.is_none() && self.layers.value(&["build", "rustflags"]).is_some())
    }

    fn own_rustflags(&self, tables: &[String]) -> Option<Vec<String>> {
        let encoded = env::var("CARGO_ENCODED_RUSTFLAGS").ok();
        let encoded = encoded.map(|flags| flags.split_terminator('\x1f').map(str::to_owned).collect());
        let configured = tables.iter().flat_map(|table| self.list(&["target", table, "rustflags"]));
        (encoded.or_else(|| env::var("RUSTFLAGS").ok().map(|flags| words(&flags.into()))))
            .or_else(|| Some(Vec::from_iter(configured)).filter(|flags| !flags.is_empty()))
    }

    /// The lists of all sources add up, with the one that counts most last.
    fn list(&self, key: &[&str]) -> Vec<String> {
        self.layers.values(key).iter().rev().flat_map(|(value, _)| words(value)).collect()
    }

    /// The command that `cargo run` would give an executable for this target to.
    pub fn runner(&self, triple: &str) -> Result<Option<Command>> {
        let Some((line, root)) = self.of_target(triple, "runner")? else { return Ok(None) };
        let line = words(&line);
        let (name, arguments) = line.split_first().context("the configured `runner` is empty")?;
        let mut runner = Command::new(program(name, root));
        runner.args(arguments);
        for name in self.layers.keys("env") {
            let Some((setting, root)) = self.layers.value(&["env", &name]) else { continue };
            let is_set = |key| setting.get(key) == Some(&Value::Boolean(true));
            let text = setting.get("value").unwrap_or(&setting).as_str().unwrap_or_default();
            if is_set("force") || env::var_os(&name).is_none() {
                runner.env(&name, if is_set("relative") { root.join(text) } else { text.into() });
            }
        }
        Ok(Some(runner))
    }

    fn of_target(&self, triple: &str, key: &str) -> Result<Option<(Value, &Path)>> {
        Ok(self.tables(triple, key)?.iter().find_map(|table| self.layers.value(&["target", table, key])))
    }

    /// The tables under `[target]` that may give a target this key: its own, then each `cfg(...)` that holds.
    fn tables(&self, triple: &str, key: &str) -> Result<Vec<String>> {
        let mut tables = self.layers.keys("target");
        tables.retain(|table| table.starts_with("cfg(") && self.layers.value(&["target", table, key]).is_some());
        if !tables.is_empty() {
            let flags = self.own_rustflags(&[triple.to_owned()]).unwrap_or_else(|| self.list(&["build", "rustflags"]));
            let answer = self.rustc().args(["--print", "cfg", "--target", triple]).args(flags).output();
            let answer = answer.context("cannot start rustc")?;
            ensure!(answer.status.success(), "{}", String::from_utf8_lossy(&answer.stderr).trim_end());
            let facts = str::from_utf8(&answer.stdout)?.lines().map(str::parse).collect::<Result<Vec<Cfg>, _>>()?;
            tables.retain(|table| table.parse::<Platform>().is_ok_and(|platform| platform.matches(triple, &facts)));
        }
        tables.insert(0, triple.to_owned());
        Ok(tables)
    }
}

/// A list, or a line of words.
fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(line) => line.split_whitespace().map(str::to_owned).collect(),
        list => list.clone().try_into().unwrap_or_default(),
    }
}

/// A bare name is looked up in `PATH`.
fn program(name: &str, root: &Path) -> PathBuf {
    if name.contains(std::path::is_separator) { root.join(name) } else { name.into() }
}

/// Describes the workspace's own packages.
pub fn metadata(flags: &CargoFlags) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    command.no_deps();
    command.other_options(flags.spell(|name| matches!(name, "manifest-path" | "config" | "Z")));
    if let Some(folder) = flags.values("target-dir").last() {
        command.env("CARGO_TARGET_DIR", folder);
    }
    Ok(command.exec()?)
}
