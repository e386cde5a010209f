//! Makes compiled code smaller by rewriting it: outlining, shared tails, and the relaxation of unmarked calls.
//!
//! **The problem.** Compilers emit the same few instructions in many places, and see only one object at a time. The
//! linker sees them all, but only as bytes. It may remove some only if it can correct every distance that spans them,
//! and the assembler has filled in most distances within a section without leaving a relocation.
//!
//! **The method.** `marks` picks the sections that a compiler made, and notes where their functions, labels and data
//! start. `listing` decodes each one whole, and turns every distance in it into a reference. That alone lets RISC-V
//! calls relax in objects without `R_RISCV_RELAX`, such as rustc's. `data` accounts for the bytes that are no
//! instructions. `flow` shows how each instruction is reached, and finds where the link register is free.
//! `repeats` then finds the sequences that occur more than once, and greedily takes those that save most. A sequence
//! that ends its function is a shared tail: one copy stays, and the others become jumps to it. Any other is outlined:
//! it moves to a new function in the `outlined` section, and each copy becomes a call. `rewrite` makes these edits, and
//! records where each byte went, so that symbols and debug information can follow.
//!
//! **Invariants.**
//! - A section is left alone unless every byte is accounted for: each literal by the load that reads it, each table
//!   entry by its branch, each instruction by a path from its function's start, and each label by a branch or a jump
//!   table of that function.
//! - No choice depends on an address, so links that differ only in their data rewrite alike.
//! - Control enters a sequence only at its start, and an `IT` block is never split.
//! - A call is added only where the link register holds nothing that is needed, and the return address is on the stack.
//!   Outlined code does not move the stack pointer, so it needs no frame and backtraces still work.
//! - No part of a section grows, so every branch still reaches, and every distance in the debug information still fits
//!   its field. Literal pools stay aligned.
//! - Sequences are shared only within one rule and one [`WINDOW`], so every new call and jump reaches.
//!
//! Code is told from data as in "Mapping symbols" of ELF for the Arm Architecture (AAELF32) and "Mapping Symbol" of the
//! RISC-V ELF psABI. The link register's part is in "Subroutine Calls" of AAPCS32.

mod data;
mod dispatch;
mod flow;
pub(crate) mod frames;
mod listing;
mod marks;
mod outlined;
mod repeats;
mod rewrite;

use std::convert::Infallible;

use self::listing::Listing;
pub(crate) use self::outlined::NAME as OUTLINED_SECTION;
use self::outlined::Outlined;
pub(super) use self::outlined::describe_frames;
use crate::base::ids::{RuleId, SectionId};
use crate::base::parallel;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::Sections;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Synthesized;

/// Sequences are shared only within this many bytes, which a call or jump of four bytes spans on every machine.
const WINDOW: u64 = 768 << 10;
/// Decoding a byte takes as long as copying this many.
const DECODING_COST: usize = 16;
/// An outlined section costs padding and an unwind entry, so a smaller gain than this is not taken.
const LEAST_GAIN: i64 = 24;

/// Rewrites the code of each rule. Outlined code joins the rule of its callers, so it lies in the same memory.
pub(crate) fn shrink<'a>(
    plan: &Plan,
    sections: &mut Sections<'a>,
    synthesized: &Synthesized,
    section_map: &mut SectionMap,
    store: &'a FileStore,
) {
    let marks = marks::collect(&sections.program, &mut sections.contents, synthesized);
    let (mut saved_by_tails, mut saved_by_outlining) = (0, 0);
    let mut outlined_sections = Vec::new();
    for (rule, members) in section_map.inputs.iter_mut_enumerated() {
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
            let mut outlined = Outlined::new(program, synthesized, &listings);
            let mut edits = repeats::choose(program, &listings, &mut outlined, threads);
            listings.iter().zip(&mut edits).for_each(|(listing, edits)| rewrite::keep_anchors_aligned(listing, edits));
            let (by_tails, by_outlining) = rewrite::gains(&edits, &outlined);
            if by_tails + by_outlining < LEAST_GAIN {
                edits.iter_mut().for_each(Vec::clear);
                outlined.clear();
            } else {
                saved_by_tails += by_tails;
                saved_by_outlining += by_outlining;
            }
            for (listing, edits) in listings.iter().zip(&edits) {
                rewrite::apply(program.arch, contents, listing, edits, store);
            }
            new_members.extend(window);
            if let Some(section) = outlined.install(sections, store) {
                // It follows its last caller and not the rule's last member, which may have to stay last.
                let last_user = listings.last().map(|listing| listing.section);
                let position = new_members.iter().rposition(|&member| Some(member) == last_user);
                new_members.insert(position.map_or(new_members.len(), |position| position + 1), section);
                outlined_sections.push(section);
            }
        }
        *members = new_members;
    }
    if let Some(rule) = frame_rule(plan, section_map) {
        section_map.inputs[rule].extend(outlined::describe_frames(&outlined_sections, sections, store));
    }
    let Sections { program, contents, .. } = sections;
    frames::remember_frames(program, contents);
    contents.follow_moves();
    contents.record_saving("shared function tails", saved_by_tails.max(0) as u64);
    contents.record_saving("outlining", saved_by_outlining.max(0) as u64);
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

/// The last rule that puts anything in `.debug_frame`.
fn frame_rule(plan: &Plan, section_map: &SectionMap) -> Option<RuleId> {
    let output = *section_map.by_name.get(&b".debug_frame"[..])?;
    plan.outputs[output].rules().rfind(|&rule| !section_map.inputs[rule].is_empty())
}
