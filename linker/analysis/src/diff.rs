//! What grew and what shrank between two images.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::names::{demangle, grouped, unnumbered};
use crate::report::owners::is_made_up;
use crate::report::{Cost, Report};

/// What compilers append to the name of a copy or a piece of a function.
const SUFFIXES: [&str; 7] = ["constprop", "isra", "part", "cold", "lto_priv", "localalias", "specialized"];

/// What `diff --format json` writes. `docs/reports.md` describes the format.
#[derive(Serialize)]
pub struct Comparisons<'a> {
    version: u32,
    images: &'a [Comparison],
}

impl<'a> Comparisons<'a> {
    /// The document for these executables.
    pub fn new(images: &'a [Comparison]) -> Self {
        Self { version: 1, images }
    }
}

/// A number of bytes before and after. What one side lacks has none there.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    /// Before.
    pub old: Option<u64>,
    /// After.
    pub new: Option<u64>,
}

impl Change {
    fn of<T>(pair: [Option<T>; 2], bytes: impl Fn(T) -> u64) -> Self {
        let [old, new] = pair.map(|side| side.map(&bytes));
        Self { old, new }
    }

    /// The old and the new number.
    pub fn sides(self) -> [u64; 2] {
        [self.old, self.new].map(Option::unwrap_or_default)
    }

    /// How far apart they are.
    pub fn size(self) -> u64 {
        let [old, new] = self.sides();
        old.abs_diff(new)
    }
}

/// Two versions of one executable.
#[derive(Serialize)]
pub struct Comparison {
    /// Its path.
    pub image: String,
    /// All its flash.
    pub flash: Change,
    /// All its RAM.
    pub ram: Change,
    /// The regions that either side uses.
    pub regions: Vec<RegionChange>,
    /// The owners that changed, the largest change first.
    pub owners: Vec<OwnerChange>,
    /// The symbols that changed, likewise.
    pub symbols: Vec<SymbolChange>,
    /// What the comparison cannot tell.
    pub caveats: Vec<String>,
}

/// A region on both sides.
#[derive(Serialize)]
pub struct RegionChange {
    /// Its name.
    pub name: String,
    /// The bytes taken.
    pub used: Change,
    /// Its new length, if that is known.
    pub length: Option<u64>,
}

/// An owner on both sides.
#[derive(Serialize)]
pub struct OwnerChange {
    /// Its name.
    pub name: String,
    /// Its flash.
    pub flash: Change,
    /// Its RAM.
    pub ram: Change,
    /// Its old and its new version, if they differ.
    pub versions: Option<[String; 2]>,
}

/// The symbols of one name on both sides.
#[derive(Serialize)]
pub struct SymbolChange {
    /// The name.
    pub name: String,
    /// Their size.
    pub size: Change,
}

impl Comparison {
    /// Compares the old and the new report. An executable that was added or removed has only one.
    pub fn of(sides: [Option<&Report>; 2]) -> Self {
        let (empty, costs) = (Report::default(), sides.map(|side| side.map(Cost::of_image)));
        let reports @ [old, new] = sides.map(|side| side.unwrap_or(&empty));
        let mut caveats = old.caveats.clone();
        caveats.extend(new.caveats.iter().filter(|caveat| !old.caveats.contains(caveat)).cloned());
        if old.caveats.is_empty() != new.caveats.is_empty() {
            caveats
                .push("Only one side is an ELF, so regions and owners may differ where the bytes do not.".to_owned());
        }
        Self {
            image: sides[1].unwrap_or(old).image.to_string_lossy().into_owned(),
            flash: Change::of(costs, |cost| cost.flash),
            ram: Change::of(costs, |cost| cost.ram),
            regions: regions(reports),
            owners: owners(reports),
            symbols: symbols(reports),
            caveats,
        }
    }

    /// A sentence for each kind of memory that grew by more than `limit`. A new executable has nothing to grow from.
    pub fn growth_beyond(&self, limit: u64) -> impl Iterator<Item = String> {
        [("flash", self.flash), ("RAM", self.ram)].into_iter().filter_map(move |(memory, change)| {
            let growth = change.new?.checked_sub(change.old?).filter(|&growth| growth > limit)?;
            Some(format!("{}: {memory} grew by {} bytes, and may by {}", self.image, grouped(growth), grouped(limit)))
        })
    }
}

/// Pairs the old and the new item of each name.
fn paired<T>(sides: [impl Iterator<Item = (String, T)>; 2]) -> impl Iterator<Item = (String, [Option<T>; 2])> {
    let mut pairs = BTreeMap::<_, [Option<T>; 2]>::new();
    for (side, items) in sides.into_iter().enumerate() {
        items.for_each(|(name, item)| pairs.entry(name).or_default()[side] = Some(item));
    }
    pairs.into_iter()
}

fn regions(reports: [&Report; 2]) -> Vec<RegionChange> {
    let pairs = paired(reports.map(|report| report.regions.iter().map(|region| (region.name.clone(), region))));
    let changes = pairs.map(|(name, pair)| {
        let length = pair[1].filter(|region| !region.implied).map(|region| region.length);
        RegionChange { name, used: Change::of(pair, |region| region.used), length }
    });
    changes.filter(|region| region.used.sides() != [0, 0]).collect()
}

fn owners(reports: [&Report; 2]) -> Vec<OwnerChange> {
    let pairs = paired(reports.map(|report| report.owners.iter().map(|owner| (owner.name.clone(), owner))));
    let changes = pairs.map(|(name, pair)| {
        let versions = match pair.map(|owner| owner?.version.clone()) {
            [Some(old), Some(new)] if old != new => Some([old, new]),
            _ => None,
        };
        let (flash, ram) = (Change::of(pair, |owner| owner.flash), Change::of(pair, |owner| owner.ram));
        OwnerChange { name, flash, ram, versions }
    });
    let size = |owner: &OwnerChange| owner.flash.size().saturating_add(owner.ram.size());
    let mut changes: Vec<_> = changes.filter(|owner| size(owner) != 0 || owner.versions.is_some()).collect();
    changes.sort_by_key(|owner| Reverse(size(owner)));
    changes
}

fn symbols(reports: [&Report; 2]) -> Vec<SymbolChange> {
    // A side without debug information cannot tell instances apart, and then neither does the other.
    let by_instance = reports.iter().all(|report| report.symbols.iter().any(|symbol| !symbol.instance.is_empty()));
    let pairs = paired(reports.map(|report| sizes_by_name(report, by_instance).into_iter()));
    let changes = pairs.map(|(name, [old, new])| SymbolChange { name, size: Change { old, new } });
    let mut changes: Vec<_> = changes.filter(|symbol| symbol.size.size() != 0).collect();
    changes.sort_by_key(|symbol| Reverse(symbol.size.size()));
    changes
}

/// Copies of a function count together, and so does all that an owner has without a name.
fn sizes_by_name(report: &Report, by_instance: bool) -> BTreeMap<String, u64> {
    let (mut sizes, mut is_named) = (BTreeMap::<_, u64>::new(), vec![false; report.parts.len()]);
    let mut add = |name, size| {
        let sum = sizes.entry(name).or_default();
        *sum = sum.saturating_add(size);
    };
    for symbol in report.distinct_symbols() {
        let instance = Some(symbol.instance.clone()).filter(|name| by_instance && !name.is_empty());
        if let Some(name) = instance.or_else(|| lasting_name(&symbol.name)) {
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
