//! `cargo link stack`: runs the analysis on a file, and shows it on a terminal.

use std::fs;
use std::path::Path;

use anstyle::Style;
use anyhow::{Context, Result};
use firmld_analysis::names::grouped;
use firmld_analysis::report::Report;
use firmld_analysis::stack::{self, Analysis, Doubt, Root};

use super::document::Cell;
use crate::terminal::{self, ERROR, GOOD, WARNING};

const BOLD: Style = Style::new().bold();
const NAMES_SHOWN: usize = 4;

/// Analyses the ELF that goes with a report.
pub fn analyse(elf: Option<&Path>, report: &Report) -> Result<Analysis> {
    let elf = elf.with_context(|| {
        format!("the stack's depth is read from the ELF, and {} is missing", report.image.display())
    })?;
    let run = || stack::analyse(&fs::read(elf)?, report, &stack::Declarations::default());
    run().with_context(|| format!("cannot analyse the stack of {}", terminal::relative(elf)))
}

/// Each root with its deepest path, then the totals against the room.
pub fn render(analysis: &Analysis) -> String {
    let mut text: String = analysis.roots.iter().map(root).collect();
    if !analysis.pointer_targets.is_empty() {
        text += &format!("{BOLD}in no total,{BOLD:#} the deepest functions that only an indirect call could reach:\n");
        for target in &analysis.pointer_targets {
            text += &format!("{:>9}  {}\n", grouped(target.depth), printable(&target.path[0].function));
        }
        text += "\n";
    }
    let totals = match analysis.roots.len() - 1 {
        0 => vec![("total, with no handlers".to_owned(), analysis.total)],
        1 => vec![("total, with the handler".to_owned(), analysis.total)],
        count => vec![
            ("total, with the deepest handler".to_owned(), analysis.unnested),
            (format!("total, with {count} handlers nested"), analysis.total),
        ],
    };
    for (title, depth) in totals {
        let verdict = match analysis.room.as_ref().map(|room| room.size) {
            None => String::new(),
            Some(room) if depth > room => {
                format!(", {ERROR}{} more than there is room for{ERROR:#}", grouped(depth - room))
            }
            Some(room) if analysis.lower_bound => {
                format!(", {WARNING}at most {} to spare{WARNING:#}", grouped(room - depth))
            }
            Some(room) => format!(", {GOOD}{} to spare{GOOD:#}", grouped(room - depth)),
        };
        text += &format!("{BOLD}{title}:{BOLD:#} {}{verdict}\n", bytes(depth, analysis.lower_bound));
    }
    let room = analysis.room.as_ref().map_or_else(
        || "unknown: the image does not show where the stack starts or what lies below it".to_owned(),
        |room| format!("{} bytes, from {:#010x} down to {}", grouped(room.size), room.top, printable(&room.limit)),
    );
    text + &format!("{BOLD}room:{BOLD:#} {room}\n")
}

fn root(root: &Root) -> String {
    let mut text =
        format!("{BOLD}{}:{BOLD:#} {}\n", some_of(&root.vectors, ", "), bytes(root.depth, !root.doubts.is_empty()));
    if root.exception_frame != 0 {
        text += &format!("{:>9}  (exception frame)\n", root.exception_frame);
    }
    for step in &root.path {
        text += &format!("{:>9}  {}\n", grouped(step.bytes), printable(&step.function));
    }
    for places in root.doubts.chunk_by(|one, other| one.kind == other.kind) {
        let title = match places[0].kind {
            Doubt::Recursion => "recursion in",
            Doubt::DynamicFrame => "a frame of varying size in",
            Doubt::StackSwitch => "a change of stack in",
            Doubt::UnknownFrame => "code outside the image at",
            Doubt::IndirectCall => "indirect calls in",
        };
        let mut functions: Vec<_> = places.iter().map(|place| printable(&place.function)).collect();
        functions.dedup();
        text += &format!(
            "  {WARNING}not counted:{WARNING:#} {title}\n           {}\n",
            some_of(&functions, "\n           ")
        );
    }
    text + "\n"
}

fn bytes(depth: u64, is_lower_bound: bool) -> String {
    format!("{}{} bytes", if is_lower_bound { "at least " } else { "" }, grouped(depth))
}

fn some_of(names: &[String], separator: &str) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest)) if rest.len() > 1 => format!("{}{separator}and {} more", shown.join(separator), rest.len()),
        _ => names.join(separator),
    }
}

/// A name must not steer the terminal.
fn printable(name: &str) -> String {
    Cell::name(name).visible()
}
