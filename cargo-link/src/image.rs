//! `--oformat`: the image for a flashing tool, made from the ELF so that it needs no link.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgMatches, value_parser};
use firmld_linker::board::fill_and_family;
use firmld_linker::formats::{Flat, Format};
use firmld_linker::options::{self, Request};
use object::elf::{FileHeader32, FileHeader64, SHF_ALLOC};
use object::read::elf::{FileHeader, SectionHeader};
use object::{FileKind, LittleEndian};

use crate::build::Executable;
use crate::setup::{Setup, Setups};
use crate::terminal;
use firmld_analysis::segments::load_address;

/// The file to write for each executable.
pub struct ImageOptions {
    format: Format,
    output: Option<PathBuf>,
}

impl ImageOptions {
    /// The flags.
    pub fn arguments() -> [Arg; 2] {
        let format = Arg::new("oformat").long("oformat").value_name("FORMAT");
        let output = Arg::new("output").short('o').long("output").value_name("FILE").requires("oformat");
        [
            format.value_parser(["binary", "ihex", "srec", "uf2"]).help("Also write this image beside the ELF"),
            output.value_parser(value_parser!(PathBuf)).help("Write the image here"),
        ]
    }

    /// What [`Self::arguments`] matched, if an image was asked for.
    pub fn from_matches(matches: &ArgMatches) -> Option<Self> {
        let format = Format::named(matches.get_one::<String>("oformat")?)?;
        Some(Self { format, output: matches.get_one("output").cloned() })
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
        let mut flat = match FileKind::parse(&*bytes)? {
            FileKind::Elf64 => loaded::<FileHeader64<LittleEndian>>(&bytes)?,
            _ => loaded::<FileHeader32<LittleEndian>>(&bytes)?,
        };
        (flat.gap_fill, flat.uf2_family) = settings(setup)?;
        if self.format == Format::Uf2 && flat.uf2_family.is_none() {
            terminal::warning(
                "this UF2 image names no family, and most bootloaders ignore such a file\n\
                 help: set `image.uf2-family` in the board, or pass `--link-arg=--uf2-family=NUMBER`",
            );
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let written = flat.encode(self.format, &name).and_then(|file| firmld_linker::write_whole(path, &file));
        written.map_err(terminal::plain)
    }
}

/// The gap fill and the UF2 family that firmld itself would use.
fn settings(setup: &Setup) -> Result<(u8, Option<u32>)> {
    let arguments = iter::once("input.o").chain(setup.options.link_arg.iter().map(String::as_str));
    let Request::Link(given) = options::parse(arguments.map(Into::into)).map_err(|message| anyhow!(message))? else {
        bail!("these link arguments ask for no link");
    };
    let (fill, family) = fill_and_family(&given, setup.board.as_ref());
    Ok((fill.unwrap_or(0), family))
}

/// The sections at their load addresses. Whole segments would bring the file's padding in place of the gap fill.
fn loaded<Elf: FileHeader<Endian = LittleEndian>>(bytes: &[u8]) -> Result<Flat<'_>> {
    let (header, endian) = (Elf::parse(bytes)?, LittleEndian);
    let segments = header.program_headers(endian, bytes)?;
    let mut runs = Vec::new();
    for section in header.section_headers(endian, bytes)? {
        let contents = section.data(endian, bytes)?;
        if contents.is_empty() || !section.sh_flags(endian).contains(SHF_ALLOC) {
            continue;
        }
        runs.push((load_address::<Elf>(segments, section).unwrap_or(section.sh_addr(endian).into()), contents));
    }
    runs.sort_by_key(|run| run.0);
    Ok(Flat { runs, entry: header.e_entry(endian).into(), ..Flat::default() })
}
