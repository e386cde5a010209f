//! Checks the rehearsal on generated start-up code, whose names tell it nothing.
//!
//! Each seed gives a valid program and a few twins with one mistake each. QEMU boots them all from dirty RAM. firmld
//! must be silent about every valid program, and must object to nearly all twins that fail in QEMU.
//! `FIRMLD_SEEDS` chooses the seeds.

mod application;
mod build;
mod c;
mod design;
mod fault;
mod riscv;
mod script;
mod steps;
mod thumb;

use anyhow::{Context, Result, ensure};
use build::Sources;
use design::Design;
use fastrand::Rng;
use fault::Fault;
use firmld_tests::folder::Folder;
use firmld_tests::{run_trials, seeds, trial};
use std::ops::Range;
use std::process::ExitCode;
use std::sync::Mutex;
use std::thread;

const TWINS: usize = 3;
const PERCENT_CAUGHT: usize = 95;

fn main() -> Result<ExitCode> {
    let seeds = seeds(0..40)?;
    Ok(run_trials(vec![trial("valid-is-silent-and-broken-is-caught", || judge(seeds))]))
}

/// A program that QEMU has shown to be valid, or a twin that it has shown to be broken.
struct Sample {
    seed: u64,
    fault: Option<Fault>,
    /// What firmld said.
    messages: String,
}

fn judge(seeds: Range<u64>) -> Result<()> {
    let samples = in_parallel(seeds)?;
    let (valid, broken): (Vec<_>, Vec<_>) = samples.iter().partition(|sample| sample.fault.is_none());
    let alarms: Vec<_> = valid.iter().copied().filter(|sample| !sample.messages.is_empty()).collect();
    let misses: Vec<_> = broken.iter().copied().filter(|sample| sample.messages.is_empty()).collect();
    let summary = format!(
        "{} of {} valid programs draw a message, and {} of {} broken ones draw none",
        alarms.len(),
        valid.len(),
        misses.len(),
        broken.len()
    );
    println!("{summary}");
    for Sample { seed, fault, messages } in alarms.iter().chain(&misses) {
        println!("seed {seed}: {}", fault.map_or(messages.clone(), |fault| format!("{fault:?} is missed")));
    }
    let are_too_many = misses.len() * 100 > broken.len() * (100 - PERCENT_CAUGHT);
    if let Some(&&Sample { seed, fault, .. }) = alarms.first().or(misses.first().filter(|_| are_too_many)) {
        anyhow::bail!("{summary}\nseed {seed}:\n{}", Sources::new(&Design::new(seed), fault).listing());
    }
    ensure!(broken.len() * 2 > valid.len() * TWINS, "most twins boot, so they test little");
    Ok(())
}

fn in_parallel(seeds: Range<u64>) -> Result<Vec<Sample>> {
    let queue = Mutex::new(seeds);
    let next = || queue.lock().expect("no worker panics with the lock").next();
    let work = || std::iter::from_fn(next).map(|seed| (seed, samples(seed))).collect::<Vec<_>>();
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a worker panicked")).collect()
    });
    results.sort_by_key(|(seed, _)| *seed);
    let results: Result<Vec<_>> = results.into_iter().map(|(_, result)| result).collect();
    Ok(results?.into_iter().flatten().collect())
}

fn samples(seed: u64) -> Result<Vec<Sample>> {
    let (design, original) = (Design::new(seed), Folder::new()?);
    build::write_arguments(&design, &original)?;
    let sample = |fault: Option<Fault>, folder: &Folder| {
        let sources = Sources::new(&design, fault);
        let run = || {
            folder.write("about", format!("seed {seed}, fault {fault:?}, dialect {}\n", design.dialect))?;
            sources.compile(&design, folder)?;
            let (messages, outcome) = (build::link(&design, folder)?, build::boot(&design, folder)?);
            let boots = outcome.status.success();
            ensure!(boots || fault.is_some(), "the valid program does not boot: {outcome}");
            Ok((fault.is_none() || !boots).then_some(Sample { seed, fault, messages }))
        };
        run().with_context(|| format!("{}---- seed {seed}, fault {fault:?}", sources.listing()))
    };
    let mut samples = Vec::from_iter(sample(None, &original)?);
    for fault in Fault::choices(&design, &mut Rng::with_seed(!seed)).into_iter().take(TWINS) {
        samples.extend(sample(Some(fault), &original.duplicate()?)?);
    }
    Ok(samples)
}
