//! `cargo link diff`: what grew and what shrank between two images.

use std::cmp::Reverse;

use firmld_analysis::diff::{self, paired};
use firmld_analysis::report::{Cost, Report};

use super::document::{Cell, Document};

/// Compares two reports.
pub fn write(old: &Report, new: &Report, out: &mut Document) {
    let (before, after) = (Cost::of_image(old), Cost::of_image(new));
    let change = |old, new| if old == new { "unchanged".to_owned() } else { Cell::change(old, new).visible() };
    let summary = format!("flash {}, RAM {}", change(before.flash, after.flash), change(before.ram, after.ram));
    out.title(Cell::name(&new.image.to_string_lossy()), &summary);
    regions([old, new], out);
    owners([old, new], out);
    symbols([old, new], out);
    let mut caveats = old.caveats.clone();
    caveats.extend(new.caveats.iter().filter(|caveat| !old.caveats.contains(caveat)).cloned());
    if old.caveats.is_empty() != new.caveats.is_empty() {
        caveats.push("Only one side is an ELF, so regions and owners may differ where the bytes do not.".to_owned());
    }
    out.remarks(super::CAVEATS, &caveats);
}

fn presence<T>(pair: &[Option<T>; 2]) -> &'static str {
    match pair {
        [None, _] => "new",
        [_, None] => "gone",
        _ => "",
    }
}

fn regions(reports: [&Report; 2], out: &mut Document) {
    let mut pairs = paired(reports.map(|report| report.regions.iter().map(|region| (region.name.clone(), region))));
    pairs.retain(|(_, pair)| pair.iter().flatten().any(|region| region.used != 0));
    let rows = pairs.iter().map(|(name, pair)| {
        let [old, new] = pair.map(|region| region.map_or(0, |region| region.used));
        let length = pair[1].filter(|region| !region.implied).map(|region| region.length);
        let full = length.map_or_else(Cell::default, |length| Cell::percent(new, length));
        [Cell::name(name), Cell::number(old), Cell::number(new), Cell::change(old, new), full]
    });
    out.table("Regions", ["Region", "Old", "New", "Change", "Full"], rows);
}

fn owners(reports: [&Report; 2], out: &mut Document) {
    let pairs = paired(reports.map(|report| report.owners.iter().map(|owner| (owner.name.clone(), owner))));
    let mut rows = Vec::new();
    for (name, pair) in pairs {
        let [old, new] = pair.map(|owner| owner.map_or((0, 0), |owner| (owner.flash, owner.ram)));
        let remark = match pair.map(|owner| owner?.version.as_ref()) {
            [Some(old), Some(new)] if old != new => format!("{old} → {new}"),
            _ if old == new => continue,
            _ => presence(&pair).to_owned(),
        };
        let row = [Cell::name(&name), Cell::change(old.0, new.0), Cell::change(old.1, new.1), Cell::faint(remark)];
        rows.push((old.0.abs_diff(new.0).saturating_add(old.1.abs_diff(new.1)), row));
    }
    rows.sort_by_key(|row| Reverse(row.0));
    out.ranking("Owners", ["Owner", "Flash", "RAM", ""], rows.into_iter().map(|row| row.1));
}

fn symbols(reports: [&Report; 2], out: &mut Document) {
    let pairs = diff::symbols(reports);
    let rows = pairs.iter().map(|(name, pair)| {
        let [old, new] = pair.map(Option::unwrap_or_default);
        [Cell::change(old, new), Cell::number(old), Cell::number(new), Cell::faint(presence(pair)), Cell::name(name)]
    });
    out.ranking("Symbols", ["Change", "Old", "New", "", "Symbol"], rows);
}
