//! The *spare section*: an output section such as `.spare.FLASH` at the end of the used flash, which takes what no
//! longer fits in its zone.
//!
//! The script does not know about it, so symbols such as `_etext` do not cover it. It is therefore used only if the
//! firmware depends neither on where its image ends nor on the bounds of the zone. Otherwise the zone grows, and
//! displaces what follows it.

use firmld_grammar::{ExprKind, Query};
use firmld_isa::arm::EXECUTE_ONLY;
use foldhash::{HashMap, HashSet};
use object::elf;

use super::earlier::Earlier;
use super::zones::Zone;
use crate::base::ids::{OutputId, RegionId, RuleId, SlotId};
use crate::base::store::FileStore;
use crate::layout::memory::{Kind, kind_at, region_at};
use crate::layout::{Base, Layout, Literal};
use crate::model::input::Shape;
use crate::model::plan::{Item, Output, Plan, Rule, Statement};
use crate::model::reference::Referent;
use crate::passes::place::{OutputFacts, Presence, SectionMap};

const PREFIX: &str = ".spare.";
/// A script may round the image's length up by this much.
const ROUNDING: u64 = 4096;

/// A region that can have a spare section.
pub(super) struct Candidate {
    region: RegionId,
    /// An output section in the same region, whose program headers the spare section will share.
    sibling: OutputId,
    is_executable: bool,
}

/// A spare section in the plan.
pub(super) struct Spare {
    pub(super) rule: RuleId,
    pub(super) region: RegionId,
    /// Its addresses in the earlier image. The range is empty if that had no such section.
    pub(super) earlier: std::ops::Range<u64>,
}

pub(super) fn is_name(name: &[u8]) -> bool {
    name.starts_with(PREFIX.as_bytes())
}

/// Finds the regions that can have a spare section, and sets `Zone::spare` of each zone that may use one to an index
/// into the result.
pub(super) fn assign(layout: &Layout, zones: &mut [Zone]) -> Vec<Candidate> {
    let referents = layout.contents.references.iter().map(|reference| reference.target.referent);
    let used: HashSet<_> =
        referents.filter_map(|to| if let Referent::Assigned(slot) = to { Some(slot) } else { None }).collect();
    let zoned: HashSet<_> = zones.iter().map(|zone| zone.output).collect();
    // The lowest and the highest of the symbols in each output section that the firmware uses.
    let mut bounds: HashMap<OutputId, (u64, u64)> = HashMap::default();
    for value in used.iter().filter_map(|&slot| layout.addresses.slots[slot]).map(|slot| slot.value) {
        if let Base::Section(output) = value.base {
            let (lowest, highest) = bounds.entry(output).or_insert((value.number, value.number));
            (*lowest, *highest) = (value.number.min(*lowest), value.number.max(*highest));
        }
    }
    let mut free_ends: HashMap<RegionId, bool> = HashMap::default();
    let mut is_free = |&id: &RegionId| *free_ends.entry(id).or_insert_with(|| has_free_end(layout, id, &zoned, &used));
    let mut candidates: Vec<Candidate> = Vec::new();
    for zone in zones.iter_mut().filter(|zone| may_leave(layout, zone, bounds.get(&zone.output).copied())) {
        let region = region_at(layout, layout.addresses.outputs[zone.output].address);
        let Some(region) = region.filter(&mut is_free) else { continue };
        let index = candidates.iter().position(|candidate| candidate.region == region).unwrap_or_else(|| {
            candidates.push(Candidate { region, sibling: zone.output, is_executable: false });
            candidates.len() - 1
        });
        candidates[index].is_executable |= layout.shape_of(zone.output).is_executable();
        zone.spare = Some(index);
    }
    candidates
}

/// Whether a zone's members would work outside its output section. `bounds` are the lowest and the highest script
/// symbol of that section that the firmware uses. If they enclose the zone, it may copy or check what lies between.
fn may_leave(layout: &Layout, zone: &Zone, bounds: Option<(u64, u64)>) -> bool {
    let (plan, placed, shape) = (layout.plan, layout.addresses.outputs[zone.output], layout.shape_of(zone.output));
    let members = || zone.rules.iter().flat_map(|&rule| &layout.section_map.inputs[rule]);
    let Some((&first, &last)) = members().next().zip(members().next_back()) else { return false };
    let is_bounded = bounds.is_some_and(|(lowest, highest)| {
        lowest <= layout.addresses.sections[first] && highest > layout.addresses.sections[last]
    });
    let mut barred = plan.barriers.iter().flat_map(|barrier| &barrier.sections);
    let mut headers = layout.section_map.outputs[zone.output].program_headers.iter();
    shape.is_loaded()
        && !shape.has(EXECUTE_ONLY)
        && placed.address == placed.load_address
        && !is_bounded
        && !barred.any(|name| name.text.as_bytes() == plan.outputs[zone.output].name)
        && headers.all(|&index| plan.program_headers[index].load_address.is_none())
}

/// Whether a section can be added behind everything in a region. It cannot if the region holds variables, if its last
/// section may be meant to be last, or if the firmware uses the image's length, its end or an address beyond that.
fn has_free_end(layout: &Layout, id: RegionId, zoned: &HashSet<OutputId>, used: &HashSet<SlotId>) -> bool {
    let (region, end) = (layout.addresses.regions[id], layout.end_of_use(id));
    let is_stamped = layout.program.options.stamping().is_some_and(|loaded| !loaded.board.stamps.is_empty());
    let is_in_the_way = |output: OutputId| {
        let (placed, shape) = (layout.addresses.outputs[output], layout.shape_of(output));
        let is_copied = placed.load_address != placed.address;
        let is_table = shape.is_unwind_index() || shape.is_function_array();
        // Anything else at the very end may be meant to be last, as a checksum is.
        let may_be_last = is_copied || is_table || zoned.contains(&output);
        let is_last = placed.load_address.wrapping_add(placed.size) == end;
        let holds_variables = region.contains(placed.address) && (is_copied || !shape.has_bytes());
        placed.size != 0 && placed.is_allocated && (holds_variables || (shape.has_bytes() && is_last && !may_be_last))
    };
    // `LOADADDR(.data)` equals the end of the image when `.data` is empty, but does not mean that end.
    let is_load_address = |slot: SlotId| {
        let value = layout.program.slots[slot].first_assignment.map(|id| &layout.plan.assignments[id].value.kind);
        matches!(value, Some(ExprKind::Query(Query::LoadAddr, _)))
    };
    let symbols = used.iter().filter(|&&slot| !is_load_address(slot)).filter_map(|&slot| layout.addresses.slots[slot]);
    let data = layout.addresses.literals.iter().filter_map(|(_, literal)| match *literal {
        Literal::Data(_, _, value) => Some(value),
        _ => None,
    });
    let length = end - region.origin;
    let is_length = |value: u64| (0..=ROUNDING.ilog2()).any(|log| value == length.next_multiple_of(1 << log));
    let marks_the_end = |value: u64| is_length(value) || (value >= end && region.contains(value));
    kind_at(layout, region.origin) != Some(Kind::Ram)
        && !is_stamped
        && !layout.outputs().any(is_in_the_way)
        && !symbols.map(|slot| slot.value.number).chain(data).any(marks_the_end)
}

impl Candidate {
    /// Adds the section, empty and absent, behind every statement of the plan.
    pub(super) fn add<'a>(
        &self,
        earlier: &Earlier,
        plan: &mut Plan<'a>,
        section_map: &mut SectionMap,
        store: &'a FileStore,
    ) -> Spare {
        let name = store.keep(format!("{PREFIX}{}", plan.regions[self.region].name())).as_bytes();
        let items = vec![Item::Rule(plan.rules.next_idx())];
        let output = plan.outputs.push(Output { is_orphan: true, items, ..Output::plain(name) });
        let rule = plan.rules.push(Rule { output, pattern: None });
        plan.statements.push(Statement::Output(output));
        section_map.inputs.push(Vec::new());
        section_map.outputs.push(OutputFacts {
            shape: Shape::CONSTANTS.with(elf::SHF_EXECINSTR, self.is_executable),
            presence: Presence::Absent,
            region: Some(self.region),
            load_region: None,
            is_spare: true,
            ..section_map.outputs[self.sibling].clone()
        });
        let earlier = earlier.section(name).map_or(0..0, |section| section.range.clone());
        Spare { rule, region: self.region, earlier }
    }
}

/// Leaves out of the image each spare section that has no members.
pub(super) fn update_presence(plan: &Plan, section_map: &mut SectionMap) {
    for (id, output) in plan.outputs.iter_enumerated() {
        let is_empty = section_map.inputs_of(output).next().is_none();
        let facts = &mut section_map.outputs[id];
        if facts.is_spare {
            facts.presence = if is_empty { Presence::Absent } else { Presence::Present };
        }
    }
}
