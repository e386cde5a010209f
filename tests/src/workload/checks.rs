//! What must be true of a linked workload.

use super::build::source;
use super::{Breakpoint, Workload};
use crate::arch::Board;
use crate::folder::Folder;
use crate::image::{Image, require_none};
use crate::job::Job;
use crate::linker::{Dialect, OPTIMIZE_SIZE, SMALLEST_LLD};
use crate::process::run;
use crate::{account, cache, compare, trial};
use anyhow::{Context, Result, anyhow, ensure};
use defmt_decoder::{DecodeError, Table};
use libtest_mimic::Trial;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

/// A workload that its driver has linked with firmld.
struct Linked {
    workload: Workload,
    path: PathBuf,
    image: Image,
    job: Job,
}

type Check = Box<dyn FnOnce(&Linked) -> Result<()> + Send>;

/// The tests of some workloads. The first test of a workload to run builds it for the others.
pub fn trials(workloads: impl IntoIterator<Item = Workload>) -> Vec<Trial> {
    let mut trials = Vec::new();
    for workload in workloads {
        let linked = Arc::new(LazyLock::new(move || Linked::new(workload)));
        for (position, (name, check)) in checks(workload).into_iter().enumerate() {
            let linked = Arc::clone(&linked);
            let test = move || check(LazyLock::force(&linked).as_ref().map_err(|error| anyhow!("{error:#}"))?);
            trials.push((position, trial(format!("{}/{name}", workload.name), test)));
        }
    }
    // Adjacent tests run in parallel. Interleaving the workloads keeps them from all waiting for the same build.
    trials.sort_by_key(|(position, _)| *position);
    trials.into_iter().map(|(_, trial)| trial).collect()
}

fn checks(workload: Workload) -> Vec<(&'static str, Check)> {
    let mut checks: Vec<(_, Check)> = vec![
        ("names-firmld", Box::new(Linked::names_firmld)),
        ("loads-no-header", Box::new(Linked::loads_no_header)),
        ("is-deterministic", Box::new(Linked::is_deterministic)),
        ("adds-up", Box::new(|linked| account::adds_up(&linked.job))),
        ("is-smallest", Box::new(Linked::is_smallest)),
    ];
    let Some((board, text)) = workload.prints else {
        checks.push(("matches-rust-lld", Box::new(Linked::matches_reference)));
        return checks;
    };
    checks.push(("boots", Box::new(move |linked| linked.prints(board, &linked.path, text))));
    checks.push(("boots-as-binary", Box::new(move |linked| linked.boots_as_binary(board, text))));
    checks.push((
        "boots-optimized",
        Box::new(move |linked| linked.optimized(|small| small.boots_as_binary(board, text))),
    ));
    if let Some(breakpoint) = workload.breakpoint {
        let stops = move |linked: &Linked| linked.stops_in_gdb(board, breakpoint);
        checks.push(("stops-in-gdb", Box::new(stops)));
        checks.push(("stops-in-gdb-optimized", Box::new(move |linked| linked.optimized(stops))));
    }
    checks
}

impl Linked {
    fn new(workload: Workload) -> Result<Self> {
        let path = cache(workload.name)?.join("firmld.elf");
        workload.link(&path)?;
        Ok(Self { workload, image: Image::read(&path)?, job: workload.job()?, path })
    }

    fn names_firmld(&self) -> Result<()> {
        let comment = String::from_utf8_lossy(&self.image.section(".comment")?.bytes);
        ensure!(comment.contains("firmld"), ".comment is {comment:?}");
        Ok(())
    }

    fn loads_no_header(&self) -> Result<()> {
        ensure!(!self.image.loads_header, "a segment loads the ELF header");
        Ok(())
    }

    /// Links again from the saved arguments. Going through the driver would give other temporary file names each time.
    fn replay(&self, options: &[&str], folder: &Folder) -> Result<PathBuf> {
        let output = folder.join("out.elf");
        run(self.job.firmld(&output).args(options))?.silent_success()?;
        Ok(output)
    }

    /// Runs a check on the image that `--optimize-size` gives.
    fn optimized(&self, check: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let folder = Folder::new()?;
        let path = self.replay(&[OPTIMIZE_SIZE], &folder)?;
        check(&Self { workload: self.workload, image: Image::read(&path)?, job: self.job.clone(), path })
    }

    fn is_smallest(&self) -> Result<()> {
        let folder = Folder::new()?;
        let ours = |options| anyhow::Ok(Image::read(&self.replay(options, &folder)?)?.flash_use());
        let (plain, optimized) = (ours(&[])?, ours(&[OPTIMIZE_SIZE])?);
        let theirs = |dialect, options| self.job.incumbent_image(dialect, options).map(|image| image.flash_use());
        let rivals = [
            ("GNU ld", plain, theirs(Dialect::Gnu, &[])),
            ("rust-lld", plain, theirs(Dialect::Lld, &[])),
            ("rust-lld with folding", optimized, theirs(Dialect::Lld, SMALLEST_LLD)),
            ("the default", optimized, Ok(plain)),
        ];
        // Each incumbent refuses some of the other's scripts.
        for (name, ours, theirs) in
            rivals.into_iter().filter_map(|(name, ours, theirs)| Some((name, ours, theirs.ok()?)))
        {
            ensure!(ours[0] <= theirs[0] && ours[1] <= theirs[1], "bytes and span are {ours:?}; {name} has {theirs:?}");
        }
        Ok(())
    }

    fn is_deterministic(&self) -> Result<()> {
        let folder = Folder::new()?;
        let first = fs::read(self.replay(&[], &folder)?)?;
        for threads in ["--threads=1", "--threads=5"] {
            ensure!(fs::read(self.replay(&[threads], &folder)?)? == first, "{threads} changes the output");
        }
        Ok(())
    }

    fn matches_reference(&self) -> Result<()> {
        let image = Image::read(&self.replay(&[], &Folder::new()?)?)?;
        require_none(&compare::functions(&image, &self.job.reference()?)?.differences)
    }

    fn prints(&self, board: Board, file: &std::path::Path, wanted: &str) -> Result<()> {
        let outcome = board.boot(file)?;
        let printed = match Table::parse(&fs::read(&self.path)?)? {
            Some(table) => decode_defmt(&table, &outcome.stdout)?,
            None => outcome.text(),
        };
        ensure!(printed == wanted, "the firmware prints {printed:?}, not {wanted:?}");
        Ok(())
    }

    fn boots_as_binary(&self, board: Board, wanted: &str) -> Result<()> {
        let folder = Folder::new()?;
        let mut objcopy = self.workload.arch.tool("objcopy");
        folder.run(objcopy.args(["-O", "binary"]).arg(&self.path).arg("flash.bin"))?.silent_success()?;
        let binary = folder.read("flash.bin")?;
        ensure!(!binary.windows(4).any(|bytes| bytes == b"\x7fELF"), "the binary holds an ELF header");
        // Gaps for alignment are small. A section loaded straight into RAM leaves megabytes.
        let (length, contents) = (binary.len(), self.image.flash_bytes());
        ensure!(length < contents + 4096, "the binary has {length} bytes for {contents} of contents");
        self.prints(board, &folder.join("flash.bin"), wanted)
    }

    fn stops_in_gdb(&self, board: Board, breakpoint: Breakpoint) -> Result<()> {
        let text = fs::read_to_string(source(breakpoint.file))?;
        let (line, number) = (text.lines().zip(1..))
            .find(|(line, _)| line.contains(breakpoint.line))
            .context("the source has no such line")?;
        let file = breakpoint.file.split_once('/').context("the file is in no folder")?.1;
        let image = shlex::try_quote(self.path.to_str().context("the path is not Unicode")?)?;
        let qemu = board.command_line("null");
        let mut script = vec![
            format!("target remote | exec {qemu} -S -gdb stdio -kernel {image}"),
            format!("break {file}:{number}"),
            "continue".to_owned(),
        ];
        script.extend(breakpoint.values.iter().map(|(expression, _)| format!("print {expression}")));
        script.push("kill".to_owned());

        let mut gdb = Command::new("gdb-multiarch");
        gdb.args(["-batch", "-nx"]).args(script.iter().flat_map(|command| ["-ex", command]));
        let outcome = run(gdb.arg(&self.path))?;
        let session = outcome.text();
        ensure!(session.contains(&format!("\n{number}\t{line}\n")), "gdb did not stop at line {number}: {outcome}");
        for ((expression, wanted), slot) in breakpoint.values.iter().zip(1..) {
            let value = session.lines().find_map(|line| line.strip_prefix(&format!("${slot} = ")));
            let mut words = value.unwrap_or_default().split(|c: char| !c.is_alphanumeric());
            ensure!(words.any(|word| word == *wanted), "{expression} is not {wanted}: {outcome}");
        }
        Ok(())
    }
}

fn decode_defmt(table: &Table, bytes: &[u8]) -> Result<String> {
    let (mut decoder, mut text) = (table.new_stream_decoder(), String::new());
    decoder.received(bytes);
    loop {
        match decoder.decode() {
            Ok(frame) => text.push_str(&format!("{}\n", frame.display(false))),
            Err(DecodeError::UnexpectedEof) => return Ok(text),
            Err(error) => return Err(error).context(format!("decoding defmt after {text:?}")),
        }
    }
}
