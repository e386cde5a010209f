//! Prints the time, peak memory and flash bytes of firmld beside GNU ld's and rust-lld's.

mod growth;
mod timing;

use anyhow::{Context, Result};
use clap::Parser;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::job::Job;
use firmld_tests::linker::{self, Dialect, OPTIMIZE_SIZE, SMALLEST_LLD};
use firmld_tests::{process, scale, workload};
use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use crate::timing::{median, milliseconds};

/// Replays link jobs with firmld, GNU ld and rust-lld in turn.
#[derive(Parser)]
struct Arguments {
    /// Build and include the workloads and the synthetic jobs
    #[arg(long)]
    all: bool,
    /// Timed runs of each linker, of which the median counts
    #[arg(long, default_value = "11")]
    runs: NonZeroUsize,
    /// Also time each link after so many idle seconds. A build's link meets cold caches and fresh memory, as it does then
    #[arg(long)]
    pause: Option<u64>,
    /// Probe how the time grows with each kind of input
    #[arg(long)]
    growth: bool,
    /// Job folders
    #[arg(required_unless_present_any = ["all", "growth"])]
    jobs: Vec<PathBuf>,
}

/// Pauses take long, so only links of so many milliseconds get them, and fewer runs.
const SLOW_LINK: f64 = 50.0;
const PAUSED_RUNS: usize = 7;
const LINKERS: [&str; 3] = ["firmld", "GNU ld", "lld"];
/// Each measure's title and its number of decimals.
const MEASURES: [(&str, usize); 3] = [("time (ms)", 1), ("peak memory (MiB)", 1), ("flash (bytes)", 0)];

/// The measures of one linker on one job, or why it failed.
type Figures = Result<[f64; 3]>;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    linker::firmld_built_with(&["--release", "--package", "firmld"]);
    let mut jobs = if arguments.all { own_jobs()? } else { Vec::new() };
    for folder in &arguments.jobs {
        jobs.push(Job::open(folder)?);
    }

    if !jobs.is_empty() {
        let slow = print_races(&jobs, arguments.runs.get(), Duration::ZERO)?;
        if let Some(seconds) = arguments.pause {
            println!("\nAfter {seconds} idle seconds, where the faster incumbent takes {SLOW_LINK} ms or more:");
            print_races(&slow, arguments.runs.get().min(PAUSED_RUNS), Duration::from_secs(seconds))?;
        }
        print_sizes(&jobs)?;
    }
    if arguments.growth { growth::print() } else { Ok(()) }
}

/// Returns the jobs that are slow enough for a user to notice.
fn print_races(jobs: &[Job], runs: usize, pause: Duration) -> Result<Vec<Job>> {
    print_row("", MEASURES.map(|(title, _)| format!("{title:^35}")));
    print_row("job", MEASURES.map(|_| cells(LINKERS.map(String::from), "ratio")));
    let mut rows = Vec::new();
    for job in jobs {
        let row = race(job, runs, pause)?;
        print_row(&job.name(), [0, 1, 2].map(|measure| measure_cells(&row, measure)));
        rows.push(row);
    }
    print_row("geometric mean", [0, 1, 2].map(|measure| mean_cells(&rows, measure)));
    println!("\nA ratio is the better incumbent's figure divided by firmld's: above 1, firmld wins.");
    println!("Each mean is of ratios to firmld, over the jobs that both linkers link.");

    for (job, row) in jobs.iter().zip(&rows) {
        for (linker, error) in LINKERS.iter().zip(row).filter_map(|(name, row)| Some((name, row.as_ref().err()?))) {
            let reason = error.to_string();
            let cause = reason.lines().skip(1).find(|line| !line.contains("warning"));
            println!("{linker} fails on {}: {:.140}", job.name(), cause.unwrap_or(&reason).trim());
        }
    }
    anyhow::ensure!(rows.iter().all(|row| row[0].is_ok()), "firmld does not link every job");
    let is_slow = |row| [1, 2].into_iter().filter_map(|linker| figure(row, linker, 0)).all(|time| time >= SLOW_LINK);
    Ok(jobs.iter().zip(&rows).filter(|(_, row)| is_slow(row)).map(|(job, _)| job.clone()).collect())
}

fn print_sizes(jobs: &[Job]) -> Result<()> {
    let print = |title: &str, cells: [String; 6]| {
        println!("{title:<17} | {}", cells.map(|cell| format!("{cell:>10}")).concat())
    };
    println!();
    print("flash (bytes)", ["default", "optimized", "GNU ld", "lld, ICF", "default", "optimized"].map(String::from));
    let mut ratios = [const { Vec::new() }; 2];
    for job in jobs {
        let folder = Folder::new()?;
        let ours = |options: &[&str]| {
            process::tool(job.firmld(&folder.join("out.elf")).args(options))?;
            Image::read(&folder.join("out.elf"))
        };
        let (gnu, lld) = (job.incumbent_image(Dialect::Gnu, &[]), job.incumbent_image(Dialect::Lld, SMALLEST_LLD));
        let images = [Some(ours(&[])?), Some(ours(&[OPTIMIZE_SIZE])?), gnu.ok(), lld.ok()];
        let sizes = images.map(|image| Some(image?.flash_bytes() as f64));
        let best = sizes[2..].iter().flatten().copied().reduce(f64::min);
        let shares = [0, 1].map(|column| Some(sizes[column]? / best?));
        ratios.iter_mut().zip(shares).for_each(|(all, share)| all.extend(share));
        let ([plain, optimized, gnu, lld], [first, second]) =
            (sizes.map(|size| number(size, 0)), shares.map(|share| number(share, 3)));
        print(&job.name(), [plain, optimized, gnu, lld, first, second]);
    }
    let ([first, second], blank) = (ratios.map(|ratios| geometric_mean(&ratios)), String::new);
    print("geometric mean", [blank(), blank(), blank(), blank(), first, second]);
    println!(
        "\nThe last two columns divide firmld's size by the smaller of GNU ld's and `rust-lld {}`.",
        SMALLEST_LLD.join(" ")
    );
    Ok(())
}

fn geometric_mean(values: &[f64]) -> String {
    let mean = (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp();
    number((!values.is_empty()).then_some(mean), 3)
}

fn own_jobs() -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for workload in workload::small().into_iter().chain(workload::large()) {
        eprintln!("building {}", workload.name);
        jobs.push(workload.job().context(workload.name)?);
    }
    for (arch, objects) in [(Arch::Thumbv7m, 20), (Arch::Thumbv7m, 200), (Arch::Rv32, 20), (Arch::Rv32, 200)] {
        jobs.push(scale::job(arch, objects)?);
    }
    Ok(jobs)
}

/// The linkers take turns, so that a change in the machine's load affects them alike.
fn race(job: &Job, runs: usize, pause: Duration) -> Result<[Figures; 3]> {
    let folder = Folder::new()?;
    let output = folder.join("out.elf");
    let incumbent = |dialect: Dialect| job.replay(dialect.oracle(job.arch), &output);
    let mut commands = [job.firmld(&output), incumbent(Dialect::Gnu), incumbent(Dialect::Lld)];
    // Replacing a file that another linker has just written would mean waiting for the disk.
    let map = folder.join("out.map");
    if job.has_map()? {
        commands.iter_mut().for_each(|command| _ = command.arg("-Map").arg(&map));
    }
    let sizes = commands.each_ref().map(|command| {
        let mut time = Command::new("time");
        time.args(["-f%M", "-o", "memory"]).arg(command.get_program()).args(command.get_args());
        process::run(time.current_dir(folder.path()))?.success()?;
        let kibibytes: f64 = String::from_utf8(folder.read("memory")?)?.trim().parse()?;
        anyhow::Ok((kibibytes / 1024.0, Image::read(&output)?.flash_bytes() as f64))
    });

    let mut times = [const { Vec::new() }; 3];
    for _ in 0..runs {
        for linker in (0..LINKERS.len()).filter(|&linker| sizes[linker].is_ok()) {
            [&output, &map].into_iter().filter(|old| old.exists()).try_for_each(fs::remove_file)?;
            thread::sleep(pause);
            times[linker].push(milliseconds(&mut commands[linker])?);
        }
    }
    let mut times = times.into_iter();
    Ok(sizes.map(|sizes| {
        let times = times.next().unwrap_or_default();
        sizes.map(|(memory, flash)| [median(times), memory, flash])
    }))
}

fn figure(row: &[Figures; 3], linker: usize, measure: usize) -> Option<f64> {
    Some(row[linker].as_ref().ok()?[measure])
}

/// The best figure among some linkers, divided by firmld's.
fn ratio(row: &[Figures; 3], linkers: &[usize], measure: usize) -> Option<f64> {
    let best = linkers.iter().filter_map(|&linker| figure(row, linker, measure)).reduce(f64::min)?;
    Some(best / figure(row, 0, measure)?)
}

fn measure_cells(row: &[Figures; 3], measure: usize) -> String {
    let figures = [0, 1, 2].map(|linker| number(figure(row, linker, measure), MEASURES[measure].1));
    cells(figures, &number(ratio(row, &[1, 2], measure), 3))
}

fn mean_cells(rows: &[[Figures; 3]], measure: usize) -> String {
    let mean = |linkers: &[usize]| {
        geometric_mean(&rows.iter().filter_map(|row| ratio(row, linkers, measure)).collect::<Vec<_>>())
    };
    cells([0, 1, 2].map(|linker| mean(&[linker])), &mean(&[1, 2]))
}

fn number(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.decimals$}"))
}

fn cells([firmld, gnu, lld]: [String; 3], ratio: &str) -> String {
    format!("{firmld:>8} {gnu:>8} {lld:>8} {ratio:>8}")
}

fn print_row(title: &str, groups: [String; 3]) {
    println!("{title:<17} | {}", groups.join(" | "));
}
