//! Lays a link out under other options, without a word or a file, to learn what they would change.

use super::Attempt;
use crate::base::diagnostic::Log;
use crate::config::board::{BoardStartUp, Packing};
use crate::layout::Layout;
use crate::model::options::Options;
use crate::verify::account;
use crate::{load, passes};

/// Gives what `measure` makes of the layout, or nothing if the link fails before it has one.
pub(super) fn lay_out<T>(attempt: Attempt, measure: impl FnOnce(&Layout, &BoardStartUp) -> T) -> Option<T> {
    // Debug information takes no flash, and much time.
    let options = &Options { strip_debug: true, ..attempt.options.clone() };
    let (store, log) = (attempt.store, &Log::default());
    let attempt = Attempt { options, log, ..attempt };
    let (mut plan, program, board) = load::load(options, store, log, attempt.searches_again, attempt.packing).ok()?;
    let (mut sections, inputs, _) = passes::select(&mut plan, program, store, log).ok()?;
    let (section_map, synthesized, _) = attempt.arrange(&mut plan, &mut sections, inputs, None).ok()?;
    let layout = Layout::new(&plan, &sections.program, &sections.contents, &synthesized, &section_map);
    Some(measure(&layout.converge(attempt.relaxes).ok()?, &board))
}

/// The use of each region under `--optimize-size`. It is empty if the link has that option, or would fail with it.
pub(super) fn use_if_optimized(attempt: Attempt) -> Vec<u64> {
    if attempt.options.optimize_size {
        return Vec::new();
    }
    let options = &Options { optimize_size: true, ..attempt.options.clone() };
    let mut packing = Packing::Untried;
    loop {
        let measure = |layout: &Layout, board: &BoardStartUp| match board.better_packing(layout, None, packing) {
            Some(better) => Err(better),
            None => Ok(account::report(layout).regions.iter().map(|region| region.used).collect()),
        };
        match lay_out(Attempt { options, packing, ..attempt }, measure) {
            Some(Err(better)) => packing = better,
            Some(Ok(used)) => return used,
            None => return Vec::new(),
        }
    }
}
