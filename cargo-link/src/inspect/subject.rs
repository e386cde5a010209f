//! What a command looks at: a report, and the ELF that goes with it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use firmld_analysis::debug::{DebugInfo, Sections};
use firmld_analysis::report::Report;
use firmld_analysis::stack::{self, Analysis, Declarations};
use firmld_analysis::{instances, sources};
use object::{Object, ObjectSection};

use crate::terminal;

/// A link's report, and what else is known of that link.
#[derive(Default)]
pub struct Subject {
    /// The report.
    pub report: Report,
    /// The ELF. A failed link has none, and a report may have outlived its own.
    pub elf: Option<PathBuf>,
    /// What the user has declared about the stack.
    pub declarations: Declarations,
    /// Whether it comes from a package's build, whose manifest takes such declarations.
    pub has_manifest: bool,
    /// Why some or all of the flash could not be billed to its source.
    pub source_caveat: Option<String>,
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
            return Ok(Self { report, elf: Some(path.to_owned()), ..Self::default() });
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        if !json.trim_ascii_start().starts_with(b"{") {
            bail!("it is neither an ELF nor a report\nhelp: a link with `--report=FILE` writes a report");
        }
        let report = Report::from_json(json).map_err(|error| anyhow!(error))?;
        // A build runs the linker in its own folder, and the report is often read from another.
        let beside = path.with_file_name(report.image.file_name().unwrap_or_default());
        let elf = [report.image.clone(), beside].into_iter().find(|image| image.is_file());
        Ok(Self { elf, report, ..Self::default() })
    }

    /// Adds the names that only debug information has, and with `by_source` the flash of each source.
    pub(super) fn read_debug_information(&mut self, by_source: bool) -> Result<()> {
        let bytes = self.own_elf();
        let read = |bytes| Sections::of(&object::File::parse(bytes)?);
        let sections = bytes.as_deref().ok().map(read).transpose();
        let sections = sections.with_context(|| format!("cannot read the DWARF of {}", self.report.image.display()))?;
        let debug = sections.as_ref().map(DebugInfo::read).unwrap_or_default();
        instances::name(&mut self.report, &debug);
        instances::mark_namesakes(&mut self.report);
        // A stored report may have its sources already, and no ELF any more.
        if by_source && self.report.sources.is_empty() {
            self.report.sources = sources::attribute(&self.report, &debug);
            self.report.generics = instances::generics(&self.report);
            self.source_caveat = match (&bytes, debug.unreadable_units) {
                (Err(error), _) => Some(format!("There is no debug information: {error}.")),
                _ if debug.is_empty() => Some("The ELF has no debug information. Compile it with that on.".to_owned()),
                (_, 0) => None,
                (_, count) => Some(format!("The debug information of {count} compile units could not be read.")),
            };
        }
        Ok(())
    }

    /// Analyses the depth of the stack.
    pub fn stack(&self) -> Result<Analysis> {
        let analyse = || stack::analyse(&self.own_elf()?, &self.report, &self.declarations);
        analyse().with_context(|| format!("cannot analyse the stack of {}", terminal::relative(&self.report.image)))
    }

    /// The ELF's bytes, unless another link has replaced them.
    fn own_elf(&self) -> Result<Vec<u8>> {
        let path =
            self.elf.as_ref().with_context(|| format!("{} is missing", terminal::relative(&self.report.image)))?;
        let bytes = fs::read(path)?;
        let file = object::File::parse(&*bytes)?;
        let extents: Vec<_> = file.sections().map(|section| (section.address(), section.size())).collect();
        let mut code = self.report.sections.iter().filter(|section| section.executable && section.size != 0);
        let is_same = code.all(|section| extents.contains(&(section.address, section.size)));
        ensure!(is_same, "{} is from another link than the report", terminal::relative(path));
        Ok(bytes)
    }
}
