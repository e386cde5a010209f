//! A set of taken addresses, and the holes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A smaller hole is not worth another page's erasure.
const SMALLEST_HOLE: u64 = 32;

/// How many holes are tried that are long enough, but perhaps not once their start is aligned.
const MOST_TRIES: usize = 32;

/// Taken address ranges, as a map from start to end.
#[derive(Default)]
pub(super) struct Taken(BTreeMap<u64, u64>);

impl Taken {
    pub(super) fn take(&mut self, start: u64, size: u64) {
        self.0.insert(start, start.saturating_add(size));
    }

    pub(super) fn is_free(&self, start: u64, size: u64) -> bool {
        self.0.range(..start.saturating_add(size)).next_back().is_none_or(|(_, &end)| end <= start)
    }

    /// The end of the last range.
    pub(super) fn end(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(_, &end)| end)
    }

    /// The free parts of a range. No taken range may start before it and reach into it.
    pub(super) fn gaps(&self, within: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut cursor, limit) = (within.start, within.end.max(within.start));
        let taken = self.0.range(cursor..limit).map(|(&start, &end)| (start, end)).chain([(limit, limit)]);
        taken.filter_map(move |(start, end)| {
            let gap = cursor..start;
            cursor = cursor.max(end);
            (!gap.is_empty()).then_some(gap)
        })
    }
}

/// The gaps that are worth filling.
pub(super) struct Holes {
    /// Nothing is put below this.
    pub(super) floor: u64,
    /// Each hole's start, by its end.
    starts: BTreeMap<u64, u64>,
    /// Each hole's usable length, which counts from `floor`, and its end.
    by_length: BTreeSet<(u64, u64)>,
}

impl Holes {
    pub(super) fn new(taken: &Taken, within: Range<u64>, floor: u64) -> Self {
        let mut holes = Self { floor, starts: BTreeMap::new(), by_length: BTreeSet::new() };
        taken.gaps(within).for_each(|gap| holes.add(gap));
        holes
    }

    /// An address in the smallest hole that holds so many bytes.
    pub(super) fn find(&self, size: u64, align: u64) -> Option<u64> {
        let fit =
            |&(length, end): &(u64, u64)| Some((end - length).next_multiple_of(align)).filter(|at| at + size <= end);
        let ample = self.by_length.range((size + align - 1, 0)..);
        self.by_length.range((size, 0)..).take(MOST_TRIES).chain(ample).find_map(fit)
    }

    /// Marks free bytes as used, and splits the hole that they start in, if any.
    pub(super) fn fill(&mut self, address: u64, size: u64) {
        if let Some((&end, &start)) = self.starts.range(address + 1..).next().filter(|hole| *hole.1 <= address) {
            self.starts.remove(&end);
            self.by_length.remove(&self.key(start..end));
            self.add(start..address);
            self.add(address + size..end);
        }
    }

    fn add(&mut self, gap: Range<u64>) {
        if gap.end.saturating_sub(gap.start) >= SMALLEST_HOLE {
            self.starts.insert(gap.end, gap.start);
            self.by_length.insert(self.key(gap));
        }
    }

    fn key(&self, gap: Range<u64>) -> (u64, u64) {
        (gap.end.saturating_sub(gap.start.max(self.floor)), gap.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_hole_is_filled_first_and_never_twice() {
        let mut taken = Taken::default();
        [(100, 10), (150, 10), (170, 10)].into_iter().for_each(|(start, size)| taken.take(start, size));
        // The gaps are 0..100, 110..150, 160..170 and 180..240.
        let mut holes = Holes::new(&taken, 0..240, 30);
        let mut put = |size, align| holes.find(size, align).inspect(|&address| holes.fill(address, size));
        assert_eq!(put(71, 1), None);
        assert_eq!(put(36, 16), Some(112));
        assert_eq!(put(8, 1), Some(180));
        assert_eq!(put(52, 4), Some(188));
        assert_eq!(put(8, 4), Some(32));
        assert_eq!(put(60, 1), Some(40));
        assert_eq!(put(2, 1), Some(30));
        assert_eq!(put(1, 1), None);
    }

    #[test]
    fn an_aligned_hole_is_found_behind_many_that_are_not() {
        let mut taken = Taken::default();
        (0..100).for_each(|index| taken.take(index * 64, 24));
        assert_eq!(Holes::new(&taken, 0..6400, 0).find(32, 64), None);
        assert_eq!(Holes::new(&taken, 0..6500, 0).find(32, 64), Some(6400));
    }
}
