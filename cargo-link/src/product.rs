//! Which executables of a build make one product, and their merge. `docs/products.md` is the manual.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use firmld_linker::diagnostic::{Diagnostic, Log};
use firmld_linker::formats::Format;
use firmld_linker::merge::{self, ALLOWABLE, Settings, Source};
use firmld_linker::store::FileStore;
use object::elf::ELFMAG;

use crate::build::Executable;
use crate::flags::CargoFlags;
use crate::setup::{Setup, Setups};
use crate::terminal;

/// The flag that adds a file to the product.
pub fn argument() -> Arg {
    let flag = Arg::new("merge").long("merge").value_name("FILE[@PLACE]").action(ArgAction::Append);
    flag.value_parser(value_parser!(OsString))
        .help("Add an ELF, hex or raw file to the image that is written or booted")
}

/// The files that [`argument`] matched.
pub fn further_files(matches: &ArgMatches) -> Vec<Source> {
    matches.get_many::<OsString>("merge").into_iter().flatten().map(|file| Source::parse(file)).collect()
}

fn is_workspace(flags: &CargoFlags) -> bool {
    flags.has("workspace") || flags.has("all")
}

fn has_partitions(setups: &Setups) -> bool {
    setups.0.iter().any(|(_, setup)| setup.board.as_ref().is_some_and(|board| board.partition().is_some()))
}

/// Whether the command is about a product, however many executables the build makes.
pub fn is_asked_for(flags: &CargoFlags, setups: &Setups, further: &[Source]) -> bool {
    !further.is_empty() || is_workspace(flags) && !flags.selects_executables() && has_partitions(setups)
}

/// The executables and other files that go into one flash.
pub struct Product<'a> {
    /// The executables, each with the set-up of its package.
    pub images: Vec<(&'a Executable, Option<&'a Setup>)>,
    sources: Vec<Source>,
    settings: Settings,
}

impl<'a> Product<'a> {
    /// The product of a build, unless its executables each stand alone.
    pub fn of(
        images: &'a [Executable],
        flags: &CargoFlags,
        setups: &'a Setups,
        further: &[Source],
    ) -> Result<Option<Self>> {
        let spans_packages = images.iter().any(|image| image.manifest != images[0].manifest);
        let belong_together = spans_packages && (is_workspace(flags) || has_partitions(setups));
        if !belong_together && !is_asked_for(flags, setups, further) {
            return Ok(None);
        }
        let is_chosen = |image: &&Executable| {
            let package = setups.0.iter().find(|(package, _)| package.manifest_path == image.manifest);
            let default = package.and_then(|(package, _)| package.default_run.as_deref());
            flags.selects_executables() || default.is_none_or(|name| image.name() == name)
        };
        let images: Vec<_> = images.iter().filter(is_chosen).map(|image| (image, setups.of(&image.manifest))).collect();
        let mut settings = Settings::default();
        for setup in images.iter().filter_map(|image| image.1) {
            let given = setup.linker_options()?;
            settings.allowed.extend(ALLOWABLE.into_iter().filter(|name| given.allows(name)));
            // An ELF file that is linked with a board remembers these.
            if setup.board.is_none() {
                settings.gap_fill = settings.gap_fill.or(given.gap_fill);
                settings.uf2_family = settings.uf2_family.or(given.uf2_family);
            }
        }
        let source = |image: &Executable| Source { path: terminal::shortened(&image.path).into(), place: None };
        let sources = images.iter().map(|image| source(image.0)).chain(further.iter().cloned()).collect();
        Ok(Some(Self { images, sources, settings }))
    }

    /// Merges the files, and hands the result on. Warnings are shown unless they have been before.
    pub fn merged(
        &self,
        warns: bool,
        use_it: impl FnOnce(&merge::Product, &Log) -> Result<(), Diagnostic>,
    ) -> Result<()> {
        let (store, log) = (FileStore::default(), Log::default());
        let outcome =
            merge::Product::merge(&self.sources, &self.settings, &store, &log).and_then(|merged| use_it(&merged, &log));
        log.warnings().into_iter().filter(|_| warns).map(terminal::plain).for_each(terminal::warning);
        outcome.map_err(terminal::plain)
    }

    /// The parts that may have defmt tables.
    pub fn elf_files(&self) -> Vec<&Path> {
        let is_elf = |path: &&Path| fs::read(path).is_ok_and(|bytes| bytes.starts_with(&ELFMAG));
        let unplaced = self.sources.iter().filter(|source| source.place.is_none());
        unplaced.map(|source| source.path.as_path()).filter(is_elf).collect()
    }

    /// Writes the factory image.
    pub fn write(&self, path: &Path, format: Format, quiet: bool) -> Result<()> {
        self.merged(true, |merged, log| merged.write(&[(path, format)], log))?;
        if !quiet {
            let names = self.sources.iter().map(|source| source.path.file_name().unwrap_or_default().to_string_lossy());
            terminal::status(
                "Merged",
                format_args!("{} into {}", Vec::from_iter(names).join(", "), terminal::relative(path)),
            );
        }
        Ok(())
    }
}
