//! Settles which output section holds each input.
//!
//! Where inputs may spill, one that does not fit in its region moves to the next rule that matches
//! it. A round lays everything out and then moves all that it must at once, by arithmetic on that
//! layout. Inputs only move to later rules, so the rounds end; there is about one for each region
//! in a chain, and one or two more where alignment or veneers upset the arithmetic.

use super::expression::align_up;
use super::{Layout, converge, sort_by_link_order};
use crate::base::diagnostic::{Log, Result};
use crate::base::ids::{IndexVec, OutputId, RegionId, RuleId, SectionId};
use crate::load::rules::{Match, Matcher, Matches};
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::Sections;
use crate::passes::place::{Members, SectionMap, map_sections, move_members};
use crate::passes::synthetic::Assembled;

/// The section map, after spilling and sorting by link order. `relax` says whether instructions will shrink.
pub(crate) fn arrange<'a>(
    plan: &mut Plan<'a>,
    Sections { program, matches, contents }: &Sections<'a>,
    mut members: Members,
    assembled: &Assembled,
    relax: bool,
    log: &Log,
) -> Result<SectionMap<'a>> {
    if plan.spills || program.options.non_contiguous_regions || !plan.classes.is_empty() {
        spill(plan, program, matches.clone(), &mut members, (contents, assembled), relax)?;
    }
    let mut section_map = map_sections(plan, program, matches, members, contents, log)?;
    sort_by_link_order(plan, program, contents, assembled, &mut section_map)?;
    Ok(section_map)
}

fn spill<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    mut matches: Matches,
    members: &mut Members,
    (contents, assembled): (&Contents, &Assembled),
    relax: bool,
) -> Result<()> {
    let (mut matcher, without_orphans) = (Matcher::new(plan, program), plan.statements.clone());
    loop {
        let trial = map_sections(plan, program, &matches, members.clone(), contents, &Log::default())?;
        let layout = converge(plan, program, contents, assembled, &trial, relax)?;
        let moves = Packer::new(&layout, &mut matcher, &matches).pack();
        plan.statements.clone_from(&without_orphans);
        if moves.is_empty() {
            return Ok(());
        }
        move_members(plan, program, &mut matches, members, &moves);
    }
}

/// An input that has somewhere else to go.
struct Movable {
    section: SectionId,
    rule: RuleId,
    next: Match,
    /// The regions in which its leaving makes room.
    relieves: [Option<RegionId>; 2],
    /// Its size, with its veneers.
    size: u64,
    /// The gap before it that only its alignment asks for.
    padding: u64,
}

struct Packer<'l> {
    layout: &'l Layout<'l>,
    /// In layout order.
    movables: Vec<Movable>,
    /// The free bytes of each region; negative if it overflows.
    room: IndexVec<RegionId, i128>,
}

impl<'l> Packer<'l> {
    fn new(layout: &'l Layout<'l>, matcher: &mut Matcher, matches: &Matches) -> Self {
        let room = layout.addresses.regions.iter().map(|region| i128::from(region.length) - i128::from(region.used()));
        let mut packer = Self { layout, movables: Vec::new(), room: room.collect() };
        for output in layout.outputs().filter(|&id| layout.addresses.outputs[id].is_allocated) {
            if packer.regions_of(output).into_iter().flatten().any(|region| packer.room[region] < 0) {
                layout.plan.outputs[output].rules().for_each(|rule| packer.add_movables(rule, matcher, matches));
            }
        }
        packer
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
        for &id in &layout.section_map.members[rule] {
            let (section, extent) = (&layout.program.sections[id], layout.extents[id]);
            let (address, size) = (layout.addresses.sections[id], u64::from(extent.size) + u64::from(extent.trailer));
            let padding = address.saturating_sub(previous_end.replace(address.wrapping_add(size)).unwrap_or(address));
            // The runtime finds each of these as one table.
            let is_table = section.shape.is_unwind_index() || section.is_eh_frame() || section.shape.is_thread_local();
            let next = matcher.first(section, is_alternative);
            if let Some(later) = next.rule.filter(|_| size != 0 && !is_table) {
                let still_used = self.regions_of(plan.rules[later].output);
                let [running, stored] = self.regions_of(output);
                let relieves = [running, stored.filter(|_| !still_used.contains(&stored))];
                self.movables.push(Movable { section: id, rule, next, relieves, size, padding });
            }
        }
    }

    /// Chooses the inputs that move, each with its new rule.
    fn pack(self) -> Vec<(SectionId, Match)> {
        match self.layout.program.options.dialect.spills_from_the_end() && !self.layout.plan.spills {
            true => self.shed_the_last(),
            false => self.keep_first_fits(),
        }
    }

    fn shed_the_last(mut self) -> Vec<(SectionId, Match)> {
        let mut moves = Vec::new();
        for movable in self.movables.iter().rev() {
            let regions = movable.relieves.into_iter().flatten();
            if regions.clone().any(|region| self.room[region] < 0) {
                regions.for_each(|region| self.room[region] += i128::from(movable.size));
                moves.push((movable.section, movable.next));
            }
        }
        moves
    }

    /// Takes all that can move out of the regions, so that what cannot has its room, and then puts
    /// back each input that fits.
    fn keep_first_fits(mut self) -> Vec<(SectionId, Match)> {
        for movable in &self.movables {
            let freed = i128::from(movable.size + movable.padding);
            movable.relieves.into_iter().flatten().for_each(|region| self.room[region] += freed);
        }
        let mut moves = Vec::new();
        for run in self.movables.chunk_by(|one, other| one.rule == other.rule) {
            // How far the rule's later inputs have come down.
            let mut shift = 0u64;
            // GNU ld keeps a rule's order: after one input has left, the rest follow it.
            let mut is_closed = false;
            for movable in run {
                let old_address = self.layout.addresses.sections[movable.section];
                let cursor = old_address.wrapping_sub(movable.padding).wrapping_sub(shift);
                let address = match shift {
                    0 => old_address,
                    _ => align_up(cursor, self.layout.program.sections[movable.section].align()),
                };
                let cost = i128::from(address.wrapping_sub(cursor)) + i128::from(movable.size);
                let regions = movable.relieves.into_iter().flatten();
                if !is_closed && regions.clone().all(|region| self.room[region] >= cost) {
                    regions.for_each(|region| self.room[region] -= cost);
                    shift = old_address.saturating_sub(address);
                } else {
                    moves.push((movable.section, movable.next));
                    is_closed = !self.layout.plan.spills;
                    shift += movable.size + movable.padding;
                }
            }
        }
        moves
    }
}
