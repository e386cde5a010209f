//! Finds a section's bytes in the earlier image, though its relocated words may differ.

use std::collections::BTreeSet;
use std::ops::Range;

use super::ranges::Taken;

/// How many bytes make up the key of an index entry.
const KEY: usize = size_of::<u64>();

/// The most addresses that one search returns for a pattern's fixed bytes, and again for its pointers. Without a limit,
/// a thousand sections that look alike would each be compared with a thousand addresses.
const MOST_CANDIDATES: usize = 256;

/// What a section's bytes would have been in the earlier image: fixed bytes, with relocated words between them.
pub(super) struct Pattern<'a> {
    pub bytes: &'a [u8],
    /// The offset of each relocated word, and the earlier address of its target.
    pub fields: Vec<(usize, Option<u32>)>,
    pub align: u64,
}

impl Pattern<'_> {
    /// The offsets of the bytes between its relocated words.
    fn fixed_runs(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.fields.iter().map(|field| field.0 + 4));
        let ends = self.fields.iter().map(|field| field.0).chain([self.bytes.len()]);
        starts.zip(ends).map(|(start, end)| start.min(end)..end)
    }

    /// Compares the pattern with the start of `old`, and returns how many of its pointers agree. Returns `None` if a
    /// fixed byte differs, or if it has pointers and nothing but zeros agrees, which would match almost anywhere.
    pub(super) fn rate(&self, old: &[u8]) -> Option<usize> {
        let (old, mut has_nonzero) = (old.get(..self.bytes.len())?, false);
        for fixed in self.fixed_runs() {
            let own = self.bytes.get(fixed.clone()).filter(|own| **own == old[fixed])?;
            has_nonzero |= own.iter().any(|&byte| byte != 0);
        }
        let is_held = |&&(offset, target): &&(usize, Option<u32>)| {
            target.is_some_and(|target| old[offset..].starts_with(&target.to_le_bytes()))
        };
        let pointers = self.fields.iter().filter(is_held).count();
        (has_nonzero || pointers != 0 || self.fields.is_empty()).then_some(pointers)
    }
}

/// Addresses, sorted by the bytes that start there.
pub(super) struct Index {
    /// Each key with its address.
    entries: Vec<(u64, u64)>,
    /// The entries that may still be unpaired. One is removed when a search finds that its address is taken.
    free: BTreeSet<u32>,
}

fn key(bytes: &[u8], filler: u8) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(filler)))
}

impl Index {
    pub(super) fn of<'b>(places: impl Iterator<Item = (u64, &'b [u8])>) -> Self {
        let mut entries: Vec<_> = places.map(|(address, bytes)| (key(bytes, 0), address)).collect();
        entries.sort_unstable();
        Self { free: (0..entries.len() as u32).collect(), entries }
    }

    fn starting_with(&self, bytes: &[u8]) -> Range<u32> {
        let [lowest, highest] = [0, u8::MAX].map(|filler| key(bytes, filler));
        let start = self.entries.partition_point(|entry| entry.0 < lowest);
        start as u32..self.entries.partition_point(|entry| entry.0 <= highest) as u32
    }

    /// The addresses at which a pattern may start. They are found by the piece of its fixed bytes that is rarest in the
    /// index, and by its pointers. The caller still has to compare each.
    pub(super) fn candidates(&mut self, pattern: &Pattern, taken: &Taken) -> Vec<u64> {
        let pieces = pattern.fixed_runs().flat_map(|run| run.clone().step_by(KEY).map(move |start| start..run.end));
        let found = pieces.filter_map(|piece| Some((piece.start, self.starting_with(pattern.bytes.get(piece)?))));
        let rarest = Vec::from_iter(found.min_by_key(|found| found.1.len()));
        let pointers = pattern.fields.iter().filter_map(|&(offset, target)| Some((offset, target?.to_le_bytes())));
        let mut pointers: Vec<_> = pointers.map(|(offset, bytes)| (offset, self.starting_with(&bytes))).collect();
        pointers.sort_by_key(|found| found.1.len());
        let (mut starts, mut stale) = (Vec::new(), Vec::new());
        for searches in [rarest, pointers] {
            let entries = searches
                .into_iter()
                .flat_map(|(offset, range)| self.free.range(range).map(move |&index| (offset, index)));
            let free = entries.filter_map(|(offset, index)| {
                let address = self.entries[index as usize].1;
                let is_free = taken.is_free(address, 1);
                if !is_free {
                    stale.push(index);
                }
                is_free.then(|| address.checked_sub(offset as u64))
            });
            starts.extend(free.take(MOST_CANDIDATES).flatten().filter(|start| start.is_multiple_of(pattern.align)));
        }
        for index in stale {
            self.free.remove(&index);
        }
        starts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_every_place_that_holds_a_pattern() {
        let old: Vec<u8> = (0..600u32).map(|at| [0, 1, 255][(at * at / 7 % 3) as usize]).collect();
        let mut index = Index::of((0..old.len()).map(|at| (at as u64, &old[at..])));
        for (start, size, words) in [(3, 1, &[][..]), (590, 10, &[]), (40, 30, &[0, 14]), (8, 4, &[0]), (0, 9, &[5])] {
            let word = |offset: usize| u32::from_le_bytes(*old[start + offset..].first_chunk().unwrap());
            let fields = words.iter().map(|&offset| (offset, Some(word(offset)))).collect();
            let pattern = Pattern { bytes: &old[start..start + size], fields, align: 1 };
            let holds = |&at: &u64| pattern.rate(&old[at as usize..]).is_some();
            let mut found: Vec<_> = index.candidates(&pattern, &Taken::default()).into_iter().filter(holds).collect();
            found.sort_unstable();
            found.dedup();
            assert!(found.contains(&(start as u64)));
            assert_eq!(found, (0..old.len() as u64).filter(holds).collect::<Vec<_>>());
        }
    }

    #[test]
    fn places_that_are_taken_make_way_for_others() {
        let old = b"the same".repeat(4 * MOST_CANDIDATES);
        let mut index = Index::of((0..old.len()).map(|at| (at as u64, &old[at..])));
        let (pattern, mut taken) = (Pattern { bytes: b"the same", fields: Vec::new(), align: 1 }, Taken::default());
        for address in (0..old.len() as u64).step_by(8) {
            let found = index.candidates(&pattern, &taken);
            assert!(found[0] == address && found.len() <= MOST_CANDIDATES);
            taken.take(address, 8);
        }
    }
}
