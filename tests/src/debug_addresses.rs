//! Checks that debug information names the same instructions in two links of one program.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use gimli::{AttributeValue, CieOrFde, EndianSlice, LittleEndian, UnwindSection};

use crate::arch::Arch;
use crate::image::Image;
use crate::process;

/// For each function and kind of debug information: what lies at each address that it names.
type Uses = BTreeMap<(String, &'static str), Vec<Landing>>;

struct Landing {
    address: u64,
    /// The mnemonic there, `end` at the function's end, or nothing inside an instruction.
    what: Option<String>,
    /// Whether the linker may have put something else there.
    may_differ: bool,
}

/// Fails unless each address in `rewritten` lands where its twin in `plain` does. Returns how many were compared.
pub fn compare(arch: Arch, plain: &Path, rewritten: &Path) -> Result<usize> {
    let (before, after) = (uses(arch, plain)?, uses(arch, rewritten)?);
    let mut compared = 0;
    for (key, now) in &after {
        let Some(then) = before.get(key) else { continue };
        ensure!(then.len() == now.len(), "{key:?} has {} addresses, and had {}", now.len(), then.len());
        for (then, now) in then.iter().zip(now).filter(|(then, _)| then.what.is_some()) {
            let at_end = then.what.as_deref() == Some("end");
            // A literal pool may go altogether, and what followed it then has its address.
            let was_pool = then.what.as_deref() == Some("data");
            ensure!(
                now.what == then.what
                    || (now.what.is_some() && was_pool)
                    || (now.what.is_some() && now.may_differ && !at_end)
                    || matches!(then.what.as_deref(), Some("nop" | "movt")),
                "{key:?}: {:?} at {:#x} became {:?} at {:#x}",
                then.what,
                then.address,
                now.what,
                now.address
            );
            compared += 1;
        }
    }
    Ok(compared)
}

fn uses(arch: Arch, path: &Path) -> Result<Uses> {
    let image = Image::read(path)?;
    let listing = process::tool(arch.tool("objdump").args(["-d", "-z", "--no-show-raw-insn"]).arg(path))?.text();
    let instructions: BTreeMap<u64, &str> = (listing.lines())
        .filter_map(|line| line.split_once(":\t"))
        .filter_map(|(address, text)| {
            Some((u64::from_str_radix(address.trim(), 16).ok()?, text.split_whitespace().next()?))
        })
        .map(|(address, mnemonic)| (address, plain_mnemonic(mnemonic)))
        .collect();
    let mut functions: BTreeMap<u64, Vec<_>> = BTreeMap::new();
    for symbol in image.symbols.iter().filter(|symbol| symbol.is_function && symbol.size != 0) {
        functions.entry(symbol.value & !1).or_default().push(symbol);
    }
    let mut name_counts: BTreeMap<&str, usize> = BTreeMap::new();
    functions.values().flatten().for_each(|symbol| *name_counts.entry(&symbol.name).or_default() += 1);
    let is_transfer = |mnemonic: &&str| ["bl", "b.w", "b.n", "jal", "j", "nop"].contains(mnemonic);
    let mut uses = Uses::new();
    for (kind, addresses) in address_lists(&image)? {
        let Some((&start, symbols)) = addresses.first().and_then(|first| functions.range(..=first).next_back()) else {
            continue;
        };
        let [function] = symbols[..] else { continue };
        let end = start + function.size;
        if addresses[0] >= end || name_counts[function.name.as_str()] > 1 {
            continue;
        }
        let landings = addresses.into_iter().skip(usize::from(kind == "locations")).map(|address| {
            let what = if address == end { Some("end") } else { instructions.get(&address).copied() };
            let mut around = instructions.range(..=address).rev().take(2).map(|found| found.1);
            Landing { address, what: what.map(str::to_owned), may_differ: around.any(is_transfer) }
        });
        uses.entry((function.name.clone(), kind)).or_default().extend(landings);
    }
    Ok(uses)
}

/// One name for what objdump spells in several ways.
fn plain_mnemonic(mnemonic: &str) -> &str {
    match mnemonic {
        "mv" | "li" => "add",
        // A load of a literal may stand for `movw`.
        "movw" | "ldr.w" => "ldr",
        _ if mnemonic.starts_with('b') && mnemonic.len() == "beq.w".len() && mnemonic.contains('.') => &mnemonic[..3],
        _ if mnemonic.starts_with('.') => "data",
        _ => mnemonic,
    }
}

/// Runs of addresses, each of which belongs with its first.
fn address_lists(image: &Image) -> Result<Vec<(&'static str, Vec<u64>)>> {
    let section =
        |name: &str| EndianSlice::new(image.section(name).map_or(&[][..], |section| &section.bytes), LittleEndian);
    let dwarf = gimli::Dwarf::load(|id| anyhow::Ok(section(id.name())))?;
    let mut lists = Vec::new();
    let (mut headers, mut address_size) = (dwarf.units(), 4);
    while let Some(header) = headers.next()? {
        address_size = header.address_size();
        let unit = dwarf.unit(header)?;
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            // A range that has become empty is still a range.
            let mut ranges = dwarf.die_ranges(&unit, entry)?;
            let mut own = Vec::new();
            while let Ok(Some(range)) = ranges.next() {
                own.push(range);
            }
            if entry.tag() == gimli::DW_TAG_subprogram {
                lists.extend(own.iter().map(|range| ("functions", vec![range.begin, range.end])));
            }
            if let Some(value @ (AttributeValue::LocationListsRef(_) | AttributeValue::DebugLocListsIndex(_))) =
                entry.attr_value(gimli::DW_AT_location)
                && let Some(offset) = dwarf.attr_locations_offset(&unit, value)?
            {
                lists.extend(location_ranges(&dwarf, &unit, offset)?.into_iter().map(|range| ("locations", range)));
            }
        }
        let Some(program) = unit.line_program.clone() else { continue };
        let (mut rows, mut sequence, mut last) = (program.rows(), Vec::new(), None);
        while let Some((_, row)) = rows.next_row()? {
            if last.replace((row.line(), row.column())) != last || row.end_sequence() {
                sequence.push(row.address());
            }
            if row.end_sequence() {
                lists.push(("lines", std::mem::take(&mut sequence)));
                last = None;
            }
        }
    }
    let mut frames = gimli::DebugFrame::from(section(".debug_frame"));
    frames.set_address_size(address_size);
    lists.extend(frame_rows(&frames, &gimli::BaseAddresses::default())?);
    let mut frames = gimli::EhFrame::from(section(".eh_frame"));
    frames.set_address_size(address_size);
    let bases =
        gimli::BaseAddresses::default().set_eh_frame(image.section(".eh_frame").map_or(0, |section| section.address));
    lists.extend(frame_rows(&frames, &bases)?);
    Ok(lists)
}

type Slice<'a> = EndianSlice<'a, LittleEndian>;

fn location_ranges(
    dwarf: &gimli::Dwarf<Slice>,
    unit: &gimli::Unit<Slice>,
    offset: gimli::LocationListsOffset,
) -> Result<Vec<Vec<u64>>> {
    use gimli::RawLocListEntry::*;
    let (mut entries, mut base, mut ranges) = (dwarf.raw_locations(unit, offset)?, unit.low_pc, Vec::new());
    while let Some(entry) = entries.next()? {
        match entry {
            BaseAddress { addr } => base = addr,
            BaseAddressx { addr } => base = dwarf.address(unit, addr)?,
            AddressOrOffsetPair { begin, end, .. } | OffsetPair { begin, end, .. } => {
                ranges.push([begin, end].map(|offset| base.wrapping_add(offset)))
            }
            StartEnd { begin, end, .. } => ranges.push([begin, end]),
            StartLength { begin, length, .. } => ranges.push([begin, begin.wrapping_add(length)]),
            StartxLength { begin, length, .. } => {
                ranges.push(dwarf.address(unit, begin).map(|begin| [begin, begin.wrapping_add(length)])?)
            }
            _ => {}
        }
    }
    // The byte before a range's end tells its function even if the range is empty and at that function's end.
    Ok(ranges.into_iter().map(|[begin, end]| vec![end.wrapping_sub(1).min(begin), begin, end]).collect())
}

fn frame_rows<'a>(
    frames: &impl UnwindSection<Slice<'a>>,
    bases: &gimli::BaseAddresses,
) -> Result<Vec<(&'static str, Vec<u64>)>> {
    let (mut entries, mut lists) = (frames.entries(bases), Vec::new());
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(partial) = entry else { continue };
        let description = partial.parse(|frames, bases, offset| frames.cie_from_offset(bases, offset))?;
        let mut addresses = vec![description.initial_address()];
        let mut instructions = description.instructions(frames, bases);
        while let Some(instruction) = instructions.next()? {
            if let gimli::CallFrameInstruction::AdvanceLoc { delta } = instruction {
                addresses.push(
                    addresses[addresses.len() - 1] + u64::from(delta) * description.cie().code_alignment_factor(),
                );
            }
        }
        addresses.push(description.end_address());
        lists.push(("frames", addresses));
    }
    Ok(lists)
}
