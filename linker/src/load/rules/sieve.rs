//! Finds the few among many patterns that could match a name, by a few plain bytes that each of them needs.
//!
//! An Aho-Corasick automaton could take whole plain parts, but making one costs more than it saves.

use foldhash::HashMap;

use crate::base::glob;

/// Trying fewer patterns in turn is quicker than making a sieve.
pub(super) const MANY: usize = if cfg!(test) { 3 } else { 48 };
const LONGEST: usize = size_of::<u64>();

/// Up to `LONGEST` bytes that follow each other, and their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Clue(u64, u8);

/// Every run of so many bytes.
fn clues_in(text: &[u8], length: usize) -> impl Iterator<Item = Clue> {
    let mask = u64::MAX >> (8 * (LONGEST - length));
    let runs = text.iter().scan(0, move |run, &byte| {
        *run = (*run << 8 | u64::from(byte)) & mask;
        Some(Clue(*run, length as u8))
    });
    runs.skip(length - 1)
}

fn clues_of(pattern: &[u8]) -> impl Iterator<Item = Clue> {
    glob::plain_parts(pattern).flat_map(|part| clues_in(part, part.len().min(LONGEST)))
}

/// How often each clue occurs in some patterns.
pub(super) struct Census(HashMap<Clue, u32>);

impl Census {
    pub(super) fn of<'p>(patterns: impl Iterator<Item = &'p [u8]>) -> Self {
        let mut counts = HashMap::default();
        patterns.flat_map(clues_of).for_each(|clue| *counts.entry(clue).or_default() += 1);
        Self(counts)
    }

    /// The rarest clue of one of them, after how often it occurs.
    pub(super) fn rarest(&self, pattern: &[u8]) -> Option<(u32, Clue)> {
        clues_of(pattern).map(|clue| (self.0[&clue], clue)).min_by_key(|&(count, clue)| (count, !clue.1))
    }
}

/// Items that each stand for a pattern.
pub(super) struct Sieve<T> {
    by_clue: HashMap<Clue, Vec<T>>,
    /// Those whose patterns have no plain byte, and which every name meets.
    without_clue: Vec<T>,
    /// Whether any clue has each length.
    lengths: [bool; LONGEST + 1],
}

impl<T: Copy> Sieve<T> {
    pub(super) fn new() -> Self {
        Self { by_clue: HashMap::default(), without_clue: Vec::new(), lengths: Default::default() }
    }

    pub(super) fn add(&mut self, clue: Option<Clue>, item: T) {
        let Some(clue) = clue else { return self.without_clue.push(item) };
        self.lengths[usize::from(clue.1)] = true;
        self.by_clue.entry(clue).or_default().push(item);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_clue.is_empty() && self.without_clue.is_empty()
    }

    /// The items that could match one of these names. One comes once for each occurrence of its clue.
    pub(super) fn passing(&self, names: &[&[u8]]) -> Vec<T> {
        let lengths = (1..=LONGEST).filter(|&length| self.lengths[length]);
        let clues = lengths.flat_map(|length| names.iter().flat_map(move |name| clues_in(name, length)));
        clues.filter_map(|clue| self.by_clue.get(&clue)).flatten().chain(&self.without_clue).copied().collect()
    }
}
