//! Makes compiled code smaller by rewriting it: outlining, shared tails, literal loads and shorter branches.
//!
//! **The problem.** Compilers emit the same few instructions in many places, and see only one object at a time. The
//! linker sees them all, but only as bytes. It may remove some only if it can correct every distance that spans them,
//! and the assembler has filled in most distances within a section without leaving a relocation.
//!
//! **The method.** `marks` picks the sections that a compiler made, and notes where their functions, labels and data
//! start. `listing` decodes each one whole, and turns every distance in it into a reference. That alone lets RISC-V
//! calls relax in objects without `R_RISCV_RELAX`, such as rustc's. `data` accounts for the bytes that are no
//! instructions. `flow` shows how each instruction is reached, and finds where the link register is free. `repeats`
//! then finds the sequences of `tokens` that occur more than once, and greedily takes those that save most. A sequence
//! that ends its function is a shared tail: one copy stays, and the others become jumps to it. Any other is outlined:
//! it moves to a new function in the `outlined` section, and each copy becomes a call. `prologues` does the same for
//! RISC-V's saving of registers. `islands`, `literals`, `pools` and `nearby` add edits whose instructions have a short
//! reach, within the bounds that `distances` gives. All these go into a `draft`. `rewrite` makes its edits, and records
//! where each byte went, so that symbols and debug information can follow.
//!
//! **Invariants.**
//! - A section is left alone unless every byte is accounted for: each literal by the load that reads it, each table
//!   entry by its branch, each instruction by a path from its function's start, and each label by a branch or a jump
//!   table of that function.
//! - No choice depends on an address, so links that differ only in their data rewrite alike.
//! - Control enters a sequence only at its start, and an `IT` block is never split.
//! - A call is added only where its link register holds nothing that is needed, and the return address stays safe.
//!   Outlined code does not move the stack pointer, so it needs no frame and backtraces still work.
//! - No part of a section grows, so every branch still reaches, and every distance in the debug information still fits
//!   its field. Literal pools stay aligned.
//! - Sequences are shared only within one rule and one [`WINDOW`], so every new call and jump reaches.
//!
//! Code is told from data as in "Mapping symbols" of ELF for the Arm Architecture (AAELF32) and "Mapping Symbol" of the
//! RISC-V ELF psABI. The link register's part is in "Subroutine Calls" of AAPCS32.

mod data;
mod dispatch;
mod distances;
mod draft;
mod flow;
pub(crate) mod frames;
mod islands;
mod listing;
mod literals;
mod marks;
mod nearby;
mod outlined;
mod pools;
mod prologues;
mod repeats;
mod rewrite;
mod tokens;

use std::convert::Infallible;

use firmld_isa::Machine;

use self::distances::Distances;
use self::draft::Draft;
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
use crate::model::techniques::Technique;
use crate::passes::Sections;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Synthesized;

/// Sequences are shared only within this many bytes, which a call or jump of four bytes spans on every machine.
const WINDOW: u64 = 768 << 10;
/// Decoding a byte takes as long as copying this many.
const DECODING_COST: usize = 16;
/// An outlined section costs padding and an unwind entry, so a smaller gain than this is not taken.
const LEAST_GAIN: i64 = 24;

/// The techniques that edit code, with their names in the report.
const SAVINGS: [(Technique, &str); 7] = [
    (Technique::SharedTails, "shared function tails"),
    (Technique::Outlining, "outlining"),
    (Technique::Springboards, "springboards"),
    (Technique::SharedPrologues, "shared prologues"),
    (Technique::LiteralLoads, "literal loads"),
    (Technique::SharedLiterals, "shared literals"),
    (Technique::ShortBranches, "short branches"),
];

/// Rewrites the code of each rule. Outlined code joins the rule of its callers, so it lies in the same memory.
pub(crate) fn shrink<'a>(
    plan: &Plan,
    sections: &mut Sections<'a>,
    synthesized: &Synthesized,
    section_map: &mut SectionMap,
    store: &'a FileStore,
) {
    let marks = marks::collect(&sections.program, &mut sections.contents, synthesized);
    let mut saved = [0; SAVINGS.len()];
    let (mut outlined_sections, mut prologue_sections) = (Vec::new(), Vec::new());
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
            // `SUBALIGN` overrides the alignments from which distances are bounded.
            let has_distances = plan.outputs[plan.rules[rule].output].subalign.is_none();
            let last = listings[listings.len() - 1].section;
            let mut window = Window { members: window.to_vec(), last, has_distances, costs: Vec::new() };
            let tokens = tokens::tokenise(program, &listings);
            let mut draft = Draft::new(&listings, &tokens);
            outlined_sections.extend(window.share_repeats(sections, synthesized, &mut draft, threads, store));
            prologue_sections.extend(window.share_prologues(sections, synthesized, &mut draft, store));
            if has_distances {
                window.use_short_reach(sections, synthesized, &mut draft, store);
            }
            for (listing, edits) in listings.iter().zip(&mut draft.edits) {
                rewrite::keep_anchors_aligned(listing, edits);
                rewrite::apply(&mut sections.contents, listing, edits, store);
            }
            for (saved, (technique, _)) in saved.iter_mut().zip(SAVINGS) {
                let costs = window.costs.iter().filter(|cost| cost.0 == technique);
                *saved += draft.gain(technique) - costs.map(|cost| cost.1).sum::<i64>();
            }
            new_members.extend(window.members);
        }
        *members = new_members;
    }
    if let Some(rule) = frame_rule(plan, section_map) {
        section_map.inputs[rule].extend(outlined::describe_frames(&outlined_sections, sections, store));
        if let Some(link) = sections.program.arch.alternate_link() {
            section_map.inputs[rule].extend(outlined::describe_frames_through(
                link,
                &prologue_sections,
                sections,
                store,
            ));
        }
    }
    let Sections { program, contents, .. } = sections;
    frames::remember_frames(program, contents);
    contents.follow_moves();
    for (saved, (_, name)) in saved.into_iter().zip(SAVINGS) {
        contents.record_saving(name, saved.max(0) as u64);
    }
}

/// A run of a rule's members, and the sections that rewriting adds to it.
struct Window {
    members: Vec<SectionId>,
    /// The last member that is rewritten, or the island after that.
    last: SectionId,
    /// Whether `Distances` are bounds.
    has_distances: bool,
    /// The bytes that techniques have added.
    costs: Vec<(Technique, i64)>,
}

impl Window {
    fn share_repeats<'a>(
        &mut self,
        sections: &mut Sections<'a>,
        synthesized: &Synthesized,
        draft: &mut Draft,
        threads: usize,
        store: &'a FileStore,
    ) -> Vec<SectionId> {
        let Sections { program, contents, .. } = sections;
        let mut outlined = Outlined::new(program, synthesized, draft.listings, program.arch.registers().link);
        let has_islands = self.has_distances && program.arch.has_short_call();
        let distances = has_islands.then(|| Distances::new(program, contents, &self.members, draft));
        distances.iter().for_each(|distances| outlined.use_islands(islands::place(program, draft, distances)));
        repeats::choose(program, draft, &mut outlined, distances.as_ref(), threads);
        let without_springboards = outlined.size() - draft.gain(Technique::Outlining);
        if has_islands && program.options.uses(Technique::Springboards) {
            let distances = Distances::new(program, contents, &self.members, draft);
            islands::add_springboards(program, draft, &mut outlined, &distances);
        }
        let techniques = [Technique::SharedTails, Technique::Outlining, Technique::Springboards];
        let least_gain = if has_islands { 1 } else { LEAST_GAIN };
        if techniques.map(|technique| draft.gain(technique)).iter().sum::<i64>() - outlined.size() < least_gain {
            *draft = Draft::new(draft.listings, draft.tokens);
            return Vec::new();
        }
        // Springboards also shorten the calls of outlining, and that gain is theirs.
        let outlining = without_springboards + draft.gain(Technique::Outlining);
        self.costs.extend([(Technique::Outlining, outlining), (Technique::Springboards, outlined.size() - outlining)]);
        self.add(outlined, sections, store)
    }

    fn share_prologues<'a>(
        &mut self,
        sections: &mut Sections<'a>,
        synthesized: &Synthesized,
        draft: &mut Draft,
        store: &'a FileStore,
    ) -> Vec<SectionId> {
        let program = &sections.program;
        let link = program.arch.alternate_link().filter(|_| program.options.uses(Technique::SharedPrologues));
        let Some(link) = link else { return Vec::new() };
        let mut outlined = Outlined::new(program, synthesized, draft.listings, link);
        prologues::share(program, draft, &mut outlined);
        self.costs.push((Technique::SharedPrologues, outlined.size()));
        self.add(outlined, sections, store)
    }

    /// A far shelf follows the last caller and not the rule's last member, which may have to stay last. Nothing may
    /// come between an island and the member that it follows.
    fn add<'a>(&mut self, outlined: Outlined, sections: &mut Sections<'a>, store: &'a FileStore) -> Vec<SectionId> {
        let mut shelves = outlined.install(sections, store);
        shelves.sort_by_key(|(_, anchor)| anchor.is_none());
        for &(section, anchor) in &shelves {
            let before = self.members.iter().rposition(|&member| member == anchor.unwrap_or(self.last));
            self.members.insert(before.expect("a listing is of a member") + 1, section);
            if anchor == Some(self.last) {
                self.last = section;
            }
        }
        shelves.into_iter().map(|(section, _)| section).collect()
    }

    /// The pools come first, since nothing may be added once a short branch relies on a distance.
    fn use_short_reach<'a>(
        &mut self,
        sections: &mut Sections<'a>,
        synthesized: &Synthesized,
        draft: &mut Draft,
        store: &'a FileStore,
    ) {
        let options = sections.program.options;
        let has_literals = match sections.program.arch.machine {
            // A module's table of words to relocate is complete by now.
            Machine::Arm => !options.pie,
            Machine::RiscV => false,
        };
        if has_literals && options.uses(Technique::LiteralLoads) {
            self.costs.push((
                Technique::LiteralLoads,
                literals::pool(sections, synthesized, &mut self.members, draft, store),
            ));
        }
        let Sections { program, contents, .. } = sections;
        let distances = Distances::new(program, contents, &self.members, draft);
        if has_literals && options.uses(Technique::SharedLiterals) {
            contents.dead_code.extend(pools::share(program, draft, &distances));
            contents.dead_code.sort_by_key(|(section, bytes)| (*section, bytes.start));
        }
        if options.uses(Technique::SharedTails) {
            nearby::share_tails(program, draft, &distances);
        }
        if options.uses(Technique::ShortBranches) {
            nearby::shorten_branches(program, draft, &distances);
        }
    }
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
