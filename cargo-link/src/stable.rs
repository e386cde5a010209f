//! `--stable-from`: the earlier image, and the figures of an update.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::Metadata;
use clap::{Arg, value_parser};
use firmld_analysis::names::{grouped, size};
use firmld_analysis::report::Update;

/// The flag.
pub fn argument() -> Arg {
    Arg::new("stable-from")
        .long("stable-from")
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help("Keep what has not changed at its address in this earlier ELF file")
        .help_heading(crate::options::HEADING)
}

/// firmld's argument, which names a copy, since the build may remove the original before it links.
/// The copy is named after its contents, so that another image makes Cargo link again.
pub fn link_argument(earlier: &Path, metadata: &Metadata) -> Result<String> {
    let bytes = fs::read(earlier).with_context(|| format!("cannot read {}", earlier.display()))?;
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    let folder = metadata.target_directory.join("stable-from");
    let copy = folder.join(format!("{:016x}.elf", hasher.finish()));
    let write = || {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        fs::write(&copy, bytes)
    };
    write().with_context(|| format!("cannot write {copy}"))?;
    Ok(format!("--stable-from={copy}"))
}

/// The line under the table of regions.
pub fn describe(update: Update) -> String {
    format!(
        "  update: {} of {} bytes and {} of {} erase pages differ; holes take {} of flash and {} of RAM\n",
        grouped(update.changed_bytes),
        grouped(update.bytes),
        grouped(update.changed_pages),
        grouped(update.pages),
        size(update.flash_holes),
        size(update.ram_holes),
    )
}
