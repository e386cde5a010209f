//! The `[files]` table of a case.

use crate::arch::Arch;
use crate::folder::Folder;
use crate::process::words;
use anyhow::{Context, Result, bail};
use serde::Deserialize;
use std::fs;
use std::path::Path;

/// How to make one file.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a string, or a table that docs/testing.md describes")]
pub enum File {
    Plain(String),
    Source {
        text: String,
        arch: Option<Arch>,
        #[serde(default)]
        flags: String,
        #[serde(default)]
        clang: bool,
    },
    Latin1 {
        latin1: String,
    },
    Hex {
        hex: String,
    },
    Cut {
        from: String,
        cut: usize,
    },
    Patched {
        from: String,
        replace: String,
        with: String,
    },
    Archive {
        members: Vec<String>,
        flags: Option<String>,
    },
    Toolchain {
        toolchain: String,
    },
    Linked {
        link: String,
    },
}

impl File {
    /// Makes the file, unless that is the linker's job.
    pub fn make(&self, name: &str, arch: Arch, folder: &Folder) -> Result<()> {
        match self {
            Self::Plain(text) => source(name, text, arch, "gcc", "", folder),
            Self::Source { text, arch: own, flags, clang } => {
                let driver = if *clang { "clang" } else { "gcc" };
                source(name, text, own.unwrap_or(arch), driver, flags, folder)
            }
            Self::Latin1 { latin1 } => {
                let bytes: Result<Vec<u8>, _> = latin1.chars().map(u8::try_from).collect();
                folder.write(name, bytes?)
            }
            Self::Hex { hex } => folder.write(name, unhex(hex)?),
            Self::Cut { from, cut } => {
                let bytes = folder.read(from)?;
                let length = bytes.len().checked_sub(*cut).context("too short to cut")?;
                folder.write(name, &bytes[..length])
            }
            Self::Patched { from, replace, with } => {
                folder.write(name, patch(folder.read(from)?, &unhex(replace)?, &unhex(with)?)?)
            }
            Self::Archive { members, flags } => {
                folder.make_parent(name)?;
                let flags = flags.as_deref().unwrap_or("rcs");
                folder.tool(arch.tool("ar").args([flags, name]).args(members)).map(drop)
            }
            Self::Toolchain { toolchain } => {
                let path = folder.tool(arch.compiler("gcc").arg(format!("-print-file-name={toolchain}")))?;
                folder.write(name, fs::read(path.text().trim())?)
            }
            Self::Linked { .. } => folder.make_parent(name),
        }
    }

    /// The arguments with which the linker under test makes the file.
    pub fn link_arguments(&self) -> Option<&str> {
        match self {
            Self::Linked { link } => Some(link),
            _ => None,
        }
    }

    /// Whether the file's text holds a phrase.
    pub fn mentions(&self, phrase: &str) -> bool {
        matches!(self, Self::Plain(text) | Self::Source { text, .. } | Self::Latin1 { latin1: text } if text.contains(phrase))
    }
}

/// Decodes hexadecimal bytes, which may be spaced.
pub fn unhex(text: &str) -> Result<Vec<u8>> {
    Ok(hex::decode(text.split_whitespace().collect::<String>())?)
}

fn source(name: &str, text: &str, arch: Arch, driver: &str, flags: &str, folder: &Folder) -> Result<()> {
    folder.write(name, text)?;
    let path = Path::new(name);
    if path.extension().is_some_and(|end| end == "s" || end == "c" || end == "cpp") {
        let mut compiler = arch.compiler(driver);
        compiler.args(["-Os", "-ffreestanding"]).args(words(flags)?);
        folder.tool(compiler.args(["-c", name, "-o"]).arg(path.with_extension("o")))?;
    }
    Ok(())
}

/// Overwrites the bytes from where `old` starts, which must be in one place only.
fn patch(mut bytes: Vec<u8>, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old)).collect();
    let [start] = places[..] else {
        bail!("the bytes to replace occur {} times", places.len());
    };
    let target = bytes.get_mut(start..start + new.len());
    target.context("the new bytes run past the end")?.copy_from_slice(new);
    Ok(bytes)
}
