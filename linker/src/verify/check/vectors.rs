//! The checks of a Cortex-M image's vector table.

use super::vector_table::VectorTable;
use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::SectionId;
use crate::layout::Base;
use crate::layout::memory::{Kind, kind_at, region_at};
use crate::model::input::Named;
use crate::model::reference::{Reference, Referent};

/// Entries that the core never takes. Vendors keep checksums and pointers to data in them.
const RESERVED: [u64; 5] = [7, 8, 9, 10, 13];
/// The fewest bytes that pass for a stack.
const SMALLEST_STACK: u64 = 256;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let Some(table) = &subject.vector_table else {
        return findings.extend(collected(subject));
    };
    findings.extend(displaced(subject, table));
    findings.extend(stack_pointer(subject, table));
    let mut handlers: Vec<_> =
        table.entries(subject.layout).filter(|entry| entry.0 != 0 && !RESERVED.contains(&entry.0)).collect();
    handlers.dedup_by_key(|entry| (entry.1, entry.2.symbol));
    findings.extend(
        handlers.iter().find_map(|&(index, section, reference)| even_handler(subject, index, section, reference)),
    );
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

fn stack_pointer(subject: &Subject, table: &VectorTable) -> Option<Diagnostic> {
    let layout = subject.layout;
    let [top, _] = subject.reset()?;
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
    let span = table.entries(layout).find_map(|(index, _, reference)| match reference.target.referent {
        Referent::Assigned(slot) if index == 0 => Some(subject.assignment_of(slot)),
        _ => None,
    });
    let message = format!("the initial stack pointer, {top:#x}, lies {place}");
    Some(
        finding(region_at(layout, first_push).is_some(), "stack-pointer", message)
            .at(span.unwrap_or_default())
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
