//! `dropped-values`: variables with initial values in sections that have no bytes in the image.

use firmld_boards::conventions::KEEPING_WORDS;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::OutputId;
use crate::base::names::text;
use crate::layout::memory::{Kind, kind_at};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let reserved = subject.outputs().filter(|&id| !layout.shape_of(id).has_bytes() && layout.packed != Some(id));
    findings.extend(reserved.filter_map(|id| dropped_values(subject, id)));
}

/// Whether a section's name says that it keeps what memory held.
pub(super) fn is_meant_to_keep(name: &[u8]) -> bool {
    KEEPING_WORDS.split(' ').any(|word| text(name).to_lowercase().contains(word))
}

fn dropped_values(subject: &Subject, id: OutputId) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    let (dropped, range) = subject.members(id).find(|&(member, _)| {
        let section = &program.sections[member];
        (section.shape.is_writable() || section.shape.is_executable())
            && subject.has_values(member)
            && !is_meant_to_keep(section.name)
            && subject.is_referenced(member)
    })?;
    // In flash, `NOLOAD` leaves what is there: settings, or another image.
    (kind_at(layout, range.start) == Some(Kind::Ram) && !is_meant_to_keep(layout.plan.outputs[id].name)).then(|| {
        finding(
            false,
            "dropped-values",
            format!("{} has initial values, and NOLOAD drops them", program.describe(dropped)),
        )
        .at(layout.plan.outputs[id].span)
        .help("give the section a load address with AT> and copy it, or remove the initialiser")
    })
}
