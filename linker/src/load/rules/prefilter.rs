//! Finds the few among many patterns that could match a name.
//!
//! A *gram* is a run of up to eight literal bytes of a pattern, which every matching name must contain. Each pattern is
//! filed under its rarest gram, and a name is then tried only against the patterns filed under the grams that it has.
//! An Aho-Corasick automaton could use whole literal parts, but building one costs more than it saves.

use foldhash::HashMap;

use crate::base::glob;

/// The number of patterns from which a prefilter is faster than trying each in turn.
pub(super) const MANY: usize = if cfg!(test) { 3 } else { 48 };
const LONGEST: usize = size_of::<u64>();

/// Up to `LONGEST` consecutive bytes, and how many they are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gram(u64, u8);

/// Every run of so many bytes.
fn grams_in(text: &[u8], length: usize) -> impl Iterator<Item = Gram> {
    let mask = u64::MAX >> (8 * (LONGEST - length));
    let runs = text.iter().scan(0, move |run, &byte| {
        *run = (*run << 8 | u64::from(byte)) & mask;
        Some(Gram(*run, length as u8))
    });
    runs.skip(length - 1)
}

fn grams_of(pattern: &[u8]) -> impl Iterator<Item = Gram> {
    glob::plain_parts(pattern).flat_map(|part| grams_in(part, part.len().min(LONGEST)))
}

/// How often each gram occurs in a set of patterns.
pub(super) struct GramCounts(HashMap<Gram, u32>);

impl GramCounts {
    pub(super) fn of<'p>(patterns: impl Iterator<Item = &'p [u8]>) -> Self {
        let mut counts = HashMap::default();
        patterns.flat_map(grams_of).for_each(|gram| *counts.entry(gram).or_default() += 1);
        Self(counts)
    }

    /// The rarest gram of one of the patterns, with its count. Of equally rare ones, the longest is taken.
    pub(super) fn rarest(&self, pattern: &[u8]) -> Option<(u32, Gram)> {
        grams_of(pattern).map(|gram| (self.0[&gram], gram)).min_by_key(|&(count, gram)| (count, !gram.1))
    }
}

/// Items that each stand for a pattern.
pub(super) struct Prefilter<T> {
    by_gram: HashMap<Gram, Vec<T>>,
    /// The items whose patterns have no literal byte, and so could match any name.
    without_gram: Vec<T>,
    /// For each length, whether any gram has it.
    lengths: [bool; LONGEST + 1],
}

impl<T: Copy> Prefilter<T> {
    pub(super) fn new() -> Self {
        Self { by_gram: HashMap::default(), without_gram: Vec::new(), lengths: Default::default() }
    }

    pub(super) fn add(&mut self, gram: Option<Gram>, item: T) {
        let Some(gram) = gram else { return self.without_gram.push(item) };
        self.lengths[usize::from(gram.1)] = true;
        self.by_gram.entry(gram).or_default().push(item);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_gram.is_empty() && self.without_gram.is_empty()
    }

    /// The items that could match one of these names. An item is repeated for each occurrence of its gram.
    pub(super) fn passing(&self, names: &[&[u8]]) -> Vec<T> {
        let lengths = (1..=LONGEST).filter(|&length| self.lengths[length]);
        let grams = lengths.flat_map(|length| names.iter().flat_map(move |name| grams_in(name, length)));
        grams.filter_map(|gram| self.by_gram.get(&gram)).flatten().chain(&self.without_gram).copied().collect()
    }
}
