//! Runs an embedded-test suite on QEMU.
//!
//! Such an image runs one test for each boot, and asks through semihosting which. Its tests are listed in a section
//! that is not loaded: each symbol's name is JSON, and its contents are the test's entry and its module's path.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, iter, thread};

use anyhow::{Context, Result, bail, ensure};
use libtest_mimic::{Arguments, Failed, Trial};
use object::{Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;
use wait_timeout::ChildExt;

use super::decoder::Decoder;
use super::logs;

const SECTION: &str = ".embedded_test";
const VERSION_SYMBOL: &str = "EMBEDDED_TEST_VERSION";
const VERSION: u64 = 1;
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;

/// One test.
#[derive(Deserialize)]
pub struct Test {
    name: String,
    ignored: bool,
    should_panic: bool,
    timeout: Option<u64>,
    #[serde(skip)]
    entry: u64,
}

/// The tests of an image, if it is such a suite.
pub fn tests_of(elf: &Path) -> Result<Option<Vec<Test>>> {
    let bytes = fs::read(elf).with_context(|| format!("cannot read {}", elf.display()))?;
    let file = object::File::parse(&*bytes).with_context(|| format!("cannot read {}", elf.display()))?;
    let Some(list) = file.section_by_name(SECTION) else { return Ok(None) };
    let width = if file.is_64() { 8 } else { 4 };
    let word = |address: u64, index: u64| -> Result<u64> {
        let bytes = list.data_range(address + index * width, width)?.context("the list of tests is cut short")?;
        Ok(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    };
    let version = file.symbol_by_name(VERSION_SYMBOL).map(|symbol| word(symbol.address(), 0)).transpose()?;
    ensure!(version == Some(VERSION), "this suite has another protocol than embedded-test 0.7, which QEMU needs");
    let mut tests = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.section_index() == Some(list.index())) {
        let Some(json) = Some(symbol.name()?).filter(|name| name.starts_with('{')) else { continue };
        let test: Test = serde_json::from_str(json).with_context(|| format!("cannot read the test {json}"))?;
        let (start, length) = (word(symbol.address(), 1)?, word(symbol.address(), 2)?);
        let mut loaded =
            file.sections().filter(|section| section.address() != 0 || section.kind() == object::SectionKind::Text);
        let path = loaded.find_map(|own| own.data_range(start, length).ok()?.filter(|_| own.index() != list.index()));
        let module = String::from_utf8_lossy(path.context("a test's module has no name")?);
        // As in Rust's own harness, a test's name leaves out the crate.
        let name = Vec::from_iter(module.split("::").skip(1).chain([&*test.name])).join("::");
        tests.push(Test { name, entry: word(symbol.address(), 0)?, ..test });
    }
    tests.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(Some(tests))
}

/// Boots the image once for each test that `arguments`, which are those of Rust's test harness, select.
pub fn run(tests: Vec<Test>, elf: &Path, qemu: Command, arguments: &[OsString]) -> Result<ExitCode> {
    let arguments = Arguments::from_iter(iter::once(elf.as_os_str().to_owned()).chain(arguments.iter().cloned()));
    let (shared, shows_output) = (Arc::new((qemu, Decoder::of(&[elf])?)), arguments.nocapture);
    let trials = tests.into_iter().map(|test| {
        let (shared, name, ignored) = (shared.clone(), test.name.clone(), test.ignored);
        let trial = move || {
            let mut output = Vec::new();
            let verdict = test.boot(&shared.0, shared.1.as_ref(), &mut output);
            let output = String::from_utf8_lossy(&output);
            if shows_output && verdict.is_ok() {
                anstream::print!("{output}");
            }
            verdict.map_err(|error| Failed::from(format!("{output}{error:#}")))
        };
        Trial::test(name, trial).with_ignored_flag(ignored)
    });
    let has_failed = libtest_mimic::run(&arguments, trials.collect()).has_failed();
    Ok(if has_failed { ExitCode::from(super::TEST_FAILURE) } else { ExitCode::SUCCESS })
}

impl Test {
    fn boot(&self, qemu: &Command, decoder: Option<&Decoder>, output: &mut Vec<u8>) -> Result<()> {
        let mut command = Command::new(qemu.get_program());
        command.args(qemu.get_args()).args(["-semihosting-config", &format!("arg=run_addr,arg={}", self.entry)]);
        // QEMU writes the firmware's console to its standard error, so both streams count.
        let (mut reader, writer) = std::io::pipe()?;
        let mut child = super::spawn(command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer))?;
        drop(command);
        let seconds = self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let waiter = thread::spawn(move || {
            let status = child.wait_timeout(Duration::from_secs(seconds))?;
            child.kill().and_then(|()| child.wait()).map(|_| status)
        });
        match decoder {
            Some(decoder) => logs::show(decoder, reader, &mut *output)?,
            None => drop(reader.read_to_end(output)?),
        }
        let Some(status) = waiter.join().expect("waiting does not panic")? else {
            bail!("the test did not end within {seconds} s");
        };
        let is_qemus_own = output.starts_with(b"qemu");
        match status.code().filter(|_| !is_qemus_own) {
            None => bail!("QEMU failed: {status}"),
            Some(0) if self.should_panic => bail!("the test did not panic"),
            Some(code @ 1..) if !self.should_panic => bail!("the test ended with status {code}"),
            Some(_) => Ok(()),
        }
    }
}
