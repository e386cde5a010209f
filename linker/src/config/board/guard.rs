//! `--stack-guard`: moves the stack of a cortex-m-rt or riscv-rt script below the statics.
//!
//! The stack becomes the region's first section. Its size depends on the size of all the sections after it. That is
//! a forward reference, which the layout's fixed point settles, so one link is enough.

use firmld_boards::conventions::{CRATE_STACK_END, CRATE_STACK_REGIONS, CRATE_STACK_TOP};
use firmld_grammar::build::{absolute, assignment, binary, end_of, query};
use firmld_grammar::{BinaryOp, ExprKind, Placement, Query, SectionKind};

use super::lower::{STATICS_SIZE, largest, stack_top};
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::ids::OutputId;
use crate::base::names::text;
use crate::base::store::FileStore;
use crate::model::plan::{Item, Output, Plan, Statement, Step};
use crate::model::syntax::contains;

pub(crate) fn lower_the_stack<'a>(
    plan: &mut Plan<'a>,
    steps: &mut Vec<Step<'a>>,
    store: &'a FileStore,
    log: &Log,
) -> Result<()> {
    let refuse = |message: &str| Diagnostic::error("stack-guard", message);
    let mut tops = plan.assignments.iter().filter(|assignment| assignment.target.text == CRATE_STACK_TOP);
    let top = tops.clone().rfind(|top| !top.provide).or(tops.next());
    let named = CRATE_STACK_REGIONS.into_iter().find_map(|name| Some((name, *plan.region_names.get(name)?)));
    let (Some(top), Some((name, region))) = (top, named) else {
        let error = refuse("--stack-guard needs the script of cortex-m-rt or riscv-rt");
        return Err(error.help("pass -Tlink.x, or use --board, which guards the stack of any program").into());
    };
    let is_region = |name: &str| plan.region_names.get(name) == Some(&region);
    if contains(&top.value, |part| matches!(part, ExprKind::Query(Query::Origin, other) if !is_region(other))) {
        log.warn(refuse("the script gives the stack a region of its own, so it stays there").at(top.target.span));
        return Ok(());
    }
    let is_inside = |id: &OutputId| plan.outputs[*id].placement.region.as_ref().is_some_and(|own| is_region(&own.text));
    let own_stack = plan.outputs_in_order().filter(is_inside).find(|&id| plan.outputs[id].name == b".stack");
    let statics: Vec<_> = plan.outputs_in_order().filter(is_inside).filter(|&id| Some(id) != own_stack).collect();
    if let Some(fixed) = statics.iter().map(|&id| &plan.outputs[id]).find(|own| own.placement.address.is_some()) {
        let message = format!("{} has a fixed address in the stack's region", text(fixed.name));
        return Err(refuse(&message).at(fixed.span).help("give it a region of its own").into());
    }

    // An empty section is dropped, and then has no `ALIGNOF`. So only those that an assignment keeps are counted.
    let stays = |output: &&Output| output.items.iter().any(|item| matches!(item, Item::Assign(_)));
    let staying = statics.iter().map(|&id| &plan.outputs[id]).filter(stays);
    let aligns: Vec<_> = staying.map(|output| query(Query::AlignOf, text(output.name))).chain([16.into()]).collect();
    let (start, align) = (query(Query::Origin, name), largest(&aligns));
    let (lowest, end) =
        (binary(BinaryOp::Align, start.clone(), align.clone()), start.clone() + query(Query::Length, name));
    let top = store.keep(assignment(CRATE_STACK_TOP, stack_top(lowest, end, align, false)));
    let bottom = store.keep(assignment(CRATE_STACK_END, start));
    let grow = store.keep(assignment(".", absolute(CRATE_STACK_TOP)));
    let measure = store.keep(assignment(STATICS_SIZE, absolute(absolute(".") - end_of(Query::Addr, ".stack"))));

    for assignment in plan.assignments.iter_mut() {
        *assignment =
            [top, bottom].into_iter().find(|new| new.target.text == assignment.target.text).unwrap_or(assignment);
    }
    let placement = store.keep(Placement { region: Some(name.into()), ..Placement::default() });
    let mut add = |name: &'a [u8], assignment| {
        let id = plan.assignments.push(assignment);
        steps.push(Step::Assignment(id));
        let items = vec![Item::Assign(id)];
        plan.outputs.push(Output { placement, kind: &SectionKind::NoLoad, items, ..Output::plain(name) })
    };
    let (stack, marker) = (own_stack.unwrap_or_else(|| add(b".stack", grow)), add(b".statics_end", measure));
    let is_output =
        |statement: &Statement, ids: &[OutputId]| matches!(statement, Statement::Output(id) if ids.contains(id));
    plan.statements.retain(|statement| !is_output(statement, &[stack]));
    let first = plan.statements.iter().position(|statement| is_output(statement, &statics));
    plan.statements.insert(first.unwrap_or(plan.statements.len()), Statement::Output(stack));
    let last = plan.statements.iter().rposition(|statement| is_output(statement, &statics));
    plan.statements.insert(last.map_or(plan.statements.len(), |last| last + 1), Statement::Output(marker));
    Ok(())
}
