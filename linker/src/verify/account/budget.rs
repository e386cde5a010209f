//! Holds a link against the budgets of its board.

use firmld_analysis::report::budget::check;

use super::report;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::layout::Layout;

/// Fails a link that is over the budgets of its board.
pub(crate) fn enforce(layout: &Layout, log: &Log) -> Result<()> {
    let Some(loaded) = &layout.program.options.loaded_board else { return Ok(()) };
    let budget = &loaded.board.budget;
    if budget.region.is_empty() && budget.owner.is_empty() {
        return Ok(());
    }
    let mut errors = Vec::new();
    for finding in check(budget, &report(layout)) {
        let diagnostic =
            Diagnostic::error("budget", finding.message).at(loaded.span(finding.origin)).help(finding.help);
        if finding.is_error { errors.push(diagnostic) } else { log.warn(diagnostic) }
    }
    Failure::unless_empty(errors)
}
