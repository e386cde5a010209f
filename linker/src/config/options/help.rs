//! The texts of `--help` and `--version`.

use super::table::{Effect, GROUPS, Row, Takes};
use crate::model::options::IDENTITY;

const HELP_COLUMN: usize = 36;
const WIDTH: usize = 100;

/// The line that `--version` and `-v` print, with its line end.
pub fn version() -> String {
    // Meson looks for `GNU`. CMake accepts this wording or `GNU ld version N`, which would break U-Boot's makefile.
    format!("{IDENTITY}, compatible with GNU ld (GNU Binutils) 2.40\n")
}

pub(super) fn help() -> String {
    let mut text = "Usage: firmld [options] file...\n       firmld COMMAND --help\n\n\
        The commands are report, why, diff, stack, boards, merge and ar.\n\
        A long option takes one or two dashes, and may be cut to an unambiguous prefix.\n\
        @FILE stands for the arguments in FILE.\n"
        .to_owned();
    for (title, rows) in GROUPS {
        text += &format!("\n{title}:\n");
        let mut listed = Vec::new();
        for row in *rows {
            match row.effect {
                Effect::Apply(purpose, _) => text += &entry(row, purpose),
                Effect::Keyword => text += &entry(row, "Apply a keyword; each is listed under its topic"),
                Effect::Harmless | Effect::Refused(_) => listed.extend(row.names),
            }
        }
        text += &wrapped(&listed);
    }
    text + "\nfirmld: supported targets: elf32-littlearm elf32-littleriscv elf64-littleriscv\n\
            firmld: supported emulations: armelf elf32lriscv elf64lriscv\n"
}

fn entry(row: &Row, purpose: &str) -> String {
    let mut usage = format!("  {}", row.names.join(", "));
    let is_letter = row.names.last().is_some_and(|name| name.len() == 2);
    match row.takes {
        Takes::Nothing => {}
        Takes::Value(what) => usage += &format!("{}{what}", if is_letter { ' ' } else { '=' }),
        Takes::Optional(what) => usage += &format!("[={what}]"),
    }
    if usage.len() >= HELP_COLUMN {
        return format!("{usage}\n{:HELP_COLUMN$}{purpose}\n", "");
    }
    format!("{usage:HELP_COLUMN$}{purpose}\n")
}

fn wrapped(names: &[&str]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut() {
            Some(line) if line.len() + name.len() < WIDTH - 2 => *line += &format!("  {name}"),
            _ => lines.push(format!("  {name}")),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
