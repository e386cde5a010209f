//! A set of taken addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// The taken ranges, as the end for each start.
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

    /// The free parts of a range in which any taken one starts whole.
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
