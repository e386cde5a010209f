//! Finds a section's bytes in the earlier image, though its relocated words may differ.

use std::ops::Range;

/// How many bytes an entry of the index stands for.
const KEY: usize = size_of::<u64>();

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

    /// How many of its pointers these bytes hold, if they start with all its other bytes.
    pub fn rate(&self, old: &[u8]) -> Option<usize> {
        let (old, mut is_telling) = (old.get(..self.bytes.len())?, false);
        for fixed in self.fixed_runs() {
            let own = self.bytes.get(fixed.clone()).filter(|own| **own == old[fixed])?;
            is_telling |= own.iter().any(|&byte| byte != 0);
        }
        let is_held = |&&(offset, target): &&(usize, Option<u32>)| {
            target.is_some_and(|target| old[offset..].starts_with(&target.to_le_bytes()))
        };
        let pointers = self.fields.iter().filter(is_held).count();
        (is_telling || pointers != 0 || self.fields.is_empty()).then_some(pointers)
    }
}

/// Addresses, sorted by the bytes that start there.
pub(super) struct Index(Vec<(u64, u64)>);

fn key(bytes: &[u8], filler: u8) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(filler)))
}

impl Index {
    pub fn of<'b>(places: impl Iterator<Item = (u64, &'b [u8])>) -> Self {
        let mut entries: Vec<_> = places.map(|(address, bytes)| (key(bytes, 0), address)).collect();
        entries.sort_unstable();
        Self(entries)
    }

    fn starting_with(&self, bytes: &[u8]) -> &[(u64, u64)] {
        let [lowest, highest] = [0, u8::MAX].map(|filler| key(bytes, filler));
        &self.0[self.0.partition_point(|entry| entry.0 < lowest)..self.0.partition_point(|entry| entry.0 <= highest)]
    }

    /// The addresses at which a pattern would have the rarest of its plain bytes.
    pub fn candidates(&self, pattern: &Pattern) -> impl Iterator<Item = u64> {
        let pieces = pattern.fixed_runs().flat_map(|run| run.clone().step_by(KEY).map(move |start| start..run.end));
        let found = pieces.filter_map(|piece| Some((piece.start, self.starting_with(pattern.bytes.get(piece)?))));
        let (offset, entries) = found.min_by_key(|found| found.1.len()).unwrap_or((0, &self.0));
        let starts = entries.iter().filter_map(move |entry| entry.1.checked_sub(offset as u64));
        starts.filter(|start| start.is_multiple_of(pattern.align))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_offers_every_place_that_holds_a_pattern() {
        let old: Vec<u8> = (0..600u32).map(|at| [0, 1, 255][(at * at / 7 % 3) as usize]).collect();
        let index = Index::of((0..old.len()).map(|at| (at as u64, &old[at..])));
        for (start, size, words) in [(3, 1, &[][..]), (590, 10, &[]), (40, 30, &[0, 14]), (8, 4, &[0]), (0, 9, &[5])] {
            let word = |offset: usize| u32::from_le_bytes(*old[start + offset..].first_chunk().unwrap());
            let fields = words.iter().map(|&offset| (offset, Some(word(offset)))).collect();
            let pattern = Pattern { bytes: &old[start..start + size], fields, align: 1 };
            let holds = |&at: &u64| pattern.rate(&old[at as usize..]).is_some();
            let mut found: Vec<_> = index.candidates(&pattern).filter(holds).collect();
            found.sort_unstable();
            assert!(found.contains(&(start as u64)));
            assert_eq!(found, (0..old.len() as u64).filter(holds).collect::<Vec<_>>());
        }
    }
}
