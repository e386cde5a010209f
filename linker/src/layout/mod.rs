//! Gives every section and symbol its address.
//!
//! Addresses cannot be computed in one pass. A script may use a value before it is known, as `LOADADDR(.data)` ahead of
//! `.data` does. Sizes also depend on addresses: a branch that is out of range needs a veneer, a call that is near
//! enough can be shortened, and Arm's unwind index is sorted by address. So the layout is a fixed point, which
//! [`converge`] finds with two nested loops.
//!
//! The inner loop holds all sizes constant. A *walk* (`walk.rs`) executes the plan's statements from top to bottom, and
//! takes the previous walk's value wherever the script refers forward. Walks repeat until two in a row agree. The outer
//! loop then revises the decisions that affect sizes: the unwind index, then veneers, then relaxation. As soon as one
//! of them changes a size, the addresses are stale, so the inner loop runs again before anything else is decided.
//!
//! These invariants hold:
//!
//! - A walk never changes a decision, and a revision never sets an address.
//! - An error in a walk is only recorded, since it may come from a value that has not settled. `validate.rs` reports
//!   those of the last walk.
//! - In the result, one more walk would change nothing, and every decision is valid for the final addresses.
//! - Veneers are only added, and after a few rounds relaxed instructions only grow, so neither can oscillate. A script
//!   can, as `.a ADDR(.b) + 4` followed by `.b` does, and so both loops have a limit that ends in an error.
//!
//! The rules for scripts are those of the GNU ld manual's "SECTIONS Command" and "Expressions in Linker Scripts".

mod addresses;
pub(crate) mod exidx;
mod expression;
mod link_order;
pub(crate) mod memory;
pub(crate) mod module;
mod placement;
mod queries;
pub(crate) mod relax;
pub(crate) mod segments;
mod spill;
#[cfg(test)]
mod tests;
mod validate;
pub(crate) mod veneers;
mod walk;

use firmld_isa::ThreadBlock;

pub(crate) use self::addresses::{Addresses, Base, Literal, PlacedOutput, PlacedRegion, SlotValue, Value};
use self::exidx::UnwindIndex;
pub(crate) use self::link_order::sort_by_link_order;
use self::relax::{Relaxations, Relaxer};
pub(crate) use self::spill::arrange;
pub(crate) use self::validate::{tolerate, validate, warn_of_overlap};
use self::veneers::{Veneers, add_veneers};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::{IndexVec, OutputId, SectionId, index_vec};
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Synthesized;

/// The limit of the inner loop. A chain of forward references needs about one walk for each link.
const MOST_WALKS: usize = 100;
/// The limit of the outer loop.
const MOST_REVISIONS: usize = 100;

/// The address of everything in the image, and the decisions from which those addresses follow.
pub struct Layout<'a> {
    /// The plan.
    pub plan: &'a Plan<'a>,
    /// The objects and symbols.
    pub program: &'a Program<'a>,
    /// What the live sections hold.
    pub contents: &'a Contents<'a>,
    /// The output sections and their input sections.
    pub section_map: &'a SectionMap<'a>,
    /// The merged build attributes and the live frame records.
    pub synthesized: &'a Synthesized,
    /// The output section of each live section.
    pub output_of: IndexVec<SectionId, Option<OutputId>>,
    /// The room that each section takes.
    pub extents: IndexVec<SectionId, Extent>,
    /// Arm's veneers.
    pub veneers: Veneers,
    /// Arm's unwind index.
    pub unwind_index: UnwindIndex,
    /// RISC-V's relaxed instructions.
    pub relaxations: Relaxations,
    /// The result of the latest walk.
    pub addresses: Addresses<'a>,
    /// The output section whose contents are stored compressed in another one. It is written as `SHT_NOBITS`.
    pub packed: Option<OutputId>,
    thread_block: Option<ThreadBlock>,
    region_kinds: memory::RegionKinds,
}

/// The room that a section takes.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Its size after relaxation, without veneers.
    pub size: u32,
    /// The total size of the veneers that follow it. They start at the next multiple of 4.
    pub veneer_bytes: u32,
    /// A copy of the input section's `align_log`. With it, a walk reads only this small table, which stays in the cache
    /// even in a large link.
    align_log: u8,
}

impl<'a> Layout<'a> {
    /// The starting point: every address is 0, there are no veneers, and nothing is relaxed.
    pub(crate) fn new(
        plan: &'a Plan<'a>,
        program: &'a Program<'a>,
        contents: &'a Contents<'a>,
        synthesized: &'a Synthesized,
        section_map: &'a SectionMap<'a>,
    ) -> Self {
        let mut output_of = index_vec![None; program.sections.len()];
        for (rule, inputs) in plan.rules.iter().zip(&section_map.inputs) {
            inputs.iter().for_each(|&input| output_of[input] = Some(rule.output));
        }
        let extents = contents.bodies.iter().zip(&program.sections).zip(&output_of).map(|((body, section), output)| {
            Extent { size: body.size, veneer_bytes: 0, align_log: output.map_or(0, |_| section.align_log) }
        });
        Self {
            plan,
            program,
            contents,
            section_map,
            synthesized,
            extents: extents.collect(),
            output_of,
            veneers: Veneers::default(),
            unwind_index: UnwindIndex::default(),
            relaxations: Relaxations::default(),
            addresses: Addresses::new(plan, program),
            packed: None,
            thread_block: None,
            region_kinds: Default::default(),
        }
    }

    /// Finds addresses and decisions that agree with each other. With `relax`, instructions may shrink.
    pub(crate) fn converge(mut self, relax: bool) -> Result<Self> {
        let mut relaxer = Relaxer::new(&self, relax);
        let indices = exidx::sections(&self);
        for _ in 0..MOST_REVISIONS {
            self.settle()?;
            let revised = !self.program.options.relocatable
                && (exidx::revise(&mut self, &indices) || add_veneers(&mut self) || relaxer.revise(&mut self));
            if !revised {
                if self.program.options.dialect.header_address_moves_sections() {
                    segments::apply_load_addresses(&mut self);
                }
                return Ok(self);
            }
        }
        Err(Diagnostic::error("unsettled-layout", "the sizes of the code never settle").into())
    }

    /// Walks through the plan until two walks in a row give the same addresses.
    fn settle(&mut self) -> Result<()> {
        for walks in 1.. {
            let before = self.addresses.snapshot();
            let moved_inputs = walk::walk(self, &before);
            let moved = self.addresses.first_change(&before, self.plan, self.program);
            match moved {
                None if !moved_inputs => break,
                _ if walks < MOST_WALKS => {}
                moved => return Err(addresses::unsettled(moved).into()),
            }
        }
        self.thread_block = self.find_thread_block();
        self.region_kinds.take();
        Ok(())
    }
}
