//! A report's parts as people know them: by name, and by what they cost.

use std::iter::Sum;

use firmld_linker::account::{Index, Memory, Report, Symbol};
use firmld_linker::names::{demangle, grouped};

use super::document::Cell;

/// Bytes in each kind of memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// In flash.
    pub flash: u64,
    /// In RAM.
    pub ram: u64,
}

impl Cost {
    /// What the whole image takes.
    pub fn of_image(report: &Report) -> Self {
        report.owners.iter().map(|owner| Self { flash: owner.flash, ram: owner.ram }).sum()
    }

    /// What so many bytes of a part take. Initialised data costs twice.
    pub fn of(report: &Report, part: Index, size: u64) -> Self {
        let section = &report.sections[report.parts[part as usize].section as usize];
        let regions = [section.region, section.load_region].into_iter().flatten();
        let cost_in = |region: Index| match report.regions[region as usize].kind {
            Memory::Flash => Self { flash: size, ram: 0 },
            Memory::Ram => Self { flash: 0, ram: size },
        };
        regions.map(cost_in).sum()
    }

    /// Both kinds together.
    pub fn total(self) -> u64 {
        self.flash.saturating_add(self.ram)
    }

    /// In words.
    pub fn describe(self) -> String {
        match (grouped(self.flash), grouped(self.ram)) {
            (flash, _) if self.ram == 0 => format!("{flash} bytes of flash"),
            (_, ram) if self.flash == 0 => format!("{ram} bytes of RAM"),
            (flash, ram) => format!("{flash} bytes of flash and {ram} of RAM"),
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            flash: sum.flash.saturating_add(cost.flash),
            ram: sum.ram.saturating_add(cost.ram),
        })
    }
}

/// The symbols without their aliases, by part and address. Of equals the last counts, as globals come last.
pub fn distinct_symbols(report: &Report) -> Vec<&Symbol> {
    let mut symbols: Vec<_> = report.symbols.iter().rev().collect();
    symbols.sort_by_key(|symbol| (symbol.part, symbol.address, !symbol.size));
    symbols.dedup_by_key(|symbol| (symbol.part, symbol.address));
    symbols
}

/// A symbol's name as its source spells it.
pub fn shown(symbol: &Symbol) -> String {
    demangle(symbol.name.as_bytes())
}

/// A part's owner, marked if it is a guess.
pub fn owner(report: &Report, part: Index) -> Cell {
    let part = &report.parts[part as usize];
    let mark = if part.approximate { "~" } else { "" };
    Cell::name(&format!("{mark}{}", report.owners[part.owner as usize].name))
}
