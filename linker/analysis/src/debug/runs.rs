//! Values for ranges of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// Each entry holds from its address up to the next entry's.
#[derive(Default)]
pub struct Runs<T>(BTreeMap<u64, Option<T>>);

impl<T: Copy> Runs<T> {
    /// Gives a range a value, in place of any that it had.
    pub fn set(&mut self, range: Range<u64>, value: T) {
        if !range.is_empty() {
            let after = self.at(range.end);
            self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
            self.0.extend([(range.start, Some(value)), (range.end, after)]);
        }
    }

    pub fn at(&self, address: u64) -> Option<T> {
        *self.0.range(..=address).next_back()?.1
    }

    pub fn next_change(&self, address: u64) -> u64 {
        self.0.range(address.saturating_add(1)..).next().map_or(u64::MAX, |(&start, _)| start)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::Runs;

    #[test]
    fn later_ranges_cover_earlier_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut runs, mut model) = (Runs::default(), [None; 40]);
        for value in 0..200 {
            let (start, end) = (random.usize(..40), random.usize(..40));
            runs.set(start as u64..end as u64, value);
            (start..end).for_each(|address| model[address] = Some(value));
            assert_eq!(std::array::from_fn(|address| runs.at(address as u64)), model);
        }
    }
}
