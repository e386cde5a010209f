//! The tables of `diff`.

use firmld_analysis::diff::{Change, Comparison};

use super::cell::Cell;
use super::document::Document;

/// Writes the comparison of one executable.
pub fn write(comparison: &Comparison, out: &mut Document) {
    out.title(Cell::name(&comparison.image), &summary(comparison));
    tables(comparison, out);
    out.remarks(super::CAVEATS, &comparison.caveats);
}

pub fn summary(Comparison { flash, ram, .. }: &Comparison) -> String {
    let words = |change: &Change| if change.size() == 0 { "unchanged".to_owned() } else { step(change).visible() };
    let presence = Some(presence(flash)).filter(|word| !word.is_empty()).map(|word| format!("{word}, "));
    format!("{}flash {}, RAM {}", presence.unwrap_or_default(), words(flash), words(ram))
}

pub fn tables(Comparison { regions, owners, symbols, .. }: &Comparison, out: &mut Document) {
    let rows = regions.iter().map(|region| {
        let [old, new] = region.used.sides();
        let full = region.length.map_or_else(Cell::default, |length| Cell::percent(new, length));
        [Cell::name(&region.name), Cell::number(old), Cell::number(new), step(&region.used), full]
    });
    out.table("Regions", ["Region", "Old", "New", "Change", "Full"], rows);

    let rows = owners.iter().map(|owner| {
        let upgrade = owner.versions.as_ref().map(|[old, new]| format!("{old} → {new}"));
        let remark = upgrade.unwrap_or_else(|| presence(&owner.flash).to_owned());
        [Cell::name(&owner.name), step(&owner.flash), step(&owner.ram), Cell::faint(remark)]
    });
    out.ranking("Owners", ["Owner", "Flash", "RAM", ""], rows);

    let rows = symbols.iter().map(|symbol| {
        let [old, new] = symbol.size.sides().map(Cell::number);
        [step(&symbol.size), old, new, Cell::faint(presence(&symbol.size)), Cell::name(&symbol.name)]
    });
    out.ranking("Symbols", ["Change", "Old", "New", "", "Symbol"], rows);
}

fn step(change: &Change) -> Cell {
    let [old, new] = change.sides();
    Cell::change(old, new)
}

fn presence(change: &Change) -> &'static str {
    match change {
        Change { old: None, .. } => "new",
        Change { new: None, .. } => "gone",
        _ => "",
    }
}
