//! Holds a link against the budgets of its board and its `--stack-file`.

use firmld_analysis::commands::Commands;
use firmld_analysis::names::grouped;
use firmld_analysis::report::Report;
use firmld_analysis::report::budget::check;
use firmld_analysis::stack::{self, Analysis, Declarations, Summary};
use firmld_boards::{Budget, StackDepth};

use super::report;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::emit::output::output_path;
use crate::layout::Layout;
use crate::model::board::span_of;

/// What one file asks for.
struct Limits<'a> {
    budget: &'a Budget,
    stack_depth: &'a StackDepth,
    first_source: u32,
}

/// Fails a link that is over its budgets. `elf` makes the image that the stack's depth is read from.
pub(crate) fn enforce(layout: &Layout, elf: impl FnOnce() -> Result<Vec<u8>>, log: &Log) -> Result<()> {
    let options = layout.program.options;
    let of_board = options.loaded_board.iter().map(|own| (&own.board.budget, &own.board.stack_depth, own.first_source));
    let of_file =
        options.loaded_stack_file.iter().map(|own| (&own.file.budget, &own.file.stack_depth, own.first_source));
    let limits = |(budget, stack_depth, first_source)| Limits { budget, stack_depth, first_source };
    let files: Vec<_> = of_board.chain(of_file).map(limits).collect();
    let checks_stack = !options.no_stack_check
        && files.iter().any(|file| file.budget.stack.is_some() || *file.stack_depth != StackDepth::default());
    if !checks_stack && files.iter().all(|file| file.budget.region.is_empty() && file.budget.owner.is_empty()) {
        return Ok(());
    }
    let (report, mut errors) = (report(layout), Vec::new());
    for file in &files {
        for finding in check(file.budget, &report, &Commands::of_link(options.report.as_deref())) {
            let place = span_of(file.first_source, finding.origin);
            let diagnostic = Diagnostic::error("budget", finding.message).at(place).help(finding.help);
            if finding.is_error { errors.push(diagnostic) } else { log.warn(diagnostic) }
        }
    }
    if checks_stack {
        errors.extend(stack_errors(&files, &elf()?, &report, &stack_command(layout)));
    }
    Failure::unless_empty(errors)
}

/// The command that shows the same analysis. It reads the image, which a failed link does not leave.
fn stack_command(layout: &Layout) -> String {
    let options = layout.program.options;
    let board = options.loaded_board.iter().filter_map(|own| own.board.sources.first()?.path.as_ref());
    let files = board.chain(&options.stack_file).map(|path| format!("--stack-file={}", path.display()));
    let words = Vec::from_iter(["stack".to_owned()].into_iter().chain(files));
    let commands = Commands::of_link(Some(output_path(options, layout.plan)));
    format!("after a link with --no-stack-check, {}", commands.spell(&Vec::from_iter(words.iter().map(String::as_str))))
}

fn stack_errors(files: &[Limits], elf: &[u8], report: &Report, command: &str) -> Vec<Diagnostic> {
    let declarations = Declarations::of(files.iter().map(|file| file.stack_depth));
    let analysis = match stack::analyse(elf, report, &declarations) {
        Ok(analysis) => analysis,
        Err(error) => return vec![Diagnostic::error("budget", format!("cannot analyse the stack: {error:#}"))],
    };
    let limits = files.iter().filter_map(|file| Some((file.budget.stack.as_ref()?, file.first_source)));
    let Some((limit, first_source)) = limits.min_by_key(|(limit, _)| limit.0) else { return Vec::new() };
    let faults = Summary::of(&analysis).faults(limit.0, &declarations, "[stack-depth]", command);
    let mut errors: Vec<_> = (faults.into_iter())
        .map(|fault| {
            Diagnostic::error("budget", fault.message).at(span_of(first_source, limit.origin)).help(fault.help)
        })
        .collect();
    if let Some(first) = errors.first_mut() {
        first.notes.extend((analysis.total > limit.0).then(|| largest_frames(&analysis)));
    }
    errors
}

/// A failed link leaves no image to look at, so the error itself names where most of the bytes go.
fn largest_frames(analysis: &Analysis) -> String {
    const SHOWN: usize = 3;
    let mut steps: Vec<_> = analysis.roots.iter().flat_map(|root| &root.path).collect();
    steps.sort_by_key(|step| std::cmp::Reverse(step.bytes));
    let frames = steps.iter().take(SHOWN).map(|step| format!("`{}` ({})", step.function, grouped(step.bytes)));
    format!("the largest frames on the deepest paths are those of {}", Vec::from_iter(frames).join(", "))
}
