//! The tools that share the linker's executable, such as `firmld merge`.
//!
//! Only the first argument can name one, so a link pays for a few comparisons of strings and builds no parser. To add
//! one, give it a row in [`ALL`] and a line in the usage of `firmld --help`.

use std::env;
use std::process::ExitCode;

use clap::{ArgMatches, Command};
use firmld_front::inspect::{self, Inspection, Subject};
use firmld_front::{boards, terminal};

use crate::{archiver, merge};

struct Subcommand {
    name: &'static str,
    /// Adds its description and arguments to a command of that name.
    describe: fn(Command) -> Command,
    /// Does the work, and prints its own errors.
    run: fn(&ArgMatches) -> ExitCode,
}

const ALL: &[Subcommand] = &[
    Subcommand { name: "merge", describe: merge::describe, run: merge::run },
    Subcommand { name: "report", describe: inspect::describe, run: |matches| explain("report", matches) },
    Subcommand { name: "why", describe: inspect::describe, run: |matches| explain("why", matches) },
    Subcommand { name: "diff", describe: inspect::describe, run: |matches| explain("diff", matches) },
    Subcommand { name: "stack", describe: inspect::describe, run: |matches| explain("stack", matches) },
    Subcommand { name: "boards", describe: boards::describe, run: |matches| conclude(boards::list(matches)) },
];

fn explain(command: &str, matches: &ArgMatches) -> ExitCode {
    let inspection = Inspection::from_matches(command, matches).expect("the command is one of them");
    let subject = Subject::open(inspection.file().expect("the file is required"));
    conclude(subject.and_then(|subject| inspection.run(subject)))
}

fn conclude(outcome: anyhow::Result<()>) -> ExitCode {
    outcome.map_or_else(terminal::fail, |()| ExitCode::SUCCESS)
}

/// Runs the tool that the command line asks for, unless that is the linker.
pub fn run_if_requested() -> Option<ExitCode> {
    // The archiver has the syntax of `ar`, and is also chosen by the executable's name.
    archiver::run_if_requested().or_else(|| {
        let first = env::args_os().nth(1)?;
        ALL.iter().find(|subcommand| first == subcommand.name).map(Subcommand::start)
    })
}

impl Subcommand {
    #[cold]
    fn start(&self) -> ExitCode {
        let command = Command::new(self.name).bin_name(format!("firmld {}", self.name));
        match (self.describe)(command).try_get_matches_from(env::args_os().skip(1)) {
            Ok(matches) => (self.run)(&matches),
            // A mistake ends with status 1, as in a link, and not with clap's 2.
            Err(answer) => {
                let _ = answer.print();
                ExitCode::from(u8::from(answer.use_stderr()))
            }
        }
    }
}
