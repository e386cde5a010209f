//! `loaded-into-ram`, `load-overflow`, `stored-askew` and `empty-image`: what a flash tool is given.

use firmld_boards::conventions::Runtime;

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::grouped;
use crate::layout::memory::{Kind, first_unmapped, kind_at, region_at};
use crate::model::input::Named;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let loaded: Vec<_> = subject.outputs().filter(|&id| layout.shape_of(id).has_bytes()).collect();
    findings.extend(empty_image(subject, &loaded));
    findings.extend(loaded.iter().find_map(|&id| overflow(subject, id)));
    findings.extend(loaded.iter().find_map(|&id| askew(subject, id)));

    // A loader that fills RAM leaves nothing to be lost in a power cycle.
    if subject.is_stored_in_ram() || loaded.iter().any(|&id| subject.is_written_by_host(id)) {
        return;
    }
    // Where a ROM loads each section to its place, nothing is copied and there is no vector table in flash.
    let placed = |id: OutputId| layout.addresses.outputs[id];
    let copied = loaded.iter().copied().find(|&id| placed(id).load_address != placed(id).address);
    let Some(boot) = subject.any_vector_table.as_ref().map(|table| table.output).or(copied) else { return };
    if kind_at(layout, placed(boot).load_address) != Some(Kind::Flash) {
        return;
    }
    let boot_region =
        region_at(layout, placed(boot).load_address).map(|id| layout.addresses.regions[id]).unwrap_or_default();
    for &id in loaded.iter().filter(|&&id| !boot_region.contains(placed(id).load_address)) {
        let address = placed(id).load_address;
        if kind_at(layout, address) == Some(Kind::Ram) {
            let span = address.abs_diff(placed(boot).load_address) >> 20;
            findings.push(
                finding(
                    false,
                    "loaded-into-ram",
                    format!("{} is stored in RAM, at {address:#x}, in an image for flash", subject.name(id)),
                )
                .at(layout.plan.outputs[id].span)
                .note(format!(
                    "its contents are gone after a power cycle, and a raw image would take {} MiB",
                    grouped(span)
                ))
                .help("mark it (NOLOAD), or store it in flash with AT> and copy it"),
            );
        }
    }
}

/// The layout sees an overflow only where a section names its region.
fn overflow(subject: &Subject, id: OutputId) -> Option<Diagnostic> {
    let (layout, placed) = (subject.layout, subject.layout.addresses.outputs[id]);
    let (start, end) = (placed.load_address, placed.load_address.saturating_add(placed.size));
    let regions = &layout.addresses.regions;
    if regions.iter().any(|region| region.contains(start) && region.contains(end - 1)) {
        return None;
    }
    let follows_full_region = || region_at(layout, start.checked_sub(1)?).filter(|_| start != placed.address);
    let region = region_at(layout, start).or_else(follows_full_region)?;
    let (name, excess) =
        (&layout.plan.regions[region].declared.name, end - regions[region].origin - regions[region].length);
    let message = format!("{} is stored {} bytes past the end of {}", subject.name(id), grouped(excess), name.text);
    let is_unmapped = first_unmapped(layout, start..end).is_some();
    Some(
        finding(is_unmapped, "load-overflow", message)
            .at(name.span)
            .note(format!("it is stored from {start:#x} to {end:#x}")),
    )
}

/// A section that runs in the flash that stores it, but at another address. Start-up code cannot copy it there.
fn askew(subject: &Subject, id: OutputId) -> Option<Diagnostic> {
    let (layout, placed) = (subject.layout, subject.layout.addresses.outputs[id]);
    let distance = placed.address.abs_diff(placed.load_address);
    let region = region_at(layout, placed.address).filter(|_| distance != 0)?;
    if region_at(layout, placed.load_address) != Some(region) || kind_at(layout, placed.address) != Some(Kind::Flash) {
        return None;
    }
    // If the image's start is displaced too, a bootloader moves all of it, as from one slot to another.
    let entry = layout.entry().0 & !1;
    let placement = |id: OutputId| layout.addresses.outputs[id];
    let holds_entry = |&id: &OutputId| (placement(id).address..placement(id).end()).contains(&entry);
    let start =
        subject.any_vector_table.as_ref().map(|table| table.output).or_else(|| subject.outputs().find(holds_entry));
    if start.is_none_or(|start| placement(start).address != placement(start).load_address) {
        return None;
    }
    let is_used = |&member: &SectionId| {
        subject.is_referenced(member) || layout.program.sections[member].shape.is_function_array()
    };
    let used = subject.members(id).map(|member| member.0).find(is_used)?;
    let name = subject.name(id);
    let message = format!("{name} is stored at {:#x}, and is read at {:#x}", placed.load_address, placed.address);
    // A flash driver could move it, unless the two places overlap.
    Some(
        finding(distance < placed.size, "stored-askew", message)
            .at(layout.plan.outputs[id].span)
            .note(format!("both lie in {}, where start-up code cannot copy", layout.plan.regions[region].name()))
            .note(format!("so the program finds other bytes in place of {}", layout.program.describe(used)))
            .help(format!("remove the AT that sets its load address, or write AT(ADDR({name}))")),
    )
}

fn empty_image(subject: &Subject, loaded: &[OutputId]) -> Option<Diagnostic> {
    let (layout, program) = (subject.layout, subject.layout.program);
    if !program.options.gc_sections || !layout.plan.regions.is_empty() && !loaded.is_empty() {
        return None;
    }
    let has_code = loaded.iter().any(|&id| layout.shape_of(id).is_executable());
    // A script that only adds to the main one, as a test harness's does, places nothing that is loaded.
    let is_placed = !layout.plan.has_default_layout && loaded.iter().any(|&id| !layout.plan.outputs[id].is_orphan);
    if !loaded.is_empty() && (layout.entry().1 || (has_code && is_placed)) {
        return None;
    }
    let mut collected =
        program.sections.iter_enumerated().filter(|(id, section)| section.size != 0 && !layout.contents.is_live(*id));
    // Build systems probe a linker with links that keep nothing, so only firmware's own start is proof.
    let start = collected.clone().find(|(_, section)| {
        section.named == Named::Vectors
            || Runtime::all(|runtime| runtime.marker_sections).any(|name| name.as_bytes() == section.name)
    });
    if start.is_none() && (!loaded.is_empty() || !collected.any(|(_, section)| section.shape.is_executable())) {
        return None;
    }
    let mut found = finding(start.is_some(), "empty-image", "garbage collection left no program to load".into());
    if let Some((id, _)) = start {
        found = found.note(format!("it removed {}, where the firmware starts", program.describe(id)));
    }
    Some(found.help(match layout.plan.outputs.iter().any(|output| !output.is_orphan) && !layout.plan.regions.is_empty() {
        true => "name the entry with ENTRY, and put KEEP around the vector table",
        false => "pass a linker script or --board; cortex-m-rt and riscv-rt need `-C link-arg=-Tlink.x`, which a RUSTFLAGS variable overrides",
    }))
}
