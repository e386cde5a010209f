//! The command line of `cargo link`.

use std::ffi::OsString;

use clap::{Arg, Command, value_parser};

use crate::flags::CargoFlags;
use crate::run::RunOptions;

/// What to do once the firmware is built.
pub enum Action {
    /// Nothing more.
    Build,
    /// Boot it.
    Run(RunOptions),
}

/// Parses what follows `cargo link`. Exits on a mistake or a request for help.
pub fn parse(arguments: &[OsString]) -> (Action, CargoFlags) {
    let matches = command().get_matches_from(arguments);
    match matches.subcommand() {
        Some(("run", run)) => {
            let options = RunOptions {
                machine: run.get_one("machine").cloned(),
                arguments: run.get_many("arguments").into_iter().flatten().cloned().collect(),
            };
            (Action::Run(options), CargoFlags::from_matches(run))
        }
        _ => (Action::Build, CargoFlags::from_matches(&matches)),
    }
}

fn command() -> Command {
    let run = Command::new("run")
        .about("Build, then boot with the project's runner or QEMU and decode defmt logs")
        .arg(
            Arg::new("machine")
                .long("machine")
                .value_name("NAME")
                .help("Boot on this QEMU machine, even if the project has a runner"),
        )
        .arg(
            Arg::new("arguments")
                .value_name("ARGS")
                .num_args(0..)
                .last(true)
                .value_parser(value_parser!(OsString))
                .help("Further arguments for the runner or QEMU"),
        )
        .args(CargoFlags::arguments());
    Command::new("cargo-link")
        .bin_name("cargo link")
        .no_binary_name(true)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Build firmware with firmld and show each memory region's use")
        .args_conflicts_with_subcommands(true)
        .args(CargoFlags::arguments())
        .subcommand(run)
}
