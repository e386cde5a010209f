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
    /// The line for `--help`, and the deed.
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
pub(super) static SPELLINGS: [(&str, &Row); COUNT] = list().1;
/// The last character of each. A search of these touches a few lines of the cache, and one of the rows hundreds.
pub(super) static ENDINGS: [u8; COUNT] = list().2;
const COUNT: usize = list::<0>().0;

/// How many spellings there are, and the first `N` with their last characters.
const fn list<const N: usize>() -> (usize, [(&'static str, &'static Row); N], [u8; N]) {
    let (mut count, mut spellings, mut endings) = (0, [("", &GROUPS[0].1[0]); N], [0; N]);
    let mut groups = GROUPS;
    while let [(_, rows), later @ ..] = groups {
        let mut rows = *rows;
        while let [row, later @ ..] = rows {
            let mut names = row.names;
            while let [name, later @ ..] = names {
                if count < N {
                    (spellings[count], endings[count]) = ((*name, row), name.as_bytes()[name.len() - 1]);
                }
                (count, names) = (count + 1, later);
            }
            rows = later;
        }
        groups = later;
    }
    (count, spellings, endings)
}
