//! Fails a build that is over its budgets. It looks at every build, as a budget can change without a link.

use anyhow::{Result, bail, ensure};
use firmld_analysis::commands::Commands;
use firmld_analysis::report::{Report, budget};
use firmld_analysis::stack::{Declarations, Summary};
use firmld_front::inspect::MANIFEST_TABLE;

use super::need;
use crate::build::{Build, Executable};
use crate::setup::{Setup, Setups};
use crate::terminal;

/// Prints each excess, and fails if there is one. `stacks` has an entry for each executable, and `flags` make
/// this build.
pub fn enforce(build: &Build, setups: &Setups, stacks: &[Result<Summary, String>], flags: &[String]) -> Result<()> {
    let mut count = 0;
    for (image, stack) in build.images.iter().zip(stacks) {
        let Some(setup) = setups.of(&image.manifest) else { continue };
        let commands = super::commands(flags, build, image);
        for excess in
            excesses(build, image, setup, &commands)?.into_iter().chain(stack_faults(setup, stack, &commands)?)
        {
            terminal::error(format_args!("{}: {excess}", terminal::relative(&image.path)));
            count += 1;
        }
    }
    ensure!(count == 0, "the firmware does not meet its budget");
    Ok(())
}

/// The linker has seen to the board's budgets of regions and owners.
fn excesses(build: &Build, image: &Executable, setup: &Setup, commands: &Commands) -> Result<Vec<String>> {
    let budget = &setup.options.budget;
    // The regions are at hand, and the rest takes reading.
    let report = if budget.owner.is_empty() {
        Report { regions: image.record.regions.clone(), ..Report::default() }
    } else {
        super::report_of(build, &image.record)?
    };
    let (faults, doubts) =
        budget::check(budget, &report, commands).into_iter().partition::<Vec<_>, _>(|found| found.is_error);
    doubts.iter().for_each(|doubt| terminal::warning(format_args!("{}\nhelp: {}", doubt.message, doubt.help)));
    Ok(faults.iter().map(|fault| format!("{}\nhelp: {}", fault.message, fault.help)).collect())
}

fn stack_faults(setup: &Setup, stack: &Result<Summary, String>, commands: &Commands) -> Result<Vec<String>> {
    let budgets = setup.board.iter().map(|board| &board.budget).chain([&setup.options.budget]);
    let limit = budgets.filter_map(|budget| Some(budget.stack.as_ref()?.0)).min();
    let declarations = need::declarations(Some(setup));
    let faults = match (stack, limit) {
        // An image that cannot be analysed, such as a stripped one, fails only a build that asks about its stack.
        (Err(error), _) if limit.is_some() || declarations != Declarations::default() => bail!("{error}"),
        (Ok(summary), Some(limit)) => summary.faults(limit, &declarations, MANIFEST_TABLE, &commands.spell(&["stack"])),
        _ => Vec::new(),
    };
    Ok(faults.iter().map(|fault| format!("{}\nhelp: {}", fault.message, fault.help)).collect())
}
