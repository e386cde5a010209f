//! Reports the references from live sections to undefined symbols and discarded sections.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Log, Result};
use crate::base::ids::{SectionId, SymbolId};
use crate::explain::{self, Use};
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::options::Response;
use crate::model::plan::{Plan, Rule};
use crate::model::program::Program;
use crate::model::reference::Referent;

/// `dangling` pairs a section with the index of one of its references.
pub(super) fn report(
    plan: &Plan,
    program: &Program,
    matches: &Matches,
    contents: &Contents,
    mut dangling: Vec<(SectionId, usize)>,
    is_loaded: impl Fn(SectionId) -> bool,
    log: &Log,
) -> Result<()> {
    dangling.sort_unstable();
    dangling.dedup();
    let options = program.options;
    let mut undefined: BTreeMap<SymbolId, Vec<Use>> = BTreeMap::new();
    let mut discarded: BTreeMap<(SectionId, &[u8]), Vec<Use>> = BTreeMap::new();
    let is_in_noload = |holder: SectionId| {
        let output = matches.sections[holder].rule.map(|rule| &plan.outputs[plan.rules[rule].output]);
        output.is_some_and(|output| *output.kind == firmld_grammar::SectionKind::NoLoad)
    };
    for (holder, index) in dangling {
        let (section, reference) = (&program.sections[holder], &contents.references[index]);
        let is_unwind_table =
            [&b".eh_frame"[..], b".gcc_except_table", b".ARM.ex"].iter().any(|n| section.name.starts_with(n));
        let uses = match reference.target.referent {
            // A relocation such as `R_ARM_NONE` writes nothing. It only keeps its target alive.
            _ if program.arch.width_of(reference.kind) == Some(0) => continue,
            // The contents of a `NOLOAD` section are never written, so its relocations are never applied.
            _ if is_in_noload(holder) => continue,
            Referent::Undefined(_) if options.relocatable || options.unresolved == Response::Ignore => continue,
            Referent::Undefined(symbol) if program.imports(symbol) => continue,
            Referent::Undefined(symbol) => undefined.entry(symbol).or_default(),
            Referent::Section(target) if is_loaded(holder) && !is_unwind_table => {
                discarded.entry((target, program.name_of(section.object, reference.symbol))).or_default()
            }
            _ => continue,
        };
        uses.push((holder, reference));
    }
    let span_of = |rule: &Rule| rule.pattern.map_or(plan.outputs[rule.output].span, |own| own.span);
    let discarding_rule = |target: SectionId| {
        let found = matches.sections[target];
        found.discard.then(|| found.rule.map(|rule| span_of(&plan.rules[rule])).unwrap_or_default())
    };
    let discarded = discarded.into_iter().map(|((target, _), uses)| (target, discarding_rule(target), uses));
    let mut errors = explain::discarded(program, discarded);
    match explain::undefined(program, undefined) {
        found if options.unresolved == Response::Warn => found.into_iter().for_each(|warning| log.warn(warning)),
        found => errors.extend(found),
    }
    log.fail_unless_tolerated(errors, options.tolerates_errors)
}
