//! Hands a build's executables to the commands that explain an image, and holds them against their budgets.

pub mod base;
pub mod budget;
pub mod need;

use std::collections::BTreeSet;

use anyhow::Result;
use cargo_metadata::Artifact;
use firmld_analysis::commands::Commands;
use firmld_analysis::report::Report;
use firmld_front::inspect::Subject;

use crate::build::{Build, Executable, Link};
use crate::record::Record;
use crate::setup::Setups;
use crate::{run, terminal};

/// The one executable of a build, or the link that failed it, which is when a report helps most.
pub fn only_subject(build: &Build, setups: &Setups) -> Result<Subject> {
    match &build.failures[..] {
        [link, ..] if !build.status.success() => of_failure(build, link),
        _ => of_image(build, run::only_image(&build.images)?, setups),
    }
}

fn of_failure(build: &Build, link: &Link) -> Result<Subject> {
    let image = format!("{} (not linked)", link.unit.name).into();
    Ok(Subject { report: Report { image, ..report_of(build, &link.record)? }, ..Subject::default() })
}

fn of_image(build: &Build, image: &Executable, setups: &Setups) -> Result<Subject> {
    Ok(Subject {
        report: Report { image: terminal::relative(&image.path).into(), ..report_of(build, &image.record)? },
        elf: Some(image.path.clone()),
        declarations: need::declarations(setups.of(&image.manifest)),
        has_manifest: true,
        source_caveat: None,
    })
}

/// The commands that ask about one executable of the build that these flags make.
pub fn commands(flags: &[String], build: &Build, image: &Executable) -> Commands {
    let choice = (build.images.len() > 1).then(|| image.unit.flag());
    let chooses_targets = |flag: &&String| {
        let name = flag.trim_start_matches('-').split('=').next().unwrap_or_default();
        choice.is_some() && crate::flags::TARGETS.contains(&name)
    };
    Commands::of_build(flags.iter().filter(|flag| !chooses_targets(flag)).cloned().chain(choice.clone()).collect())
}

/// A link's report, with the versions that only Cargo knows.
fn report_of(build: &Build, record: &Record) -> Result<Report> {
    let mut report = Subject::open(&record.report.path)?.report;
    // Build scripts and macros may use other versions of the same crates.
    let is_for_target = |artifact: &&Artifact| {
        artifact.filenames.iter().any(|file| file.ancestors().skip(2).take(2).any(|up| up.ends_with(&record.triple)))
    };
    let artifacts: Vec<_> = build.artifacts.iter().filter(is_for_target).collect();
    for owner in &mut report.owners {
        let own = artifacts.iter().filter(|artifact| owner.is_named(&artifact.target.name));
        // A package's id ends in `#VERSION` or `#NAME@VERSION`.
        let versions: BTreeSet<_> = own.filter_map(|own| own.package_id.repr.rsplit(['#', '@']).next()).collect();
        owner.version = (!versions.is_empty()).then(|| Vec::from_iter(versions).join(", "));
    }
    Ok(report)
}
