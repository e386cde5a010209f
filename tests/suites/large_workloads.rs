//! Large firmware for boards that QEMU lacks, compared with rust-lld's image, and Lua on more processors.

use firmld_tests::{run_trials, workload};

fn main() -> std::process::ExitCode {
    run_trials(workload::trials(workload::large().into_iter().chain(workload::other_exercises())))
}
