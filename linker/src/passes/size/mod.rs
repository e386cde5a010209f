//! Ways of using less flash. `docs/size.md` describes each, and when it is safe.

mod calls;
pub(crate) mod code;
pub(crate) mod compression;
pub(crate) mod copy_loop;
mod dead;
mod eligibility;
mod fold;
mod global_pointer;
mod insertion;
mod merge;
mod order;
mod packing;
mod pool;
pub(crate) mod routines;
mod significance;
mod unwinding;

use self::eligibility::Eligibility;
pub(crate) use self::eligibility::is_ordinary;
pub(crate) use self::merge::first_entry;
use super::Sections;
use super::place::RuleInputs;
use crate::base::diagnostic::Log;
use crate::base::store::FileStore;
use crate::model::plan::Plan;
use crate::model::techniques::Technique;

/// Merges equal constants, and with `--icf` folds identical sections. With `--optimize-size`, it also drops unused
/// unwind tables, pools literals and reorders sections.
pub(crate) fn share<'a>(
    plan: &Plan,
    sections: &mut Sections<'a>,
    inputs: &mut RuleInputs,
    store: &'a FileStore,
    log: &Log,
) {
    drop_loaded_signature(plan, sections, inputs);
    let options = sections.program.options;
    if options.uses(Technique::CompactRoutines) {
        routines::replace(plan, sections, inputs, store);
    }
    let Some(eligibility) = Eligibility::find(plan, sections, inputs) else {
        return merge::merge_constants(plan, &sections.program, inputs, &mut sections.contents, store);
    };
    if options.uses(Technique::DeadFunctions) {
        dead::collect(sections, &eligibility, store, log);
    }
    let proven = || global_pointer::proven(plan, &sections.program, &sections.contents);
    let pointer = options.uses(Technique::GlobalPointer).then(proven).flatten();
    if options.uses(Technique::UnwindTables) {
        unwinding::drop_unread(plan, sections, inputs, &eligibility);
    }
    if options.uses(Technique::PooledLiterals) {
        pool::pool_literals(sections, inputs, store, &eligibility, pointer.is_some());
    }
    let Sections { program, contents, .. } = sections;
    merge::merge_constants(plan, program, inputs, contents, store);
    contents.follow_moves();
    if options.fold.is_some() || options.uses(Technique::Folding) {
        fold::fold(program, contents, &eligibility, log);
    }
    contents.follow_moves();
    if options.optimize_size {
        inputs.iter_mut().for_each(|inputs| inputs.retain(|&id| contents.is_live(id)));
    }
    if options.uses(Technique::Order) {
        order::reorder(program, inputs, contents, &eligibility);
        let code = contents.live().filter(|&id| program.sections[id].shape.is_executable());
        contents.rewritable = code.filter(|&id| eligibility.rule_group(id).is_some()).collect();
    }
    if let Some(symbol) = pointer {
        contents.trusts_global_pointer = true;
        global_pointer::choose(plan, program, inputs, contents, &eligibility, symbol);
    }
}

/// Drops firmld's own `.comment` string if the script puts it into an allocated output section. It would use flash
/// there, and GNU ld adds no such string.
fn drop_loaded_signature(plan: &Plan, Sections { program, matches, contents }: &mut Sections, inputs: &mut RuleInputs) {
    let signature = program.synthetic.signature;
    let Some(rule) = matches.sections[signature].rule else { return };
    let mut neighbours = plan.outputs[plan.rules[rule].output].rules().flat_map(|rule| &inputs[rule]);
    if neighbours.any(|&id| program.sections[id].shape.is_allocated()) {
        contents.remove(signature);
        inputs[rule].retain(|&id| id != signature);
    }
}
