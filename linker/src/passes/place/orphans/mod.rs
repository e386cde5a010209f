//! Places the output sections that the linker makes for inputs that no rule matches.

mod adopt;
mod gnu;
mod lld;

use foldhash::HashMap;

pub(super) use self::adopt::adopt;
pub(crate) use self::lld::is_fixed_after_start;
use super::{Members, Presence, SectionMap};
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::dialect::Dialect;
use crate::base::ids::{OutputId, SectionId};
use crate::base::names::text;
use crate::model::contents::Contents;
use crate::model::options::Orphans;
use crate::model::plan::{Plan, Statement};
use crate::model::program::Program;

/// Inserts the orphans among the statements. Returns the section that each takes its regions from,
/// where that is not simply the one before it.
pub(super) fn place(plan: &mut Plan, program: &Program, section_map: &SectionMap) -> HashMap<OutputId, OutputId> {
    let is_orphan = |&id: &OutputId| plan.outputs[id].is_orphan && section_map.outputs[id].presence != Presence::Absent;
    let orphans = plan.outputs.indices().filter(is_orphan);
    let (allocated, others): (Vec<_>, Vec<_>) = orphans.partition(|&id| section_map.outputs[id].shape.is_allocated());
    let anchors = match program.options.dialect {
        Dialect::Gnu => {
            // GNU ld adds a statement after the script's last for each `--section-start` that names none, and for
            // common symbols that find no `.bss`. Those are in place before any orphan, and so move no other section.
            let is_appended = |&id: &OutputId| {
                let output = &plan.outputs[id];
                let is_common = |member: SectionId| program.sections[member].name == b"COMMON";
                output.placement.address.is_some()
                    || (!output.overwrites && section_map.members_of(output).all(is_common))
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

/// Inserts groups of sections, each at a position among the present statements.
fn insert_all(plan: &mut Plan, position: usize, outputs: impl IntoIterator<Item = OutputId>) {
    plan.statements.splice(position..position, outputs.into_iter().map(Statement::Output));
}

/// Does what `--orphan-handling` asks for.
pub(super) fn report(plan: &Plan, program: &Program, members: &Members, contents: &Contents, log: &Log) -> Result<()> {
    let handling = program.options.orphans;
    let mut errors = Vec::new();
    let rules = plan.rules.iter().zip(members).filter(|(rule, _)| rule.pattern.is_none() && handling != Orphans::Place);
    for (rule, members) in rules {
        let is_reported = |&&id: &&SectionId| {
            let section = &program.sections[id];
            // The default layout leaves what is not loaded to be placed so.
            let is_expected = plan.has_default_layout && !section.shape.is_allocated();
            contents.bodies[id].size != 0 && section.object != program.synthetic.object && !is_expected
        };
        for &member in members.iter().filter(is_reported) {
            let finding = Diagnostic::error("orphan-section", format!("no rule places {}", program.describe(member)));
            match handling {
                Orphans::Error => errors.push(finding),
                _ => log.warn(finding.note(format!("it goes into {}", text(plan.outputs[rule.output].name)))),
            }
        }
    }
    Failure::unless_empty(errors)
}
