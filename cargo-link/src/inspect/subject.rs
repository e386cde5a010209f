//! What a command looks at: a build, a report or an ELF.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use firmld_linker::account::Report;

use crate::build::Build;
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
        let report = Report::from_json(&bytes).map_err(|error| anyhow!("cannot open {name}: {error}"))?;
        Ok(Self { elf: Some(report.image.clone()).filter(|image| image.is_file()), report })
    }

    /// The one executable of a build, or the link that failed it, which is when a report helps most.
    pub fn of_build(build: &Build) -> Result<Self> {
        if let [link, ..] = &build.failures[..] {
            return Self::of_link(&link.record, None);
        }
        let image = run::only_image(&build.images)?;
        Self::of_link(&image.record, Some(&image.path))
    }

    fn of_link(record: &Record, elf: Option<&Path>) -> Result<Self> {
        let mut report = Self::open(&record.report.path)?.report;
        report.image = elf.map_or(report.image, |elf| terminal::relative(elf).into());
        Ok(Self { report, elf: elf.map(Path::to_owned) })
    }
}
