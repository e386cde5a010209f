//! Places orphans: the input sections that no rule of the script matches.
//!
//! The GNU ld manual, under "Orphan Sections", promises little: an orphan is kept, and goes after a section with
//! similar attributes. But its position moves every later section, decides its region, and decides whether it falls
//! between symbols such as `_sdata` and `_edata`. So firmld reproduces each linker's heuristic exactly, in three steps:
//!
//! 1. `adopt.rs` puts each orphan at the end of an output section of its own name, and makes one if there is none.
//! 2. `gnu.rs` or `lld.rs` inserts each new, allocated output section among the script's statements. It picks an
//!    existing section as the *anchor*, and then decides which of the assignments after the anchor to step over.
//!    Sections that are not allocated go at the very end.
//! 3. `regions.rs` gives the new section the memory region of its anchor.
//!
//! The script's own statements never change their order, and the choice uses only names, types and flags, never
//! addresses. Once it is made, the layout treats an orphan almost like any other section.

mod adopt;
mod gnu;
mod lld;

use foldhash::HashMap;

pub(super) use self::adopt::adopt;
pub(crate) use self::lld::is_relro;
use super::{Presence, RuleInputs, SectionMap};
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::dialect::Dialect;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::text;
use crate::model::contents::Contents;
use crate::model::options::Orphans;
use crate::model::plan::{Plan, Statement};
use crate::model::program::Program;

/// Inserts the orphans' output sections among the statements. Returns the section from which each inherits its regions,
/// in GNU ld's dialect. In lld's, that is always the section before it.
pub(super) fn place(plan: &mut Plan, program: &Program, section_map: &SectionMap) -> HashMap<OutputId, OutputId> {
    let is_orphan = |&id: &OutputId| plan.outputs[id].is_orphan && section_map.outputs[id].presence != Presence::Absent;
    let orphans = plan.outputs.indices().filter(is_orphan);
    let (allocated, others): (Vec<_>, Vec<_>) = orphans.partition(|&id| section_map.outputs[id].shape.is_allocated());
    let anchors = match program.options.dialect {
        Dialect::Gnu => {
            // GNU ld appends an output section to the script for each `--section-start` that names an unknown section,
            // and for common symbols if there is no `.bss`. It does not treat those as orphans, so they stay at the
            // end.
            let is_appended = |&id: &OutputId| {
                let output = &plan.outputs[id];
                let is_common = |input: SectionId| program.sections[input].name == b"COMMON";
                output.placement.address.is_some()
                    || (!output.overwrites && section_map.inputs_of(output).all(is_common))
            };
            let (appended, placed): (Vec<_>, Vec<_>) = allocated.into_iter().partition(is_appended);
            let anchors = gnu::place(plan, section_map, program, placed);
            plan.statements.extend(appended.into_iter().map(Statement::Output));
            anchors
        }
        Dialect::Lld => {
            lld::place(plan, section_map, program, allocated);
            HashMap::default()
        }
    };
    plan.statements.extend(others.into_iter().map(Statement::Output));
    anchors
}

/// Inserts output sections before the statement at `position`.
fn insert_all(plan: &mut Plan, position: usize, outputs: impl IntoIterator<Item = OutputId>) {
    plan.statements.splice(position..position, outputs.into_iter().map(Statement::Output));
}

/// Does what `--orphan-handling` asks for.
pub(super) fn report(
    plan: &Plan,
    program: &Program,
    inputs: &RuleInputs,
    contents: &Contents,
    log: &Log,
) -> Result<()> {
    let handling = program.options.orphans;
    let mut errors = Vec::new();
    let rules = plan.rules.iter().zip(inputs).filter(|(rule, _)| rule.pattern.is_none() && handling != Orphans::Place);
    for (rule, inputs) in rules {
        let is_reported = |&&id: &&SectionId| {
            let section = &program.sections[id];
            // The default layout has no rules for sections that are not allocated, so those are not reported.
            let is_expected = plan.has_default_layout && !section.shape.is_allocated();
            contents.bodies[id].size != 0 && section.object != program.synthetic.object && !is_expected
        };
        for &input in inputs.iter().filter(is_reported) {
            let finding = Diagnostic::error("orphan-section", format!("no rule places {}", program.describe(input)));
            match handling {
                Orphans::Error => errors.push(finding),
                _ => log.warn(finding.note(format!("it goes into {}", text(plan.outputs[rule.output].name)))),
            }
        }
    }
    Failure::unless_empty(errors)
}
