//! Tests of the layout that need no compiler and write no image.

mod fixed_point;
mod relaxation;
mod veneers;

use super::{Layout, arrange};
use crate::base::diagnostic::Result;
use crate::passes::tests::inputs::{TestLink, messages};
use crate::passes::{self, Sections};

/// Runs the stages before the fixed point, and hands `check` a layout in which nothing has an address yet.
fn before_converging<T>(link: &TestLink, check: impl FnOnce(Layout) -> Result<T>) -> std::result::Result<T, String> {
    let result = link.load(|mut plan, program, store, log| {
        let (mut sections, mut inputs, _) = passes::select(&mut plan, program, store, log)?;
        let synthesized = passes::fill(&plan, &mut sections, &mut inputs, store, log)?;
        let section_map = arrange(&mut plan, &sections, inputs, &synthesized, true, log)?;
        let Sections { program, contents, .. } = &sections;
        check(Layout::new(&plan, program, contents, &synthesized, &section_map))
    });
    result.map_err(messages)
}

/// Hands `check` the final layout. The error is the text of the linker's messages.
fn converged<T>(link: &TestLink, check: impl FnOnce(Layout) -> T) -> std::result::Result<T, String> {
    before_converging(link, |layout| {
        let relax = !layout.program.options.no_relax;
        layout.converge(relax).map(check)
    })
}

/// Fails if two of these ranges of addresses share a byte.
fn assert_disjoint(mut ranges: Vec<std::ops::Range<u64>>, context: &str) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    for pair in ranges.windows(2) {
        assert!(pair[0].end <= pair[1].start, "{context}: {pair:x?} overlap");
    }
}
