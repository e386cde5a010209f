//! The few settings that `cargo link` needs from Cargo's configuration and manifests.

use std::path::{Path, PathBuf};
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
    /// The working folder in which it applies.
    pub folder: PathBuf,
    /// From files and the environment.
    stored: cargo_config2::Config,
    /// From `--config`, which the library leaves out; the last one wins.
    overrides: Vec<Value>,
}

impl Config {
    /// Reads the configuration that applies in the current folder.
    pub fn load(flags: &CargoFlags) -> Result<Self> {
        Self::load_in(&env::current_dir()?, flags)
    }

    /// Reads the configuration that applies in a folder.
    pub fn load_in(folder: &Path, flags: &CargoFlags) -> Result<Self> {
        let read = |given: &str| {
            let text = fs::read_to_string(given).unwrap_or_else(|_| given.to_owned());
            toml::from_str(&text).with_context(|| format!("`--config {given}` is neither TOML nor a file of TOML"))
        };
        Ok(Self {
            folder: folder.to_owned(),
            stored: cargo_config2::Config::load_with_cwd(folder)?,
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

    /// The compiler.
    pub fn rustc(&self) -> Command {
        self.stored.rustc().into()
    }

    /// The default target, if there is just one.
    pub fn target(&self) -> Result<Option<String>> {
        if let Some(target) = self.overridden(&["build", "target"]) {
            return Ok(target.as_str().map(str::to_owned));
        }
        let mut targets = self.stored.build_target_for_cli(None::<&str>)?;
        Ok(targets.pop().filter(|_| targets.is_empty()))
    }

    /// Whether there is any default target.
    pub fn has_target(&self) -> bool {
        self.overridden(&["build", "target"]).is_some() || self.stored.build.target.is_some()
    }

    /// A board's target, or its soft-float twin if the project has chosen that.
    pub fn target_for_board(&self, target: &str) -> Result<String> {
        let twin = self.target()?.filter(|own| target.strip_suffix("hf") == Some(own));
        Ok(twin.unwrap_or_else(|| target.to_owned()))
    }

    /// The `linker` that the files give a target.
    pub fn linker(&self, triple: &str) -> Result<Option<PathBuf>> {
        Ok(self.stored.linker(triple)?)
    }

    /// The rustflags that the files and the environment give a target.
    pub fn rustflags(&self, triple: &str) -> Result<Vec<String>> {
        Ok(self.stored.rustflags(triple)?.unwrap_or_default().flags)
    }

    /// Whether a target's rustflags are those under `[build]`.
    pub fn uses_build_rustflags(&self, triple: &str) -> Result<bool> {
        let own = self.stored.rustflags(triple)?;
        Ok(own.is_some() && own == self.stored.build.rustflags)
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
