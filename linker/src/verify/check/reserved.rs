//! `reserved-region`: the image runs into a region that the script sets aside for the program to erase.
//!
//! Regions may overlap, and often do: a script names the whole flash and its parts, or the banks. So a region counts as
//! set aside only if no section is placed in it and the program is given its address.

use firmld_boards::conventions::is_storage_region;
use firmld_grammar::{ExprKind, Query};

use super::{Findings, Subject, finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{RegionId, SlotId};
use crate::base::names::{grouped, text};
use crate::layout::Base;
use crate::layout::memory::{Kind, kind_at};
use crate::model::reference::Referent;
use crate::model::syntax::contains;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let is_unused = |&id: &RegionId| {
        !layout.outputs().any(|output| {
            let facts = &layout.section_map.outputs[output];
            [facts.region, facts.load_region].contains(&Some(id))
        })
    };
    findings.extend(layout.plan.regions.indices().filter(is_unused).filter_map(|id| intrusion(subject, id)));
}

fn intrusion(subject: &Subject, id: RegionId) -> Option<Diagnostic> {
    let (layout, regions) = (subject.layout, &subject.layout.addresses.regions);
    let end_of = |id: RegionId| regions[id].origin.saturating_add(regions[id].length);
    let (start, end) = (regions[id].origin, end_of(id));
    let inside = || subject.stored().filter(|(_, range)| range.start.max(start) < range.end.min(end));
    let (output, _) = inside().next()?;
    let facts = &layout.section_map.outputs[output];
    let home = [facts.load_region, facts.region].into_iter().flatten().next().or_else(|| {
        regions.indices().find(|&other| other != id && regions[other].contains(start) && regions[other].origin < start)
    })?;
    // A region that holds the start of the image's own is another name for it. One that lies within the image's own is
    // usually a bank or a slot, so there only its name tells.
    let name = &layout.plan.regions[id].declared.name;
    let is_part = end <= end_of(home);
    if start <= regions[home].origin
        || (is_part && !is_storage_region(&name.text))
        || kind_at(layout, regions[home].origin) == Some(Kind::Ram)
        // A section that is put exactly there is the region's first contents.
        || inside().any(|(output, range)| range.start == start && layout.plan.outputs[output].placement.address.is_some())
    {
        return None;
    }
    let symbol = layout.program.symbols[layout.program.slots[address_given(subject, id)?].symbol].name;
    let bytes: u64 = inside().map(|(_, range)| range.end.min(end) - range.start.max(start)).sum();
    let (message, home_name) = (
        format!("{} bytes of the image lie in {}, starting with {}", grouped(bytes), name.text, subject.name(output)),
        layout.plan.regions[home].name(),
    );
    Some(
        finding(false, "reserved-region", message)
            .labelled(name.span, format!("this overlaps {home_name} from {start:#x}"))
            .note(format!("the program is given that region as `{}`, and may erase itself there", text(symbol)))
            .help(format!(
                "set the LENGTH of {home_name} to {:#x}, and make the image fit",
                start - regions[home].origin
            )),
    )
}

/// A script's symbol that the program uses, and that is the region's origin or is worked out from it.
fn address_given(subject: &Subject, region: RegionId) -> Option<SlotId> {
    let (layout, plan) = (subject.layout, subject.layout.plan);
    let reads_origin = |part: &ExprKind| match part {
        ExprKind::Query(Query::Origin, name) => plan.region_names.get(name.as_str()) == Some(&region),
        _ => false,
    };
    let is_origin = |slot: SlotId| {
        let equals = layout.addresses.slots[slot].is_some_and(|own| {
            own.address() == layout.addresses.regions[region].origin && !matches!(own.value.base, Base::Section(_))
        });
        let assignment = layout.program.slots[slot].first_assignment;
        equals || assignment.is_some_and(|id| contains(&plan.assignments[id].value, reads_origin))
    };
    layout.contents.references.iter().find_map(|reference| match reference.target.referent {
        Referent::Assigned(slot) if is_origin(slot) => Some(slot),
        _ => None,
    })
}
