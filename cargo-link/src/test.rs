//! `cargo link test`: runs each test executable of a build, as `cargo test` does.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::build::Executable;
use crate::flags::CargoFlags;
use crate::run::{RunOptions, TEST_FAILURE};
use crate::terminal;

/// How to run the tests.
pub struct TestOptions {
    /// The machine, and the arguments of each suite.
    pub run: RunOptions,
    no_run: bool,
    no_fail_fast: bool,
}

impl TestOptions {
    /// The flags, apart from those of `cargo link run`.
    pub fn arguments() -> [Arg; 3] {
        let switch = |name| Arg::new(name).long(name).action(ArgAction::SetTrue);
        [
            (Arg::new("filter").value_name("FILTER").value_parser(value_parser!(OsString)))
                .help("Run only the tests of embedded-test whose names hold this"),
            switch("no-run").help("Build the tests, and run none"),
            switch("no-fail-fast").help("Go on after a suite has failed"),
        ]
    }

    /// Collects the flags that [`Self::arguments`] matched.
    pub fn from_matches(matches: &ArgMatches, mut run: RunOptions) -> Self {
        run.arguments.splice(..0, matches.get_one("filter").cloned());
        Self { run, no_run: matches.get_flag("no-run"), no_fail_fast: matches.get_flag("no-fail-fast") }
    }

    /// Makes `cargo build` build what `cargo test` would.
    pub fn select(flags: &mut CargoFlags) -> Result<()> {
        // `cargo build` cannot compile these as tests, and to run nothing would look like a pass.
        let unsupported = ["lib", "bin", "bins", "example", "examples"].into_iter().find(|flag| flags.has(flag));
        if let Some(flag) = unsupported {
            anyhow::bail!(
                "`--{flag}` selects no suite\nhelp: choose one with `--test NAME`, or leave it out to run all"
            );
        }
        if !["test", "tests", "bench", "benches", "all-targets"].iter().any(|flag| flags.has(flag)) {
            flags.switch_on("tests");
        }
        if !flags.has("release") && !flags.has("profile") {
            flags.add("profile", "test");
        }
        Ok(())
    }

    /// Hands each suite to `run`.
    pub fn run_all(&self, images: &[Executable], run: impl Fn(&Executable) -> Result<ExitCode>) -> Result<ExitCode> {
        let suites: Vec<_> = images.iter().filter(|image| image.record.test).collect();
        ensure!(
            !suites.is_empty(),
            "this build has no tests\nhelp: add a suite under `[[test]]`, with `harness = false`"
        );
        let mut failures = 0;
        for suite in suites.into_iter().filter(|_| !self.no_run) {
            if run(suite)? != ExitCode::SUCCESS {
                terminal::error(format_args!("the suite {} failed", suite.unit.name));
                failures += 1;
                if !self.no_fail_fast {
                    break;
                }
            }
        }
        Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::from(TEST_FAILURE) })
    }
}
