//! lld's placement of orphans.
//!
//! Every section has a *rank*, a number whose bits encode its properties, with the most important in the highest bit.
//! An orphan goes next to the section whose rank shares the longest run of high bits with its own.

use firmld_isa::Arch;
use object::elf;

use super::insert_all;
use crate::base::ids::OutputId;
use crate::model::input::Shape;
use crate::model::plan::{Plan, Statement};
use crate::model::program::Program;
use crate::passes::place::{OutputFacts, Presence, SectionMap};

/// Whether a section is RELRO: writable only so that it can be relocated. lld keeps such sections together.
pub(crate) fn is_relro(name: &[u8], shape: Shape) -> bool {
    let is_table =
        matches!(name, b".ctors" | b".dtors" | b".jcr" | b".preinit_array" | b".init_array" | b".fini_array");
    let is_named = is_table || matches!(name, b".got" | b".data.rel.ro" | b".bss.rel.ro" | b".eh_frame");
    shape.is_writable() && (shape.is_thread_local() || shape.is_function_array() || is_named)
}

/// A section's rank. Those that `--section-start` places come before all others.
fn rank(name: &[u8], shape: Shape, program: &Program) -> u32 {
    let has_address = program.options.section_starts.contains_key(name);
    if has_address { 0 } else { 1 << 27 | rank_by_contents(name, shape, program.arch) }
}

fn rank_by_contents(name: &[u8], shape: Shape, arch: Arch) -> u32 {
    if !shape.is_allocated() {
        return 1 << 26;
    }
    let is_constant = is_relro(name, shape);
    let access = match (shape.is_writable(), shape.is_executable()) {
        (false, false) if shape.kind == elf::SHT_NOTE => 1 << 10 | 2,
        (false, false) if shape.kind != elf::SHT_PROGBITS => 1 << 10 | 3,
        (false, false) => 1 << 10 | 1 << 11,
        (false, true) => 1 << 12,
        (true, true) => 1 << 13,
        (true, false) => 1 << 14 | u32::from(!is_constant) << 9 | u32::from(!shape.is_thread_local()) << 8,
    };
    // `.sdata` is the last of the data and `.sbss` the first of the zero-initialised sections, so that `gp` reaches
    // both.
    let is_later = name == b".sdata" || (!shape.has_bytes() && name != b".sbss");
    access | u32::from(!shape.has_bytes()) << 7 | u32::from(arch.abi().has_global_pointer && is_later)
}

pub(super) fn place(plan: &mut Plan, section_map: &SectionMap, program: &Program, orphans: Vec<OutputId>) {
    let rank_of = |plan: &Plan, id: OutputId| rank(plan.outputs[id].name, section_map.outputs[id].shape, program);
    let mut ranked: Vec<_> = orphans.into_iter().map(|orphan| (rank_of(plan, orphan), orphan)).collect();
    // lld makes these two sections itself, after all inputs and in this order, so they come last among those of their
    // rank.
    let synthetic_order =
        |id: OutputId| [&b".eh_frame_hdr"[..], b".eh_frame"].iter().position(|name| *name == plan.outputs[id].name);
    ranked.sort_by_key(|&(rank, id)| (rank, synthetic_order(id), id));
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

/// The index of the statement before which orphans of this rank go. `anchors` has the position and rank of each section
/// with inputs. With `must_follow`, an orphan never goes before its anchor, where it might land in another region or
/// segment.
fn position_for(
    plan: &Plan,
    section_map: &SectionMap,
    anchors: &[(usize, u32)],
    rank: u32,
    must_follow: bool,
) -> usize {
    let common_bits = |anchor: &(usize, u32)| (anchor.1 ^ rank).leading_zeros();
    let end = plan.statements.len();
    let Some(best) = anchors.iter().map(common_bits).max() else { return end };
    let mut closest = (0..anchors.len()).filter(|&index| common_bits(&anchors[index]) == best);
    let first = closest.clone().next().expect("the maximum is among them");
    let chosen = closest.rfind(|&index| anchors[index].1 <= rank).unwrap_or(first);
    let passed = if must_follow || anchors[chosen].1 <= rank {
        chosen + anchors[chosen..].iter().take_while(|anchor| common_bits(anchor) == best).count()
    } else {
        chosen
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
        // The first assignment to `.` usually sets the image's base address, so the orphan goes after it.
        None => match symbols_from(0) {
            first if matches!(plan.statements[first], Statement::Output(_)) => first,
            first => symbols_from(first + 1),
        },
    }
}
