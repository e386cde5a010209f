//! `unwind-bounds`: an unwind index that the unwinder cannot find.

use super::{Findings, Subject, finding};
use crate::model::reference::Referent;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let slot_of = |name| layout.program.symbols[layout.program.symbols.find(name)?].slot;
    let [Some(first), Some(last)] = ["__exidx_start", "__exidx_end"].map(slot_of) else { return };
    let [Some(start), Some(end)] = [first, last].map(|slot| Some(layout.addresses.slots[slot]?.address())) else {
        return;
    };
    let is_used = |slot| layout.contents.references.iter().any(|own| own.target.referent == Referent::Assigned(slot));
    let mut members = subject.outputs().flat_map(|id| subject.members(id));
    let outside = members.find(|(member, range)| {
        layout.program.sections[*member].shape.is_unwind_index() && (range.start < start || end < range.end)
    });
    // The image works until it throws, and any use of the C++ library links code that could.
    findings.extend(outside.filter(|_| is_used(first) && is_used(last)).map(|(_, range)| {
        finding(
            false,
            "unwind-bounds",
            ".ARM.exidx lies outside __exidx_start and __exidx_end, so nothing can be unwound".into(),
        )
        .at(subject.assignment_of(first))
        .note(format!("it takes {:#x} to {:#x}, and they are {:#x} and {:#x}", range.start, range.end, start, end))
        .help("write `__exidx_start = .; *(.ARM.exidx*) __exidx_end = .;`")
    }));
}
