//! How links fail: what the errors say, and what is left on the disk.

mod damage;
mod limits;
mod messages;
#[cfg(target_os = "linux")]
mod output;
mod reproduce;
mod symbols;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::firmld;
use firmld_tests::process::{Outcome, words};
use std::process::Command;

/// A folder with these files. Each source is also compiled with `compiler`, which is a driver and its flags.
fn compiled(arch: Arch, compiler: &str, files: &[(&str, &str)]) -> Result<Folder> {
    let folder = Folder::new()?;
    files.iter().try_for_each(|(name, text)| folder.write(name, text))?;
    let is_source = |name: &&str| [".c", ".cpp", ".s"].iter().any(|end| name.ends_with(end));
    let compiler = words(compiler)?;
    let sources = files.iter().map(|file| file.0).filter(is_source);
    folder.tool(arch.compiler(&compiler[0]).args(&compiler[1..]).args(["-ffreestanding", "-c"]).args(sources))?;
    Ok(folder)
}

/// A folder with `a.o`, assembled from this text.
fn assembled(text: &str) -> Result<Folder> {
    compiled(Arch::Thumbv7m, "gcc", &[("a.s", &format!("{text}\n"))])
}

const PROGRAM: &str = ".global _start; _start: .word 1";

fn link(folder: &Folder, arguments: &str) -> Result<Outcome> {
    folder.run(Command::new(firmld()).args(words(arguments)?))
}

/// Requires status 1 and each phrase, and returns all that was said.
fn refused(outcome: Outcome, phrases: &[&str]) -> Result<String> {
    ensure!(outcome.status.code() == Some(1), "{outcome}");
    for phrase in phrases {
        ensure!(outcome.stderr.contains(phrase), "{phrase:?} is missing from {outcome}");
    }
    Ok(outcome.stderr)
}

/// The objects that `--error-format=json` printed.
fn records(text: &str) -> Result<Vec<serde_json::Value>> {
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}
