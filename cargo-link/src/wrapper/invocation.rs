//! Picks out the rustc command lines that link firmware.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::target::Architecture;

/// A compilation that ends in the link of a bare-metal executable.
pub struct FirmwareLink {
    /// The target's name.
    pub triple: String,
    /// Whether the crate is compiled as a test.
    pub test: bool,
    /// `-C linker`
    pub linker: Option<String>,
    /// `-C linker-flavor`
    pub flavor: Option<String>,
    /// The path that rustc's outputs share, without an extension.
    stem: PathBuf,
}

impl FirmwareLink {
    /// Returns `None` for libraries, for queries, and for what runs on the host.
    pub fn recognise(command_line: &[OsString]) -> Result<Option<Self>> {
        let mut words = Vec::new();
        for word in command_line.iter().map(|word| word.to_string_lossy()) {
            match word.strip_prefix('@') {
                Some(path) => {
                    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
                    words.extend(text.lines().map(str::to_owned));
                }
                None => words.push(word.into_owned()),
            }
        }
        Ok(Self::from_arguments(&Arguments(words)))
    }

    fn from_arguments(arguments: &Arguments) -> Option<Self> {
        let target = arguments.values("--target").last()?;
        let triple = Path::new(target).file_name()?.to_str()?.trim_end_matches(".json");
        Architecture::of(triple)?;
        let emits = |kind| {
            let mut lists = arguments.values("--emit");
            lists.any(|list| list.split(',').any(|item| item == kind))
        };
        // A test names no crate type.
        let executable = arguments.values("--crate-type").all(|kind| kind == "bin");
        if !(executable && emits("link") && emits("dep-info")) {
            return None;
        }
        let name = arguments.values("--crate-name").last()?;
        let suffix = arguments.codegen("extra-filename").unwrap_or_default();
        Some(Self {
            triple: triple.to_owned(),
            test: arguments.0.iter().any(|word| word == "--test") || arguments.values("--cfg").any(|cfg| cfg == "test"),
            linker: arguments.codegen("linker"),
            flavor: arguments.codegen("linker-flavor"),
            stem: Path::new(arguments.values("--out-dir").last()?).join(format!("{name}{suffix}")),
        })
    }

    /// The path of a file that is named after the executable.
    pub fn beside_output(&self, extension: &str) -> PathBuf {
        self.stem.with_added_extension(extension)
    }
}

struct Arguments(Vec<String>);

impl Arguments {
    fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().enumerate().filter_map(move |(index, word)| match word.strip_prefix(option)? {
            "" => self.0.get(index + 1).map(String::as_str),
            joined if option.starts_with("--") => joined.strip_prefix('='),
            joined => Some(joined),
        })
    }

    fn codegen(&self, name: &str) -> Option<String> {
        let options = self.values("--codegen").chain(self.values("-C"));
        let settings = options.filter_map(|option| option.split_once('='));
        let (_, value) = settings.filter(|(key, _)| key.replace('_', "-") == name).last()?;
        Some(value.to_owned())
    }
}
