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
use crate::passes::place::{Members, output_name};

/// An output section that orphans of its name may join.
struct Host {
    output: OutputId,
    /// The rule at its end that holds them.
    rule: Option<RuleId>,
    /// How it is stored, once it has any contents to decide that.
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

    /// How a described section is stored, going by what its rules have taken.
    fn of_output(output: &Output, program: &Program, members: &Members) -> Option<Self> {
        let inputs = output.rules().flat_map(|rule| &members[rule]).map(|&id| Self::of(program.sections[id].shape));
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

/// An orphan goes to the end of an output section of its name, which is added to the plan if none will take it.
/// In GNU ld's dialect, one that has contents takes only orphans that are stored as those are.
pub(in crate::passes::place) fn adopt<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &Matches,
    members: &mut Members,
    orphans: Vec<SectionId>,
    store: &'a FileStore,
) {
    let mut hosts: HashMap<&[u8], Vec<Host>> =
        orphans.iter().map(|&id| (output_name(program, id), Vec::new())).collect();
    for (id, output) in plan.outputs.iter_enumerated() {
        if let Some(named) = hosts.get_mut(output.name).filter(|_| !output.rules().any(|rule| matches.disabled[rule])) {
            named.push(Host { output: id, rule: None, storage: Storage::of_output(output, program, members) });
        }
    }
    for id in orphans {
        let (section, name) = (&program.sections[id], output_name(program, id));
        let (named, storage) = (hosts.entry(name).or_default(), Storage::of(section.shape));
        // A common symbol goes into `.bss` whatever that holds.
        let is_choosy = program.options.dialect.orphans_join_only_their_like() && section.name == name;
        let found = named.iter().position(|host| !is_choosy || host.storage.is_none_or(|own| own == storage));
        let index = found.unwrap_or_else(|| {
            let mut output = Output { is_orphan: true, ..Output::plain(name) };
            if named.is_empty() {
                apply_section_start(&mut output, program.options, store);
            }
            named.push(Host { output: plan.outputs.push(output), rule: None, storage: None });
            named.len() - 1
        });
        let host = &mut named[index];
        host.storage.get_or_insert(storage);
        let rule = *host.rule.get_or_insert_with(|| {
            let rule = plan.rules.push(Rule { output: host.output, pattern: None });
            plan.outputs[host.output].items.push(Item::Rule(rule));
            members.push(Vec::new())
        });
        members[rule].push(id);
    }
}
