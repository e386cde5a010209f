//! Fails a build that is over its budgets. It looks at every build, as a budget can change without a link.

use anyhow::{Result, ensure};
use firmld_boards::Budget;
use firmld_linker::account::{Report, budget};

use super::Subject;
use crate::build::{Build, Image};
use crate::setup::Setups;
use crate::terminal;

/// Prints each excess, and fails if there is one.
pub fn enforce(build: &Build, setups: &Setups) -> Result<()> {
    let mut count = 0;
    for image in &build.images {
        let Some(setup) = setups.of(&image.manifest) else { continue };
        for excess in excesses(build, image, &setup.options.budget)? {
            terminal::error(format_args!("{}: {excess}", terminal::relative(&image.path)));
            count += 1;
        }
    }
    ensure!(count == 0, "the firmware is over its budget");
    Ok(())
}

fn excesses(build: &Build, image: &Image, budget: &Budget) -> Result<Vec<String>> {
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
