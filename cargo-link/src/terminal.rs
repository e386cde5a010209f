//! Messages in Cargo's manner.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use firmld_linker::diagnostic::Diagnostic;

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

/// Prints the error that ends a command, with its causes.
pub fn fail(cause: anyhow::Error) -> ExitCode {
    error(format_args!("{cause:#}"));
    ExitCode::FAILURE
}

/// Prints a warning.
pub fn warning(message: impl Display) {
    anstream::eprintln!("{WARNING}warning{WARNING:#}: {message}");
}

/// Prints a command's result.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    Ok(unless_closed(io::stdout().write_all(text.as_ref()))?)
}

/// An error or warning of the linker's that points at no script.
pub fn plain(diagnostic: Diagnostic) -> anyhow::Error {
    let notes: String = diagnostic.notes.iter().map(|note| format!("\nnote: {note}")).collect();
    let help = diagnostic.help.as_ref().map_or(String::new(), |help| format!("\nhelp: {help}"));
    anyhow::anyhow!("{}{notes}{help}", diagnostic.message)
}

/// `FILE:LINE` for an offset into the file's text.
pub fn line_of(path: &Path, text: &str, offset: usize) -> String {
    format!("{}:{}", relative(path), 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count())
}

/// A path as seen from the current folder, if it lies below it.
pub fn shortened(path: &Path) -> &Path {
    path.strip_prefix(env::current_dir().unwrap_or_default()).unwrap_or(path)
}

/// The same, as text.
pub fn relative(path: &Path) -> String {
    shortened(path).display().to_string()
}

/// Forgives a failed write whose reader has left, as `head` does.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
