//! Says what fills a region that overflows, and where there is room.

use std::cell::LazyCell;

use std::cmp::Reverse;

use super::{Index, Memory, Report, report};
use crate::base::diagnostic::{Cause, Diagnostic, Failure};
use crate::base::names::size;
use crate::layout::Layout;

const OWNERS_SHOWN: usize = 4;

/// Adds the account to each overflow among the errors.
pub(crate) fn explain_overflow(layout: &Layout, mut failure: Failure) -> Failure {
    let account = LazyCell::new(|| report(layout));
    for error in &mut failure.0 {
        if let Some(Cause::Overflow(region)) = error.cause {
            explain(&account, region.index() as Index, error);
        }
    }
    failure
}

fn explain(report: &Report, index: Index, error: &mut Diagnostic) {
    let region = &report.regions[index as usize];
    let lies_in_it = |section: Index| {
        let section = &report.sections[section as usize];
        section.region == Some(index) || section.load_region == Some(index)
    };
    let mut sizes: Vec<_> = report.owners.iter().map(|owner| (0, &owner.name)).collect();
    let mut largest_symbol: Option<&super::Symbol> = None;
    report
        .parts
        .iter()
        .filter(|part| lies_in_it(part.section))
        .for_each(|part| sizes[part.owner as usize].0 += part.size);
    for symbol in report.symbols.iter().filter(|symbol| lies_in_it(report.parts[symbol.part as usize].section)) {
        largest_symbol = Some(largest_symbol.filter(|largest| largest.size >= symbol.size).unwrap_or(symbol));
    }
    let unowned = "(padding and reserved room)".to_owned();
    sizes.push((region.used.saturating_sub(sizes.iter().map(|owner| owner.0).sum()), &unowned));
    sizes.sort_by_key(|owner| Reverse(owner.0));
    let largest = sizes
        .iter()
        .take(OWNERS_SHOWN)
        .filter(|owner| owner.0 != 0)
        .map(|(bytes, name)| format!("{name} {}", size(*bytes)));
    error.notes.push(format!("largest: {}", largest.collect::<Vec<_>>().join(", ")));
    error.notes.extend(largest_symbol.map(|symbol| {
        format!(
            "the largest symbol is `{}`, with {}",
            crate::base::names::demangle(symbol.name.as_bytes()),
            size(symbol.size)
        )
    }));

    let others =
        report.regions.iter().filter(|other| other.kind == region.kind && other.used + other.filler < other.length);
    let room: Vec<_> = others
        .map(|other| format!("{} has {} free", other.name, size(other.length - other.used - other.filler)))
        .collect();
    error.notes.push(match (room.is_empty(), region.kind) {
        (false, _) => format!("room elsewhere: {}", room.join(", ")),
        (true, Memory::Flash) => "no other flash region has room".to_owned(),
        (true, Memory::Ram) => "no other RAM region has room".to_owned(),
    });
    let culprit = sizes.iter().map(|owner| owner.1).find(|name| !name.starts_with('('));
    error.help = culprit.map(|name| format!("with --report=FILE, `cargo link why {name} FILE` shows what pulls it in"));
}
