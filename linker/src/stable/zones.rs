//! Finds the parts of a script in which sections may be reordered, and may have holes between them.
//!
//! A rule is *general* if it takes ordinary code or data from any file, without `KEEP` or a sort by name, as `*(.text
//! .text.*)` does. Any other rule may describe a table, whose order and contiguity matter. A symbol that the script
//! defines between two general rules separates their zones, since the firmware may use it as a bound.

use std::ops::Range;

use firmld_grammar::{ExprKind, InputRule, Order, Sort, UnaryOp};
use foldhash::HashMap;

use super::LOG_STRINGS;
use super::alternatives::Alternatives;
use super::earlier::Earlier;
use super::pairing::Pairs;
use crate::base::ids::{OutputId, RuleId, SectionId, SlotId};
use crate::base::names::text;
use crate::config::board::STATICS_SIZE;
use crate::layout::Layout;
use crate::layout::memory::{Kind, kind_at};
use crate::load::rules::Matches;
use crate::model::input::Status;
use crate::model::plan::{Item, Output};
use crate::model::reference::Referent;
use crate::passes::place::Presence;
use crate::passes::size;

/// Patterns of general rules that `size::is_ordinary` leaves out, because they hold nothing to fold or sort.
const ALSO_ORDINARY: [&str; 4] = [".bss", ".sbss", "COMMON", ".scommon"];

/// The prefix of the symbols that bound each of defmt's log levels. The decoder takes a message's level from its name,
/// so these symbols separate zones only if the firmware itself reads them.
const LOG_MARKER: &[u8] = b"__DEFMT_MARKER_";

/// Neighbouring general rules, with no statement between them that could tell them apart.
pub(super) struct Zone {
    pub(super) output: OutputId,
    pub(super) rules: Vec<RuleId>,
    /// The earlier addresses of its output section, if the earlier image has that.
    pub(super) earlier: Option<Range<u64>>,
    /// Where it must end for what follows to stay in place.
    pub(super) limit: u64,
    /// The index of the spare section that takes what does not fit. Without one, the zone grows.
    pub(super) spare: Option<usize>,
}

/// The zones of the output sections that both images have, and of those into which sections may spill.
pub(super) fn find(
    earlier: &Earlier,
    layout: &Layout,
    matches: &Matches,
    (pairs, alternatives): (&Pairs, &Alternatives),
) -> Vec<Zone> {
    let is_marker =
        |slot: SlotId| layout.program.symbols[layout.program.slots[slot].symbol].name.starts_with(LOG_MARKER);
    let mut referents = layout.contents.references.iter().map(|reference| reference.target.referent);
    let reads_markers = referents.any(|to| matches!(to, Referent::Assigned(slot) if is_marker(slot)));
    let mut zones = Vec::new();
    let mut name_counts: HashMap<&[u8], usize> = HashMap::default();
    layout.plan.outputs.iter().for_each(|output| *name_counts.entry(output.name).or_default() += 1);
    for id in layout.plan.outputs_in_order() {
        let output = &layout.plan.outputs[id];
        let earlier_range = earlier.section(output.name).map(|old| old.range.clone());
        let is_in_both = earlier_range.is_some() && layout.section_map.outputs[id].presence == Presence::Present;
        let is_wanted = is_in_both || output.rules().any(|rule| alternatives.includes(rule));
        if !is_wanted || name_counts[output.name] > 1 || is_rigid(layout, id) {
            continue;
        }
        let old = earlier_range.clone().unwrap_or_default();
        let first = zones.len();
        // The statements are walked backwards. `next` is the earlier address of what follows the current one, if that
        // is known, and becomes a zone's limit. `is_open` says whether a general rule would join the latest zone.
        let mut next = Some(old.end);
        let mut is_open = false;
        let inside = |address: &u64| (old.start..=old.end).contains(address);
        for item in output.items.iter().rev() {
            let was_open = std::mem::take(&mut is_open);
            match *item {
                Item::Rule(rule) if layout.section_map.inputs[rule].is_empty() && !alternatives.includes(rule) => {
                    is_open = was_open
                }
                Item::Rule(rule) if is_general(layout, output, rule, matches) => {
                    let members = layout.section_map.inputs[rule].iter().copied();
                    if !was_open {
                        let own_end = || members.clone().filter_map(|id| pairs.end(id)).filter(inside).max();
                        let limit = next.or_else(own_end).unwrap_or(0);
                        let earlier = earlier_range.clone();
                        zones.push(Zone { output: id, rules: Vec::new(), earlier, limit, spare: None });
                    }
                    zones.last_mut().expect("a zone is open").rules.push(rule);
                    next = members
                        .flat_map(|id| [pairs.address(id), pairs.jump(id)])
                        .flatten()
                        .filter(inside)
                        .chain(next)
                        .min();
                    is_open = true;
                }
                Item::Rule(rule) => {
                    for &member in layout.section_map.inputs[rule].iter().rev() {
                        let (size, align) = (layout.extents[member].size, layout.program.sections[member].align());
                        let before = next.map(|next| next.saturating_sub(size.into()) & !(align - 1));
                        next = pairs.address(member).filter(inside).or(before);
                    }
                }
                Item::Assign(id) => {
                    let assignment = layout.plan.assignments[id];
                    let name = assignment.target.text.as_bytes();
                    match (name, &assignment.value.kind) {
                        (b".", ExprKind::Unary(UnaryOp::Align, _)) => {}
                        (b".", _) => next = None,
                        _ if output.name == LOG_STRINGS && name.starts_with(LOG_MARKER) && !reads_markers => {
                            is_open = was_open;
                        }
                        (_, ExprKind::Dot) => {
                            let addresses = earlier.symbols.get(name).into_iter().flatten().map(|place| place.0);
                            next = addresses.filter(inside).chain(next).min();
                        }
                        _ => {}
                    }
                }
                Item::Data(width, _) => next = next.map(|next| next.saturating_sub(width.into())),
                Item::Bytes(bytes) => next = next.map(|next| next.saturating_sub(bytes.len() as u64)),
                Item::Assert(_) | Item::Fill(_) => {}
            }
        }
        zones[first..].reverse();
        zones[first..].iter_mut().for_each(|zone| zone.rules.reverse());
    }
    zones
}

/// Whether nothing in an output section may be pinned.
fn is_rigid(layout: &Layout, id: OutputId) -> bool {
    let output = &layout.plan.outputs[id];
    let placed = layout.addresses.outputs[id];
    let facts = &layout.section_map.outputs[id];
    let holds_variables = || match facts.region.filter(|_| !facts.has_inputs || facts.presence != Presence::Present) {
        // Only its region tells what an empty section is for.
        Some(region) => kind_at(layout, layout.addresses.regions[region].origin) == Some(Kind::Ram),
        None => placed.is_allocated && !(layout.shape_of(id).is_loaded() && placed.address == placed.load_address),
    };
    // Variables above a stack that takes the rest of RAM are placed as high as their total size allows. Pinning one
    // would stretch their section down over the stack.
    let is_above_the_stack = layout.symbol_named(STATICS_SIZE).is_some() && holds_variables();
    is_above_the_stack
        || output.subalign.is_some()
        || output.overlay.is_some()
        || layout.shape_of(id).is_thread_local()
        || layout.program.is_bounded(output.name)
}

/// Whether a rule is general for every section that it holds.
fn is_general(layout: &Layout, output: &Output, rule: RuleId, matches: &Matches) -> bool {
    let pattern = layout.plan.rules[rule].pattern;
    let is_ordinary_member = |&id: &SectionId| {
        let section = &layout.program.sections[id];
        let glob = pattern.and_then(|rule| rule.patterns.get(usize::from(matches.sections[id].pattern)));
        let is_named_plainly = is_ordinary(glob.map_or(output.name, |pattern| pattern.glob.as_bytes()));
        (is_named_plainly || section.size == 0 || output.name == LOG_STRINGS)
            && section.status == Status::Ordinary
            && !section.shape.is_unwind_index()
    };
    pattern.is_none_or(takes_anything) && layout.section_map.inputs[rule].iter().all(is_ordinary_member)
}

/// Whether a rule is general for the sections that match its pattern with this index.
pub(super) fn is_general_for(rule: &InputRule, pattern: u16) -> bool {
    takes_anything(rule) && rule.patterns.get(usize::from(pattern)).is_some_and(|own| is_ordinary(own.glob.as_bytes()))
}

fn takes_anything(rule: &InputRule) -> bool {
    let mut orders = rule.patterns.iter().map(|pattern| pattern.order).chain([rule.file_order]);
    // Sorting by alignment only saves padding.
    let is_unsorted = |order: Order| order == Order::default() || order.first == Some(Sort::Alignment);
    rule.file == "*" && !rule.keep && orders.all(is_unsorted)
}

fn is_ordinary(glob: &[u8]) -> bool {
    let glob = text(glob);
    size::is_ordinary(&glob)
        || glob.starts_with(".gnu.linkonce.")
        || ALSO_ORDINARY.contains(&glob.trim_end_matches(['.', '*']))
}
