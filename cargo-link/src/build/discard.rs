//! Makes Cargo link an executable again, and nothing else.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use cargo_metadata::Metadata;

/// An executable that Cargo takes for fresh, but that another linker or another script made.
pub struct Outdated {
    /// Its name in the manifest.
    pub name: String,
    /// Where Cargo put it.
    pub path: PathBuf,
    /// Its target's name.
    pub triple: String,
}

/// Deletes an executable, and the original in the build folder that Cargo would restore it from.
///
/// The original's place is Cargo's own affair, so it is found by its name and contents.
pub fn discard(executable: &Outdated, metadata: &Metadata) -> Result<()> {
    let root = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory);
    let folder = root.as_std_path().join(&executable.triple);
    let remove = || {
        let contents = fs::read(&executable.path)?;
        fs::remove_file(&executable.path)?;
        remove_copies(&folder, &executable.name.replace('-', "_"), &contents)
    };
    remove().with_context(|| format!("cannot remove {}", executable.path.display()))
}

fn remove_copies(folder: &Path, crate_name: &str, contents: &[u8]) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        if kind.is_dir() && name != "incremental" {
            remove_copies(&entry.path(), crate_name, contents)?;
        } else if kind.is_file()
            && name.to_string_lossy().starts_with(&format!("{crate_name}-"))
            && entry.metadata()?.len() == contents.len() as u64
            && fs::read(entry.path())? == contents
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
