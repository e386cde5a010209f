//! `unwind-bounds`: an unwind index that the unwinder cannot find.

use super::{Findings, Subject, finding};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let Some([start, end]) = subject.start_up.used_together(["__exidx_start", "__exidx_end"]) else { return };
    let mut members = subject.outputs().flat_map(|id| subject.members(id));
    let outside = members.find(|(member, range)| {
        layout.program.sections[*member].shape.is_unwind_index() && (range.start < start.value || end.value < range.end)
    });
    // The image works until it throws, and any use of the C++ library links code that could.
    findings.extend(outside.map(|(_, range)| {
        finding(
            false,
            "unwind-bounds",
            ".ARM.exidx lies outside __exidx_start and __exidx_end, so nothing can be unwound".into(),
        )
        .at(start.span)
        .note(format!(
            "it takes {:#x} to {:#x}, and they are {:#x} and {:#x}",
            range.start, range.end, start.value, end.value
        ))
        .help("write `__exidx_start = .; *(.ARM.exidx*) __exidx_end = .;`")
    }));
}
