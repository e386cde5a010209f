//! The tables of `report --by source`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firmld_analysis::report::{Cost, Report, SourceUse};

use super::cell::Cell;
use super::document::Document;
use super::{Subject, overview};

/// So many steps of a path tell a file from the others of its owner.
const STEPS_SHOWN: usize = 3;

/// Writes the whole account.
pub fn write(subject: &Subject, out: &mut Document) {
    overview::title(&subject.report, out);
    tables(subject, out);
    overview::caveats(&subject.report, out);
}

pub fn tables(Subject { report, source_caveat, .. }: &Subject, out: &mut Document) {
    let (whole, owners) = (Cost::of_image(report).flash, totals(report, |source| &source.owner));
    let rows = owners.iter().map(|&(owner, flash)| {
        [Cell::name(owner), Cell::number(flash), Cell::percent(flash, whole), Cell::bar(flash, owners[0].1)]
    });
    out.ranking("Flash by crate or library", ["Owner", "Flash", "Share", ""], rows);

    let mut files = totals(report, |source| (&source.owner, &source.file));
    files.retain(|((_, file), _)| !file.is_empty());
    let rows = files.iter().map(|&((owner, file), flash)| [Cell::number(flash), Cell::name(owner), short_path(file)]);
    out.ranking("Flash by file", ["Flash", "Owner", "File"], rows);

    let rows = report.sources.iter().map(|SourceUse { owner, file, function, flash }| {
        [Cell::number(*flash), Cell::name(owner), short_path(file), Cell::name(function)]
    });
    out.ranking("Flash by function", ["Flash", "Owner", "File", "Function or variable"], rows);

    let rows = (report.generics.iter())
        .map(|generic| [Cell::number(generic.flash), Cell::number(generic.copies), Cell::name(&generic.name)]);
    out.ranking("Generics", ["Flash", "Copies", "Function"], rows);
    out.remarks("Billed by symbol instead", source_caveat.as_slice());
}

fn totals<'a, K: Ord>(report: &'a Report, key: impl Fn(&'a SourceUse) -> K) -> Vec<(K, u64)> {
    let mut totals = BTreeMap::<K, u64>::new();
    for source in &report.sources {
        let total = totals.entry(key(source)).or_default();
        *total = total.saturating_add(source.flash);
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|total| Reverse(total.1));
    totals
}

fn short_path(path: &str) -> Cell {
    let start = path.rmatch_indices(['/', '\\']).nth(STEPS_SHOWN - 1).map_or(0, |separator| separator.0 + 1);
    Cell::name(&path[start..])
}
