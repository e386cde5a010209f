//! One test for each file in `cases/`.

use anyhow::Result;
use firmld_tests::case::Case;
use firmld_tests::{root, run_trials, trial};
use std::fs;
use std::process::ExitCode;

fn main() -> Result<ExitCode> {
    let cases = root().join("cases");
    let pattern = glob::Pattern::escape(&cases.to_string_lossy()) + "/*/*.toml";
    let mut trials = Vec::new();
    for path in glob::glob(&pattern)? {
        let path = path?;
        let name = path.strip_prefix(&cases)?.with_extension("").display().to_string();
        trials.push(trial(name, || Case::parse(&fs::read_to_string(path)?)?.check()));
    }
    anyhow::ensure!(!trials.is_empty(), "no cases in {}", cases.display());
    Ok(run_trials(trials))
}
