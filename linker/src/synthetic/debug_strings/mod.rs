//! Merges `.debug_str` and its relatives. They are megabytes long, and no address depends on them,
//! so this runs beside the layout.

mod scan;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

pub use self::scan::{EarlyScans, scanning_meanwhile};
use self::scan::{Piece, Scan, holds_strings};
use crate::diagnostic::Diagnostic;
use crate::digest::Digest;
use crate::ids::{OutputId, SectionId};
use crate::input::{EXPANSION_COST, Expander, Section};
use crate::parallel;
use crate::place::Members;
use crate::plan::{Item, Plan};
use crate::resolve::Program;

/// The bytes that one [`Block`] describes.
const BLOCK: usize = u64::BITS as usize;
/// How many compressed inputs are held expanded at a time.
const BATCH: usize = 12;
/// A table for more strings than this grows as it needs to.
const MOST_EXPECTED: usize = 57_000;

/// The output sections that hold nothing but debug strings, with their inputs.
pub struct StringInputs<'a> {
    pieces: Vec<Piece<'a>>,
    /// Each output section's range of the pieces.
    outputs: Vec<(OutputId, Range<usize>)>,
    threads: usize,
    /// The empty result and each output's empty table, for whichever thread merges. The first thread allocates them,
    /// since Linux gives its core all huge pages back at exit, and a worker's core would need fresh ones each link.
    room: Mutex<(DebugStrings<'a>, Vec<Table<'a>>)>,
    merged: OnceLock<DebugStrings<'a>>,
}

/// The merged strings. Each byte of the inputs has a position, as if they lay one after another.
#[derive(Default)]
pub struct DebugStrings<'a> {
    /// Each output section's contents, as runs of the inputs' bytes.
    pub outputs: HashMap<OutputId, Vec<Cow<'a, [u8]>>>,
    /// The position of each input's first byte, and how many of its bytes are kept.
    inputs: HashMap<SectionId, (u32, u32)>,
    blocks: Vec<Block>,
    /// For each string, its new offset less its position.
    shifts: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Block {
    /// A bit for each byte that ends a string.
    ends: u64,
    /// How many strings end before it.
    before: u32,
}

impl<'a> StringInputs<'a> {
    /// Finds the sections to merge. If any is compressed, that is most of the link's work, and all threads do it now.
    pub fn find(
        plan: &Plan,
        program: &Program<'a>,
        members: &Members,
        mut early: EarlyScans,
    ) -> Result<Self, Diagnostic> {
        let (mut pieces, mut outputs, mut total) = (Vec::new(), Vec::new(), 0);
        for (id, output) in plan.outputs.iter_enumerated() {
            let inputs = || output.rules().flat_map(|rule| &members[rule]).map(|&id| (id, &program.sections[id]));
            let has_only_rules = output.items.iter().all(|item| matches!(item, Item::Rule(_)));
            if !has_only_rules || !inputs().all(|(_, section)| holds_strings(section)) {
                continue;
            }
            let size: usize = inputs().map(|(_, section)| (section.size as usize).next_multiple_of(BLOCK)).sum();
            if size != 0 && total + size <= i32::MAX as usize {
                let first = pieces.len();
                inputs().for_each(|(id, section)| pieces.extend(early.pieces(id, section)));
                outputs.push((id, first..pieces.len()));
                total += size;
            }
        }
        if pieces.iter().all(|piece| program.sections[piece.section].codec.is_none()) {
            return Ok(Self::new(pieces, outputs, parallel::threads_for(program.options, 2 * total)));
        }
        let inputs = Self::new(pieces, outputs, 1);
        let merged =
            inputs.expand_and_merge(program, parallel::threads_for(program.options, EXPANSION_COST * total))?;
        Ok(Self { merged: merged.into(), ..inputs })
    }

    #[inline(never)]
    fn expand_and_merge(&self, program: &Program<'a>, threads: usize) -> Result<DebugStrings<'a>, Diagnostic> {
        self.merge_batches(&|batch| {
            parallel::for_each(threads, batch, |expander: &mut Expander, piece| piece.expand(program, expander))
        })
    }

    /// Whether a section is known to be merged already.
    pub fn has_merged(&self, input: SectionId) -> bool {
        self.merged.get().is_some_and(|merged| merged.inputs.contains_key(&input))
    }

    fn new(pieces: Vec<Piece<'a>>, outputs: Vec<(OutputId, Range<usize>)>, threads: usize) -> Self {
        let size = |pieces: &[Piece]| pieces.iter().map(|piece| piece.range.len()).sum::<usize>();
        // C's objects are small and have short names.
        let strings = |piece: &Piece| piece.range.len() / if piece.bytes.len() < 16 << 10 { 14 } else { 32 };
        let mut merged = DebugStrings::default();
        merged.inputs.reserve(pieces.len());
        merged.blocks.reserve(size(&pieces) / BLOCK + pieces.len());
        merged.shifts.reserve(pieces.iter().map(strings).sum());
        let tables = outputs.iter().map(|(_, range)| Table::for_bytes(size(&pieces[range.clone()]))).collect();
        Self { pieces, outputs, threads, room: Mutex::new((merged, tables)), merged: OnceLock::new() }
    }

    /// Runs `work`, while a second thread merges the strings if there are enough of them.
    pub fn merging_meanwhile<T>(&self, work: impl FnOnce() -> T) -> T {
        parallel::meanwhile(self.threads, work, |_| _ = self.merged.get_or_init(|| self.merge()))
    }

    /// The first of each string. If another thread is still at work, this one helps it from the other end.
    pub fn merged(&self) -> &DebugStrings<'a> {
        if self.threads > 1 {
            self.pieces.iter().rev().all(Piece::scan_ahead);
        }
        self.merged.get_or_init(|| self.merge())
    }

    fn merge(&self) -> DebugStrings<'a> {
        self.merge_batches(&|_| Ok(())).expect("only expanding can fail")
    }

    fn merge_batches(
        &self,
        prepare: &dyn Fn(&[Piece<'a>]) -> Result<(), Diagnostic>,
    ) -> Result<DebugStrings<'a>, Diagnostic> {
        let (mut merged, tables) = std::mem::take(&mut *self.room.lock().unwrap_or_else(PoisonError::into_inner));
        let mut scan = Scan::default();
        for ((output, range), mut table) in self.outputs.iter().zip(tables) {
            for batch in self.pieces[range.clone()].chunks(BATCH) {
                prepare(batch)?;
                for piece in batch {
                    piece.take_scan(&mut scan);
                    merged.add(piece, &scan, &mut table);
                }
            }
            merged.outputs.insert(*output, table.runs);
        }
        Ok(merged)
    }
}

struct Table<'a> {
    /// The digest and new offset of each distinct string.
    known: HashTable<(Digest, u32)>,
    runs: Vec<Cow<'a, [u8]>>,
    size: u32,
}

impl Table<'_> {
    /// Large inputs repeat more of their strings than small ones, and the names of macros nearly all.
    fn for_bytes(size: usize) -> Self {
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
    fn add(&mut self, piece: &Piece<'a>, scan: &Scan, table: &mut Table<'a>) {
        let (origin, kept) = self.inputs.entry(piece.section).or_insert(((self.blocks.len() * BLOCK) as u32, 0));
        let (origin, size_before) = (*origin, table.size);
        let mut count = self.shifts.len() as u32;
        self.blocks.extend(scan.ends.iter().map(|&ends| {
            let before = count;
            count += ends.count_ones();
            Block { ends, before }
        }));
        let (mut start, mut run_start) = (scan.start, scan.start);
        let run = |range: Range<usize>| {
            (!range.is_empty()).then(|| match &scan.expanded {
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
        *kept += table.size - size_before;
    }

    /// The size of an output section, if it holds merged strings.
    pub fn size_of(&self, output: OutputId) -> Option<u64> {
        self.outputs.get(&output).map(|runs| runs.iter().map(|run| run.len() as u64).sum())
    }

    /// How many bytes of an input were the first of their kind, if it was merged.
    pub fn kept_of(&self, input: SectionId) -> Option<u64> {
        self.inputs.get(&input).map(|&(_, kept)| kept.into())
    }

    /// The position of an input's first byte, if it was merged.
    pub fn start_of(&self, input: SectionId) -> Option<u64> {
        self.inputs.get(&input).map(|&(start, _)| start.into())
    }

    /// The new offset of a byte of the input that starts at a position. One outside it would name a neighbour's string.
    pub fn translate_within(&self, (start, input): (u64, &Section), offset: u64) -> Option<u64> {
        (offset < input.size.into()).then(|| self.translate(start + offset))?
    }

    /// The new offset of the byte at a position, in constant time.
    #[inline]
    pub fn translate(&self, position: u64) -> Option<u64> {
        let Block { ends, before } = *self.blocks.get((position / BLOCK as u64) as usize)?;
        let number = before + (ends & !(u64::MAX << (position % BLOCK as u64))).count_ones();
        Some((position as u32).wrapping_add(*self.shifts.get(number as usize)?).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::ObjectId;
    use crate::input::Shape;

    #[test]
    fn every_offset_keeps_its_string_across_pieces_and_threads() {
        let words =
            |count: usize, step: usize| (0..count).flat_map(move |n| format!("{:x}\0", n * step % 9000).into_bytes());
        let long = [b'x'; 200_000].into_iter().chain([0]);
        let inputs: [Vec<u8>; 4] =
            [words(40_000, 7).collect(), Vec::new(), words(13, 1).chain(long).chain(words(9, 3)).collect(), vec![0, 0]];
        for threads in [1, 2] {
            let mut early = EarlyScans::default();
            let mut pieces = Vec::new();
            for (id, bytes) in inputs.iter().enumerate() {
                let section = Section::made(ObjectId::new(0), b"", Shape::new(Default::default(), &[]), 1);
                pieces.extend(early.pieces(SectionId::new(id), &section.with_bytes(bytes)));
            }
            let outputs = vec![(OutputId::new(0), 0..pieces.len())];
            let strings = StringInputs::new(pieces, outputs, threads);
            let merged = strings.merging_meanwhile(|| strings.merged());
            let output = merged.outputs[&OutputId::new(0)].concat();
            assert_eq!(output.iter().filter(|&&byte| byte == 0).count(), 9000 + 2);
            for (id, bytes) in inputs.iter().enumerate() {
                let start = merged.start_of(SectionId::new(id)).unwrap();
                let moved = |offset: usize| merged.translate(start + offset as u64).unwrap() as usize;
                assert!((0..bytes.len()).all(|offset| output[moved(offset)] == bytes[offset]));
                assert!(
                    (1..bytes.len()).all(|offset| bytes[offset - 1] == 0 || moved(offset) == moved(offset - 1) + 1)
                );
            }
        }
    }
}
