//! Reorders the input sections of rules that ask for no order, to save padding, unwind entries or bytes of calls.
//!
//! The first section of a rule stays first, and no section moves past one that is not eligible to move.

use foldhash::HashMap;

use super::packing::{length, pack};
use super::{Eligibility, calls};
use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::passes::place::RuleInputs;

/// `EXIDX_CANTUNWIND`. Code without an unwind entry is treated as if it had this one.
const NO_UNWINDING: u32 = 1;

/// The runs of sections within which any order will do.
pub(super) fn runs<'m>(
    inputs: &'m mut RuleInputs,
    eligibility: &'m Eligibility,
) -> impl Iterator<Item = &'m mut [SectionId]> {
    let after_first = inputs.iter_mut().filter_map(|inputs| inputs.get_mut(1..));
    after_first
        .flat_map(|inputs| inputs.split_mut(|&id| eligibility.rule_group(id).is_none()))
        .filter(|run| !run.is_empty())
}

pub(super) fn reorder(program: &Program, inputs: &mut RuleInputs, contents: &mut Contents, eligibility: &Eligibility) {
    let actions = unwind_actions(program, contents);
    let action = |id: &SectionId| actions.get(id).copied().unwrap_or(Some(NO_UNWINDING));
    let extent = |id: SectionId| (contents.bodies[id].size.into(), program.sections[id].align());
    let is_code = |id: &SectionId| program.sections[*id].shape.is_executable();
    let (mut padding, mut entries, mut shortened) = (0, 0, 0);
    for run in runs(inputs, eligibility) {
        if program.arch.abi().relaxes && run.iter().any(is_code) {
            shortened += calls::order(program, contents, run);
            continue;
        }
        // Adjacent functions with the same unwinding instructions share one entry of `.ARM.exidx`.
        let mut sorted = run.to_vec();
        sorted.sort_by_key(action);
        let packed: Vec<_> =
            sorted.chunk_by(|a, b| action(a) == action(b)).flat_map(|like| pack(like, extent)).collect();
        let costs = |order: &[SectionId]| {
            let shared =
                order.windows(2).filter(|pair| action(&pair[0]).is_some() && action(&pair[0]) == action(&pair[1]));
            (length(order.iter().copied().map(extent)) as i64, 8 * (order.len() - shared.count()) as i64)
        };
        let (old, new) = (costs(run), costs(&packed));
        if new.0 + new.1 < old.0 + old.1 {
            (padding, entries) = (padding + old.0 - new.0, entries + old.1 - new.1);
            run.copy_from_slice(&packed);
        }
    }
    contents.record_saving("order for less padding", padding.max(0) as u64);
    contents.record_saving("order for shared unwind entries", (entries + padding.min(0)).max(0) as u64);
    contents.record_saving("order for compressed calls", shortened);
}

/// The unwinding instructions of each section that has an unwind index. `None` unless the index is a single entry with
/// inline instructions, since only those can be shared.
fn unwind_actions(program: &Program, contents: &Contents) -> HashMap<SectionId, Option<u32>> {
    let indices = contents.live().filter(|&id| program.sections[id].shape.is_unwind_index());
    let action = |id: SectionId| {
        let is_inline = contents.references_of(id).iter().all(|reference| reference.offset != 4);
        let word = contents.bodies[id].bytes.get(4..).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes);
        Some((program.sections[id].parent?, word.filter(|_| is_inline)))
    };
    indices.filter_map(action).collect()
}
