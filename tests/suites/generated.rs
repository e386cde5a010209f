//! Compares firmld with GNU ld and with rust-lld on generated links.
//!
//! `FIRMLD_SEEDS` chooses the seeds, as `START..END` or one number. `FIRMLD_SHRINK` says how many
//! disagreements with each linker are reduced to a case.

use anyhow::{Context, Result, ensure};
use firmld_tests::generate::{Program, Verdict};
use firmld_tests::linker::Dialect;
use firmld_tests::{run_trials, seeds, trial};
use std::env;
use std::ops::Range;
use std::process::ExitCode;

fn main() -> Result<ExitCode> {
    let seeds = seeds(0..200)?;
    let to_shrink = env::var("FIRMLD_SHRINK").map_or(Ok(1), |text| text.parse()).context("FIRMLD_SHRINK")?;
    let trials = [Dialect::Gnu, Dialect::Lld].map(|dialect| {
        let seeds = seeds.clone();
        trial(format!("agrees-with-{dialect}"), move || agrees(dialect, seeds, to_shrink))
    });
    Ok(run_trials(trials.into()))
}

fn agrees(dialect: Dialect, seeds: Range<u64>, to_shrink: usize) -> Result<()> {
    let total = seeds.clone().count();
    let (mut refusals, mut reports, mut excused) = (Vec::new(), Vec::new(), 0);
    for seed in seeds {
        let program = Program::generate(seed, dialect);
        match program.judge()? {
            Verdict::Agrees => {}
            Verdict::Excused => excused += 1,
            Verdict::Invalid(reason) => refusals.push(format!("seed {seed}: {reason}")),
            verdict if reports.len() < to_shrink => {
                let (program, verdict) = program.shrink(verdict)?;
                let case = program.to_case(&format!("Generated from seed {seed}."));
                reports.push(format!("seed {seed}, reduced: {}\n\n{case}", summary(&verdict, 12)));
            }
            verdict => reports.push(format!("seed {seed}: {}", summary(&verdict, 2))),
        }
    }
    ensure!(reports.is_empty(), "{} of {total} seeds disagree\n{}", reports.len(), reports.join("\n"));
    // Agreement means little if most programs are never compared.
    ensure!(excused <= total.div_ceil(50), "{excused} of {total} seeds are put down to faults of the oracle");
    ensure!(
        refusals.len() <= total.div_ceil(10) && refusals.len() < total,
        "the oracle refuses {} of {total} seeds\n{}",
        refusals.len(),
        refusals.join("\n")
    );
    Ok(())
}

fn summary(verdict: &Verdict, limit: usize) -> String {
    let lines: Vec<_> = match verdict {
        Verdict::Agrees | Verdict::Excused => Vec::new(),
        Verdict::Invalid(text) | Verdict::Fails(text) => text.lines().map(str::trim).collect(),
        Verdict::Differs(lines) => lines.iter().map(String::as_str).collect(),
    };
    lines[..lines.len().min(limit)].join("; ")
}
