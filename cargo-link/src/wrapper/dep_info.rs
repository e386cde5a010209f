//! Adds to the list of dependencies that rustc writes for Cargo.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::record::{FileVersion, Settings};

/// Makes an executable depend on its scripts and on the settings' environment variable.
///
/// A plain `cargo build` lacks the variable, so it links again with its own linker.
pub fn amend(path: &Path, scripts: &[FileVersion], settings: &str) -> Result<()> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // Cargo reads the first rule only.
    let (rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let scripts: String =
        scripts.iter().map(|script| format!(" {}", script.path.to_string_lossy().replace(' ', "\\ "))).collect();
    let settings = settings.replace('\\', "\\\\");
    let amended = format!("{rule}{scripts}\n{rest}\n# env-dep:{}={settings}\n", Settings::VARIABLE);
    fs::write(path, amended).with_context(|| format!("cannot write {}", path.display()))
}
