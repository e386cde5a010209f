//! Makes the most of RISC-V's global pointer.
//!
//! An address within 2 KiB of `gp` takes one instruction instead of two. This file proves that `gp` really holds
//! `__global_pointer$`, so that relaxation may use it, and may move that symbol to the data that is used most.

use std::cmp::Reverse;

use firmld_isa::Usage;
use foldhash::HashMap;

use super::{Eligibility, order};
use crate::base::ids::{SectionId, SymbolId};
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::symbols::Definition;
use crate::passes::place::RuleInputs;

/// The size of the range that a signed 12-bit offset from `gp` reaches.
pub(super) const WINDOW: u64 = 4096;
/// The bytes saved by each reference into that range.
const GAIN: u64 = 4;

/// Returns `__global_pointer$` if `gp` is certain to hold it: the entry point loads it before any instruction could
/// need it, and no code writes anything else to `gp`. A scheduler that restores `gp` fails this test, since it may
/// start tasks with another value.
pub(super) fn proven(plan: &Plan, program: &Program, contents: &Contents) -> Option<SymbolId> {
    let (arch, options) = (program.arch, program.options);
    if !arch.abi().has_global_pointer || options.no_relax || options.relax_gp == Some(false) {
        return None;
    }
    let symbol = program.defined("__global_pointer$")?;
    let pointer = program.target_of(symbol);
    let entry = program.target_of(program.entry(plan)?);
    let early = contents.references_of(entry.section()?).iter().filter(|own| u64::from(own.offset) >= entry.value);
    let mut steps = early.filter(|own| match arch.usage_of(own.kind) {
        Usage::Call | Usage::Near => true,
        usage => usage == Usage::UpperHalf && (own.is_relaxable || own.target == pointer),
    });
    let first = steps.next().filter(|first| first.target == pointer)?;
    let writes = |id: SectionId| arch.global_pointer_writes(contents.bodies[id].bytes);
    writes(entry.section()?).find(|&at| at == first.offset as usize)?;
    let only_loads_the_symbol = |id: SectionId| {
        let is_load = |own: &Reference, at: usize| {
            own.target == pointer && own.addend == 0 && [0, 4].contains(&at.wrapping_sub(own.offset as usize))
        };
        writes(id).all(|at| contents.references_of(id).iter().any(|own| is_load(own, at)))
    };
    contents
        .live()
        .filter(|&id| program.sections[id].shape.is_executable())
        .all(only_loads_the_symbol)
        .then_some(symbol)
}

/// The section and offset of each target that `gp` could shorten, once for each instruction pair that loads its
/// address.
pub(super) fn uses(program: &Program, contents: &Contents) -> Vec<(SectionId, u64)> {
    let is_candidate = |own: &&Reference| own.is_relaxable && program.arch.usage_of(own.kind) == Usage::UpperHalf;
    let references = contents.live().flat_map(|id| contents.references_of(id)).filter(is_candidate);
    references
        .filter_map(|own| Some((own.target.section()?, own.target.value.wrapping_add_signed(own.addend))))
        .collect()
}

/// Moves the most used data of one run of sections together, and points `__global_pointer$` at it. This is done only if
/// the script merely `PROVIDE`s the symbol, and if the new place serves more references than all variables together
/// have.
pub(super) fn choose(
    plan: &Plan,
    program: &mut Program,
    inputs: &mut RuleInputs,
    contents: &mut Contents,
    eligibility: &Eligibility,
    symbol: SymbolId,
) {
    let assignments = plan.assignments.iter_enumerated();
    let mut own = assignments
        .filter(|(id, _)| program.assigned[*id].is_some() && program.assigned[*id] == program.symbols[symbol].slot);
    if program.symbols[symbol].slot.is_none() || !own.all(|(_, assignment)| assignment.provide) {
        return;
    }
    let mut offsets: HashMap<SectionId, Vec<u64>> = HashMap::default();
    uses(program, contents).into_iter().for_each(|(id, offset)| offsets.entry(id).or_default().push(offset));
    let count =
        |id: SectionId, room: u64| offsets.get(&id).map_or(0, |own| own.iter().filter(|&&at| at < room).count() as u64);
    let variables = offsets.iter().filter(|(id, _)| program.sections[**id].shape.is_writable());
    let most_default_uses: u64 = variables.map(|(_, own)| own.len() as u64).sum();

    let size = |id: SectionId| u64::from(contents.bodies[id].size);
    let candidates = order::runs(inputs, eligibility).filter_map(|run| {
        if run.iter().any(|&id| program.sections[id].shape.is_executable()) {
            return None;
        }
        let mut hot: Vec<_> = run.iter().copied().filter(|&id| count(id, WINDOW) != 0).collect();
        hot.sort_by_key(|&id| Reverse((count(id, WINDOW) << 20) / size(id).clamp(1, WINDOW)));
        // The symbol will be defined as an offset in the first section. That must not be a merged one, whose offsets
        // are translated.
        let anchor = hot.iter().position(|&id| !contents.was_moved(id))?;
        hot[..=anchor].rotate_right(1);
        let (mut end, mut reached) = (0u64, 0);
        hot.retain(|&id| {
            let start = end.next_multiple_of(program.sections[id].align());
            (end, reached) = (start + size(id), reached + count(id, WINDOW.saturating_sub(start)));
            start < WINDOW
        });
        Some((reached, hot, run))
    });
    let Some((reached, hot, run)) = candidates.max_by_key(|best| best.0).filter(|best| best.0 > most_default_uses)
    else {
        return;
    };
    run.sort_by_cached_key(|id| hot.iter().position(|own| own == id).unwrap_or(hot.len()));
    let (old, new) = (program.target_of(symbol), Target::within(hot[0], WINDOW / 2));
    contents.references.iter_mut().filter(|own| own.target == old).for_each(|own| own.target = new);
    let symbol = &mut program.symbols[symbol];
    (symbol.slot, symbol.definition, symbol.value) = (None, Definition::Section(hot[0]), new.value);
    contents.record_saving("choice of gp", GAIN * (reached - most_default_uses));
}
