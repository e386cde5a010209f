//! The wrapper of rustc, which swaps the linker without Cargo's knowledge.
//!
//! Cargo's fingerprints cover the configured linker and the rustflags, so changing either would
//! recompile every crate. They do not cover the wrapper. It hands each compilation on untouched,
//! except one that links firmware: that one gets firmld, and its result gets the extra
//! dependencies that make Cargo redo it at the right times.

mod dep_info;
mod invocation;
mod linker;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use firmld_analysis::report::Report;

use self::invocation::FirmwareLink;
pub use self::linker::Linker;
use crate::record::{FileVersion, Record, RecordMessage, Request, Settings};
use crate::terminal::WARNING;

/// Runs `command_line`, which is a compiler and its arguments.
pub fn compile(settings: &Settings, command_line: &[OsString]) -> Result<ExitStatus> {
    match FirmwareLink::recognise(command_line)? {
        Some(link) => link_firmware(settings, command_line.to_vec(), link),
        None => wait_for(&mut compiler(settings, command_line)?),
    }
}

fn compiler(settings: &Settings, command_line: &[OsString]) -> Result<Command> {
    let inner = settings.inner_wrapper.iter().map(|path| path.as_os_str());
    let mut words = inner.chain(command_line.iter().map(OsString::as_os_str));
    let mut rustc = Command::new(words.next().context("no compiler was given")?);
    rustc.args(words);
    Ok(rustc)
}

/// Drops the arguments that `cargo link init` has put in the build script. Cargo passes those after the rustflags.
fn drop_replaced(command_line: &mut Vec<OsString>) {
    for argument in env::var(Request::REPLACED).unwrap_or_default().split_terminator('\t') {
        let pair = [OsString::from("-C"), format!("link-arg={argument}").into()];
        if let Some(position) = command_line.windows(2).rposition(|words| words == pair) {
            command_line.drain(position..position + 2);
        }
    }
}

fn link_firmware(settings: &Settings, mut command_line: Vec<OsString>, link: FirmwareLink) -> Result<ExitStatus> {
    let report_path = link.beside_output("firmld.json");
    match fs::remove_file(&report_path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(error).with_context(|| format!("cannot remove {}", report_path.display()));
        }
        _ => {}
    }
    let linker = Linker::configured(link.linker.as_deref(), link.flavor.as_deref());
    let variable = Request::variable(&env::var("CARGO_PKG_NAME").unwrap_or_default());
    let request = env::var(&variable).ok().map(|text| serde_json::from_str::<Request>(&text)).transpose();
    let request = request.with_context(|| format!("{variable} is malformed"))?;
    if request.is_some() {
        drop_replaced(&mut command_line);
    }
    if request.as_ref().is_some_and(|request| request.has_gateways) {
        // It comes first, so that an `--out-implib` of the project's own overrides it.
        let argument = format!("--out-implib={}", link.beside_output("gateways.o").display());
        let first = command_line.iter().take_while(|word| !word.to_string_lossy().starts_with(['-', '@'])).count();
        command_line.splice(first..first, linker.passing(&[argument]).into_iter().map(OsString::from));
    }
    let (mut request, mut rustc) = (request.unwrap_or_default(), compiler(settings, &command_line)?);
    if linker == Linker::FlipLink && !request.refuses_stack_guard {
        request.arguments.push("--stack-guard".to_owned());
    }
    // The subcommand checks the stack, since it also has the manifest's declarations.
    request.arguments.push("--no-stack-check".to_owned());
    request.arguments.push(format!("--report={}", report_path.display()));
    rustc.args(linker.replacement(&settings.firmld.path, &request.arguments)?);

    let status = wait_for(&mut rustc)?;

    if !report_path.exists() {
        ensure!(
            !status.success(),
            "the configured linker did not call firmld\n\
             help: remove `-fuse-ld` and `-B` from the link arguments"
        );
        return Ok(status);
    }
    let mut report = read_report(&report_path).with_context(|| format!("cannot read {}", report_path.display()))?;
    report.warnings.extend(linker.warning().map(|text| format!("{WARNING}warning{WARNING:#}: {text}")));
    // A script that is gone was a temporary file of rustc's or gcc's.
    let scripts = report.scripts.iter().filter_map(|path| FileVersion::of(path).ok());
    let scripts: Vec<_> = scripts.collect();
    if status.success() {
        dep_info::amend(&link.beside_output("d"), &scripts, &[Settings::VARIABLE, &variable])?;
    }
    let record = Record {
        triple: link.triple,
        test: link.test,
        regions: report.regions,
        report: FileVersion::of(&report_path)?,
        import_library: report.import_library.and_then(|path| FileVersion::of(&path).ok()),
        update: report.update,
        scripts,
        warnings: report.warnings,
    };
    eprintln!("{}", serde_json::to_string(&RecordMessage { firmld: record })?);
    Ok(status)
}

fn read_report(path: &Path) -> Result<Report> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn wait_for(command: &mut Command) -> Result<ExitStatus> {
    let status = command.status();
    status.with_context(|| format!("cannot start {}", command.get_program().display()))
}
