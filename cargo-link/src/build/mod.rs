//! Runs `cargo build` so that firmld links its firmware.
//!
//! An executable that `cargo build` linked looks fresh to Cargo. It gives itself away by coming
//! without a record, and is then deleted and made again in a second, quiet pass.

mod discard;
mod pass;

use std::borrow::Cow;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use cargo_metadata::{Artifact, Metadata, PackageId, Target, TargetKind};

use self::pass::Pass;
use crate::config::Config;
use crate::flags::CargoFlags;
use crate::record::{Record, Settings};
use crate::setup::Setups;
use crate::terminal;

/// The outcome of a build.
pub struct Build {
    /// How Cargo ended.
    pub status: ExitStatus,
    /// The executables that firmld linked, now or earlier, ordered by path.
    pub images: Vec<Executable>,
    /// The links that failed late enough to have a report.
    pub failures: Vec<Link>,
    /// Everything that Cargo compiled or found fresh.
    pub artifacts: Vec<Artifact>,
}

/// A firmware executable.
pub struct Executable {
    /// Where Cargo put it.
    pub path: PathBuf,
    /// The Cargo.toml of its package.
    pub manifest: PathBuf,
    /// The summary of its link.
    pub record: Record,
}

impl Executable {
    /// The name of its file.
    pub fn name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }
}

/// A link, and what it was for.
pub struct Link {
    /// The binary, example or test.
    pub unit: Unit,
    /// The summary.
    pub record: Record,
}

/// One of a package's Cargo targets.
#[derive(PartialEq)]
pub struct Unit {
    package: PackageId,
    kind: Vec<TargetKind>,
    /// Its name in the manifest.
    pub name: String,
}

impl Unit {
    fn new(package: PackageId, target: Target) -> Self {
        Self { package, kind: target.kind, name: target.name }
    }
}

/// Builds what the flags select.
pub fn build(flags: &CargoFlags, config: &Config, metadata: &Metadata, setups: &Setups) -> Result<Build> {
    let settings = Settings::new(config.rustc_wrapper())?;
    let mut outcome = pass::run(Pass::First, &config.folder, flags, &settings, setups)?;
    if outcome.needs_relink() {
        for outdated in &outcome.outdated {
            if !flags.has("quiet") {
                terminal::status("Relinking", format_args!("{} with firmld", outdated.name));
            }
            discard::discard(outdated, metadata)?;
        }
        outcome = pass::run(Pass::Relink, &config.folder, flags, &settings, setups)?;
    }
    if outcome.needs_relink() {
        bail!(
            "Cargo did not link {} with firmld\nhelp: `cargo clean` makes it start afresh",
            terminal::relative(&outcome.outdated[0].path)
        );
    }
    let mut build = outcome.build;
    build.images.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(build)
}
