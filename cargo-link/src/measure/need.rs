//! How much stack each executable of a build needs, for the table and the budget.

use std::fs;

use anyhow::Result;
use firmld_analysis::commands::Commands;
use firmld_analysis::names::grouped;
use firmld_analysis::stack::{Declarations, Summary};
use serde::{Deserialize, Serialize};

use crate::build::{Build, Executable};
use crate::record::FileVersion;
use crate::setup::{Setup, Setups};
use crate::terminal;

/// A summary and what it was made from. It lies beside the link's report, so that a fresh build analyses nothing.
#[derive(Deserialize, Serialize)]
struct Kept {
    report: FileVersion,
    declarations: Declarations,
    /// The summary, or why there is none.
    outcome: Result<Summary, String>,
}

/// The board's declarations, and over them the manifest's.
pub fn declarations(setup: Option<&Setup>) -> Declarations {
    let of_board = setup.and_then(|setup| setup.board.as_ref()).map(|board| &board.stack_depth);
    Declarations::of(of_board.into_iter().chain(setup.map(|setup| &setup.options.stack_depth)))
}

/// The summary of each of the build's executables, or why there is none.
pub fn of_build(build: &Build, setups: &Setups) -> Result<Vec<Result<Summary, String>>> {
    build.images.iter().map(|image| of_image(build, image, setups)).collect()
}

fn of_image(build: &Build, image: &Executable, setups: &Setups) -> Result<Result<Summary, String>> {
    let declarations = declarations(setups.of(&image.manifest));
    let path = image.record.report.path.with_extension("stack.json");
    let kept = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Kept>(&bytes).ok());
    if let Some(kept) = kept.filter(|kept| kept.report == image.record.report && kept.declarations == declarations) {
        return Ok(kept.outcome);
    }
    let analysis = super::of_image(build, image, setups)?.stack();
    let outcome = analysis.map(|analysis| Summary::of(&analysis)).map_err(|error| format!("{error:#}"));
    let kept = Kept { report: image.record.report.clone(), declarations, outcome };
    // If it cannot be kept, the next build only takes longer.
    _ = firmld_linker::write_whole(&path, &serde_json::to_vec(&kept)?);
    Ok(kept.outcome)
}

/// Warns of each stack that is too small for a path that certainly exists.
pub fn warn(summary: &Summary, commands: &Commands) {
    let tasks = summary.tasks.iter().map(|(name, need)| (format!("the stack of the task `{name}`"), need));
    for (stack, need) in [("the stack".to_owned(), &summary.main)].into_iter().chain(tasks) {
        if let Some(room) = need.room.filter(|&room| room < need.certain) {
            terminal::warning(format_args!(
                "{stack} has {} bytes, and a chain of calls needs {}\nhelp: {} shows the deepest paths",
                grouped(room),
                grouped(need.certain),
                commands.spell(&["stack"])
            ));
        }
    }
}
