//! Finds the few among many patterns that could match a name, by a plain part that each of them needs.

use aho_corasick::Input;
use aho_corasick::automaton::Automaton;
use aho_corasick::nfa::noncontiguous::NFA;
use foldhash::HashMap;

use super::glob;

/// Trying fewer patterns in turn is quicker than making a sieve.
pub(super) const MANY: usize = if cfg!(test) { 3 } else { 48 };

/// Items that each stand for a pattern.
pub(super) struct Sieve<T> {
    parts: NFA,
    /// The items that need each part.
    items: Vec<Vec<T>>,
}

/// How many of some patterns have each plain part.
pub(super) struct Census<'a>(HashMap<&'a [u8], u32>);

impl<'a> Census<'a> {
    pub fn of(patterns: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut counts = HashMap::default();
        patterns.flat_map(glob::plain_parts).for_each(|part| *counts.entry(part).or_default() += 1);
        Self(counts)
    }

    /// The part of one of them that the fewest share, after that number.
    pub fn rarest(&self, pattern: &'a [u8]) -> Option<(u32, &'a [u8])> {
        glob::plain_parts(pattern).map(|part| (self.0[part], part)).min_by_key(|&(count, part)| (count, !part.len()))
    }
}

impl<T: Copy> Sieve<T> {
    /// Takes each item with the part that it needs.
    #[inline(never)]
    pub fn new(needs: Vec<(&[u8], T)>) -> Self {
        let mut by_part: HashMap<_, Vec<T>> = HashMap::default();
        needs.into_iter().for_each(|(part, item)| by_part.entry(part).or_default().push(item));
        let (parts, items): (Vec<_>, _) = by_part.into_iter().unzip();
        let parts = NFA::builder().prefilter(false).dense_depth(0).build(parts);
        Self { parts: parts.expect("scripts are far below its limits"), items }
    }

    /// The items whose part is in any of these names, in no order.
    #[inline(never)]
    pub fn passing<'s>(&'s self, names: &[&[u8]]) -> impl Iterator<Item = T> + use<'s, T> {
        let search = |name| self.parts.try_find_overlapping_iter(Input::new(name)).expect("it is of the standard kind");
        let mut found: Vec<_> = names.iter().flat_map(search).map(|found| found.pattern()).collect();
        found.sort_unstable();
        found.dedup();
        found.into_iter().flat_map(|part| self.items[part].iter().copied())
    }
}
