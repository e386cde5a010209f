//! Spilling: moves input sections that do not fit in their region to another output section.
//!
//! A chip may have several separate RAMs, or flash with a reserved range in the middle. With
//! `--enable-non-contiguous-regions` (see that option in the GNU ld manual), with one of lld's section classes, or on a
//! board that asks for it, an input that does not fit moves to the next rule that matches it in another output section.
//!
//! What fits depends on alignment, veneers and relaxation, so only a layout can tell. Laying everything out again after
//! each move would take quadratic time. Instead, a round makes one trial layout, works out from its sizes all the moves
//! that the overflowing regions need, and makes them together. The next round checks the result. There is about one
//! round for each region in a chain, and one or two more where alignment or veneers upset the estimate.
//!
//! These invariants hold:
//!
//! - An input moves only to a later rule and never back, so the rounds end.
//! - Only a region's overflow moves an input. If the last region overflows too, `validate.rs` reports it.
//! - Inputs that can move leave room for those that cannot, including the load images of other sections.
//! - Unwind tables and thread-local data never move, since the runtime finds each as one block.

use super::expression::align_up;
use super::{Layout, sort_by_link_order};
use crate::base::diagnostic::{Log, Result};
use crate::base::ids::{IndexVec, OutputId, RegionId, RuleId, SectionId};
use crate::load::rules::{Match, Matcher, Matches};
use crate::model::plan::Plan;
use crate::passes::Sections;
use crate::passes::place::{RuleInputs, SectionMap, map_sections, move_inputs};
use crate::passes::synthetic::Synthesized;

/// The section map, after spilling and sorting by link order. `relax` says whether instructions will shrink.
pub(crate) fn arrange<'a>(
    plan: &mut Plan<'a>,
    sections: &Sections<'a>,
    mut inputs: RuleInputs,
    synthesized: &Synthesized,
    relax: bool,
    log: &Log,
) -> Result<SectionMap<'a>> {
    let Sections { program, matches, contents } = sections;
    if plan.spills || program.options.non_contiguous_regions || !plan.classes.is_empty() {
        spill(plan, sections, &mut inputs, synthesized, relax)?;
    }
    let mut section_map = map_sections(plan, program, matches, inputs, contents, log)?;
    sort_by_link_order(plan, program, contents, synthesized, &mut section_map)?;
    Ok(section_map)
}

fn spill<'a>(
    plan: &mut Plan<'a>,
    Sections { program, matches, contents }: &Sections<'a>,
    inputs: &mut RuleInputs,
    synthesized: &Synthesized,
    relax: bool,
) -> Result<()> {
    let mut matches = matches.clone();
    let (mut matcher, without_orphans) = (Matcher::new(plan, program), plan.statements.clone());
    loop {
        let trial = map_sections(plan, program, &matches, inputs.clone(), contents, &Log::default())?;
        let layout = Layout::new(plan, program, contents, synthesized, &trial).converge(relax)?;
        let moves = Spiller::new(&layout, &mut matcher, &matches).choose_moves();
        // `map_sections` has inserted the orphans, and will do so again.
        plan.statements.clone_from(&without_orphans);
        if moves.is_empty() {
            return Ok(());
        }
        move_inputs(plan, program, &mut matches, inputs, &moves);
    }
}

/// An input section that a later rule matches too.
struct Movable {
    section: SectionId,
    rule: RuleId,
    next: Match,
    /// The regions, of its address and of its load address, in which moving it would free room.
    frees_room_in: [Option<RegionId>; 2],
    /// Its size, with its veneers.
    size: u64,
    /// The alignment padding before it.
    padding: u64,
}

/// Chooses one round's moves from a trial layout.
struct Spiller<'l> {
    layout: &'l Layout<'l>,
    /// In layout order.
    movables: Vec<Movable>,
    /// The free bytes of each region; negative if it overflows.
    room: IndexVec<RegionId, i128>,
}

impl<'l> Spiller<'l> {
    fn new(layout: &'l Layout<'l>, matcher: &mut Matcher, matches: &Matches) -> Self {
        let room = layout.addresses.regions.iter().map(|region| i128::from(region.length) - i128::from(region.used()));
        let mut spiller = Self { layout, movables: Vec::new(), room: room.collect() };
        for output in layout.outputs().filter(|&id| layout.addresses.outputs[id].is_allocated) {
            if spiller.regions_of(output).into_iter().flatten().any(|region| spiller.room[region] < 0) {
                layout.plan.outputs[output].rules().for_each(|rule| spiller.add_movables(rule, matcher, matches));
            }
        }
        spiller
    }

    /// The regions in which an output section takes room.
    fn regions_of(&self, output: OutputId) -> [Option<RegionId>; 2] {
        let facts = &self.layout.section_map.outputs[output];
        let is_stored = facts.shape.has_bytes() || self.layout.program.options.dialect.zeros_take_load_room();
        [facts.region, facts.load_region.filter(|&region| is_stored && Some(region) != facts.region)]
    }

    fn add_movables(&mut self, rule: RuleId, matcher: &mut Matcher, matches: &Matches) {
        let (layout, plan) = (self.layout, self.layout.plan);
        let output = plan.rules[rule].output;
        let is_alternative = |later: RuleId| {
            let other = plan.rules[later].output;
            // An input of a class may move to another place of that class even where nothing else may spill.
            let is_same_class = plan.classes.get(&rule).is_some_and(|class| plan.classes.get(&later) == Some(class));
            (plan.spills || layout.program.options.non_contiguous_regions || is_same_class)
                && later > rule
                && other != output
                && !matches.disabled[later]
                && !plan.outputs[other].discards()
        };
        let mut previous_end = None;
        for &id in &layout.section_map.inputs[rule] {
            let (section, extent) = (&layout.program.sections[id], layout.extents[id]);
            let (address, size) =
                (layout.addresses.sections[id], u64::from(extent.size) + u64::from(extent.veneer_bytes));
            let padding = address.saturating_sub(previous_end.replace(address.wrapping_add(size)).unwrap_or(address));
            // The runtime finds each of these as one table.
            let is_table = section.shape.is_unwind_index() || section.is_eh_frame() || section.shape.is_thread_local();
            let next = matcher.first(section, is_alternative);
            if let Some(later) = next.rule.filter(|_| size != 0 && !is_table) {
                let still_used = self.regions_of(plan.rules[later].output);
                let [running, stored] = self.regions_of(output);
                let frees_room_in = [running, stored.filter(|_| !still_used.contains(&stored))];
                self.movables.push(Movable { section: id, rule, next, frees_room_in, size, padding });
            }
        }
    }

    /// Chooses the inputs that move, each with its new rule.
    fn choose_moves(self) -> Vec<(SectionId, Match)> {
        let is_as_lld = self.layout.program.options.dialect.spills_from_the_end() && !self.layout.plan.spills;
        if is_as_lld { self.move_from_the_end() } else { self.keep_first_fits() }
    }

    /// lld's method: moves a region's last inputs until it no longer overflows.
    fn move_from_the_end(mut self) -> Vec<(SectionId, Match)> {
        let mut moves = Vec::new();
        for movable in self.movables.iter().rev() {
            let regions = movable.frees_room_in.into_iter().flatten();
            if regions.clone().any(|region| self.room[region] < 0) {
                regions.for_each(|region| self.room[region] += i128::from(movable.size));
                moves.push((movable.section, movable.next));
            }
        }
        moves
    }

    /// The method of GNU ld and of boards. It counts every movable input as gone, so that the others have their room,
    /// and then puts back each one that fits, in order.
    fn keep_first_fits(mut self) -> Vec<(SectionId, Match)> {
        for movable in &self.movables {
            let freed = i128::from(movable.size + movable.padding);
            movable.frees_room_in.into_iter().flatten().for_each(|region| self.room[region] += freed);
        }
        let mut moves = Vec::new();
        for run in self.movables.chunk_by(|one, other| one.rule == other.rule) {
            // How much lower the rule's next input would lie, now that earlier ones have left.
            let mut shift = 0u64;
            // GNU ld keeps a rule's order: after one input has left, the rest follow it.
            let mut has_spilled = false;
            for movable in run {
                let old_address = self.layout.addresses.sections[movable.section];
                let cursor = old_address.wrapping_sub(movable.padding).wrapping_sub(shift);
                let address = match shift {
                    0 => old_address,
                    _ => align_up(cursor, self.layout.program.sections[movable.section].align()),
                };
                let cost = i128::from(address.wrapping_sub(cursor)) + i128::from(movable.size);
                let regions = movable.frees_room_in.into_iter().flatten();
                if !has_spilled && regions.clone().all(|region| self.room[region] >= cost) {
                    regions.for_each(|region| self.room[region] -= cost);
                    shift = old_address.saturating_sub(address);
                } else {
                    moves.push((movable.section, movable.next));
                    has_spilled = !self.layout.plan.spills;
                    shift += movable.size + movable.padding;
                }
            }
        }
        moves
    }
}
