//! The linker.

mod gcc_dir;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod heap;

use std::io::{IsTerminal, Write};
use std::process::{ExitCode, exit};

use firmld_linker::diagnostic::{Diagnostic, Log};
use firmld_linker::options::{self, Options, Request};
use firmld_linker::store::Store;

/// How many errors are shown.
const MOST_ERRORS: usize = 20;

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    heap::use_huge_pages();
    let answer = match options::parse(std::env::args_os().skip(1)) {
        Ok(Request::Link(options)) => return link(&options),
        Ok(Request::Print(text)) => Ok(text),
        Ok(Request::GccDir) => gcc_dir::prepare().map_err(|error| format!("cannot make a folder for gcc: {error}")),
        Err(message) => Err(message),
    };
    match answer {
        Ok(text) => print_line(text.trim_end()),
        Err(message) => {
            complain(&format!("firmld: error: {message}"));
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn link(options: &Options) -> ExitCode {
    if options.print_version {
        print_line(options::version().trim_end());
    }
    let (store, log) = (Store::default(), Log::default());
    let show = |errors: &[Diagnostic]| {
        log.traces().iter().for_each(|line| print_line(line));
        let color = || {
            options.color.unwrap_or_else(|| std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        };
        let warnings = if options.no_warnings { Vec::new() } else { log.warnings() };
        for diagnostic in warnings.iter().chain(errors.iter().take(MOST_ERRORS)) {
            complain(&diagnostic.render(&store, color()));
        }
        if errors.len() > MOST_ERRORS {
            complain(&format!("and {} more errors", errors.len() - MOST_ERRORS));
        }
    };
    let done = || {
        show(&[]);
        exit(0)
    };
    if let Err(failure) = firmld_linker::link(options, &store, &log, &done) {
        show(&failure.0);
    }
    ExitCode::FAILURE
}

// A reader that has gone away is no reason to fail a link.
fn print_line(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
