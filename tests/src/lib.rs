//! Shared machinery of firmld's tests and benchmark. `docs/testing.md` is the manual.

pub mod account;
pub mod arch;
pub mod case;
pub mod compare;
pub mod debug_addresses;
pub mod folder;
pub mod generate;
pub mod image;
pub mod imgtool;
pub mod job;
pub mod linker;
pub mod process;
pub mod scale;
pub mod workload;

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The folder of this crate.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A test that reports a failure with its chain of causes.
pub fn trial(name: impl Into<String>, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

/// The `main` of a test target.
pub fn run_trials(trials: Vec<Trial>) -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// A folder under `target/` for things that are slow to build and kept between runs.
pub fn cache(name: &str) -> Result<PathBuf> {
    let folder = linker::workspace().join("target/workloads").join(name);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// The seeds that `FIRMLD_SEEDS` gives, as `START..END` or one number, or else the default ones.
pub fn seeds(default: Range<u64>) -> Result<Range<u64>> {
    std::env::var("FIRMLD_SEEDS").map_or(Ok(default), |text| parse_seeds(&text)).context("FIRMLD_SEEDS")
}

fn parse_seeds(text: &str) -> Result<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((start, end)) => start.parse()?..end.parse()?,
        None => text.parse().map(|seed| seed..seed + 1)?,
    };
    ensure!(!seeds.is_empty(), "the range is empty");
    Ok(seeds)
}
