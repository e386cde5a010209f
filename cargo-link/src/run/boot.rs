//! `cargo link boot`: the runner that `cargo link init` gives to plain `cargo run`.

use std::env;
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use firmld_analysis::report::RegionUse;

use super::{RunOptions, qemu, start};
use crate::config;
use crate::flags::CargoFlags;
use crate::options::LinkOptions;
use crate::setup::{self, Setup};
use crate::target;

/// The runner's command.
pub const BOOT_RUNNER: [&str; 2] = ["cargo-link", "boot"];

/// Boots an ELF on the machine of its package's board.
pub fn boot(elf: &Path, options: &RunOptions, mut flags: CargoFlags) -> Result<ExitStatus> {
    // Cargo tells a runner whose executable it is given.
    if let (Ok(manifest), Ok(name)) = (env::var("CARGO_MANIFEST_PATH"), env::var("CARGO_PKG_NAME")) {
        flags.add("manifest-path", &manifest);
        flags.add("package", &name);
    }
    let metadata = config::metadata(&flags)?;
    let package = setup::only_selected(&metadata, &flags)?;
    let setup = Setup::load(setup::options_of(package, &metadata, &LinkOptions::default())?)?;
    let board = setup.board.as_ref().context("this package has no board\nhelp: `cargo link init` sets one up")?;
    let triple = target::of_executable(elf).or(setup.target().map(str::to_owned));
    let triple = triple.context("the board has no `target`")?;

    let first_choices = [&board.place.code[0], &board.place.data[0]];
    let regions = board.regions.iter().map(|region| {
        let mut facts = RegionUse::default();
        (facts.origin, facts.length) = (*region.area.origin, *region.area.length);
        facts.used = first_choices.contains(&&region.area.name).into();
        facts
    });
    let mut command = qemu::command(&triple, &regions.collect::<Vec<_>>(), board.qemu.as_ref(), options)?;
    command.arg(elf).args(&options.arguments);
    start(command, elf, true)
}
