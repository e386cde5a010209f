//! A bitmap that counts the set bits, or *marks*, before any position in constant time. A binary search of a sorted
//! list would give the same answer, but with a chain of cache misses.

/// How many positions one mask covers.
pub(crate) const BLOCK: usize = u64::BITS as usize;

/// A bit for each position.
#[derive(Default)]
pub(crate) struct Ranks {
    blocks: Vec<Block>,
    count: u32,
}

#[derive(Clone, Copy)]
struct Block {
    marks: u64,
    /// How many marks lie before it.
    before: u32,
}

impl Ranks {
    /// Room for so many positions, which are yet to be added.
    pub(crate) fn with_capacity(positions: usize) -> Self {
        Self { blocks: Vec::with_capacity(positions.div_ceil(BLOCK)), count: 0 }
    }

    /// The positions up to at least `last`, with these marked.
    pub(crate) fn of(last: usize, marks: impl Iterator<Item = usize>) -> Self {
        let mut masks = vec![0; last / BLOCK + 1];
        marks.for_each(|mark| masks[mark / BLOCK] |= 1 << (mark % BLOCK));
        let mut ranks = Self::default();
        ranks.extend(&masks);
        ranks
    }

    /// Adds positions, with a mask of the marks of each `BLOCK`.
    pub(crate) fn extend(&mut self, masks: &[u64]) {
        let mut count = self.count;
        self.blocks.extend(masks.iter().map(|&marks| {
            let before = count;
            count += marks.count_ones();
            Block { marks, before }
        }));
        self.count = count;
    }

    /// The first position that has not been added.
    pub(crate) fn end(&self) -> usize {
        self.blocks.len() * BLOCK
    }

    /// How many marks lie before a position, and whether it has one.
    #[inline(always)]
    pub(crate) fn find(&self, position: u64) -> Option<(usize, bool)> {
        let Block { marks, before } = *self.blocks.get(usize::try_from(position / BLOCK as u64).ok()?)?;
        let bit = 1 << (position % BLOCK as u64);
        Some(((before + (marks & (bit - 1)).count_ones()) as usize, marks & bit != 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_agrees_with_a_search() {
        let marks = [0, 1, 63, 64, 130, 319];
        let ranks = Ranks::of(319, marks.into_iter());
        for position in 0..320 {
            let found = marks.binary_search(&position);
            assert_eq!(ranks.find(position as u64), Some((found.unwrap_or_else(|next| next), found.is_ok())));
        }
        assert_eq!(ranks.find(320), None);
    }
}
