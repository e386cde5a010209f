//! Makes `__start_X`, `__stop_X` and similar symbols undefined again if garbage collection has left no section X.

use foldhash::HashSet;
use object::elf;

use crate::base::ids::SectionId;
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::input::UNWIND_INDEX;
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::{Referent, Target};
use crate::passes::place::output_name;

/// These symbols are defined before garbage collection, if any input section is named X. If the image turns out to have
/// no output section X, weak references to them become 0. Returns the other references, which are errors, each with the
/// section that holds it.
pub(super) fn withdraw_lost(
    plan: &Plan,
    program: &Program,
    matches: &Matches,
    contents: &mut Contents,
) -> Vec<(SectionId, usize)> {
    let required = || program.bounds.iter().filter(|bound| !bound.is_optional);
    if required().next().is_none() {
        return Vec::new();
    }
    let orphans = contents.live().filter(|&id| matches.sections[id].rule.is_none());
    let described = plan.outputs.iter().map(|output| output.name);
    let mut outputs: HashSet<_> = orphans.map(|id| output_name(program, id)).chain(described).collect();
    // lld makes an output section `.ARM.exidx` if no rule matches its unwind index, even if the index is empty.
    outputs.extend(matches.unwind_index.is_some_and(|found| found.rule.is_none()).then_some(UNWIND_INDEX));
    let lost: HashSet<_> =
        required().filter(|bound| !outputs.contains(bound.section)).map(|bound| bound.slot).collect();
    if lost.is_empty() {
        return Vec::new();
    }
    lost.iter().for_each(|&slot| contents.dropped_slots[slot] = true);
    let mut dangling = Vec::new();
    for holder in Vec::from_iter(contents.live()) {
        let object = program.object_of(holder);
        for index in contents.indices_of(holder) {
            let reference = &mut contents.references[index];
            let Referent::Assigned(slot) = reference.target.referent else { continue };
            if !lost.contains(&slot) {
                continue;
            }
            if object.symbol(reference.symbol).is_some_and(|symbol| symbol.binding() == elf::STB_WEAK) {
                reference.target = Target::MISSING;
            } else {
                reference.target.referent = Referent::Undefined(program.slots[slot].symbol);
                dangling.push((holder, index));
            }
        }
    }
    dangling
}
