//! `INSERT` and `OVERWRITE_SECTIONS`, which rearrange statements after all are read.

use firmld_grammar::Name;

use super::Loader;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::OutputId;
use crate::model::plan::{Plan, Statement};

/// The statements that an `INSERT` moves, and its *anchor*: the output section that they go before or after.
pub(super) struct Insertion<'a> {
    anchor: &'a Name,
    after: bool,
    statements: Vec<Statement<'a>>,
}

impl<'a> Loader<'a> {
    /// Takes the latest `SECTIONS` out of the plan's statements, to be inserted once all scripts are read.
    pub(super) fn record_insertion(&mut self, anchor: &'a Name, after: bool) {
        let moves_all = self.options.dialect.insert_passes_assignments();
        let moves = |statement: &mut Statement| moves_all || matches!(statement, Statement::Output(_));
        // GNU ld moves every statement that it has read so far, including `--defsym`. firmld does the same, unless the
        // earlier statements describe output sections, and so are the layout to insert into.
        let is_first = !self.plan.statements[..self.block_start].iter().any(|own| matches!(own, Statement::Output(_)));
        let start = if moves_all && is_first { 0 } else { self.block_start };
        let statements = self.plan.statements.extract_if(start.., moves).collect();
        self.block_start = self.plan.statements.len();
        self.layouts = self.layouts.saturating_sub(1);
        self.insertions.push(Insertion { anchor, after, statements });
    }

    /// Whether an `INSERT` names a section that only the default layout could supply.
    pub(super) fn lacks_an_anchor(&self) -> bool {
        let described = |name: &str| self.plan.outputs.iter().any(|o| o.name == name.as_bytes());
        let has_layout = self.plan.statements.iter().any(|s| matches!(s, Statement::Output(_)));
        !has_layout && self.insertions.iter().any(|insertion| !described(&insertion.anchor.text))
    }

    pub(super) fn apply_insertions(&mut self) -> Result<()> {
        let plan = &mut self.plan;
        let passes_assignments = self.options.dialect.insert_passes_assignments();
        let mut waiting = std::mem::take(&mut self.insertions);
        while !waiting.is_empty() {
            // An anchor may itself be waiting to be inserted.
            let ready = waiting
                .iter()
                .enumerate()
                .find_map(|(index, insertion)| Some((index, position_of(plan, insertion.anchor.text.as_bytes())?)));
            let Some((index, anchor)) = ready else {
                let anchor = waiting[0].anchor;
                let message = format!("there is no section `{}` to insert beside", anchor.text);
                return Err(Diagnostic::error("script", message).at(anchor.span).into());
            };
            let insertion = waiting.remove(index);
            let is_output = |statement: &Statement| matches!(statement, Statement::Output(_));
            let position = match (insertion.after, passes_assignments) {
                (true, false) => anchor + 1,
                (false, false) => anchor,
                (true, true) => position_after(plan, Some(anchor), |_| true),
                (false, true) => {
                    let previous = plan.statements[..anchor].iter().rposition(is_output);
                    position_after(plan, previous, |_| true)
                }
            };
            plan.statements.splice(position..position, insertion.statements);
        }
        let overwriting = plan.outputs.iter_enumerated().filter(|(_, output)| output.overwrites && !output.discards());
        for output in Vec::from_iter(overwriting.map(|(id, _)| id)) {
            match position_of(plan, plan.outputs[output].name) {
                None => plan.outputs[output].is_orphan = true,
                Some(position) => {
                    let replaced = &mut plan.statements[position];
                    if let Statement::Output(old) = std::mem::replace(replaced, Statement::Output(output)) {
                        plan.outputs[old].rules().for_each(|rule| plan.rules[rule].pattern = None);
                        plan.outputs[old].items.clear();
                    }
                }
            }
        }
        Ok(())
    }
}

fn position_of(plan: &Plan, name: &[u8]) -> Option<usize> {
    let is_named = |s: &Statement| matches!(s, Statement::Output(id) if plan.outputs[*id].name == name);
    plan.statements.iter().position(is_named)
}

/// The index at which GNU ld inserts a section after the statement at `anchor`, or first if that is `None`.
///
/// Assignments between two output sections may belong to either. Those such as `_etext = .` end the anchor, so the new
/// section goes behind them. An assignment to `.` starts the next section, so the new one goes before it, provided that
/// `takes_address` holds for that next section.
pub(crate) fn position_after(plan: &Plan, anchor: Option<usize>, takes_address: impl Fn(OutputId) -> bool) -> usize {
    // The first move of `.` in a script sets the image's base.
    let mut sets_the_base = anchor.is_none();
    let mut first_move = None;
    let start = anchor.map_or(0, |anchor| anchor + 1);
    for (position, statement) in plan.statements.iter().enumerate().skip(start) {
        match *statement {
            Statement::Assign(id) if plan.assignments[id].target.text == "." => {
                if !sets_the_base {
                    first_move.get_or_insert(position);
                }
                sets_the_base = false;
            }
            Statement::Output(next) => {
                return first_move.filter(|_| takes_address(next)).unwrap_or(position);
            }
            _ => {}
        }
    }
    plan.statements.len()
}
