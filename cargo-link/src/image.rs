//! `--oformat`: the image for a flashing tool, made from the ELF so that it needs no link.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgMatches, value_parser};
use firmld_linker::board::fill_and_family;
use firmld_linker::formats::Format;
use firmld_linker::merge::Part;

use crate::build::Executable;
use crate::setup::{Setup, Setups};
use crate::terminal;

/// The file to write for each executable.
pub struct ImageOptions {
    /// Its format.
    pub format: Format,
    /// Its name, if there is to be only one.
    pub output: Option<PathBuf>,
}

impl ImageOptions {
    /// The flags.
    pub fn arguments() -> [Arg; 2] {
        let format = Arg::new("oformat").long("oformat").value_name("FORMAT");
        let output = Arg::new("output").short('o').long("output").value_name("FILE");
        [
            format.value_parser(Format::NAMES).help("Also write this image beside the ELF"),
            output.value_parser(value_parser!(PathBuf)).help(
                "Write the image here, by default in the format of its extension; with --workspace, the merged one",
            ),
        ]
    }

    /// What [`Self::arguments`] matched, if an image was asked for.
    pub fn from_matches(matches: &ArgMatches) -> Result<Option<Self>> {
        let output: Option<PathBuf> = matches.get_one("output").cloned();
        let format = match (matches.get_one::<String>("oformat"), &output) {
            (Some(name), _) => Format::named(name),
            (None, Some(path)) => Some(Format::of_file(path).map_err(terminal::plain)?),
            (None, None) => None,
        };
        Ok(format.map(|format| Self { format, output }))
    }

    /// Refuses to write the image over a file of a board.
    pub fn spare_boards(&self, setups: &Setups) -> Result<()> {
        let Some(output) = self.output.as_ref().and_then(|path| path.canonicalize().ok()) else { return Ok(()) };
        let mut files = setups.0.iter().flat_map(|(_, setup)| setup.board_files());
        ensure!(!files.any(|file| file.canonicalize().is_ok_and(|file| file == output)), "`-o` names a board file");
        Ok(())
    }

    /// Writes each executable's image.
    pub fn write(&self, images: &[Executable], setups: &Setups, quiet: bool) -> Result<()> {
        ensure!(
            self.output.is_none() || images.len() == 1,
            "`-o` names one file, and this build makes {} executables\nhelp: choose one with `--bin` or `--example`",
            images.len()
        );
        let extension = self.format.extensions()[0];
        for image in images {
            let path = self.output.clone().unwrap_or_else(|| image.path.with_added_extension(extension));
            let is_the_elf = path.canonicalize().ok() == Some(image.path.canonicalize()?);
            ensure!(!is_the_elf, "`-o` names the ELF itself, which Cargo still needs");
            let written = self.write_one(&image.path, &path, setups.of(&image.manifest).unwrap_or(&Setup::default()));
            written.with_context(|| format!("cannot make an image of {}", terminal::relative(&image.path)))?;
            if !quiet {
                terminal::status("Wrote", terminal::relative(&path));
            }
        }
        Ok(())
    }

    fn write_one(&self, elf: &Path, path: &Path, setup: &Setup) -> Result<()> {
        let bytes = fs::read(elf)?;
        let mut flat = Part::of_elf(terminal::relative(elf), &bytes).map_err(terminal::plain)?.into_flat();
        let (fill, family) = fill_and_family(&setup.linker_options()?, setup.stamping());
        (flat.gap_fill, flat.uf2_family) = (fill.unwrap_or(0), family);
        flat.doubts(self.format, path).into_iter().map(terminal::plain).for_each(terminal::warning);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let written = flat.encode(self.format, &name).and_then(|file| firmld_linker::write_whole(path, &file));
        written.map_err(terminal::plain)
    }
}
