//! The parts of a script within which order and contiguity mean nothing.

use firmld_grammar::{ExprKind, InputRule, Order, Sort, UnaryOp};

use super::LOG_STRINGS;
use super::earlier::Earlier;
use super::pairing::Pairs;
use crate::board::STATICS_SIZE;
use crate::graph::Referent;
use crate::ids::{OutputId, RuleId, SectionId, SlotId};
use crate::input::Status;
use crate::layout::Layout;
use crate::names::text;
use crate::place::Matches;
use crate::plan::{Item, Output};
use crate::size;

/// The general patterns that hold nothing to fold or sort for size.
const ALSO_ORDINARY: [&str; 4] = [".bss", ".sbss", "COMMON", ".scommon"];

/// How the symbols start that bound each of defmt's levels. Its decoder reads a level from the message's own name.
const LOG_MARKER: &[u8] = b"__DEFMT_MARKER_";

/// Neighbouring general rules, with no statement between them that could tell them apart.
pub(super) struct Zone {
    pub(super) output: OutputId,
    pub(super) rules: Vec<RuleId>,
    /// The earlier address of its output section.
    pub(super) output_address: u64,
    /// Where it must end for what follows to stay in place.
    pub(super) limit: u64,
    /// The index of the spare section that takes what does not fit. Without one, the zone grows.
    pub(super) spare: Option<usize>,
}

/// The zones of the output sections that both images have.
pub(super) fn find(earlier: &Earlier, layout: &Layout, matches: &Matches, pairs: &Pairs) -> Vec<Zone> {
    let is_marker =
        |slot: SlotId| layout.program.symbols[layout.program.slots[slot].symbol].name.starts_with(LOG_MARKER);
    let mut referents = layout.contents.references.iter().map(|reference| reference.spot.referent);
    let reads_markers = referents.any(|to| matches!(to, Referent::Assigned(slot) if is_marker(slot)));
    let mut zones = Vec::new();
    for id in layout.outputs() {
        let output = &layout.plan.outputs[id];
        let Some(old) = earlier.section(output.name).filter(|_| !is_rigid(layout, id)) else { continue };
        let first = zones.len();
        // Each statement's earlier address follows from those after it.
        let mut next = Some(old.range.end);
        let mut is_open = false;
        let inside = |address: &u64| (old.range.start..=old.range.end).contains(address);
        for item in output.items.iter().rev() {
            let was_open = std::mem::take(&mut is_open);
            match *item {
                Item::Rule(rule) if layout.outline.members[rule].is_empty() => is_open = was_open,
                Item::Rule(rule) if is_general(layout, output, rule, matches) => {
                    let members = layout.outline.members[rule].iter().copied();
                    if !was_open {
                        let own_end = || members.clone().filter_map(|id| pairs.end(id)).filter(inside).max();
                        let limit = next.or_else(own_end).unwrap_or(0);
                        let output_address = old.range.start;
                        zones.push(Zone { output: id, rules: Vec::new(), output_address, limit, spare: None });
                    }
                    zones.last_mut().into_iter().for_each(|zone| zone.rules.insert(0, rule));
                    next = members
                        .flat_map(|id| [pairs.address(id), pairs.jump(id)])
                        .flatten()
                        .filter(inside)
                        .chain(next)
                        .min();
                    is_open = true;
                }
                Item::Rule(rule) => {
                    for &member in layout.outline.members[rule].iter().rev() {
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
    }
    zones
}

/// Whether the place of everything in an output section is prescribed.
fn is_rigid(layout: &Layout, id: OutputId) -> bool {
    let output = &layout.plan.outputs[id];
    let placed = layout.addresses.outputs[id];
    let runs_in_place = layout.shape_of(id).is_loaded() && placed.address == placed.load_address;
    // Such variables lie as high as their size allows, so a pin would stretch them over the stack.
    let is_above_the_stack = placed.is_allocated && !runs_in_place && layout.symbol_named(STATICS_SIZE).is_some();
    is_above_the_stack
        || output.subalign.is_some()
        || output.overlay.is_some()
        || layout.shape_of(id).is_thread_local()
        || layout.program.is_bounded(output.name)
        || layout.plan.outputs.iter().filter(|other| other.name == output.name).count() > 1
}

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
    pattern.is_none_or(takes_anything) && layout.outline.members[rule].iter().all(is_ordinary_member)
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
