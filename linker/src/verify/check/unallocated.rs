//! `not-allocated`: a section that the program needs lacks `SHF_ALLOC`, so no flash tool writes it.
//!
//! An assembler gives a section with an unusual name no flags unless it is told to. Such a section takes the flag from
//! its neighbours in an output section, so only one that stands alone is lost.

use firmld_grammar::SectionKind;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::text;
use crate::layout::memory::{Kind, kind_at};
use crate::model::input::Named;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    // `(INFO)` and `(NOLOAD)` say that the bytes are not meant for the device.
    let is_left_out = |&id: &OutputId| {
        let placed = layout.addresses.outputs[id];
        !placed.is_allocated
            && placed.size != 0
            && !matches!(layout.plan.outputs[id].kind, SectionKind::NotAllocated | SectionKind::NoLoad)
    };
    findings.extend(layout.outputs().filter(is_left_out).filter_map(|id| needed(subject, id)));
}

fn needed(subject: &Subject, id: OutputId) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let output = &layout.plan.outputs[id];
    let region = output.placement.region.as_ref().and_then(|name| layout.plan.region_names.get(name.text.as_str()));
    let is_for_flash =
        region.is_some_and(|&region| kind_at(layout, layout.addresses.regions[region].origin) == Some(Kind::Flash));
    let mut members = layout.section_map.inputs_of(output).filter(|&member| layout.extents[member].size != 0);
    let is_table = |&member: &SectionId| {
        program.sections[member].named == Named::Vectors
            && program.sections[member].relocation_index != 0
            && program.arch.abi().has_vector_table
            && subject.any_vector_table.is_none()
    };
    let entry = program.entry(layout.plan).and_then(|entry| program.symbols[entry].section());
    let (section, role, is_error) = if let Some(entry) = entry.filter(|&entry| layout.output_of[entry] == Some(id)) {
        (entry, "the entry point", true)
    } else if let Some(table) = members.next().filter(is_table) {
        // A bootloader or a debugger may start an image without its table, unless the script wants one in flash.
        (table, "the vector table", is_for_flash)
    } else if layout.shape_of(id).is_executable() {
        (used_member(subject, id)?, "code that the program uses", false)
    } else if is_for_flash {
        (used_member(subject, id).filter(|&member| subject.has_values(member))?, "data that the program uses", false)
    } else {
        return None;
    };
    let flags = if program.sections[section].shape.is_executable() || Some(section) == entry { "ax" } else { "a" };
    let name = text(program.sections[section].name);
    Some(
        finding(is_error, "not-allocated", format!("{} holds {role}, and is not loaded", subject.name(id)))
            .at(output.span)
            .note(format!("{} lacks the flag \"a\" (SHF_ALLOC)", program.describe(section)))
            .help(format!("in assembly, write `.section {name}, \"{flags}\"`")),
    )
}

/// An input of this output section to which something on the device refers.
fn used_member(subject: &Subject, output: OutputId) -> Option<SectionId> {
    let layout = subject.layout;
    let users = subject.outputs().flat_map(|id| subject.members(id));
    let references = users.flat_map(|(user, _)| layout.contents.references_of(user));
    references
        .filter_map(|reference| reference.target.section())
        .find(|&target| layout.output_of[target] == Some(output))
}
