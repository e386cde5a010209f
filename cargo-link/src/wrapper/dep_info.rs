//! Adds to the list of dependencies that rustc writes for Cargo.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::record::FileVersion;

/// Makes an executable depend on its scripts and on these environment variables.
///
/// A plain `cargo build` lacks the variables, so it links again with its own linker.
pub fn amend(path: &Path, scripts: &[FileVersion], variables: &[&str]) -> Result<()> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    // Cargo reads the first rule only.
    let (rule, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let scripts: String =
        scripts.iter().map(|script| format!(" {}", script.path.to_string_lossy().replace(' ', "\\ "))).collect();
    let mut amended = format!("{rule}{scripts}\n{rest}\n");
    for name in variables {
        let value = env::var(name).map_or(String::new(), |value| format!("={}", value.replace('\\', "\\\\")));
        amended += &format!("# env-dep:{name}{value}\n");
    }
    fs::write(path, amended).with_context(|| format!("cannot write {}", path.display()))
}
