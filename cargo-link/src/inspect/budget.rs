//! Fails a build that is over its budgets. It looks at every build, as a budget can change without a link.

use anyhow::{Result, ensure};
use firmld_analysis::report::{Report, budget};

use super::{Subject, stack};
use crate::build::{Build, Executable};
use crate::setup::{Setup, Setups};
use crate::terminal;

/// Prints each excess, and fails if there is one.
pub fn enforce(build: &Build, setups: &Setups) -> Result<()> {
    let mut count = 0;
    for image in &build.images {
        let Some(setup) = setups.of(&image.manifest) else { continue };
        for excess in excesses(build, image, setup)? {
            terminal::error(format_args!("{}: {excess}", terminal::relative(&image.path)));
            count += 1;
        }
    }
    ensure!(count == 0, "the firmware is over its budget");
    Ok(())
}

fn excesses(build: &Build, image: &Executable, setup: &Setup) -> Result<Vec<String>> {
    // The linker has seen to the board's other budgets.
    let (budget, of_board) = (&setup.options.budget, setup.board.as_ref().map(|board| &board.budget));
    let stack_limit = of_board.into_iter().chain([budget]).filter_map(|budget| Some(budget.stack.as_ref()?.0)).min();
    // The regions are at hand, and the rest takes reading.
    let report = if budget.owner.is_empty() && stack_limit.is_none() {
        Report { regions: image.record.regions.clone(), ..Report::default() }
    } else {
        Subject::of_image(build, image)?.report
    };
    let (faults, doubts) = budget::check(budget, &report).into_iter().partition::<Vec<_>, _>(|found| found.is_error);
    doubts.iter().for_each(|doubt| terminal::warning(format_args!("{}\nhelp: {}", doubt.message, doubt.help)));
    let mut excesses: Vec<_> = faults.iter().map(|fault| format!("{}\nhelp: {}", fault.message, fault.help)).collect();
    if let Some(limit) = stack_limit {
        let help = "help: `cargo link stack` shows the deepest paths, and what is not counted";
        let analysis = stack::analyse(Some(&image.path), &report)?;
        match budget::excess("the stack", analysis.total, limit) {
            Some(excess) => excesses.push(format!("{excess}\n{help}")),
            None if analysis.lower_bound => {
                terminal::warning(format_args!("the stack's budget is held against a lower bound\n{help}"));
            }
            None => {}
        }
    }
    Ok(excesses)
}
