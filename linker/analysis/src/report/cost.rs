//! What parts of an image take of flash and of RAM.

use std::iter::Sum;

use super::{Index, Memory, Report};
use crate::names::grouped;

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

    /// One of the two.
    pub fn of_kind(self, memory: Memory) -> u64 {
        match memory {
            Memory::Flash => self.flash,
            Memory::Ram => self.ram,
        }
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
