//! What the linker prints. A reader that has gone away is no reason to fail a link.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use firmld_analysis::names::grouped;
use firmld_linker::diagnostic::{Diagnostic, Log, MOST_SHOWN};
use firmld_linker::names::printable;
use firmld_linker::options::Options;
use firmld_linker::store::FileStore;

/// Prints a link's traces, warnings and errors.
pub fn show(options: &Options, store: &FileStore, log: &Log, errors: &[Diagnostic]) {
    log.traces().iter().for_each(|line| print_line(line));
    let warnings = if options.no_warnings { Vec::new() } else { log.warnings() };
    if options.json_errors {
        for diagnostic in warnings.iter().chain(errors) {
            let _ = io::stderr().write_all((diagnostic.to_json(store, options.color == Some(true)) + "\n").as_bytes());
        }
        return;
    }
    let (shown, hidden) = errors.split_at(errors.len().min(MOST_SHOWN));
    for diagnostic in warnings.iter().chain(shown) {
        let color = options.color.unwrap_or_else(|| AutoStream::choice(&io::stderr()) != ColorChoice::Never);
        let text = diagnostic.render(store, color) + "\n";
        let _ = AutoStream::always(io::stderr()).write_all(text.as_bytes());
    }
    if !hidden.is_empty() {
        complain(&format!("and {} more errors; --error-format=json lists them all", grouped(hidden.len() as u64)));
    }
}

/// Prints an error that comes before there is a link.
pub fn refuse(message: String) {
    // The options could not be read, so only the plain spellings count.
    let arguments: Vec<_> = std::env::args_os().collect();
    let wants_json = arguments.iter().any(|argument| argument == "--error-format=json")
        || arguments.windows(2).any(|pair| pair == ["--error-format", "json"]);
    complain(&match wants_json {
        true => Diagnostic::error("command-line", message).to_json(&FileStore::default(), false),
        false => format!("firmld: error: {message}"),
    });
}

/// Prints a line on standard output.
pub fn print_line(line: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(line));
}

/// Prints a line on standard error.
pub fn complain(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}
