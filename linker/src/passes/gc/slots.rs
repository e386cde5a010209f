//! Garbage collection through script symbols. After `x = foo + 4`, a reference to `x` keeps the section of `foo`. Each
//! symbol that the plan assigns has a *slot*, in which the layout will store its value.

use foldhash::HashMap;

use crate::base::ids::{AssignmentId, IndexVec, SectionId, SlotId, SymbolId, index_vec};
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::{Program, bounded_by};

pub(super) struct SlotNeeds {
    is_needed: IndexVec<SlotId, bool>,
    /// The symbols that the assignments to a slot read.
    reads: IndexVec<SlotId, Vec<SymbolId>>,
    /// The sections that a `__start_` or `__stop_` symbol keeps.
    bounded: HashMap<SlotId, Vec<SectionId>>,
}

impl SlotNeeds {
    pub(super) fn of(plan: &Plan, program: &Program) -> Self {
        let mut reads = index_vec![Vec::new(); program.slots.len()];
        for &(reader, read) in &program.reads {
            program.symbols[reader].slot.into_iter().for_each(|slot| reads[slot].push(read));
        }
        Self { is_needed: index_vec![false; program.slots.len()], reads, bounded: bounded_sections(plan, program) }
    }

    pub(super) fn is_needed(&self, slot: SlotId) -> bool {
        self.is_needed[slot]
    }

    /// Marks a symbol as needed, and in turn every symbol that its assignments read. Returns the sections that this
    /// keeps.
    pub(super) fn need(&mut self, program: &Program, symbol: SymbolId) -> Vec<SectionId> {
        let (mut waiting, mut kept) = (vec![symbol], Vec::new());
        while let Some(id) = waiting.pop() {
            kept.extend(program.section_read_as(id));
            if let Some(slot) = program.symbols[id].slot
                && !std::mem::replace(&mut self.is_needed[slot], true)
            {
                kept.extend(self.bounded.remove(&slot).into_iter().flatten());
                waiting.extend(&self.reads[slot]);
            }
        }
        kept
    }

    /// Deals with the script symbols that nothing needs. One that depends on a collected section has no value, and is
    /// dropped. The others are still evaluated, so the live sections that they read become roots, which later passes
    /// keep.
    pub(super) fn settle_unneeded(
        self,
        program: &Program,
        contents: &mut Contents,
        is_discarded: impl Fn(SectionId) -> bool,
    ) {
        let (mut waiting, mut readers) = (Vec::new(), index_vec![Vec::new(); program.slots.len()]);
        let unneeded = self.reads.iter_enumerated().filter(|&(reader, _)| !self.is_needed[reader]);
        for (reader, read) in unneeded.flat_map(|(reader, reads)| reads.iter().map(move |&read| (reader, read))) {
            match program.section_read_as(read) {
                Some(section) if contents.is_live(section) => contents.bodies[section].is_root = true,
                Some(section) if !is_discarded(section) => waiting.push(reader),
                _ => {}
            }
            program.symbols[read].slot.into_iter().for_each(|read| readers[read].push(reader));
        }
        contents.dropped_slots = index_vec![false; program.slots.len()];
        while let Some(slot) = waiting.pop() {
            if !std::mem::replace(&mut contents.dropped_slots[slot], true) {
                waiting.extend(&readers[slot]);
            }
        }
    }
}

/// The input sections named X, for each `__start_X` or `__stop_X` that keeps them alive.
fn bounded_sections(plan: &Plan, program: &Program) -> HashMap<SlotId, Vec<SectionId>> {
    let options = program.options;
    let keeps = options.start_stop_gc.map_or(options.dialect.bounds_keep_sections(), |collects| !collects);
    // If the script assigns `__start_X` itself, the symbol keeps nothing. If it only has a `PROVIDE`, the symbol still
    // does.
    let is_bound = |first: AssignmentId| plan.assignments[first].provide;
    let slots = program.slots.iter_enumerated().filter(|(_, slot)| slot.first_assignment.is_none_or(is_bound));
    let bounds = slots.filter_map(|(id, slot)| Some((id, bounded_by(program.symbols[slot.symbol].name)?.0)));
    // lld makes an exception for the C library's own tables, which older libraries do not mark as retained.
    let bounds: Vec<_> = bounds.filter(|(_, section)| keeps || section.starts_with(b"__libc_")).collect();
    let mut by_name: HashMap<&[u8], Vec<SectionId>> = bounds.iter().map(|bound| (bound.1, Vec::new())).collect();
    if !by_name.is_empty() {
        // A link-order section lives only with the one that it describes.
        for (id, section) in program.sections.iter_enumerated().filter(|(_, section)| section.parent.is_none()) {
            by_name.get_mut(section.name).into_iter().for_each(|named| named.push(id));
        }
    }
    bounds.into_iter().map(|(slot, section)| (slot, by_name[section].clone())).collect()
}
