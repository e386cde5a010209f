//! What to take out of an image, above all of one that does not fit.

use firmld_analysis::cuts;
use firmld_analysis::dominators::Dominators;
use firmld_analysis::names::grouped;
use firmld_analysis::report::{Memory, Report};

use super::cell::Cell;
use super::document::Document;

/// Says which regions overflow, and by how much.
pub fn overflows(report: &Report, out: &mut Document) {
    for (index, region) in report.regions.iter().filter(|region| region.excess() != 0).enumerate() {
        if index == 0 {
            out.heading("The image does not fit");
        }
        let [excess, used, length] = [region.excess(), region.used, region.length].map(grouped);
        let fact = Cell::alarming(format!(" is {excess} bytes too small: it needs {used} and has {length}."));
        out.line(&[Cell::name(&region.name), fact]);
        region.verdict_on_optimizing().into_iter().for_each(|verdict| out.line(&[Cell::text(verdict)]));
    }
}

/// The removals that would free most, and the costly library code. Where something overflows, only that memory counts.
pub fn write(report: &Report, out: &mut Document) {
    let overflows = |kind| report.regions.iter().any(|region| region.kind == kind && region.excess() != 0);
    let matters = |kind| overflows(kind) || !overflows(Memory::Flash) && !overflows(Memory::Ram);
    let (dominators, mut rows) = (Dominators::of(report), Vec::new());
    for (kind, name) in [(Memory::Flash, "flash"), (Memory::Ram, "RAM")].into_iter().filter(|kind| matters(kind.0)) {
        rows.extend(cuts::removals(report, &dominators, kind).into_iter().map(|(symbol, freed)| {
            [Cell::number(freed), Cell::text(name), Cell::owner(report, symbol.part), Cell::symbol(report, symbol)]
        }));
    }
    out.table("What to cut", ["Would go", "Of", "Owner", "Without"], rows.into_iter());
    let passengers = cuts::passengers(report).into_iter().filter(|_| matters(Memory::Flash));
    let rows =
        passengers.map(|(known, flash)| [Cell::number(flash), Cell::text(known.name), Cell::faint(known.remedy)]);
    out.table("Costly library code", ["Flash", "For", "To do without it"], rows);
}
