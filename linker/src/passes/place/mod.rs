//! Decides which output section holds each input section, in what order, and in which memory region.
//!
//! A *rule* is an input section description, such as `*(.text .text.*)`. As the GNU ld manual says under "Input Section
//! Wildcard Patterns", a section belongs to the first rule that matches it, and a rule's sections stay in load order
//! unless it sorts them. Matching has been done by `load::rules`, since garbage collection needs `KEEP` and
//! `/DISCARD/`. Two steps remain:
//!
//! 1. [`gather`] lists the live sections of each rule, and makes rules for the orphans, which no rule matches. The size
//!    passes may then remove and reorder sections within these lists.
//! 2. [`map_sections`] derives each output section's type, flags and alignment from its inputs, decides whether an
//!    empty one exists at all ("Output Section Discarding"), inserts the orphans' output sections among the script's
//!    statements, and assigns regions ("MEMORY Command") and program headers ("PHDRS Command").
//!
//! Afterwards every live section is in exactly one rule, and every rule in one output section. None of this depends on
//! addresses, which `layout` computes.

mod orphans;
mod regions;
mod section_map;
mod symbol_order;

pub(crate) use self::orphans::is_relro;
pub(crate) use self::section_map::{OutputFacts, Pins, Presence, SectionMap, map_sections};
pub(crate) use self::section_map::{combine, typed};
pub(crate) use self::symbol_order::read_symbol_order;
use crate::base::ids::{IndexVec, RuleId, SectionId, index_vec};
use crate::base::store::FileStore;
use crate::load::rules::{Match, Matches, order};
use crate::model::contents::Contents;
use crate::model::input::UNWIND_INDEX;
use crate::model::plan::{Plan, Rule};
use crate::model::program::Program;

/// The live input sections of each rule, in output order.
pub(crate) type RuleInputs = IndexVec<RuleId, Vec<SectionId>>;

/// The name of the output section that an input goes into if no rule takes it.
pub(crate) fn output_name<'a>(program: &Program<'a>, id: SectionId) -> &'a [u8] {
    let section = &program.sections[id];
    match section.name {
        _ if section.shape.is_unwind_index() && gathers_unwind_indices(program) => UNWIND_INDEX,
        b"COMMON" => b".bss",
        b".tcommon" => b".tbss",
        name => name,
    }
}

fn gathers_unwind_indices(program: &Program) -> bool {
    let options = program.options;
    program.arch.abi().has_unwind_index && options.dialect.gathers_unwind_indices() && !options.relocatable
}

/// Lists each rule's live sections. An orphan gets a rule at the end of the output section of its name. If there is no
/// such section, one is added to the plan, and [`map_sections`] later chooses its position.
pub(crate) fn gather<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &Matches,
    contents: &Contents,
    store: &'a FileStore,
) -> RuleInputs {
    let mut inputs: RuleInputs = index_vec![Vec::new(); plan.rules.len()];
    let mut orphans = Vec::new();
    for id in contents.live() {
        match matches.sections[id].rule {
            Some(rule) => inputs[rule].push(id),
            None => orphans.push(id),
        }
    }
    orphans::adopt(plan, program, matches, &mut inputs, orphans, store);
    plan.rules.iter().zip(&mut inputs).for_each(|(rule, inputs)| put_in_order(rule, inputs, program, matches));
    inputs
}

/// Gives sections to other rules, as if those had matched first.
pub(crate) fn move_inputs(
    plan: &Plan,
    program: &Program,
    matches: &mut Matches,
    inputs: &mut RuleInputs,
    moves: &[(SectionId, Match)],
) {
    let mut is_changed: IndexVec<RuleId, bool> = index_vec![false; plan.rules.len()];
    for &(section, found) in moves {
        let old = std::mem::replace(&mut matches.sections[section], found);
        old.rule.into_iter().chain(found.rule).for_each(|rule| is_changed[rule] = true);
        found.rule.into_iter().for_each(|rule| inputs[rule].push(section));
    }
    for (rule, inputs) in inputs.iter_mut_enumerated().filter(|(rule, _)| is_changed[*rule]) {
        inputs.retain(|&input| matches.sections[input].rule == Some(rule));
        inputs.sort_unstable();
        put_in_order(&plan.rules[rule], inputs, program, matches);
    }
}

/// Sorts a rule's input sections, which must be in load order.
fn put_in_order(rule: &Rule, inputs: &mut [SectionId], program: &Program, matches: &Matches) {
    // The sections for common symbols are made last, so they have the highest ids. GNU ld puts each with the other
    // sections of its object.
    if program.options.dialect.commons_follow_their_object() {
        inputs.sort_by_key(|&input| program.sections[input].object);
    }
    if let Some(pattern) = rule.pattern {
        order::sort(inputs, pattern, program, matches);
    }
    if !matches.ranks.is_empty() {
        inputs.sort_by_cached_key(|input| matches.ranks.get(input).copied().unwrap_or(usize::MAX));
    }
}
