//! Every option, one row each.

mod inert;
mod supported;

use super::parser::Parser;
use super::value::Value;

/// An option.
pub(super) struct Row {
    /// Its spellings, with the dashes that `--help` shows. A final `*` stands for any ending.
    pub names: &'static [&'static str],
    pub takes: Takes,
    pub effect: Effect,
}

/// Whether an option has a value, and what `--help` calls it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    /// Joined, or in the next argument.
    Value(&'static str),
    /// Only after `=`.
    Optional(&'static str),
}

pub(super) enum Effect {
    /// The line for `--help`, and the function that applies the option.
    Apply(&'static str, fn(&mut Parser, Value) -> Result<(), String>),
    /// `-z`, whose value names another row.
    Keyword,
    /// Nothing in a static firmware image depends on it.
    Harmless,
    /// An error, for this reason.
    Refused(&'static str),
}

/// The rows, under the headings of `--help`.
pub(super) const GROUPS: &[(&str, &[Row])] = &[
    ("Inputs", supported::INPUTS),
    ("Symbols", supported::SYMBOLS),
    ("Layout", supported::LAYOUT),
    ("Arm and RISC-V", supported::TARGETS),
    ("Output", supported::OUTPUT),
    ("Reports and diagnostics", supported::REPORTS),
    ("General", supported::GENERAL),
    ("Keywords", &[Row { names: &["-z"], takes: Takes::Value("KEYWORD"), effect: Effect::Keyword }]),
    ("Accepted, without effect on static firmware", inert::HARMLESS),
    ("Refused", inert::REFUSED),
];

/// Every spelling, with its row.
pub(super) fn spellings() -> impl Iterator<Item = (&'static str, &'static Row)> {
    GROUPS.iter().flat_map(|(_, rows)| *rows).flat_map(|row| row.names.iter().map(move |&name| (name, row)))
}
