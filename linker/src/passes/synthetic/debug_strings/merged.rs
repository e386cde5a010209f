//! Keeps the first copy of each string, and translates the inputs' offsets to the output's.
//!
//! A large link has very many such relocations, so a translation takes constant time. A bitmap marks the last byte of
//! each input string. Counting the bits before a position gives the string's number, which indexes a table of how far
//! each string has moved.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::scan::{Piece, Scan};
use crate::base::digest::Digest;
use crate::base::ids::{OutputId, SectionId};
use crate::base::ranks::{BLOCK, Ranks};
use crate::model::input::{InputSection, zeros};

/// The most strings for which a hash table is sized in advance. It grows if there are more.
const MOST_EXPECTED: usize = 57_000;

/// The merged strings. Each byte of the inputs has a position, as if they lay one after another.
#[derive(Default)]
pub(crate) struct DebugStrings<'a> {
    /// Each output section's contents, as runs of the inputs' bytes.
    pub outputs: HashMap<OutputId, Vec<Cow<'a, [u8]>>>,
    /// The position of each input's first byte, and how many of its bytes are kept.
    inputs: HashMap<SectionId, (u32, u32)>,
    /// The bytes that end a string.
    ends: Ranks,
    /// For each string, its new offset less its position.
    shifts: Vec<u32>,
}

/// The distinct strings of one output section.
pub(super) struct Table<'a> {
    /// The digest and new offset of each distinct string.
    known: HashTable<(Digest, u32)>,
    pub runs: Vec<Cow<'a, [u8]>>,
    size: u32,
}

impl Table<'_> {
    /// An empty table, sized for inputs of so many bytes. The estimate is not linear because large inputs repeat more
    /// of their strings than small ones.
    pub(super) fn for_bytes(size: usize) -> Self {
        let distinct = (size / 96).min(MOST_EXPECTED).max((size / 24).min(3500));
        Self { known: HashTable::with_capacity(distinct), runs: Vec::new(), size: 0 }
    }

    #[inline]
    fn intern(&mut self, digest: Digest, length: u32) -> (u32, bool) {
        match self.known.entry(digest.hash(), |known| known.0 == digest, |known| known.0.hash()) {
            Entry::Occupied(known) => (known.get().1, false),
            Entry::Vacant(place) => {
                place.insert((digest, self.size));
                self.size += length;
                (self.size - length, true)
            }
        }
    }
}

impl<'a> DebugStrings<'a> {
    pub(super) fn with_room_for(pieces: &[Piece]) -> Self {
        // An estimate of the number of strings. Small inputs usually come from C, whose names are shorter than those of
        // Rust and C++.
        let strings = |piece: &Piece| piece.range.len() / if piece.bytes.len() < 16 << 10 { 14 } else { 32 };
        let mut merged = Self::default();
        merged.inputs.reserve(pieces.len());
        merged.ends = Ranks::with_capacity(pieces.iter().map(|piece| piece.range.len().next_multiple_of(BLOCK)).sum());
        merged.shifts.reserve(pieces.iter().map(strings).sum());
        merged
    }

    pub(super) fn add(&mut self, piece: &Piece<'a>, scan: &Scan, table: &mut Table<'a>) {
        let (origin, kept) = self.inputs.entry(piece.section).or_insert((self.ends.end() as u32, 0));
        let (origin, size_before) = (*origin, table.size);
        let first = self.shifts.len();
        self.ends.extend(&scan.ends);
        let (mut start, mut run_start) = (scan.start, scan.start);
        let run = |range: Range<usize>| {
            (!range.is_empty()).then(|| match &scan.copy {
                Some(text) => Cow::Owned(text[range].to_vec()),
                None => Cow::Borrowed(&piece.bytes[range]),
            })
        };
        for &(digest, end) in &scan.strings {
            let (offset, is_new) = table.intern(digest, end - start as u32);
            if !is_new {
                table.runs.extend(run(run_start..start));
                run_start = end as usize;
            }
            self.shifts.push(offset.wrapping_sub(origin + start as u32));
            start = end as usize;
        }
        table.runs.extend(run(run_start..start));
        if scan.copy.is_some() {
            // The shifts were computed from offsets in the copy. It may omit unused strings, so they are corrected to
            // offsets in the input.
            let shifts = self.shifts[first..].iter_mut();
            for ((shift, string), zero) in shifts.zip(&scan.strings).zip(zeros::positions(scan.ends.iter().copied())) {
                *shift = shift.wrapping_sub(zero as u32 + 1 - string.1);
            }
        }
        *kept += table.size - size_before;
    }

    /// The size of an output section, if it holds merged strings.
    pub(crate) fn size_of(&self, output: OutputId) -> Option<u64> {
        self.outputs.get(&output).map(|runs| runs.iter().map(|run| run.len() as u64).sum())
    }

    /// How many bytes of a merged input are in the output, because no earlier input had those strings.
    pub(crate) fn kept_of(&self, input: SectionId) -> Option<u64> {
        self.inputs.get(&input).map(|&(_, kept)| kept.into())
    }

    /// The position of an input's first byte, if it was merged.
    pub(crate) fn start_of(&self, input: SectionId) -> Option<u64> {
        self.inputs.get(&input).map(|&(start, _)| start.into())
    }

    /// The new offset of a byte of the input whose position is `start`. An offset beyond the input gives `None`, rather
    /// than a string of the next input.
    pub(crate) fn translate_within(&self, start: u64, input: &InputSection, offset: u64) -> Option<u64> {
        (offset < input.size.into()).then(|| self.translate(start + offset))?
    }

    /// The new offset of the byte at a position, in constant time.
    #[inline]
    pub(crate) fn translate(&self, position: u64) -> Option<u64> {
        let (number, _) = self.ends.find(position)?;
        Some((position as u32).wrapping_add(*self.shifts.get(number)?).into())
    }
}
