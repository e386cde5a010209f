//! Gives each output section its regions and program headers.

use firmld_grammar::{Name, Placement};
use foldhash::HashMap;

use super::{Presence, SectionMap};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::dialect::Dialect;
use crate::base::ids::{OutputId, RegionId};
use crate::model::input::Shape;
use crate::model::plan::{MemoryRegion, Plan, is_load};
use crate::model::program::Program;

/// A section's region is the one that it names, or else one inherited from a neighbour, or else the first whose
/// attributes match its flags. In GNU ld's dialect, `anchors` gives the section that each orphan inherits from.
pub(super) fn assign(
    plan: &Plan,
    program: &Program,
    section_map: &mut SectionMap,
    anchors: &HashMap<OutputId, OutputId>,
) -> Result<()> {
    let gnu = program.options.dialect == Dialect::Gnu;
    let named = |name: &Option<Name>| plan.region_names.get(name.as_ref()?.text.as_str()).copied();
    for (output, facts) in plan.outputs.iter().zip(&mut section_map.outputs) {
        let placement = output.placement;
        // A script for many chips may name a region that this chip lacks. That is no error if the section is empty.
        if matches!(facts.presence, Presence::Present | Presence::SymbolsOnly) && facts.takes_room {
            check_names(plan, placement)?;
        }
        (facts.region, facts.load_region) = (named(&placement.region), named(&placement.load_region));
        if gnu && placement.address.is_none() {
            facts.region = facts.region.or(facts.load_region);
        }
    }
    let mut previous: Option<OutputId> = None;
    let mut previous_region = None;
    for id in plan.outputs_in_order() {
        let output = &plan.outputs[id];
        let has_address = output.placement.address.is_some();
        let source = anchors.get(&id).map(|&anchor| section_map.outputs[anchor].clone());
        let before = previous.map(|previous| section_map.outputs[previous].clone());
        let facts = &mut section_map.outputs[id];
        if gnu {
            if let Some(source) = source.filter(|_| facts.shape.is_allocated()) {
                (facts.region, facts.load_region) =
                    (facts.region.or(source.region), facts.load_region.or(source.load_region));
            }
            let follows = before.filter(|before| before.region == facts.region);
            if facts.load_region.is_none() && output.placement.load_address.is_none() && !has_address {
                facts.load_region = follows.and_then(|before| before.load_region);
            }
            previous = Some(id);
        } else if !facts.shape.is_allocated() {
            facts.region = None;
        } else if facts.presence == Presence::Present {
            if output.is_orphan {
                facts.region = facts.region.or(previous_region);
            }
            previous_region = facts.region.or(previous_region);
        }
    }
    for (output, facts) in plan.outputs.iter().zip(&mut section_map.outputs) {
        let needs_region = facts.shape.is_allocated() || (gnu && facts.takes_room);
        if facts.region.is_none() && needs_region && !(gnu && output.placement.address.is_some()) {
            let has_no_flags = gnu && !facts.has_inputs && facts.presence != Presence::Present;
            facts.region = by_attributes(plan, facts.shape, gnu).filter(|_| !has_no_flags);
        }
    }
    assign_program_headers(plan, section_map, gnu);
    Ok(())
}

fn check_names(plan: &Plan, placement: &Placement) -> Result<()> {
    for name in placement.region.iter().chain(&placement.load_region) {
        plan.region_named(&name.text, name.span)?;
    }
    match placement.program_headers.iter().find(|name| !is_declared(plan, name)) {
        Some(name) => {
            Err(Diagnostic::error("script", format!("PHDRS does not declare `{}`", name.text)).at(name.span).into())
        }
        None => Ok(()),
    }
}

fn is_declared(plan: &Plan, name: &Name) -> bool {
    name.text == "NONE" || header_named(plan, name).is_some()
}

fn header_named(plan: &Plan, name: &Name) -> Option<usize> {
    plan.program_headers.iter().position(|header| header.name.text == name.text)
}

/// The first region whose attributes, such as `(rx)` or `(w!x)`, match a section's flags.
fn by_attributes(plan: &Plan, shape: Shape, gnu: bool) -> Option<RegionId> {
    let has = |attribute| match attribute {
        'r' => !shape.is_writable(),
        // To GNU ld, `w` means data, constant or not.
        'w' if gnu => !shape.is_executable(),
        'w' => shape.is_writable(),
        'x' => shape.is_executable(),
        'a' => shape.is_allocated(),
        _ => shape.has_bytes(),
    };
    let suits = |region: &MemoryRegion| {
        let mut runs = region.declared.attributes.split('!');
        let (mut wanted, mut refused) = (false, false);
        while let Some(run) = runs.next() {
            wanted |= run.chars().any(has);
            refused |= runs.next().is_some_and(|run| run.chars().any(has));
        }
        wanted && !refused
    };
    plan.regions.position(suits)
}

/// A section that names no program header is in those of the section before it.
fn assign_program_headers(plan: &Plan, section_map: &mut SectionMap, gnu: bool) {
    let mut current: Vec<usize> = plan.program_headers.iter().position(|header| is_load(header)).into_iter().collect();
    let mut last_present = current.clone();
    for id in plan.outputs_in_order() {
        let named = &plan.outputs[id].placement.program_headers;
        if named.iter().any(|name| is_declared(plan, name)) {
            current = named.iter().filter_map(|name| header_named(plan, name)).collect();
        }
        // lld removes empty sections before it places orphans, so an orphan never inherits from one.
        let facts = &mut section_map.outputs[id];
        facts.program_headers.clone_from(if plan.outputs[id].is_orphan && !gnu { &last_present } else { &current });
        if facts.presence == Presence::Present {
            last_present.clone_from(&facts.program_headers);
        }
    }
}
