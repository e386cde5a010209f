//! Decides what the image holds, and in what order. Nothing has an address yet.

pub(crate) mod gc;
pub(crate) mod module;
pub(crate) mod place;
mod sections;
pub(crate) mod size;
pub(crate) mod synthetic;
#[cfg(test)]
pub(crate) mod tests;

use self::place::RuleInputs;
pub(crate) use self::sections::Sections;
use self::synthetic::Synthesized;
use self::synthetic::debug_strings::{self, EarlyScans};
use crate::base::diagnostic::{Log, Result};
use crate::base::store::FileStore;
use crate::load::rules::match_rules;
use crate::model::plan::Plan;
use crate::model::program::Program;

/// Matches input sections to rules, collects garbage, and lists each rule's live sections. Orphans add rules and output
/// sections to the plan.
pub(crate) fn select<'a>(
    plan: &mut Plan<'a>,
    mut program: Program<'a>,
    store: &'a FileStore,
    log: &Log,
) -> Result<(Sections<'a>, RuleInputs, EarlyScans)> {
    let mut matches = match_rules(plan, &program);
    module::choose_loader(&mut program, &matches);
    let (live, scans) = debug_strings::scanning_meanwhile(&program, || -> Result<_> {
        let contents = gc::mark_live(plan, &program, &matches, log)?;
        place::read_symbol_order(&program, &mut matches, store, log)?;
        Ok((place::gather(plan, &program, &matches, &contents, store), contents))
    });
    let (inputs, contents) = live?;
    program.warn_of_back_references(|section| contents.is_live(section), log);
    Ok((Sections { program, matches, contents }, inputs, scans))
}

/// Gives the live sections their final contents: merges constants, folds identical code, and fills the linker's own
/// sections.
pub(crate) fn fill<'a>(
    plan: &Plan,
    sections: &mut Sections<'a>,
    inputs: &mut RuleInputs,
    store: &'a FileStore,
    log: &Log,
) -> Result<Synthesized> {
    size::share(plan, sections, inputs, store, log);
    let Sections { program, contents, .. } = sections;
    let module = module::prepare(plan, program, inputs, contents, store)?;
    let synthesized = synthetic::synthesize(plan, program, inputs, contents, store, log)?;
    if let Some(module) = module {
        module.tabulate(program, contents, store)?;
    }
    Ok(synthesized)
}
