//! The reasons why parts do not make a product.

use std::ops::Range;

use super::{FIRST_STAGE, OTHER_CHIP, Part, Result, Witness, error, unaliased};
use crate::base::diagnostic::{Diagnostic, Log};
use crate::model::partition_table::Area;

/// Images for two chips may have equal partitions, or none, and need not overlap. RP2350's Arm and RISC-V cores have a
/// name each, so this can be allowed.
pub(super) fn same_chip(tables: &[Witness]) -> Result<()> {
    let mut chips = tables.iter().filter_map(|witness| Some((&witness.name, witness.table.chip.as_ref()?)));
    let Some((first, chip)) = chips.next() else { return Ok(()) };
    let Some((second, other)) = chips.find(|other| other.1 != chip) else { return Ok(()) };
    Err(error(format!("{first} is for the {chip}, and {second} for the {other}"))
        .renamed(OTHER_CHIP)
        .help(format!("leave one out, or pass --allow={OTHER_CHIP} if they are one device")))
}

/// An image from before a partition moved may still fit, but would look for the others in the wrong place.
pub(super) fn same_partitions(tables: &[Witness]) -> Result<()> {
    let Some((first, rest)) = tables.split_first() else { return Ok(()) };
    for second in rest {
        for (one, other) in [(first, second), (second, first)] {
            let others = &other.table.partitions;
            let Some(area) = one.table.partitions.iter().find(|area| !others.contains(area)) else { continue };
            let namesake = others.iter().find(|other| other.name == area.name);
            let namesake = namesake.map_or_else(|| format!("no partition {}", area.name), Area::to_string);
            return Err(error(format!("{} and {} are for different partition tables", first.name, second.name))
                .note(format!("{} has {area}", one.name))
                .note(format!("{} has {namesake}", other.name))
                .help("link all images again, with one board"));
        }
    }
    Ok(())
}

/// A link with a board keeps its image within bounds. Any other part may be too long, or at a mistyped address. These
/// are only warnings, since a part may be several images already, or be meant for a memory that the board leaves out.
pub(super) fn is_within_bounds(part: &Part, tables: &[Witness], log: &Log) {
    if part.table.is_some() || tables.is_empty() {
        return;
    }
    let warn = |what: String| log.warn(Diagnostic::warning("merge", format!("{} {what}", part.name)));
    let ranges = || part.ranges(tables);
    let areas = || tables.iter().flat_map(|witness| witness.table.areas());
    let last = |area: &Area| unaliased(tables, area.range.end.saturating_sub(1));
    let crossed = |area: &&Area| ranges().any(|run| run.start <= last(area) && last(area) < run.end - 1);
    let known = || areas().chain(tables.iter().flat_map(|witness| &witness.table.regions));
    let is_unknown = |address: &u64| !known().any(|area| area.range.contains(address));
    // A vendor's file often sets option bytes too, which lie in no region. So one run within the board is enough.
    let stray = |run: Range<u64>| [run.start, run.end - 1].into_iter().find(is_unknown);
    let strays: Option<Vec<_>> = ranges().map(stray).collect();
    if let Some(area) = areas().find(crossed) {
        warn(format!("runs past the end of {area}"));
    } else if let Some([address, ..]) = strays.as_deref() {
        warn(format!("has bytes at {address:#010x}, which is in no region of the board"));
    }
}

pub(super) fn no_overlap(parts: &[Part], tables: &[Witness]) -> Result<()> {
    let mut runs = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        runs.extend(part.ranges(tables).map(|range| (range.start, range.end, index)));
    }
    runs.sort_unstable();
    let Some(&[(_, end, low), (start, other_end, high)]) = runs.windows(2).find(|pair| pair[0].1 > pair[1].0) else {
        return Ok(());
    };
    let (name, range) = (&parts[low].name, format!("{start:#010x}..{:#010x}", end.min(other_end)));
    Err(match low == high {
        true => error(format!("{name} gives the bytes at {range} twice")),
        false => error(format!("{name} and {} overlap at {range}", parts[high].name))
            .help("give each a partition of its own, or leave one out"),
    })
}

pub(super) fn has_first_stage(parts: &[Part], tables: &[Witness], log: &Log) -> Result<()> {
    if tables.is_empty() {
        let message = "no image names a board, so it is unknown whether the chip finds a first stage";
        log.warn(
            Diagnostic::warning(FIRST_STAGE, message)
                .help(format!("name the board, or pass --allow={FIRST_STAGE} if it does")),
        );
    }
    for Witness { table, .. } in tables {
        let is_empty = |&address: &u64| !parts.iter().any(|part| part.holds(address, tables));
        let Some(address) = table.boot_address.filter(is_empty) else { continue };
        let holder = table.areas().find(|area| area.range.contains(&address));
        let what = holder.map_or("the bootloader".into(), |area| format!("the image for {}", area.name));
        return Err(error(format!("the first stage is missing: nothing is at {address:#010x}, where the chip starts"))
            .renamed(FIRST_STAGE)
            .help(format!("add {what}, or pass --allow={FIRST_STAGE} if the device has it already")));
    }
    Ok(())
}
