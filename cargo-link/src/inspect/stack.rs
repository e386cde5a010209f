//! The output of `stack`, and its tables for the HTML map.

use std::collections::HashMap;

use anstyle::Style;
use anyhow::Result;
use firmld_analysis::names::{demangle, grouped};
use firmld_analysis::report::{Report, Symbol};
use firmld_analysis::stack::{Analysis, Declarations, Doubt, Root, Step, Summary, TaskUse};

use super::Subject;
use super::cell::Cell;
use super::document::Document;
use crate::terminal::{ERROR, GOOD, WARNING};

const BOLD: Style = Style::new().bold();
const NAMES_SHOWN: usize = 4;

/// Where a package's declarations go.
pub const MANIFEST_TABLE: &str = "[package.metadata.link.stack-depth]";

/// The command's output.
pub fn show(subject: &Subject) -> Result<String> {
    let (analysis, steps) = (subject.stack()?, StepNames::of(&subject.report));
    let table = if subject.has_manifest { MANIFEST_TABLE } else { "[stack-depth]" };
    let mut text: String = roots(&analysis).map(|(title, each, task)| root(&title, each, task, &steps)).collect();
    text += &open_questions(&analysis, &subject.declarations, table);
    Ok(text + &totals(&analysis))
}

/// The same figures as tables.
pub fn tables(report: &Report, analysis: &Analysis, out: &mut Document) {
    let (summary, steps) = (Summary::of(analysis), StepNames::of(report));
    let row = |title: &str, depth, is_lower_bound, room: Option<u64>| {
        let bound = Cell::text(if is_lower_bound { "at least" } else { "at most" });
        [Cell::name(title), bound, Cell::number(depth), room.map_or_else(Cell::default, Cell::number)]
    };
    let total = row("total", analysis.total, analysis.lower_bound, summary.main.room);
    let rows = roots(analysis)
        .map(|(title, root, task)| row(&title, root.depth, !root.doubts.is_empty(), task.and_then(|task| task.stack)));
    out.table("Stack", ["From", "", "Bytes", "Room"], [total].into_iter().chain(rows));
    for (kind, sentence) in &summary.assumptions {
        out.line(&[Cell::text(format!("Assumed ({kind}): {sentence}."))]);
    }
    let path = analysis.roots.iter().max_by_key(|root| root.depth).into_iter().flat_map(|root| &root.path);
    out.table("Deepest path", ["Bytes", "Function"], path.map(|step| [Cell::number(step.bytes), steps.cell(step)]));
}

/// The entries of the main stack and then the tasks, each with its title.
fn roots(analysis: &Analysis) -> impl Iterator<Item = (String, &Root, Option<&TaskUse>)> {
    let vectors = analysis.roots.iter().map(|root| (some_of(&root.vectors, ", "), root, None));
    vectors.chain(analysis.tasks.iter().map(|task| (format!("task {}", printable(&task.name)), &task.root, Some(task))))
}

/// Gives the functions on a path the names that the other commands use.
struct StepNames<'a>(&'a Report, HashMap<(u64, String), &'a Symbol>);

impl<'a> StepNames<'a> {
    fn of(report: &'a Report) -> Self {
        let functions = report.symbols.iter().filter(|symbol| symbol.function);
        Self(report, functions.map(|symbol| ((symbol.address, demangle(symbol.name.as_bytes())), symbol)).collect())
    }

    fn cell(&self, step: &Step) -> Cell {
        let symbol = self.1.get(&(step.address, step.function.clone()));
        symbol.map_or_else(|| Cell::name(&step.function), |symbol| Cell::symbol(self.0, symbol))
    }
}

/// The assumptions and the doubts, with the TOML that would settle them.
fn open_questions(analysis: &Analysis, declarations: &Declarations, table: &str) -> String {
    let (summary, mut text) = (Summary::of(analysis), String::new());
    if !analysis.unknown_tasks.is_empty() {
        let creators: Vec<_> = analysis.unknown_tasks.iter().map(|name| printable(name)).collect();
        text += &format!("{WARNING}not counted:{WARNING:#} tasks whose entry or stack size varies, created in\n");
        text += &format!("           {}\n\n", some_of(&creators, "\n           "));
    }
    let is_accepted = |kind| declarations.accepted.contains(kind);
    if !summary.assumptions.is_empty() {
        text += &format!("{BOLD}assumed:{BOLD:#}\n");
        for (kind, sentence) in &summary.assumptions {
            text += &format!("  {kind}{}: {}\n", if is_accepted(kind) { " (accepted)" } else { "" }, whole(sentence));
        }
        text += "\n";
    }
    let acceptance = summary.assumptions.iter().any(|(kind, _)| !is_accepted(kind)).then(|| summary.acceptance());
    let lines: String = summary.remedies.iter().chain(&acceptance).map(|line| format!("  {}\n", whole(line))).collect();
    if !lines.is_empty() {
        let place = if table == MANIFEST_TABLE { "Cargo.toml" } else { "a board or a --stack-file" };
        text += &format!("{BOLD}to settle that,{BOLD:#} write in {place}:\n  {table}\n{lines}\n");
    }
    text
}

/// The totals against the room.
fn totals(analysis: &Analysis) -> String {
    let mut text = String::new();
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
        let verdict = verdict(depth, analysis.room.as_ref().map(|room| room.size), analysis.lower_bound);
        text += &format!("{BOLD}{title}:{BOLD:#} {}{verdict}\n", bytes(depth, analysis.lower_bound));
    }
    let room = analysis.room.as_ref().map_or_else(
        || "unknown: the image does not show where the stack starts or what lies below it".to_owned(),
        |room| format!("{} bytes, from {:#010x} down to {}", grouped(room.size), room.top, printable(&room.limit)),
    );
    text + &format!("{BOLD}room:{BOLD:#} {room}\n")
}

fn verdict(depth: u64, room: Option<u64>, is_lower_bound: bool) -> String {
    match room {
        None => String::new(),
        Some(room) if depth > room => {
            format!(", {ERROR}{} more than there is room for{ERROR:#}", grouped(depth - room))
        }
        Some(room) if is_lower_bound => format!(", {WARNING}at most {} to spare{WARNING:#}", grouped(room - depth)),
        Some(room) => format!(", {GOOD}{} to spare{GOOD:#}", grouped(room - depth)),
    }
}

/// A root with its deepest path. A `task` has a stack of its own.
fn root(title: &str, root: &Root, task: Option<&TaskUse>, steps: &StepNames) -> String {
    let is_lower_bound = !root.doubts.is_empty();
    let mut text = format!("{BOLD}{title}:{BOLD:#} {}", bytes(root.depth, is_lower_bound));
    if let Some(size) = task.and_then(|task| task.stack) {
        text += &format!(" of {}{}", grouped(size), verdict(root.depth, Some(size), is_lower_bound));
    }
    if root.panics != 0 {
        text += &format!(" ({} of them due to panics)", grouped(root.panics));
    }
    text += "\n";
    if root.exception_frame != 0 {
        let what = if task.is_some() { "saved registers" } else { "exception frame" };
        text += &format!("{:>9}  ({what})\n", root.exception_frame);
    }
    for step in &root.path {
        text += &format!("{:>9}  {}\n", grouped(step.bytes), steps.cell(step).visible());
    }
    for places in root.doubts.chunk_by(|one, other| one.kind == other.kind) {
        let title = match places[0].kind {
            Doubt::Recursion => "recursion in",
            Doubt::DynamicFrame => "a frame of varying size in",
            Doubt::StackSwitch => "a change of stack in",
            Doubt::UnknownFrame => "code outside the image at",
            Doubt::UnknownInstruction => "an unknown instruction in",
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

/// The same for a sentence or a line to copy, which is never shortened as a name is.
fn whole(text: &str) -> String {
    Cell::text(text).visible()
}
