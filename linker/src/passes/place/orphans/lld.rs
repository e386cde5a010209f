//! lld's choice: every section has a rank, whose bits run from the weightiest fact to the least.
//! An orphan goes beside the section whose rank starts most like its own.

use firmld_isa::Arch;
use object::elf;

use super::insert_all;
use crate::base::ids::OutputId;
use crate::model::input::Shape;
use crate::model::plan::{Plan, Statement};
use crate::model::program::Program;
use crate::passes::place::{OutputFacts, Presence, SectionMap};

/// Whether a section is writable only for start-up's sake. lld keeps such sections together.
pub(crate) fn is_fixed_after_start(name: &[u8], shape: Shape) -> bool {
    let is_table =
        matches!(name, b".ctors" | b".dtors" | b".jcr" | b".preinit_array" | b".init_array" | b".fini_array");
    let is_named = is_table || matches!(name, b".got" | b".data.rel.ro" | b".bss.rel.ro" | b".eh_frame");
    shape.is_writable() && (shape.is_thread_local() || shape.is_function_array() || is_named)
}

/// The weightiest fact is that `--section-start` gives the section no address.
fn rank(name: &[u8], shape: Shape, program: &Program) -> u32 {
    match program.options.section_starts.contains_key(name) {
        true => 0,
        false => 1 << 27 | rank_by_contents(name, shape, program.arch),
    }
}

fn rank_by_contents(name: &[u8], shape: Shape, arch: Arch) -> u32 {
    if !shape.is_allocated() {
        return 1 << 26;
    }
    let is_constant_after_start = is_fixed_after_start(name, shape);
    let access = match (shape.is_writable(), shape.is_executable()) {
        (false, false) if shape.kind == elf::SHT_NOTE => 1 << 10 | 2,
        (false, false) if shape.kind != elf::SHT_PROGBITS => 1 << 10 | 3,
        (false, false) => 1 << 10 | 1 << 11,
        (false, true) => 1 << 12,
        (true, true) => 1 << 13,
        (true, false) => 1 << 14 | u32::from(!is_constant_after_start) << 9 | u32::from(!shape.is_thread_local()) << 8,
    };
    // Small data ends the data and starts the zeros, so that one pointer reaches both.
    let is_later = name == b".sdata" || (!shape.has_bytes() && name != b".sbss");
    access | u32::from(!shape.has_bytes()) << 7 | u32::from(arch.abi().has_global_pointer && is_later)
}

pub(super) fn place(plan: &mut Plan, section_map: &SectionMap, program: &Program, orphans: Vec<OutputId>) {
    let rank_of = |plan: &Plan, id: OutputId| rank(plan.outputs[id].name, section_map.outputs[id].shape, program);
    let mut ranked: Vec<_> = orphans.into_iter().map(|orphan| (rank_of(plan, orphan), orphan)).collect();
    // lld meets the sections that it gathers after all the inputs, and in this order.
    let lateness =
        |id: OutputId| [&b".eh_frame_hdr"[..], b".eh_frame"].iter().position(|name| *name == plan.outputs[id].name);
    ranked.sort_by_key(|&(rank, id)| (rank, lateness(id), id));
    let must_follow = !plan.regions.is_empty() || !plan.program_headers.is_empty();
    let is_anchor = |facts: &OutputFacts| facts.has_inputs && facts.presence == Presence::Present;
    for batch in ranked.chunk_by(|one, other| one.0 == other.0) {
        let anchors: Vec<(usize, u32)> = (plan.statements.iter().enumerate())
            .filter_map(|(position, statement)| match *statement {
                Statement::Output(id) if is_anchor(&section_map.outputs[id]) => Some((position, rank_of(plan, id))),
                _ => None,
            })
            .collect();
        let position = position_for(plan, section_map, &anchors, batch[0].0, must_follow);
        insert_all(plan, position, batch.iter().map(|orphan| orphan.1));
    }
}

/// `anchors` are the positions and ranks of the sections that have inputs.
fn position_for(
    plan: &Plan,
    section_map: &SectionMap,
    anchors: &[(usize, u32)],
    rank: u32,
    must_follow: bool,
) -> usize {
    let likeness = |anchor: &(usize, u32)| (anchor.1 ^ rank).leading_zeros();
    let end = plan.statements.len();
    let Some(best) = anchors.iter().map(likeness).max() else { return end };
    let mut closest = (0..anchors.len()).filter(|&index| likeness(&anchors[index]) == best);
    let first = closest.clone().next().expect("the maximum is among them");
    let chosen = closest.rfind(|&index| anchors[index].1 <= rank).unwrap_or(first);
    let passed = match must_follow || anchors[chosen].1 <= rank {
        true => chosen + anchors[chosen..].iter().take_while(|anchor| likeness(anchor) == best).count(),
        false => chosen,
    };
    if passed == anchors.len() {
        return end;
    }
    let sets_symbol = |statement: &&Statement| match **statement {
        Statement::Assign(id) => plan.assignments[id].target.text != ".",
        Statement::Assert(_) => false,
        Statement::Output(id) => section_map.outputs[id].presence == Presence::Absent,
    };
    let symbols_from = |start: usize| start + plan.statements[start..].iter().take_while(sets_symbol).count();
    match passed.checked_sub(1) {
        Some(previous) => symbols_from(anchors[previous].0 + 1),
        // The first move of `.` in a script sets the image's base.
        None => match symbols_from(0) {
            first if matches!(plan.statements[first], Statement::Output(_)) => first,
            first => symbols_from(first + 1),
        },
    }
}
