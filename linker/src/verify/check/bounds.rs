//! `split-range`: a loop whose bounds lie in different memories, or the wrong way round.

use super::{Findings, Subject, finding};
use crate::layout::memory::{first_unmapped, region_at};

pub(super) fn check(subject: &Subject, findings: &mut Findings) {
    let layout = subject.layout;
    for known in &subject.start_up.loops {
        let (start, end) = (known.range.start, known.range.end);
        let region = |address| region_at(layout, address).map(|id| layout.plan.regions[id].name());
        let fault = match (region(start), region(end.wrapping_sub(1)), first_unmapped(layout, start..end)) {
            _ if end < start => "ends before it starts".to_owned(),
            (Some(first), Some(last), Some(gap)) => {
                format!("runs from {first} to {last}, through unmapped memory at {gap:#x}")
            }
            _ => continue,
        };
        let work = if known.source.is_some() { "copies" } else { "zeroes" };
        findings.push(
            finding(true, "split-range", format!("the range that start-up {work} {fault}"))
                .labelled(known.limit.span, format!("this is {:#x}", known.limit.value))
                .note(known.describe())
                .help(format!("assign {} before any section that lies in another region", known.limit.name)),
        );
    }
}
