//! What the subcommand and the wrapper of rustc tell each other, through Cargo.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result};
use firmld_analysis::report::{RegionUse, Update};
use serde::{Deserialize, Serialize};

/// How to link. Executables depend on its text, so any change to it links them again.
#[derive(Deserialize, Serialize)]
pub struct Settings {
    /// The linker.
    pub firmld: FileVersion,
    /// This program.
    pub cargo_link: FileVersion,
    /// The project's own wrapper of rustc.
    pub inner_wrapper: Option<PathBuf>,
}

impl Settings {
    /// The environment variable that carries the settings as JSON.
    pub const VARIABLE: &str = "CARGO_LINK_SETTINGS";

    /// Settings for the firmld that is installed beside this program.
    pub fn new(inner_wrapper: Option<PathBuf>) -> Result<Self> {
        let this = env::current_exe().context("cannot find the path of cargo-link")?;
        let firmld = this.with_file_name(format!("firmld{}", env::consts::EXE_SUFFIX));
        Ok(Self {
            firmld: FileVersion::of(&firmld).context("firmld must be installed beside cargo-link")?,
            cargo_link: FileVersion::of(&this)?,
            inner_wrapper,
        })
    }

    /// The settings of the `cargo link` that this process runs under, if any.
    pub fn from_environment() -> Result<Option<Self>> {
        let parse = |text: String| serde_json::from_str(&text);
        let settings = env::var(Self::VARIABLE).ok().map(parse).transpose();
        settings.with_context(|| format!("{} is malformed", Self::VARIABLE))
    }
}

/// How to link one package. Its executables depend on this text too.
#[derive(Default, Deserialize, Serialize)]
pub struct Request {
    /// Further arguments for firmld.
    pub arguments: Vec<String>,
    /// The board's files and the key's, so that an edit changes the text.
    pub board_files: Vec<FileVersion>,
    /// Whether the manifest says `stack-guard = false`.
    pub refuses_stack_guard: bool,
    /// Whether the image has TrustZone's gateways, and so writes an import library.
    pub has_gateways: bool,
    /// A hash of each import library among the arguments, so that a change to one changes the text.
    pub import_libraries: Vec<u64>,
}

impl Request {
    /// The environment variable in which the lines that `cargo link init` adds to a build script list their arguments,
    /// with tabs between them. A request takes their place, so that none is stale or given twice.
    pub const REPLACED: &str = "CARGO_LINK_REPLACED";

    /// The environment variable that carries a package's request as JSON. Shells drop a name with a hyphen.
    pub fn variable(package: &str) -> String {
        package.bytes().fold("CARGO_LINK_PACKAGE_".to_owned(), |name, byte| format!("{name}{byte:02X}"))
    }
}

/// A file as it was at one moment.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct FileVersion {
    /// Where it is.
    pub path: PathBuf,
    length: u64,
    modified: SystemTime,
}

impl FileVersion {
    /// The file as it is now.
    pub fn of(path: &Path) -> Result<Self> {
        let facts = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: std::path::absolute(path)?, length: facts.len(), modified: facts.modified()? })
    }

    /// Whether the file is still the same.
    pub fn is_current(&self) -> bool {
        Self::of(&self.path).is_ok_and(|now| now == *self)
    }
}

/// The summary of one link.
#[derive(Deserialize, Serialize)]
pub struct Record {
    /// The target's name.
    pub triple: String,
    /// Whether the crate was compiled as a test.
    pub test: bool,
    /// The memory regions.
    pub regions: Vec<RegionUse>,
    /// The whole report.
    pub report: FileVersion,
    /// The import library that the link wrote.
    pub import_library: Option<FileVersion>,
    /// How the image differs from an earlier one.
    pub update: Option<Update>,
    /// The scripts that were read.
    pub scripts: Vec<FileVersion>,
    /// Rendered warnings.
    pub warnings: Vec<String>,
}

/// A record as a line of rustc's JSON output.
///
/// Cargo hands on any JSON that the compiler prints, stores it with the executable's fingerprint,
/// and repeats it for as long as the executable is fresh. A record therefore lives exactly as long
/// as the link that it describes.
#[derive(Deserialize, Serialize)]
pub struct RecordMessage {
    /// The record, under a key that no message of rustc's has.
    pub firmld: Record,
}
