//! Boots the merged image of a product in QEMU.

use std::ops::Range;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use firmld_boards::{Board, Kind, Security};
use firmld_linker::board::ERASED;
use firmld_linker::formats::{Flat, Format};

use super::{RunOptions, qemu, start};
use crate::product::Product;
use crate::terminal;

/// A larger partition is an address window, not a real flash, and would take QEMU long to load.
const LARGEST_ERASED: u64 = 16 << 20;

/// Boots a product and waits for it to end. A project's runner is not used, since it takes a single ELF file.
pub fn run(product: &Product, options: &RunOptions, is_checked: bool, quiet: bool) -> Result<ExitStatus> {
    let (first, _) = product.images.first().context("this build has no executable to boot")?;
    let boards: Vec<_> = product.images.iter().filter_map(|(_, setup)| (*setup)?.board.as_ref()).collect();
    let file = first.path.with_file_name("cargo-link-product.hex");
    product.merged(!is_checked, |merged, _| {
        let flat = Flat { runs: merged.unaliased_runs(), ..merged.flat(Format::Ihex)? };
        // QEMU's flash starts as zeros, which a bootloader would take for a stored state.
        let gaps = gaps(&flat, boards.first().into_iter().flat_map(|board| flash_partitions(board)));
        let erased = vec![ERASED; gaps.iter().map(|gap| gap.end - gap.start).max().unwrap_or(0) as usize];
        let mut runs = flat.runs;
        runs.extend(gaps.iter().map(|gap| (gap.start, &erased[..(gap.end - gap.start) as usize])));
        runs.sort_by_key(|run| run.0);
        firmld_linker::write_whole(&file, &Flat { runs, ..flat }.encode(Format::Ihex, "")?)
    })?;
    let regions: Vec<_> = product.images.iter().flat_map(|(image, _)| image.record.regions.iter().cloned()).collect();
    // The first stage may be a file that has no regions, so a board's are better.
    let regions = boards.first().map_or(regions, |board| super::boot::regions_of_board(board));
    let machine = boards.iter().find_map(|board| board.qemu.as_ref());
    let mut command = qemu::command(&first.record.triple, &regions, machine, options)
        .context("several images boot only in QEMU; for a device, flash what `--oformat ihex -o FILE` writes")?;
    // The machine starts from its own reset, as the chip does, and not from an ELF file's entry.
    command.args(["-device", &format!("loader,file={}", terminal::relative(&file).replace(',', ",,"))]);
    command.args(&options.arguments);
    start(command, &product.elf_files(), quiet)
}

fn flash_partitions(board: &Board) -> impl Iterator<Item = Range<u64>> {
    board.partitions.iter().filter(|area| *area.length <= LARGEST_ERASED).filter_map(|area| {
        let mut flash = board.regions.iter().filter(|region| *region.kind == Kind::Flash);
        let region = flash.find(|region| region.area.range().contains(&area.origin))?;
        Some(region.seen_from(Security::Secure, area).range())
    })
}

/// The parts of these ranges for which the image has no bytes.
fn gaps(flat: &Flat, ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut gaps = Vec::new();
    for Range { start: mut next, end } in ranges {
        for &(start, bytes) in &flat.runs {
            gaps.push(next..start.min(end));
            next = next.max(start + bytes.len() as u64);
        }
        gaps.push(next..end);
    }
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
