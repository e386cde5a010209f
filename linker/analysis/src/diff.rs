//! What grew and what shrank between two images.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::names::{demangle, unnumbered};
use crate::report::Report;
use crate::report::owners::is_made_up;

/// What compilers append to the name of a copy or a piece of a function.
const SUFFIXES: [&str; 7] = ["constprop", "isra", "part", "cold", "lto_priv", "localalias", "specialized"];

/// Pairs the old and the new item of each name.
pub fn paired<T>(sides: [impl Iterator<Item = (String, T)>; 2]) -> Vec<(String, [Option<T>; 2])> {
    let mut pairs = BTreeMap::<_, [Option<T>; 2]>::new();
    for (side, items) in sides.into_iter().enumerate() {
        items.for_each(|(name, item)| pairs.entry(name).or_default()[side] = Some(item));
    }
    pairs.into_iter().collect()
}

/// The old and the new size of each symbol that changed, the largest change first.
pub fn symbols(reports: [&Report; 2]) -> Vec<(String, [Option<u64>; 2])> {
    let mut pairs = paired(reports.map(|report| sizes_by_name(report).into_iter()));
    let change = |[old, new]: [Option<u64>; 2]| old.unwrap_or(0).abs_diff(new.unwrap_or(0));
    pairs.retain(|(_, pair)| change(*pair) != 0);
    pairs.sort_by_key(|(_, pair)| Reverse(change(*pair)));
    pairs
}

/// Copies of a function count together, and so does all that an owner has without a name.
fn sizes_by_name(report: &Report) -> BTreeMap<String, u64> {
    let (mut sizes, mut is_named) = (BTreeMap::<_, u64>::new(), vec![false; report.parts.len()]);
    let mut add = |name, size| {
        let sum = sizes.entry(name).or_default();
        *sum = sum.saturating_add(size);
    };
    for symbol in report.distinct_symbols() {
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
