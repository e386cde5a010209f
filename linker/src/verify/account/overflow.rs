//! Says what fills a region that overflows, and where there is room.

use std::cell::LazyCell;
use std::cmp::Reverse;

use firmld_analysis::commands::Commands;
use firmld_analysis::dominators::Dominators;
use firmld_analysis::names::grouped;
use firmld_analysis::{cuts, instances};

use super::{Index, Memory, Report, report};
use crate::base::diagnostic::{Cause, Diagnostic, Failure};
use crate::base::names::size;
use crate::layout::Layout;

const OWNERS_SHOWN: usize = 4;

/// Adds the account to each overflow among the errors. `optimized` has each region's use under `--optimize-size`.
pub(crate) fn explain_overflow(layout: &Layout, optimized: &[u64], mut failure: Failure) -> Failure {
    let account = LazyCell::new(|| {
        let mut report = report(layout);
        note_optimized(&mut report, optimized);
        instances::mark_namesakes(&mut report);
        report
    });
    for error in &mut failure.0 {
        if let Some(Cause::Overflow(region)) = error.cause {
            say_what_fills(&account, region.index() as Index, error);
            say_what_to_cut(
                &account,
                region.index(),
                &Commands::of_link(layout.program.options.report.as_deref()),
                error,
            );
        }
    }
    failure
}

/// Records what `--optimize-size` would make of each region that overflows.
pub(crate) fn note_optimized(report: &mut Report, optimized: &[u64]) {
    for (region, &used) in report.regions.iter_mut().zip(optimized).filter(|found| found.0.excess() != 0) {
        region.used_if_optimized = Some(used);
    }
}

fn say_what_fills(report: &Report, index: Index, error: &mut Diagnostic) {
    let region = &report.regions[index as usize];
    let lies_in_it = |section: Index| {
        let section = &report.sections[section as usize];
        section.region == Some(index) || section.load_region == Some(index)
    };
    let mut sizes: Vec<_> = report.owners.iter().map(|owner| (0, &owner.name)).collect();
    report
        .parts
        .iter()
        .filter(|part| lies_in_it(part.section))
        .for_each(|part| sizes[part.owner as usize].0 += part.size);
    let unowned = "(padding and reserved room)".to_owned();
    sizes.push((region.used.saturating_sub(sizes.iter().map(|owner| owner.0).sum()), &unowned));
    sizes.sort_by_key(|owner| Reverse(owner.0));
    let largest = sizes
        .iter()
        .take(OWNERS_SHOWN)
        .filter(|owner| owner.0 != 0)
        .map(|(bytes, name)| format!("{name} {}", size(*bytes)));
    error.notes.push(format!("largest: {}", largest.collect::<Vec<_>>().join(", ")));

    let others = report.regions.iter().filter(|other| other.kind == region.kind && other.free() != 0);
    let room: Vec<_> = others.map(|other| format!("{} has {} free", other.name, size(other.free()))).collect();
    error.notes.push(match (room.is_empty(), region.kind) {
        (false, _) => format!("room elsewhere: {}", room.join(", ")),
        (true, Memory::Flash) => "no other flash region has room".to_owned(),
        (true, Memory::Ram) => "no other RAM region has room".to_owned(),
    });
}

fn say_what_to_cut(report: &Report, index: usize, commands: &Commands, error: &mut Diagnostic) {
    let region = &report.regions[index];
    let removals = cuts::removals(report, &Dominators::of(report), region.kind);
    for (symbol, freed) in &removals {
        error.notes.push(format!("without `{}`, {} bytes would go", symbol.shown(), grouped(*freed)));
    }
    for (passenger, flash) in if region.kind == Memory::Flash { cuts::passengers(report) } else { Vec::new() } {
        error.notes.push(format!("{} bytes are for {}: {}", grouped(flash), passenger.name, passenger.remedy));
    }
    error.notes.extend(region.verdict_on_optimizing());
    error.help = Some(match removals.first() {
        Some((symbol, _)) => format!("{} shows what pulls it in", commands.spell(&["why", &symbol.shown()])),
        None => format!("{} shows what fills it", commands.spell(&["report"])),
    });
}
