//! Real firmware, linked through rustc, gcc and clang, then booted and debugged.

use firmld_tests::{run_trials, workload};

fn main() -> std::process::ExitCode {
    run_trials(workload::trials(workload::small().into_iter().chain(workload::bare()).chain([workload::exercise()])))
}
