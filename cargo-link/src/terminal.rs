//! Messages in Cargo's manner.

use std::fmt::Display;
use std::path::Path;
use std::{env, io};

use anstyle::{AnsiColor, Style};

/// For what went well.
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
/// For what deserves a look.
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
/// For what failed.
pub const ERROR: Style = AnsiColor::Red.on_default().bold();

/// Prints a line of progress.
pub fn status(verb: &str, subject: impl Display) {
    anstream::eprintln!("{GOOD}{verb:>12}{GOOD:#} {subject}");
}

/// Prints an error.
pub fn error(message: impl Display) {
    anstream::eprintln!("{ERROR}error{ERROR:#}: {message}");
}

/// A path as seen from the current folder, if it lies below it.
pub fn relative(path: &Path) -> String {
    let here = env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}

/// Forgives a failed write whose reader has left, as `head` does.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
