//! `outside-slot` and `slot-entry`: whether MCUboot gets the whole image, and can start it.

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::emit::extent::{Extent, stored};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let Some(slot) = layout.program.options.slot() else { return };
    let Ok(Some(extent)) = Extent::of(layout) else { return };
    for (id, range) in stored(layout).into_iter().filter(|section| !extent.sections.contains(section)) {
        let message = format!("{} is stored at {:#x}, outside the slot {}", subject.name(id), range.start, slot.area);
        let outside = finding(true, "outside-slot", message).at(layout.plan.outputs[id].span);
        findings.push(outside.note("the signature does not cover it, and an update does not bring it"));
    }
    findings.extend(entry(subject, extent.start));
}

/// MCUboot takes the first bytes behind the header for the vector table, or on RISC-V jumps to them.
fn entry(subject: &Subject, start: u64) -> Option<Diagnostic> {
    let layout = subject.layout;
    let Some(table) = &subject.any_vector_table else {
        // Other code may come first and jump to the entry point, so this is no error.
        let (entry, is_named) = layout.entry();
        let is_elsewhere = is_named && entry != start && !layout.program.arch.abi().has_vector_table;
        let message = format!("MCUboot jumps to {start:#x}, and the entry point is {entry:#x}");
        return is_elsewhere.then(|| finding(false, "slot-entry", message));
    };
    let placed = layout.addresses.outputs[table.output];
    let stored_at = placed.load_address.wrapping_add(table.address.wrapping_sub(placed.address));
    let message = format!("MCUboot looks for the vector table at {start:#x}, and it is stored at {stored_at:#x}");
    let displaced = finding(true, "slot-entry", message).at(layout.plan.outputs[table.output].span);
    (stored_at != start).then(|| displaced.help("put the table first, or make `header-size` reach it"))
}
