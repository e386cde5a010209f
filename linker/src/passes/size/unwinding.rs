//! Drops the unwind tables for `--optimize-size`, along with what only they refer to, such as personality routines.
//!
//! This repeats garbage collection without the tables. They are dropped only if what remains has no unwinder, and
//! refers neither to a table nor to a symbol that marks one, such as `__exidx_start`.

use super::Eligibility;
use crate::base::ids::{IndexVec, SectionId, SlotId, index_vec};
use crate::model::contents::Contents;
use crate::model::plan::{Item, Plan};
use crate::model::program::Program;
use crate::model::reference::Referent;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// The functions through which an unwinder starts, or learns of the tables.
pub(super) const UNWINDERS: [&str; 6] = [
    "_Unwind_RaiseException",
    "_Unwind_ForcedUnwind",
    "_Unwind_Backtrace",
    "_Unwind_Find_FDE",
    "__register_frame_info",
    "unw_step",
];

pub(super) fn drop_unread(plan: &Plan, sections: &mut Sections, inputs: &RuleInputs, eligibility: &Eligibility) {
    let Sections { program, matches, contents } = sections;
    let mut is_table: IndexVec<SectionId, bool> = index_vec![false; program.sections.len()];
    let mut is_bound: IndexVec<SlotId, bool> =
        program.slots.iter().map(|slot| is_table_symbol(program.symbols[slot.symbol].name)).collect();
    for output in plan.outputs.iter().filter(|output| *output.kind != firmld_grammar::SectionKind::NotAllocated) {
        for (position, item) in output.items.iter().enumerate() {
            let Item::Rule(rule) = *item else { continue };
            let mut has_tables = false;
            for &id in &inputs[rule] {
                let section = &program.sections[id];
                // An `.eh_frame` of four bytes is only the terminator of the list.
                is_table[id] = section.shape.is_unwind_index() || (section.is_eh_frame() && section.size > 4);
                has_tables |= is_table[id];
            }
            let before = output.items[..position].iter().rev().filter(|_| has_tables);
            let slots =
                before.map_while(|item| if let Item::Assign(id) = item { Some(program.assigned[*id]) } else { None });
            slots.flatten().for_each(|slot| is_bound[slot] = true);
        }
    }
    if !is_table.contains(&true) {
        return;
    }

    let is_needed = reach(program, contents, eligibility, &is_table);
    let mut unwinders = UNWINDERS.iter().filter_map(|name| program.section_defining(name));
    let is_read = unwinders.any(|id| is_needed[id])
        || contents.live().filter(|&id| is_needed[id]).flat_map(|id| contents.references_of(id)).any(|reference| {
            match reference.target.referent {
                Referent::Section(id) => is_table[id],
                Referent::Assigned(slot) => is_bound[slot],
                _ => false,
            }
        });
    if is_read {
        return;
    }
    let records =
        contents.frames.iter().flat_map(|frames| frames.records.iter().map(|record| (frames.section, record)));
    let in_use =
        records.filter(|(id, record)| is_table[*id] && record.function.is_some_and(|code| contents.is_live(code)));
    let mut saved: u64 = in_use.map(|(_, record)| record.bytes.len() as u64).sum();
    contents.frames.retain(|frames| !is_table[frames.section]);
    for id in contents.live().filter(|&id| !is_needed[id]).collect::<Vec<_>>() {
        // The unwind index is not counted as a saving, since most of its entries would have been dropped as duplicates.
        saved += if is_table[id] { 0 } else { u64::from(contents.bodies[id].size) };
        contents.remove(id);
    }
    // Some scripts rely on a table's alignment for the symbol after it, as in `_eronly = .`. So each rule keeps one of
    // its tables, empty.
    for &id in inputs.iter().filter_map(|inputs| inputs.iter().rfind(|&&id| is_table[id])) {
        contents.set_live(id, true);
        (program.sections[id].parent, matches.sections[id].keep) = (None, true);
    }
    contents.record_saving("unread unwind tables", saved);
}

fn is_table_symbol(symbol: &[u8]) -> bool {
    let symbol = symbol.to_ascii_lowercase();
    ["exidx", "eh_frame", "unwind"].iter().any(|word| memchr::memmem::find(&symbol, word.as_bytes()).is_some())
}

/// The sections that stay if the tables go.
fn reach(
    program: &Program,
    contents: &Contents,
    eligibility: &Eligibility,
    is_table: &IndexVec<SectionId, bool>,
) -> IndexVec<SectionId, bool> {
    let is_kept = |&id: &SectionId| {
        // References are not the only reason to be live: group members and link-order sections are kept unless they are
        // eligible.
        let may_go = eligibility.rule_group(id).is_some()
            || (program.sections[id].next_in_group.is_none() && program.sections[id].parent.is_none());
        !is_table[id] && (contents.bodies[id].is_root || !may_go || program.sections[id].is_eh_frame())
    };
    let mut unvisited: Vec<_> =
        contents.live().filter(|&id| is_kept(&id) || !program.sections[id].shape.is_allocated()).collect();
    let mut is_needed = index_vec![false; program.sections.len()];
    unvisited.iter().for_each(|&id| is_needed[id] = true);
    // Garbage collection followed these too: a second link reaches its interrupt handlers only through them.
    unvisited.extend(&contents.discarded_referrers);
    while let Some(id) = unvisited.pop() {
        let targets = contents.references_of(id).iter().filter_map(|reference| reference.target.section());
        unvisited.extend(targets.filter(|&id| contents.is_live(id) && !std::mem::replace(&mut is_needed[id], true)));
    }
    is_needed
}
