//! `cargo link`: builds a package with firmld and shows how full its memory is.

mod build;
mod cli;
mod config;
mod firmware;
mod flags;
mod image;
mod init;
mod measure;
mod new;
mod options;
mod product;
mod record;
mod regions;
mod run;
mod script;
mod setup;
mod signing;
mod stable;
mod target;
mod test;
mod wrapper;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use firmld_front::{boards, table, terminal};

use crate::cli::Action;
use crate::config::Config;
use crate::record::Settings;

fn main() -> ExitCode {
    dispatch(env::args_os().skip(1).collect()).unwrap_or_else(terminal::fail)
}

/// Cargo starts this program in two roles: as its subcommand, and as the wrapper of rustc.
fn dispatch(arguments: Vec<OsString>) -> Result<ExitCode> {
    if arguments.first().is_some_and(|first| first == "link") {
        subcommand(&arguments[1..])
    } else if let Some(settings) = Settings::from_environment()? {
        wrapper::compile(&settings, &arguments).map(run::exit_code)
    } else {
        subcommand(&arguments)
    }
}

fn subcommand(arguments: &[OsString]) -> Result<ExitCode> {
    let (action, flags) = cli::parse(arguments)?;
    let config = Config::load(&flags)?;
    config.color(&flags).write_global();
    match action {
        Action::Build(options) => return firmware::command(&options, &flags, &config),
        Action::Boot(elf, options) => return run::boot(&elf, &options, flags),
        Action::Boards(matches) => boards::list(&matches)?,
        Action::New(options) => options.create()?,
        Action::Init(options) => init::init(*options, &flags)?,
        Action::Script(options) => options.print(&flags)?,
        Action::Schema => terminal::print(firmld_boards::SCHEMA)?,
        Action::Completions(shell) => terminal::print(cli::completions(shell))?,
    }
    Ok(ExitCode::SUCCESS)
}
