//! Fails a build that is over its budgets. It looks at every build, as a budget can change without a link.

use anyhow::{Result, bail, ensure};
use firmld_analysis::report::{Report, budget};
use firmld_analysis::stack::{Declarations, Summary};

use super::{Subject, need};
use crate::build::{Build, Executable};
use crate::setup::{Setup, Setups};
use crate::terminal;

/// Prints each excess, and fails if there is one. `stacks` has an entry for each executable.
pub fn enforce(build: &Build, setups: &Setups, stacks: &[Result<Summary, String>]) -> Result<()> {
    let mut count = 0;
    for (image, stack) in build.images.iter().zip(stacks) {
        let Some(setup) = setups.of(&image.manifest) else { continue };
        for excess in excesses(build, image, setup)?.into_iter().chain(stack_faults(setup, stack)?) {
            terminal::error(format_args!("{}: {excess}", terminal::relative(&image.path)));
            count += 1;
        }
    }
    ensure!(count == 0, "the firmware does not meet its budget");
    Ok(())
}

/// The linker has seen to the board's budgets of regions and owners.
fn excesses(build: &Build, image: &Executable, setup: &Setup) -> Result<Vec<String>> {
    let budget = &setup.options.budget;
    // The regions are at hand, and the rest takes reading.
    let report = if budget.owner.is_empty() {
        Report { regions: image.record.regions.clone(), ..Report::default() }
    } else {
        Subject::of_image(build, image)?.report
    };
    let (faults, doubts) = budget::check(budget, &report).into_iter().partition::<Vec<_>, _>(|found| found.is_error);
    doubts.iter().for_each(|doubt| terminal::warning(format_args!("{}\nhelp: {}", doubt.message, doubt.help)));
    Ok(faults.iter().map(|fault| format!("{}\nhelp: {}", fault.message, fault.help)).collect())
}

fn stack_faults(setup: &Setup, stack: &Result<Summary, String>) -> Result<Vec<String>> {
    let budgets = setup.board.iter().map(|board| &board.budget).chain([&setup.options.budget]);
    let limit = budgets.filter_map(|budget| Some(budget.stack.as_ref()?.0)).min();
    let declarations = need::declarations(Some(setup));
    let faults = match (stack, limit) {
        // An image that cannot be analysed, such as a stripped one, fails only a build that asks about its stack.
        (Err(error), _) if limit.is_some() || declarations != Declarations::default() => bail!("{error}"),
        (Ok(summary), Some(limit)) => summary.faults(limit, &declarations, super::stack::MANIFEST_TABLE),
        _ => Vec::new(),
    };
    Ok(faults.iter().map(|fault| format!("{}\nhelp: {}", fault.message, fault.help)).collect())
}
