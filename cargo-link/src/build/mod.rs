//! Runs `cargo build` so that firmld links its firmware.
//!
//! An executable that `cargo build` linked looks fresh to Cargo. It gives itself away by coming
//! without a record, and is then deleted and made again in a second, quiet pass.

mod discard;
mod pass;
mod secure;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, bail};
use cargo_metadata::{Artifact, Metadata, Package, PackageId, Target, TargetKind};

use self::pass::Pass;
use crate::config::Config;
use crate::flags::CargoFlags;
use crate::record::{Record, Request, Settings};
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
    /// The binary, example or test.
    pub unit: Unit,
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

    /// The flag that selects it.
    pub fn flag(&self) -> String {
        let kind = self.kind.first().map(TargetKind::to_string).unwrap_or_default();
        format!("--{kind}={}", self.name)
    }
}

/// Builds what the flags select.
pub fn build(flags: &CargoFlags, config: &Config, metadata: &Metadata, setups: &Setups) -> Result<Build> {
    let builder = Builder { folder: &config.folder, metadata, settings: Settings::new(config.rustc_wrapper())? };
    if let Some(build) = secure::build(&builder, flags, setups)? {
        return Ok(build);
    }
    let requests = setups.0.iter().map(|(package, setup)| Ok((*package, setup.request()?)));
    builder.run(flags, &requests.collect::<Result<Vec<_>>>()?, true)
}

/// What all runs of Cargo in one build have in common.
struct Builder<'a> {
    folder: &'a Path,
    metadata: &'a Metadata,
    settings: Settings,
}

impl Builder<'_> {
    /// Runs Cargo until firmld has linked every executable. Unless `is_last`, more of the build follows.
    fn run(&self, flags: &CargoFlags, requests: &[(&Package, Request)], is_last: bool) -> Result<Build> {
        let run = |pass| pass::run(pass, self.folder, flags, &self.settings, requests, is_last);
        let mut outcome = run(Pass::First)?;
        if outcome.needs_relink() {
            for outdated in &outcome.outdated {
                if !flags.has("quiet") {
                    terminal::status("Relinking", format_args!("{} with firmld", outdated.name));
                }
                discard::discard(outdated, self.metadata)?;
            }
            outcome = run(Pass::Relink)?;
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
}
