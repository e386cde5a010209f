//! Large firmware for boards that QEMU lacks, compared with rust-lld's image, and Lua on more processors.
//! Programs on published HALs are also linked by the chip's name alone.

use firmld_tests::{run_trials, workload};

fn main() -> std::process::ExitCode {
    let mut trials = workload::trials(workload::large().into_iter().chain(workload::other_exercises()));
    trials.extend(workload::chips::trials());
    run_trials(trials)
}
