//! `cargo link boot`: the runner that `cargo link init` gives to plain `cargo run`.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use firmld_analysis::report::{RegionUse, Report};
use firmld_boards::{Board, Security};

use super::{RunOptions, emulate, qemu, warn_of_later_stage};
use crate::config;
use crate::flags::CargoFlags;
use crate::options::LinkOptions;
use crate::setup::{self, Setup};
use crate::target;

/// The runner's command.
pub const BOOT_RUNNER: [&str; 2] = ["cargo-link", "boot"];

/// Boots an ELF on the machine of its package's board, or else on one that has its memory.
pub fn boot(elf: &Path, options: &RunOptions, mut flags: CargoFlags) -> Result<ExitCode> {
    // Cargo tells a runner whose executable it is given.
    if let (Ok(manifest), Ok(name)) = (env::var("CARGO_MANIFEST_PATH"), env::var("CARGO_PKG_NAME")) {
        flags.add("manifest-path", &manifest);
        flags.add("package", &name);
    }
    let metadata = config::metadata(&flags)?;
    let package = setup::only_selected(&metadata, &flags)?;
    let setup = Setup::load(setup::options_of(package, &metadata, &LinkOptions::default())?)?;
    let triple = target::of_executable(elf).or(setup.target().map(str::to_owned));
    let triple = triple.context("neither the ELF's path nor a board names its target")?;
    let regions = match &setup.board {
        Some(board) => regions_of_board(board),
        None => regions_of_elf(elf)?,
    };
    setup.board.iter().for_each(warn_of_later_stage);
    let machine = setup.board.as_ref().and_then(|board| board.qemu.as_ref());
    emulate(qemu::for_elf(&triple, &regions, machine, options)?, elf, options, true)
}

/// Whether QEMU has a machine for a board.
pub fn can_emulate(board: &Board, triple: &str) -> bool {
    let options = RunOptions { machine: None, arguments: Vec::new() };
    qemu::for_elf(triple, &regions_of_board(board), board.qemu.as_ref(), &options).is_ok()
}

pub(super) fn regions_of_board(board: &Board) -> Vec<RegionUse> {
    let first_choices = [&board.place.code[0], &board.place.data[0]];
    let regions = board.regions.iter().map(|region| RegionUse {
        origin: region.alias_for(Security::Secure, *region.area.origin),
        length: *region.area.length,
        used: first_choices.contains(&&region.area.name).into(),
        ..RegionUse::default()
    });
    regions.collect()
}

/// The memory that an ELF's sections span, and the top of its stack, which may lie far from them.
fn regions_of_elf(elf: &Path) -> Result<Vec<RegionUse>> {
    let Report { mut regions, vectors, .. } = firmld_analysis::elf::report(&fs::read(elf)?)?;
    let top = vectors.iter().find(|vector| vector.index == 0).and_then(|vector| vector.address.checked_sub(1));
    regions.extend(top.map(|origin| RegionUse { origin, length: 1, used: 1, ..RegionUse::default() }));
    Ok(regions)
}
