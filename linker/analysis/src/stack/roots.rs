//! Where execution starts, and the room that the stack has.

use std::ops::Range;

use crate::report::Report;
use firmld_boards::conventions::{MIXED_SECTIONS, STACK_TOP_SYMBOLS};
use object::{Object, ObjectSymbol};
use serde::Serialize;

use super::code::Code;
use crate::effect::{Control, Input};
use crate::vector_table as slots;

/// A Cortex-M vector table.
#[derive(Default)]
pub struct Vectors {
    pub stack: Option<u64>,
    pub reset: Option<u64>,
    /// Its addresses, up to the last slot that is in use.
    pub range: Range<u64>,
    /// Each exception's name and handler.
    pub handlers: Vec<(String, u64)>,
}

/// The addresses that the stack may take.
#[derive(Serialize)]
pub struct Room {
    /// The lowest of them.
    pub bottom: u64,
    /// The initial stack pointer.
    pub top: u64,
    /// The bytes between the two.
    pub size: u64,
    /// The section or region that it would run into.
    pub limit: String,
}

/// Takes the table from the report, or else from the start of a section that looks like one.
pub fn vectors(code: &Code, report: &Report) -> Vectors {
    let is_handler = |word: u64| word & 1 == 1 && code.functions.contains_key(&(word - 1));
    let sections = code
        .sections
        .iter()
        .filter(|_| code.arch.abi().has_vector_table)
        .map(|section| (section.range.start, section.bytes));
    let (position, guessed) = slots::guess(sections, code.file.entry(), is_handler).unzip();
    let (start, guessed) = (position.map(|position| code.sections[position].range.start), guessed.unwrap_or_default());
    let mut vectors = Vectors { stack: guessed.first().map(|slot| slot.1), ..Vectors::default() };
    let mut entries: Vec<_> = report.vectors.iter().map(|vector| (vector.index.into(), vector.address)).collect();
    if entries.is_empty() {
        entries.extend(guessed.into_iter().filter(|slot| is_handler(slot.1)));
    }
    entries.extend(later_slots(code, start, &entries).into_iter().filter(|slot| is_handler(slot.1)));
    let slots = entries.iter().map(|entry| entry.0 + 1).max().unwrap_or(0);
    vectors.range = start.map_or(0..0, |start| start..start + 4 * slots);
    for (index, address) in entries.into_iter().filter(|entry| entry.1 & 1 == 1) {
        match index {
            0 => {}
            1 => vectors.reset = Some(address - 1),
            _ => vectors.handlers.extend(slots::name(index).map(|name| (name, address - 1))),
        }
    }
    vectors
}

/// The words after the known slots of the table at `start`. A reserved slot may hold anything, so it is the arrays of
/// which the table is made that end it, or its section if that holds nothing else.
fn later_slots(code: &Code, start: Option<u64>, known: &[(u64, u64)]) -> Vec<(u64, u64)> {
    let (Some(start), Some(last)) = (start, known.iter().map(|slot| slot.0).max()) else { return Vec::new() };
    let Some(section) = code.section_at(start) else { return Vec::new() };
    let is_alone = section.range.end - start <= 4 * slots::MOST && !MIXED_SECTIONS.contains(&section.name);
    let first_function =
        code.functions.range(start..).find(|found| found.1.is_typed).map_or(u64::MAX, |found| *found.0);
    let mut end =
        if is_alone && first_function >= section.range.end { section.range.end } else { start + 4 * last + 4 };
    loop {
        // Empty slots and erased flash may lie between the arrays, or start one.
        let array = code.objects.iter().filter(|object| object.range.contains(&(end - 1)));
        let is_blank =
            matches!(code.read(end, 4), Some(0 | 0xffff_ffff)) && end < first_function.min(section.range.end);
        match array.map(|object| object.range.end).max().filter(|&further| further > end) {
            Some(further) => end = further,
            None if is_blank && end < start + 4 * slots::MOST => end += 4,
            None => break,
        }
    }
    let indices = last + 1..((end - start) / 4).min(slots::MOST);
    indices.filter_map(|index| Some((index, code.read(start + 4 * index, 4)?))).collect()
}

/// The handlers behind a value of RISC-V's trap vector. In vectored mode that is a row of jumps.
pub fn traps(code: &Code, vector: u64) -> Vec<(String, u64)> {
    let base = vector & !3;
    let end = code.function_at(base).filter(|_| vector & 3 == 1).map_or(base, |table| table.range.end);
    let slots = (base..end).step_by(4).zip(0..).filter_map(|(slot, cause)| match code.decode(slot)?.control {
        Control::Jump(Input::Constant(from), offset) => {
            Some((format!("trap {cause}"), from.wrapping_add(offset) as u64))
        }
        _ => None,
    });
    let slots: Vec<_> = slots.collect();
    if slots.is_empty() { vec![("trap".to_owned(), base)] } else { slots }
}

/// The functions that return from a RISC-V trap.
pub fn trap_returners(code: &Code) -> Vec<u64> {
    if code.registers.trap_vectors.is_empty() {
        return Vec::new();
    }
    let returns = |range| code.instructions(range).any(|found| matches!(found.1.control, Control::ReturnFromTrap));
    let functions = code.functions.values().filter(|function| !function.is_label && !function.is_supplied);
    functions.filter(|function| returns(function.range.clone())).map(|function| function.range.start).collect()
}

/// From the initial stack pointer down to the first thing in its way.
pub fn room(code: &Code, report: &Report, top: Option<u64>) -> Option<Room> {
    let named =
        || STACK_TOP_SYMBOLS.iter().find_map(|name| code.file.symbol_by_name(name)).map(|symbol| symbol.address());
    let top = top.or_else(named)?;
    let last = top.checked_sub(1)?;
    let mut regions = report.regions.iter().filter(|region| !region.implied);
    let region = regions.find(|region| region.origin <= last && last - region.origin < region.length);
    let mut floors: Vec<_> =
        region.map(|region| (region.origin, format!("the start of {}", region.name))).into_iter().collect();
    // Without a region, only a writable section nearby shows that there is RAM all the way down.
    let is_in_reach = |start: u64, is_writable| region.is_some() || is_writable && start >> 24 == last >> 24;
    for section in code.sections.iter().filter(|section| section.range.start < top) {
        let is_reserve = section.name.to_lowercase().contains("stack");
        if !is_in_reach(section.range.start, section.is_writable) {
        } else if is_reserve || section.range.end >= top {
            // The stack may be an array among other variables.
            let objects = code
                .objects
                .iter()
                .map(|object| &object.range)
                .filter(|object| section.range.contains(&object.start) && object.start < top);
            let bottom = objects.map(|object| if object.end >= top { object.start } else { object.end }).max();
            floors.push(match bottom {
                Some(bottom) if !is_reserve => (bottom, format!("other variables in {}", section.name)),
                _ => (section.range.start, format!("the start of {}", section.name)),
            });
        } else {
            floors.push((section.range.end, format!("the end of {}", section.name)));
        }
    }
    let (bottom, limit) = floors.into_iter().max_by_key(|floor| floor.0)?;
    Some(Room { bottom, top, size: top - bottom, limit })
}
