//! Everything that can be known to be wrong before there is a program.

use crate::memory::{self, Area, BoardRegion};
use crate::origin::ensure;
use crate::*;
use std::ops::Range;

const ARM_TARGETS: [&str; 7] = [
    "thumbv6m-none-eabi",
    "thumbv7m-none-eabi",
    "thumbv7em-none-eabi",
    "thumbv7em-none-eabihf",
    "thumbv8m.base-none-eabi",
    "thumbv8m.main-none-eabi",
    "thumbv8m.main-none-eabihf",
];

/// VTOR ignores an address's low seven bits.
const VTOR_ALIGN: u64 = 128;

type Checked = Result<(), Mistake>;

pub(crate) fn board(board: &Board) -> Checked {
    target(board)?;
    board.vectors.align.iter().try_for_each(alignment)?;
    partitions(board)?;
    trustzone::validate(board)?;
    place(board)?;
    board.rules.iter().try_for_each(|(name, entry)| rule(board, name, entry))?;
    stack_and_heap(board)?;
    image(board)?;
    mcuboot::validate(board)?;
    board.stamps.iter().try_for_each(|(name, entry)| stamp(board, name, entry))?;
    // The catalogue's entry stands even if the board has removed its region.
    let mut scratch = board.boot_scratch.iter().filter(|(name, _)| name.origin.file == 0);
    scratch.try_for_each(|(name, _)| memory::find(&board.regions, name).map(drop))?;
    board.budget.region.iter().try_for_each(|(name, _)| memory::find(&board.regions, name).map(drop))
}

fn target(board: &Board) -> Checked {
    let Some(target) = &board.target else { return Ok(()) };
    let riscv = (target.starts_with("riscv32") || target.starts_with("riscv64")) && target.contains('-');
    if !(riscv || ARM_TARGETS.contains(&target.as_str()) || target.ends_with(".json")) {
        let common = ARM_TARGETS.into_iter().chain(["riscv32imac-unknown-none-elf", "riscv64gc-unknown-none-elf"]);
        let message = format!("`{target}` is not a Cortex-M or RISC-V target");
        return Err(Mistake::new(target.origin, message).suggest(target, common));
    }
    let narrow = target.starts_with("thumb") || target.starts_with("riscv32");
    for (name, value) in board.symbols.iter() {
        if let Expression::Number(wide @ 0x1_0000_0000..) = **value {
            ensure(!narrow, value.origin, format!("`{name}` is {wide:#x}, and a symbol has 32 bits"))?;
        }
    }
    board.regions.iter().try_for_each(|BoardRegion { area, .. }| {
        ensure(
            !narrow || area.range().end <= 1 << 32,
            area.blame(),
            format!("{area} ends beyond the 32-bit address space"),
        )
    })
}

fn alignment(align: &Located<Bytes>) -> Checked {
    ensure(align.0.is_power_of_two(), align.origin, format!("the alignment {} is not a power of two", align.0))
}

fn partitions(board: &Board) -> Checked {
    memory::check_overlap(board.partitions.iter())?;
    memory::check_overlap(board.reserved.iter())?;
    for area in &board.partitions {
        let region = memory::holder(&board.regions, &area.origin)?;
        for (edge, address, origin) in
            [("starts", *area.origin, area.origin.origin), ("ends", area.range().end, area.length.origin)]
        {
            let page =
                region.page_at(address).filter(|page| page.start != address && address != region.area.range().end);
            if let Some(Range { start, end }) = page.filter(|_| !board.starts_gateways(address)) {
                let message =
                    format!("the partition {area} {edge} inside an erase page of {}", format_size(end - start));
                return Err(Mistake::new(origin, message)
                    .help(format!("the nearest boundaries are {start:#010x} and {end:#010x}")));
            }
        }
    }
    let Some(name) = &board.image.partition else { return Ok(()) };
    let area = memory::partition(&board.partitions, name)?;
    let arm = board.target.as_ref().is_some_and(|target| target.starts_with("thumb"));
    let align = board.vectors.align.as_ref().map_or(if arm { VTOR_ALIGN } else { 4 }, |align| align.0);
    let message = format!("the partition {area} begins with a vector table, so it must be aligned to {align} bytes");
    ensure(area.origin.is_multiple_of(align), area.origin.origin, message)
}

/// Checks a list of regions. `needs_ram` names the content if it is writable.
fn regions(board: &Board, names: &[Located<String>], needs_ram: Option<&str>) -> Checked {
    for (index, name) in names.iter().enumerate() {
        let region = memory::find(&board.regions, name)?;
        ensure(!names[..index].contains(name), name.origin, format!("{name} is listed twice"))?;
        if let Some(content) = needs_ram {
            ensure(*region.kind == Kind::Ram, name.origin, format!("{content} needs RAM, and {name} is flash"))?;
        }
    }
    Ok(())
}

fn place(board: &Board) -> Checked {
    let Place { code, rodata, data, bss } = &board.place;
    for (names, needs_ram) in [(code, None), (rodata, None), (data, Some("`data`")), (bss, Some("`bss`"))] {
        regions(board, names, needs_ram)?;
        for name in names.iter() {
            let region = memory::find(&board.regions, name)?;
            if *region.init != Init::Reset {
                let message =
                    format!("{name} is not initialised at reset, so [place] cannot put ordinary content there");
                let help = format!("choose what goes there with a [rule.NAME] that has `region = \"{name}\"`");
                return Err(Mistake::new(name.origin.min(region.init.origin), message).help(help));
            }
        }
    }
    Ok(())
}

fn rule(board: &Board, name: &Located<String>, rule: &Rule) -> Checked {
    memory::check_name(name)?;
    let patterns = [&rule.section, &rule.symbol, &rule.crates, &rule.library, &rule.object];
    if patterns.iter().all(|list| list.is_empty()) && rule.shape.is_empty() {
        let help = "give it `section`, `symbol`, `crate`, `library`, `object` or `shape`";
        return Err(Mistake::new(name.origin, format!("the rule {name} selects nothing")).help(help));
    }
    let places = [!rule.region.is_empty(), rule.address.is_some(), rule.position.is_some()];
    let message = format!("the rule {name} needs exactly one of `region`, `address` and `position`");
    ensure(places.iter().filter(|&&given| given).count() == 1, name.origin, message)?;
    rule.align.iter().try_for_each(alignment)?;

    let no_init = rule.no_init.as_ref().filter(|flag| flag.value);
    let writable = rule.shape.iter().any(|shape| matches!(**shape, Shape::Data | Shape::Bss));
    let needs_ram = no_init.map(|_| "`no-init`").or(writable.then_some("writable data"));
    regions(board, &rule.region, needs_ram)?;
    if let (Some(position), Some(content)) = (&rule.position, needs_ram) {
        return Err(Mistake::new(position.origin, format!("{content} needs RAM, and `position` is in the image")));
    }
    let Some(address) = &rule.address else { return Ok(()) };
    let region = &memory::holder(&board.regions, &address.with(address.0))?.area;
    regions(board, &[address.with(region.name.value.clone())], needs_ram)?;
    let align = rule.align.as_ref().map_or(1, |align| align.0);
    ensure(address.0.is_multiple_of(align), address.origin, format!("the address is not aligned to {align} bytes"))?;
    rule.length.iter().try_for_each(|length| {
        ensure(
            length.0 <= region.range().end - address.0,
            length.origin,
            format!("{name} runs past the end of {region}"),
        )
    })
}

fn room(board: &Board, region: &BoardRegion) -> u64 {
    board.free_ranges(region).iter().map(|range| range.end - range.start).sum()
}

fn stack_and_heap(board: &Board) -> Checked {
    let Board { stack, heap, .. } = board;
    let shared = stack.region == heap.region;
    let mut used = 0u64;
    for (what, name, size) in [("the stack", &stack.region, &stack.size), ("the heap", &heap.region, &heap.size)] {
        regions(board, name.as_slice(), Some(what))?;
        let (Some(name), Some(Located { value: Room::Bytes(bytes), origin })) = (name, size) else { continue };
        let left = room(board, memory::find(&board.regions, name)?) - if shared { used } else { 0 };
        let message = format!("{what} is {}, and {name} has only {} left", format_size(*bytes), format_size(left));
        ensure(*bytes <= left, *origin, message)?;
        used = *bytes;
    }
    if let Some(name) = &stack.region {
        let init = &memory::find(&board.regions, name)?.init;
        let message = format!("the stack is needed at reset, and {name} is set up later by a call");
        ensure(**init != Init::Call, name.origin.min(init.origin), message)?;
    }
    if let Some(size) = &stack.size {
        ensure(**size != Room::Bytes(0), size.origin, "the stack cannot be empty")?;
    }
    match (stack.size.as_deref(), &heap.size) {
        (None | Some(Room::Rest), Some(size)) if shared && **size == Room::Rest => {
            Err(Mistake::new(size.origin, "the stack and the heap cannot both take the rest")
                .help("give [stack] a `size`"))
        }
        _ => Ok(()),
    }
}

fn image(board: &Board) -> Checked {
    if let Some(family) = &board.image.uf2_family {
        ensure(u32::try_from(family.0).is_ok(), family.origin, "a UF2 family has 32 bits")?;
    }
    let Some(length) = &board.image.length else { return Ok(()) };
    let region = memory::find(&board.regions, &board.place.code[0])?;
    let area: Area = board.partition().map_or(region.area.clone(), |own| board.with_gateways(own));
    ensure(
        length.0 <= *area.length,
        length.origin,
        format!("an image of {} does not fit {area}", format_size(length.0)),
    )
}

fn stamp(board: &Board, name: &Located<String>, stamp: &Stamp) -> Checked {
    memory::check_name(name)?;
    let Stamp { kind, from, to, at } = stamp;
    let fixed = matches!(**kind, StampKind::LpcVectors | StampKind::Rp2040Boot2);
    for (point, is_end) in [(from, false), (to, true), (at, false)] {
        let Some(point) = point else { continue };
        ensure(!fixed, point.origin, "the boot ROM fixes this stamp's range and place")?;
        if let Expression::Number(address) = **point {
            memory::holder(&board.regions, &point.with(address.saturating_sub(is_end.into())))?;
        }
    }
    let address = |point: &Option<Located<Expression>>| match point {
        Some(Located { value: Expression::Number(address), origin }) => Some((*address, *origin)),
        _ => None,
    };
    let (Some((from, _)), Some((to, origin))) = (address(from), address(to)) else { return Ok(()) };
    ensure(from < to, origin, "`to` must lie above `from`")?;
    address(at).map_or(Ok(()), |(at, origin)| {
        ensure(**kind == StampKind::Length || !(from..to).contains(&at), origin, "a checksum cannot cover itself")
    })
}
