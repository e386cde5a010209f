//! The report that `--report=FILE` writes as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The version of the report's format.
pub const VERSION: u32 = 1;

/// What one link did.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Report {
    /// The format's version, [`VERSION`].
    pub version: u32,
    /// The memory regions, in the order of their declaration.
    pub regions: Vec<Region>,
    /// Every linker script that was read.
    pub scripts: Vec<PathBuf>,
    /// The link's warnings, rendered for a terminal.
    pub warnings: Vec<String>,
}

/// A memory region and how much of it the image takes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Region {
    /// The region's name.
    pub name: String,
    /// The region's first address.
    pub origin: u64,
    /// The region's size in bytes.
    pub length: u64,
    /// The bytes taken; more than `length` when the region overflows.
    pub used: u64,
}
