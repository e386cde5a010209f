//! Gives each input that no rule matches an output section.

use firmld_grammar::SectionKind;
use foldhash::HashMap;

use crate::base::ids::{OutputId, RuleId, SectionId};
use crate::base::store::FileStore;
use crate::config::script::apply_section_start;
use crate::load::rules::Matches;
use crate::model::input::Shape;
use crate::model::plan::{Item, Output, Plan, Rule};
use crate::model::program::Program;
use crate::passes::place::{RuleInputs, output_name};

/// An output section that orphans of its name may join.
struct Candidate {
    output: OutputId,
    /// The rule at its end that holds them.
    rule: Option<RuleId>,
    /// Whether it is allocated and loaded. `None` while it is empty, when it accepts any orphan.
    storage: Option<Storage>,
}

#[derive(Clone, Copy, PartialEq)]
struct Storage {
    is_allocated: bool,
    is_loaded: bool,
}

impl Storage {
    fn of(shape: Shape) -> Self {
        Self { is_allocated: shape.is_allocated(), is_loaded: shape.is_loaded() }
    }

    /// The storage of an output section of the script, which follows from its inputs and its type.
    fn of_output(output: &Output, program: &Program, rule_inputs: &RuleInputs) -> Option<Self> {
        let inputs = output.rules().flat_map(|rule| &rule_inputs[rule]).map(|&id| Self::of(program.sections[id].shape));
        let parts = inputs.chain(output.has_data().then_some(Self { is_allocated: true, is_loaded: true }));
        let whole = parts.reduce(|one, other| Self {
            is_allocated: one.is_allocated || other.is_allocated,
            is_loaded: one.is_loaded || other.is_loaded,
        })?;
        Some(Self {
            is_allocated: whole.is_allocated && *output.kind != SectionKind::NotAllocated,
            is_loaded: whole.is_loaded && *output.kind != SectionKind::NoLoad,
        })
    }
}

/// Puts each orphan at the end of an output section of its name, which is added to the plan if none accepts it. In
/// GNU ld's dialect, a section with contents accepts only orphans that are allocated and loaded as it is.
pub(in crate::passes::place) fn adopt<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &Matches,
    rule_inputs: &mut RuleInputs,
    orphans: Vec<SectionId>,
    store: &'a FileStore,
) {
    let mut candidates: HashMap<&[u8], Vec<Candidate>> =
        orphans.iter().map(|&id| (output_name(program, id), Vec::new())).collect();
    for (id, output) in plan.outputs.iter_enumerated() {
        if let Some(named) =
            candidates.get_mut(output.name).filter(|_| !output.rules().any(|rule| matches.disabled[rule]))
        {
            named.push(Candidate { output: id, rule: None, storage: Storage::of_output(output, program, rule_inputs) });
        }
    }
    for id in orphans {
        let (section, name) = (&program.sections[id], output_name(program, id));
        let (named, storage) = (candidates.entry(name).or_default(), Storage::of(section.shape));
        // A common symbol goes into `.bss` whatever that holds.
        let storage_must_match = program.options.dialect.orphans_join_only_their_like() && section.name == name;
        let found = named
            .iter()
            .position(|candidate| !storage_must_match || candidate.storage.is_none_or(|own| own == storage));
        let index = found.unwrap_or_else(|| {
            let mut output = Output { is_orphan: true, ..Output::plain(name) };
            if named.is_empty() {
                apply_section_start(&mut output, program.options, store);
            }
            named.push(Candidate { output: plan.outputs.push(output), rule: None, storage: None });
            named.len() - 1
        });
        let candidate = &mut named[index];
        candidate.storage.get_or_insert(storage);
        let rule = *candidate.rule.get_or_insert_with(|| {
            let rule = plan.rules.push(Rule { output: candidate.output, pattern: None });
            plan.outputs[candidate.output].items.push(Item::Rule(rule));
            rule_inputs.push(Vec::new())
        });
        rule_inputs[rule].push(id);
    }
}
