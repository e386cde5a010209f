//! `defmt-index`: more log statements than their 16-bit index can number.

use super::{Findings, Subject, finding};
use crate::base::names::grouped;

/// Each string takes one address in `.defmt`, and the highest index is reserved.
const MOST_STRINGS: u64 = 65_534;

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    let Some(&output) = layout.section_map.by_name.get(&b".defmt"[..]) else { return };
    let end = layout.addresses.outputs[output].end();
    if end > MOST_STRINGS {
        let message = format!(
            "defmt's strings are numbered up to {}, and its index holds {}",
            grouped(end),
            grouped(MOST_STRINGS)
        );
        findings.push(
            finding(true, "defmt-index", message)
                .at(layout.plan.outputs[output].span)
                .help("filter some out with DEFMT_LOG"),
        );
    }
}
