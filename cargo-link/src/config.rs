//! The few settings that `cargo link` needs from Cargo's configuration and manifests.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anstream::ColorChoice;
use anyhow::{Context, Result};
use cargo_config2::Color;
use cargo_metadata::{Metadata, MetadataCommand};
use toml::Value;

use crate::flags::CargoFlags;

/// Cargo's configuration.
pub struct Config {
    /// From files and the environment.
    stored: cargo_config2::Config,
    /// From `--config`, which the library leaves out; the last one wins.
    overrides: Vec<Value>,
}

impl Config {
    /// Reads the configuration that applies in the current folder.
    pub fn load(flags: &CargoFlags) -> Result<Self> {
        let read = |given: &str| {
            let text = fs::read_to_string(given).unwrap_or_else(|_| given.to_owned());
            toml::from_str(&text).with_context(|| format!("`--config {given}` is neither TOML nor a file of TOML"))
        };
        Ok(Self {
            stored: cargo_config2::Config::load()?,
            overrides: flags.values("config").map(read).collect::<Result<_>>()?,
        })
    }

    fn overridden(&self, key: &[&str]) -> Option<&Value> {
        let mut roots = self.overrides.iter().rev();
        roots.find_map(|root| key.iter().try_fold(root, |table, part| table.get(part)))
    }

    /// When to use colour.
    pub fn color(&self, flags: &CargoFlags) -> ColorChoice {
        match (flags.values("color").last(), self.stored.term.color) {
            (Some("always"), _) | (None, Some(Color::Always)) => ColorChoice::Always,
            (Some("never"), _) | (None, Some(Color::Never)) => ColorChoice::Never,
            _ => ColorChoice::Auto,
        }
    }

    /// The project's own wrapper of rustc, such as sccache.
    pub fn rustc_wrapper(&self) -> Option<PathBuf> {
        let overridden = self.overridden(&["build", "rustc-wrapper"]).and_then(Value::as_str);
        env::var_os("RUSTC_WRAPPER")
            .map(PathBuf::from)
            .or_else(|| overridden.map(PathBuf::from))
            .or_else(|| self.stored.build.rustc_wrapper.clone())
            .filter(|path| !path.as_os_str().is_empty())
    }

    /// The command that `cargo run` would give an executable for this target to.
    pub fn runner(&self, triple: &str) -> Result<Option<Command>> {
        let mut runner = match self.overridden(&["target", triple, "runner"]) {
            Some(Value::String(line)) => command(line.split_whitespace()),
            Some(Value::Array(words)) => command(words.iter().filter_map(Value::as_str)),
            _ => self.stored.runner(triple)?.map(Command::from),
        };
        if let Some(runner) = &mut runner {
            for (name, setting) in &self.stored.env {
                if setting.force || env::var_os(name).is_none() {
                    runner.env(name, &setting.value);
                }
            }
        }
        Ok(runner)
    }
}

fn command<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Command> {
    let mut command = Command::new(words.next()?);
    command.args(words);
    Some(command)
}

/// Describes the workspace's own packages. This starts Cargo, so an up-to-date build does without.
pub fn metadata(flags: &CargoFlags) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    command.no_deps();
    command.other_options(flags.spell(|name| matches!(name, "manifest-path" | "config" | "Z")));
    if let Some(folder) = flags.values("target-dir").last() {
        command.env("CARGO_TARGET_DIR", folder);
    }
    Ok(command.exec()?)
}
