//! Compares firmld's image of a job with rust-lld's, function by function.

use anyhow::Result;
use clap::Parser;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::job::Job;
use firmld_tests::linker::Dialect;
use firmld_tests::{compare, process};
use std::path::PathBuf;
use std::process::ExitCode;

/// Links each job with firmld and with rust-lld, and lists the functions that differ.
#[derive(Parser)]
struct Arguments {
    /// Job folders
    #[arg(required = true)]
    jobs: Vec<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for path in Arguments::parse().jobs {
        let (job, folder) = (Job::open(&path)?, Folder::new()?);
        let link = |linker, name| {
            process::tool(&mut job.replay(linker, &folder.join(name)))?;
            Image::read(&folder.join(name))
        };
        let ours = link(Dialect::Lld.firmld(job.arch), "firmld.elf")?;
        let theirs = link(Dialect::Lld.oracle(job.arch), "lld.elf")?;
        let comparison = compare::functions(&ours, &theirs)?;
        for difference in &comparison.differences {
            println!("  {difference}");
            status = ExitCode::FAILURE;
        }
        println!("{}: {} functions, {} differences", job.name(), comparison.functions, comparison.differences.len());
    }
    Ok(status)
}
