//! What a command looks at: a build, a report or an ELF.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cargo_metadata::Artifact;
use firmld_analysis::report::Report;

use crate::build::{Build, Executable};
use crate::record::Record;
use crate::{run, terminal};

/// A link's report, and the ELF that goes with it.
pub struct Subject {
    /// The report.
    pub report: Report,
    /// The ELF. A failed link has none, and a report may have outlived its own.
    pub elf: Option<PathBuf>,
}

impl Subject {
    /// Opens a report or an ELF.
    pub fn open(path: &Path) -> Result<Self> {
        let name = terminal::relative(path);
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        Self::parse(path, &bytes).with_context(|| format!("cannot open {name}"))
    }

    fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        if bytes.starts_with(&object::elf::ELFMAG) {
            let report = Report { image: path.to_owned(), ..firmld_analysis::elf::report(bytes)? };
            return Ok(Self { report, elf: Some(path.to_owned()) });
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if !json.trim_ascii_start().starts_with(b"{") {
            bail!("it is neither an ELF nor a report\nhelp: `firmld --report=FILE` writes a report");
        }
        let report = Report::from_json(json).map_err(|error| anyhow!(error))?;
        Ok(Self { elf: Some(report.image.clone()).filter(|image| image.is_file()), report })
    }

    /// The one executable of a build, or the link that failed it, which is when a report helps most.
    pub fn of_build(build: &Build) -> Result<Self> {
        match &build.failures[..] {
            [link, ..] if !build.status.success() => {
                let image = format!("{} (not linked)", link.unit.name).into();
                Ok(Self { report: Report { image, ..report_of(build, &link.record)? }, elf: None })
            }
            _ => Self::of_image(build, run::only_image(&build.images)?),
        }
    }

    /// One of a build's executables.
    pub fn of_image(build: &Build, image: &Executable) -> Result<Self> {
        let report = Report { image: terminal::relative(&image.path).into(), ..report_of(build, &image.record)? };
        Ok(Self { report, elf: Some(image.path.clone()) })
    }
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
