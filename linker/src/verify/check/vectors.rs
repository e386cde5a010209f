//! The checks of a Cortex-M image's vector table.

use object::elf;

use super::vector_table::VectorTable;
use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{OutputId, SectionId, SymbolId};
use crate::layout::Base;
use crate::layout::memory::{Kind, kind_at, region_at};
use crate::model::input::{Named, Object, ObjectName, SymbolSection};
use crate::model::reference::{Reference, Referent};

/// Entries that the core never takes. Vendors keep checksums and pointers to data in them.
const RESERVED: [u64; 5] = [7, 8, 9, 10, 13];
/// The fewest bytes that pass for a stack.
const SMALLEST_STACK: u64 = 256;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let Some(table) = &subject.vector_table else {
        return findings.extend(collected(subject));
    };
    findings.extend(displaced(subject, table).or_else(|| misaligned(subject, table)));
    findings.extend(stack_pointer(subject, table));
    let mut handlers: Vec<_> =
        table.entries(subject.layout).filter(|entry| entry.0 != 0 && !RESERVED.contains(&entry.0)).collect();
    handlers.dedup_by_key(|entry| (entry.1, entry.2.symbol));
    findings.extend(
        handlers.iter().find_map(|&(index, section, reference)| even_handler(subject, index, section, reference)),
    );
    for (_, section, reference) in handlers {
        let program = subject.layout.program;
        let symbol = program.objects[program.sections[section].object].global(reference.symbol);
        findings.extend(symbol.and_then(|symbol| unused_handler(subject, symbol)));
    }
}

fn collected(subject: &Subject) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    if !program.arch.abi().has_vector_table || !program.options.gc_sections || layout.plan.regions.is_empty() {
        return None;
    }
    let mut tables = program
        .sections
        .iter_enumerated()
        .filter(|(_, section)| section.relocation_index != 0 && section.named == Named::Vectors);
    let (lost, _) = tables.clone().find(|(id, _)| !subject.matches.sections[*id].discard)?;
    if tables.any(|(id, _)| layout.contents.is_live(id)) {
        return None;
    }
    let rule = subject.matches.sections[lost].rule.and_then(|rule| layout.plan.rules[rule].pattern);
    // A script that never mentions the table may be for an image that needs none, and a loader needs only the entry.
    Some(
        finding(
            rule.is_some() && !subject.is_stored_in_ram(),
            "vectors-collected",
            format!("garbage collection removed the vector table, {}", program.describe(lost)),
        )
        .at(rule.map(|rule| rule.span).unwrap_or_default())
        .help("place it first, and put KEEP around its rule"),
    )
}

fn displaced(subject: &Subject, table: &VectorTable) -> Option<Diagnostic> {
    let layout = subject.layout;
    let origin = layout.addresses.regions[region_at(layout, table.address)?].origin;
    let ahead: Vec<_> = subject
        .outputs()
        .filter(|&id| id != table.output && (origin..table.address).contains(&layout.addresses.outputs[id].address))
        .collect();
    let output = &layout.plan.outputs[table.output];
    if output.placement.address.is_some() || ahead.is_empty() {
        return None;
    }
    let intruder = match output.is_orphan {
        true => ahead[0],
        false => ahead.into_iter().find(|&id| layout.plan.outputs[id].is_orphan)?,
    };
    let message = format!("{} pushes the vector table to {:#x}", subject.name(intruder), table.address);
    let stray = subject.name(if output.is_orphan { table.output } else { intruder });
    // A loader can start an image in RAM at its entry point, wherever the table lies.
    Some(
        finding(!subject.is_stored_in_ram(), "vectors-displaced", message)
            .at(output.span)
            .help(format!("no rule places {stray}; give it one")),
    )
}

fn misaligned(subject: &Subject, table: &VectorTable) -> Option<Diagnostic> {
    // A table has at most 512 entries; anything beyond is other data in the same section.
    let last = table.entries(subject.layout).map(|entry| entry.0).filter(|&index| index < 512).max()?;
    let align = (4 * (last + 1)).next_power_of_two().max(128);
    // Behind a bootloader's header the table cannot be aligned, so start-up copies it to room that is set aside in RAM.
    // Vendors pad that room, but one that is much larger is a stack or a heap.
    let is_room_for_copy = |id: OutputId| {
        let placed = subject.layout.addresses.outputs[id];
        let fits =
            (table.size..=2 * align.max(table.size)).contains(&placed.size) && placed.address.is_multiple_of(align);
        fits && subject.members(id).next().is_none() && kind_at(subject.layout, placed.address) == Some(Kind::Ram)
    };
    (!table.address.is_multiple_of(align) && !subject.outputs().any(is_room_for_copy)).then(|| {
        let message =
            format!("the vector table lies at {:#x}, and the core needs it aligned to {align} bytes", table.address);
        finding(false, "vectors-alignment", message).at(subject.layout.plan.outputs[table.output].span)
    })
}

fn stack_pointer(subject: &Subject, table: &VectorTable) -> Option<Diagnostic> {
    let layout = subject.layout;
    let offset = table.address.checked_sub(layout.addresses.outputs[table.output].address)?;
    let top =
        u64::from(u32::from_le_bytes(*subject.image.sections[table.output].get(offset as usize..)?.first_chunk()?));
    // The first push writes below it. Reset code that sets its own stack leaves 0 here.
    let first_push = top.checked_sub(4)?;
    // A script can keep the variables off the stack by leaving it out of the region. A few bytes are rather a slip in
    // the arithmetic, and a large part is rather another chip's size.
    let is_set_aside = layout.addresses.regions.iter().any(|region| {
        let excess = top.saturating_sub(region.origin.saturating_add(region.length));
        (SMALLEST_STACK..=region.length / 8).contains(&excess) && kind_at(layout, region.origin) == Some(Kind::Ram)
    });
    let place = match (region_at(layout, first_push), kind_at(layout, first_push)) {
        (Some(region), Some(Kind::Flash)) => format!("in {}", layout.plan.regions[region].name()),
        (None, _) if is_set_aside => return None,
        (None, _)
            if layout.addresses.regions.iter().any(|region| kind_at(layout, region.origin) == Some(Kind::Ram)) =>
        {
            "outside every region".to_owned()
        }
        _ => return None,
    };
    let assignment = table.entries(layout).find_map(|(index, _, reference)| match reference.target.referent {
        Referent::Assigned(slot) if index == 0 => layout.program.slots[slot].first_assignment,
        _ => None,
    });
    let span = assignment.map(|id| layout.plan.assignments[id].target.span).unwrap_or_default();
    let message = format!("the initial stack pointer, {top:#x}, lies {place}");
    Some(
        finding(region_at(layout, first_push).is_some(), "stack-pointer", message)
            .at(span)
            .help("it is usually the end of RAM"),
    )
}

fn even_handler(subject: &Subject, index: u64, section: SectionId, reference: &Reference) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let is_code = match reference.target.referent {
        Referent::Section(target) => {
            program.sections[target].shape.is_executable() && program.sections[target].named != Named::Vectors
        }
        Referent::Assigned(slot) => {
            matches!(layout.addresses.slots[slot]?.value.base, Base::Section(output) if layout.shape_of(output).is_executable())
        }
        _ => false,
    };
    if !is_code || layout.target_address(reference) & 1 != 0 {
        return None;
    }
    let object = program.sections[section].object;
    // A default handler only hangs, and so does the fault that takes its place.
    let global = program.objects[object].global(reference.symbol).map(|id| &program.symbols[id]);
    let is_own =
        global.is_some_and(|symbol| !symbol.is_weak && symbol.slot.is_none() && !symbol.name.starts_with(b"Default"));
    let name = program.spell(program.name_of(object, reference.symbol));
    Some(
        finding(
            index == 1 || is_own,
            "thumb-bit",
            format!("vector {index}, `{name}`, lacks the Thumb bit, so the core faults when it is taken"),
        )
        .help("in assembly, put `.thumb_func` before the handler's label"),
    )
}

fn unused_handler(subject: &Subject, id: SymbolId) -> Option<Diagnostic> {
    let program = subject.layout.program;
    let symbol = &program.symbols[id];
    if !symbol.is_weak && symbol.slot.is_none() {
        return None;
    }
    let defines_strongly = |&(name, bytes): &(ObjectName, &[u8])| {
        let Ok(member) = Object::parse_symbols(name, bytes, program.arch) else {
            return false;
        };
        member.global_symbols().any(|raw| {
            raw.binding() == elf::STB_GLOBAL
                && raw.section != SymbolSection::Undefined
                && member.symbol_name(&raw) == Some(symbol.name)
        })
    };
    let (member, _) = program.unloaded_definitions(id).into_iter().find(defines_strongly)?;
    let name = program.spell(symbol.name);
    Some(
        finding(
            false,
            "unused-handler",
            format!("the vector table uses the default `{name}`, though {member} has a real one"),
        )
        .note("a member is loaded only for a symbol that has no definition, not even a weak one")
        .help("link that object directly, or put --whole-archive before its archive"),
    )
}
