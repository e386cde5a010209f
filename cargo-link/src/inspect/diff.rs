//! `cargo link diff`: what grew and what shrank between two images.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firmld_linker::account::Report;
use firmld_linker::account::owners::is_made_up;
use firmld_linker::names::{demangle, unnumbered};

use super::document::{Cell, Document};
use super::parts::{self, Cost};

/// What compilers append to the name of a copy or a piece of a function.
const SUFFIXES: [&str; 7] = ["constprop", "isra", "part", "cold", "lto_priv", "localalias", "specialized"];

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

/// Pairs the old and the new item of each name.
fn paired<T>(sides: [impl Iterator<Item = (String, T)>; 2]) -> Vec<(String, [Option<T>; 2])> {
    let mut pairs = BTreeMap::<_, [Option<T>; 2]>::new();
    for (side, items) in sides.into_iter().enumerate() {
        items.for_each(|(name, item)| pairs.entry(name).or_default()[side] = Some(item));
    }
    pairs.into_iter().collect()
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
    let mut pairs = paired(reports.map(|report| sizes_by_name(report).into_iter()));
    let sizes = |pair: &[Option<u64>; 2]| pair.map(Option::unwrap_or_default);
    pairs.retain(|(_, pair)| sizes(pair)[0] != sizes(pair)[1]);
    pairs.sort_by_key(|(_, pair)| Reverse(sizes(pair)[0].abs_diff(sizes(pair)[1])));
    let rows = pairs.iter().map(|(name, pair)| {
        let [old, new] = sizes(pair);
        [Cell::change(old, new), Cell::number(old), Cell::number(new), Cell::faint(presence(pair)), Cell::name(name)]
    });
    out.ranking("Symbols", ["Change", "Old", "New", "", "Symbol"], rows);
}

/// Copies of a function count together, and so does all that an owner has without a name.
fn sizes_by_name(report: &Report) -> BTreeMap<String, u64> {
    let (mut sizes, mut is_named) = (BTreeMap::<_, u64>::new(), vec![false; report.parts.len()]);
    let mut add = |name, size| {
        let sum = sizes.entry(name).or_default();
        *sum = sum.saturating_add(size);
    };
    for symbol in parts::distinct_symbols(report) {
        if let Some(name) = lasting_name(&symbol.name) {
            is_named[symbol.part as usize] = true;
            add(name, symbol.size);
        }
    }
    for (part, _) in report.parts.iter().zip(is_named).filter(|part| !part.1) {
        add(format!("unnamed, of {}", report.owners[part.owner as usize].name), part.size);
    }
    sizes
}

/// A symbol's name without what changes from build to build, unless nothing is left.
fn lasting_name(name: &str) -> Option<String> {
    (!is_made_up(name.as_bytes())).then(|| demangle(unnumbered(name.as_bytes(), &SUFFIXES)))
}

#[cfg(test)]
mod tests {
    use super::lasting_name;

    #[test]
    fn names_lose_their_hashes_and_numbers() {
        for (name, expected) in [
            ("_ZN4core3fmt5write17h0123456789abcdefE", Some("core::fmt::write")),
            ("_ZN4core3fmt5write17hfedcba9876543210E.llvm.1234", Some("core::fmt::write")),
            ("_RNvNtCsjdLPsjnm1sV_4core3fmt5write", Some("core::fmt::write")),
            ("_RNvNtCs1_4core3fmt5write.llvm.99.3", Some("core::fmt::write")),
            ("_ZL4stepi.part.0.constprop.2", Some("step(int)")),
            ("parse.isra.0.cold", Some("parse")),
            ("buffer.12", Some("buffer")),
            ("anon.0123456789abcdef.4.llvm.7", None),
        ] {
            assert_eq!(lasting_name(name).as_deref(), expected);
        }
    }
}
