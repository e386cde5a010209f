//! A temporary folder to link in.

use crate::process::{self, Outcome};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

/// A folder that is removed when dropped, unless `FIRMLD_KEEP` is set.
pub struct Folder(TempDir);

impl Folder {
    /// Makes an empty folder.
    pub fn new() -> Result<Self> {
        let keep = env::var_os("FIRMLD_KEEP").is_some();
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix("firmld-").disable_cleanup(keep).tempdir()?;
        if keep {
            eprintln!("keeping {}", folder.path().display());
        }
        Ok(Self(folder))
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The path of a file in the folder.
    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file, and the folders that lead to it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        self.make_parent(name)?;
        Ok(fs::write(self.join(name), contents)?)
    }

    /// Makes the folders that lead to a file.
    pub fn make_parent(&self, name: &str) -> Result<()> {
        Ok(fs::create_dir_all(self.join(name).parent().unwrap_or(self.path()))?)
    }

    /// A new folder with the same contents.
    pub fn duplicate(&self) -> Result<Self> {
        let copy = Self::new()?;
        copy_contents(self.path(), copy.path())?;
        Ok(copy)
    }

    /// Reads a file.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.join(name)).with_context(|| format!("cannot read {name}"))
    }

    /// Runs a program in the folder; see [`process::run`].
    pub fn run(&self, command: &mut Command) -> Result<Outcome> {
        process::run(command.current_dir(self.path()))
    }

    /// Runs a build tool in the folder; see [`process::tool`].
    pub fn tool(&self, command: &mut Command) -> Result<Outcome> {
        process::tool(command.current_dir(self.path()))
    }
}

fn copy_contents(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            fs::create_dir(&target)?;
            copy_contents(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
