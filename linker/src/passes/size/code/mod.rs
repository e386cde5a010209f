//! Makes compiled code smaller by rewriting it.
//!
//! A section is first decoded whole, and left alone unless every byte and every distance in it is
//! understood. Distances that the assembler filled in become references, so that bytes can go.
//! That alone lets RISC-V calls relax in objects that have no relaxation marks, as rustc's have not.
//!
//! Then each sequence that repeats is kept once. One that ends its function stays in one of its
//! places, and the others jump there. Any other moves to a pool and is called. Nothing ever grows,
//! so every branch still reaches, and every distance in the debug information still fits its field.

mod flow;
pub(crate) mod frames;
mod listing;
mod marks;
mod pool;
mod repeats;
mod rewrite;

use std::convert::Infallible;

use firmld_isa::Machine;
use firmld_isa::arm::Core;

use self::listing::Listing;
pub(crate) use self::pool::NAME as POOL_NAME;
use self::pool::Pool;
use crate::base::ids::{RuleId, SectionId};
use crate::base::parallel;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::Sections;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Assembled;

/// Code shares a pool only within this span, which every short call and jump reaches across.
const WINDOW: u64 = 768 << 10;
/// Decoding a byte takes as long as copying this many.
const DECODING_COST: usize = 16;
/// A pool costs padding and an unwind entry, so a smaller gain than this is not taken.
const LEAST_GAIN: i64 = 24;

/// Rewrites the code of each rule. A pool joins the rule whose code uses it, so it runs where that does.
pub(crate) fn shrink<'a>(
    plan: &Plan,
    sections: &mut Sections<'a>,
    assembled: &Assembled,
    section_map: &mut SectionMap,
    store: &'a FileStore,
) {
    let marks = marks::collect(&sections.program, &mut sections.contents, assembled);
    let mut totals = [0; 2];
    let mut pools = Vec::new();
    for (rule, members) in section_map.members.iter_mut_enumerated() {
        let shape = section_map.outputs[plan.rules[rule].output].shape;
        if !shape.is_loaded() || !shape.is_executable() {
            continue;
        }
        let mut new_members = Vec::with_capacity(members.len() + 1);
        for window in windows(members, &sections.program, &sections.contents) {
            let Sections { program, contents, .. } = sections;
            let weight = window.iter().map(|&id| DECODING_COST * contents.bodies[id].size as usize).sum();
            let read = |&id: &SectionId| Listing::read(program, contents, id, marks.of(id)?);
            let threads = parallel::threads_for(program.options.threads, weight);
            let Ok(listings) = parallel::map_unequal(threads, window, |(), id| Ok::<_, Infallible>(read(id)));
            let listings: Vec<_> = listings.into_iter().flatten().collect();
            if listings.is_empty() {
                new_members.extend(window);
                continue;
            }
            let mut pool = Pool::new(program, assembled, &listings);
            let mut edits = repeats::choose(program.arch, &listings, &mut pool, threads);
            listings.iter().zip(&mut edits).for_each(|(listing, edits)| rewrite::keep_literals_aligned(listing, edits));
            let gains = rewrite::gains(&edits, &pool);
            if gains.iter().sum::<i64>() < LEAST_GAIN {
                edits.iter_mut().for_each(Vec::clear);
                pool.clear();
            } else {
                totals = [totals[0] + gains[0], totals[1] + gains[1]];
            }
            for (listing, edits) in listings.iter().zip(&edits) {
                rewrite::apply(program.arch, contents, listing, edits, store);
            }
            new_members.extend(window);
            if let Some(section) = pool.install(sections, store) {
                // Among the code that uses it: a rule may end in something that has to come last.
                let last_user = listings.last().map(|listing| listing.section);
                let position = new_members.iter().rposition(|&member| Some(member) == last_user);
                new_members.insert(position.map_or(new_members.len(), |position| position + 1), section);
                pools.push(section);
            }
        }
        *members = new_members;
    }
    if let Some(rule) = frame_rule(plan, section_map) {
        section_map.members[rule].extend(pool::describe_frames(&pools, sections, store));
    }
    let Sections { program, contents, .. } = sections;
    frames::remember_frames(program, contents);
    contents.follow_moves();
    contents.record_saving("shared function tails", totals[0].max(0) as u64);
    contents.record_saving("outlining", totals[1].max(0) as u64);
}

/// Splits a rule's members into runs that are no longer than `WINDOW`.
fn windows<'m>(members: &'m [SectionId], program: &Program, contents: &Contents) -> Vec<&'m [SectionId]> {
    let mut size = 0;
    let mut fits = |_: &SectionId, &next: &SectionId| {
        size += u64::from(contents.bodies[next].size) + program.sections[next].align();
        let continues = size <= WINDOW;
        size = if continues { size } else { 0 };
        continues
    };
    members.chunk_by(|one, next| fits(one, next)).collect()
}

fn frame_rule(plan: &Plan, section_map: &SectionMap) -> Option<RuleId> {
    let output = *section_map.by_name.get(&b".debug_frame"[..])?;
    plan.outputs[output].rules().rfind(|&rule| !section_map.members[rule].is_empty())
}

/// Whether code may use the long jump that shared tails and outlined calls need, which Armv6-M lacks.
fn has_long_jump(program: &Program, assembled: &Assembled, listings: &[Listing]) -> bool {
    let core = |listing: &Listing| Core::of(assembled.attributes.of(program.sections[listing.section].object));
    program.arch.machine == Machine::RiscV || listings.iter().any(|listing| core(listing).has_wide_moves())
}
