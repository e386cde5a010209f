//! Decides which output section of a partial link holds each input section.
//!
//! The members of a section group stay apart from everything else, so that the final link can still discard them. An
//! `SHF_LINK_ORDER` section, such as an unwind index, can name only one section in `sh_link`. So two of them are joined
//! only if the sections that they describe are joined too.

use firmld_grammar::Placement;
use firmld_isa::riscv::padding_for;
use foldhash::HashMap;
use object::{LittleEndian as Le, elf};

use crate::base::ids::{IndexVec, ObjectId, OutputId, RuleId, SectionId, index_vec};
use crate::base::store::FileStore;
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::input::Shape;
use crate::model::plan::{Item, Output, Plan, Rule, Statement};
use crate::model::program::Program;
use crate::passes::place::RuleInputs;
use crate::passes::place::output_name;

/// A section group that the output keeps.
pub(super) struct Group {
    pub(super) object: ObjectId,
    /// The index of the symbol that names it, in that object.
    pub(super) signature: u32,
    pub(super) is_comdat: bool,
    pub(super) outputs: Vec<OutputId>,
}

/// For each section that needs it, the size of the no-ops before it, from which the final link restores its alignment.
pub(super) type Paddings = HashMap<SectionId, u32>;

/// Sections that no rule takes share an output section if their keys are equal.
#[derive(PartialEq, Eq, Hash)]
struct JoinKey<'a> {
    name: &'a [u8],
    group: Option<u32>,
    described: Option<OutputId>,
    flags: u32,
    merging: Option<(Shape, u8)>,
}

/// Gives every live section a rule, adding output sections for those that the script does not place.
pub(super) fn assign_outputs<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &mut Matches,
    contents: &Contents,
    store: &'a FileStore,
) -> Vec<Group> {
    let (mut groups, group_of) = live_groups(plan, program, contents);
    let address = Some(0.into());
    let at_zero = store.keep(Placement { address, ..Output::plain(b"").placement.clone() });
    let is_usable = |output: &Output| !output.rules().any(|rule| matches.disabled[rule]);
    let scripted: HashMap<&[u8], OutputId> =
        plan.outputs.iter_enumerated().rev().filter(|(_, o)| is_usable(o)).map(|(id, o)| (o.name, id)).collect();
    let mut known: HashMap<JoinKey, RuleId> = HashMap::default();
    let mut describes: HashMap<OutputId, Option<OutputId>> = HashMap::default();

    let (describing, others): (Vec<_>, Vec<_>) = contents.live().partition(|&id| program.sections[id].parent.is_some());
    // Growing the table would hash every name again.
    known.reserve(describing.len() + others.len());
    for id in others.into_iter().chain(describing) {
        let (section, group) = (&program.sections[id], group_of[id]);
        let described = section.parent.and_then(|parent| Some(plan.rules[matches.sections[parent].rule?].output));
        let mut admits = |output: OutputId| {
            group.is_none() && (described.is_none() || *describes.entry(output).or_insert(described) == described)
        };
        if matches.sections[id].rule.is_some_and(|rule| admits(plan.rules[rule].output)) {
            continue;
        }
        let name = output_name(program, id);
        let key = JoinKey {
            // A section of code can have only one unwind index.
            name: if section.shape.is_unwind_index() { b"" } else { name },
            group,
            described,
            flags: section.shape.flags & (elf::SHF_ALLOC.0 | elf::SHF_TLS.0 | elf::SHF_GNU_RETAIN.0) as u32,
            merging: (section.shape.is_mergeable())
                .then(|| (section.shape.with(elf::SHF_GROUP, false), section.align_log)),
        };
        let rule = *known.entry(key).or_insert_with(|| {
            let output = scripted.get(name).copied().filter(|&output| admits(output)).unwrap_or_else(|| {
                let output = plan.outputs.push(Output { placement: at_zero, ..Output::plain(name) });
                plan.statements.push(Statement::Output(output));
                if let Some(group) = group {
                    groups[group as usize].outputs.push(output);
                }
                output
            });
            let rule = plan.rules.push(Rule { output, pattern: None });
            plan.outputs[output].items.push(Item::Rule(rule));
            matches.disabled.push(false)
        });
        matches.sections[id].rule = Some(rule);
    }
    groups
}

/// The groups that have a live member and, for each section, the index of its group among them.
fn live_groups(plan: &Plan, program: &Program, contents: &Contents) -> (Vec<Group>, IndexVec<SectionId, Option<u32>>) {
    let (mut groups, mut group_of) = (Vec::new(), index_vec![None; program.sections.len()]);
    if program.options.dissolve_groups || plan.dissolve_groups {
        return (groups, group_of);
    }
    for (id, object) in program.objects.iter_enumerated() {
        for group in &object.groups {
            let members = group.members.iter().filter_map(|index| object.section(index.get(Le)));
            let mut live = members.filter(|&member| contents.is_live(member)).peekable();
            if live.peek().is_some() {
                live.for_each(|member| group_of[member] = Some(groups.len() as u32));
                let (signature, is_comdat) = (group.signature, group.is_comdat);
                groups.push(Group { object: id, signature, is_comdat, outputs: Vec::new() });
            }
        }
    }
    (groups, group_of)
}

/// Puts the parts of each unwind index in the order of their code. A final link sorts only whole input sections, so it
/// could not repair the order inside one.
pub(super) fn order_unwind_indices(plan: &Plan, program: &Program, members: &mut RuleInputs) {
    let mut positions: IndexVec<SectionId, u32> = index_vec![0; program.sections.len()];
    let in_order = plan.outputs.iter().flat_map(Output::rules).flat_map(|rule| &members[rule]);
    in_order.zip(0..).for_each(|(&member, position)| positions[member] = position);
    for members in members {
        if members.iter().all(|&member| program.sections[member].shape.is_unwind_index()) {
            members.sort_by_key(|&member| program.sections[member].parent.map(|code| positions[code]));
        }
    }
}

/// Makes room for no-ops before each aligned section that follows relaxable code. The final link sees one section where
/// there were two, and keeps the second aligned only if an `R_RISCV_ALIGN` gives it bytes to delete ("Relocation for
/// Alignment" in the RISC-V psABI).
pub(super) fn pad_relaxable_code(
    plan: &Plan,
    program: &Program,
    members: &RuleInputs,
    contents: &mut Contents,
    flags: u32,
) -> Paddings {
    let mut paddings = Paddings::default();
    for output in plan.outputs.iter().filter(|_| program.arch.abi().relaxes) {
        let (mut previous, mut follows_relaxable) = (None::<SectionId>, false);
        for item in &output.items {
            match *item {
                Item::Data(..) | Item::Bytes(_) => previous = None,
                Item::Rule(rule) => {
                    for &member in &members[rule] {
                        let padding = padding_for(program.sections[member].align(), flags);
                        if let Some(previous) = previous.filter(|_| follows_relaxable && padding != 0) {
                            contents.bodies[previous].size = contents.bodies[previous].size.saturating_add(padding);
                            paddings.insert(member, padding);
                        }
                        follows_relaxable = follows_relaxable
                            || contents.references_of(member).iter().any(|own| own.may_shrink(program.arch));
                        previous = Some(member);
                    }
                }
                _ => {}
            }
        }
    }
    paddings
}
