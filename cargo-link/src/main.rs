//! `cargo link`: builds a package with firmld and shows how full its memory is.

mod build;
mod cli;
mod config;
mod flags;
mod record;
mod run;
mod table;
mod target;
mod terminal;
mod wrapper;

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, ensure};

use crate::build::Build;
use crate::cli::Action;
use crate::config::Config;
use crate::record::Settings;

fn main() -> ExitCode {
    dispatch(env::args_os().skip(1).collect()).unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Cargo starts this program in two roles: as its subcommand, and as the wrapper of rustc.
fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|first| first == "link") {
        subcommand(&arguments[1..])
    } else if let Some(settings) = Settings::from_environment()? {
        wrapper::compile(&settings, &arguments).map(exit_code)
    } else {
        subcommand(&arguments)
    }
}

fn subcommand(arguments: &[OsString]) -> Result<ExitCode> {
    let (action, mut flags) = cli::parse(arguments);
    let config = Config::load(&flags)?;
    config.color(&flags).write_global();

    if let Action::Run(_) = action {
        run::select_default_binary(&mut flags)?;
    }
    let build = build::build(&flags, &config)?;
    // Standard output belongs to the firmware's logs or to Cargo's JSON when there are any.
    match action {
        Action::Build if !flags.wants_json() => show(&build, &mut anstream::stdout())?,
        Action::Run(_) if flags.has("quiet") => show(&build, &mut std::io::sink())?,
        _ => show(&build, &mut anstream::stderr())?,
    }
    if !build.status.success() {
        return Ok(exit_code(build.status));
    }
    ensure!(
        !build.images.is_empty(),
        "this build makes no Cortex-M or RISC-V executable\n\
         help: select a binary or an example, and a bare-metal target such as `--target thumbv7m-none-eabi`"
    );
    match action {
        Action::Build => Ok(ExitCode::SUCCESS),
        Action::Run(options) => run::run(&build.images, &options, &config, flags.has("quiet")).map(exit_code),
    }
}

/// Prints the linker's warnings, which rustc hides, and a table for each link.
fn show(build: &Build, out: &mut impl Write) -> Result<()> {
    let linked = build.images.iter().map(|image| (terminal::relative(&image.path), &image.record));
    let failed = build.failures.iter().map(|link| (format!("{} (not linked)", link.unit.name), &link.record));
    for (title, record) in linked.chain(failed) {
        for warning in &record.warnings {
            anstream::eprintln!("{}", warning.trim_end());
        }
        terminal::unless_closed(out.write_all(table::render(&title, &record.regions).as_bytes()))?;
    }
    Ok(())
}

/// Passes a child's status on. Death by a signal, or a code that does not fit, is a plain failure.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().and_then(|code| u8::try_from(code).ok());
    code.map_or(ExitCode::FAILURE, ExitCode::from)
}
