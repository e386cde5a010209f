//! Merges the strings of `.debug_str`, `.debug_line_str` and similar sections.
//!
//! They are often megabytes long, and merging them would take much of the link. No address depends on them, so a second
//! thread does it while the layout settles. Only whole strings are shared, and the first copy of each is kept, so the
//! output is the same on any number of threads.
//!
//! `scan.rs` finds the strings and computes their digests, which any thread can do for any piece of an input.
//! `merged.rs` then looks the digests up in input order, and builds the table through which relocations translate their
//! offsets.
//!
//! Compressed inputs (`-gz`) are expanded only once they are known to be live, and a few at a time. With `-g3` they are
//! mostly names of macros that every object repeats, so each copy is freed as soon as it has been merged.

mod merged;
mod scan;
mod used;

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::HashSet;

pub(crate) use self::merged::DebugStrings;
use self::merged::Table;
pub(crate) use self::scan::{EarlyScans, scanning_meanwhile};
use self::scan::{Piece, Reading, Scan, holds_strings};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::OutputId;
use crate::base::parallel;
use crate::base::ranks::BLOCK;
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::input::{EXPANSION_COST, Expander};
use crate::model::plan::{Item, Plan};
use crate::model::program::Program;
use crate::passes::place::RuleInputs;

/// How many expanded inputs are held in memory at a time.
const BATCH: usize = 32;

/// The output sections that hold nothing but debug strings, with their inputs.
pub(crate) struct StringInputs<'a> {
    pieces: Vec<Piece<'a>>,
    /// Each output section's range of the pieces.
    outputs: Vec<(OutputId, Range<usize>)>,
    threads: usize,
    merged: OnceLock<DebugStrings<'a>>,
}

impl<'a> StringInputs<'a> {
    /// Finds the sections to merge, and expands the other debug sections that are live.
    pub(crate) fn find(
        plan: &Plan,
        program: &mut Program<'a>,
        rule_inputs: &RuleInputs,
        contents: &Contents,
        mut early: EarlyScans,
        store: &'a FileStore,
    ) -> Result<Self, Diagnostic> {
        let (mut pieces, mut outputs, mut total) = (Vec::new(), Vec::new(), 0);
        for (id, output) in plan.outputs.iter_enumerated() {
            let inputs = || output.rules().flat_map(|rule| &rule_inputs[rule]).map(|&id| (id, &program.sections[id]));
            let has_only_rules = output.items.iter().all(|item| matches!(item, Item::Rule(_)));
            if !has_only_rules || !inputs().all(|(_, section)| holds_strings(section)) {
                continue;
            }
            let size: usize = inputs().map(|(_, section)| (section.size as usize).next_multiple_of(BLOCK)).sum();
            if size != 0 && total + size <= i32::MAX as usize {
                let first = pieces.len();
                inputs().for_each(|(id, _)| {
                    early.add_pieces(id, &program.sections[id], Reading::of(program, id), &mut pieces)
                });
                outputs.push((id, first..pieces.len()));
                total += size;
            }
        }
        let copied: HashSet<_> =
            pieces.iter().filter(|piece| piece.reading != Reading::InPlace).map(|piece| piece.section).collect();
        program.expand(store, |id| contents.is_live(id) && !copied.contains(&id))?;
        if copied.is_empty() {
            return Ok(Self::new(pieces, outputs, parallel::threads_for(program.options.threads, 2 * total)));
        }
        Self::new(pieces, outputs, 1).merge_now(program, contents, total)
    }

    /// Merges at once, rather than in the background. Inputs that must be copied are read through the program, which
    /// later passes change. Copying is also most of the work in such a link, so all threads take part.
    fn merge_now(self, program: &Program, contents: &Contents, size: usize) -> Result<Self, Diagnostic> {
        let threads = parallel::threads_for(program.options.threads, EXPANSION_COST * size);
        let read = |expander: &mut Expander, piece: &Piece| piece.read(program, contents, expander);
        let merged = self.merge_batches(&|batch| parallel::for_each(threads, batch, read))?;
        Ok(Self { merged: merged.into(), ..self })
    }

    fn new(pieces: Vec<Piece<'a>>, outputs: Vec<(OutputId, Range<usize>)>, threads: usize) -> Self {
        Self { pieces, outputs, threads, merged: OnceLock::new() }
    }

    /// Runs `work`, while a second thread merges the strings if there are enough of them.
    pub(crate) fn merging_meanwhile<T>(&self, work: impl FnOnce() -> T) -> T {
        parallel::meanwhile(self.threads, work, |_| _ = self.merged.get_or_init(|| self.merge()))
    }

    /// The merged strings. If the other thread has not finished, this one helps by scanning pieces from the last
    /// backwards.
    pub(crate) fn merged(&self) -> &DebugStrings<'a> {
        if self.threads > 1 {
            self.pieces.iter().rev().all(Piece::scan_ahead);
        }
        self.merged.get_or_init(|| self.merge())
    }

    fn merge(&self) -> DebugStrings<'a> {
        self.merge_batches(&|_| Ok(())).expect("only copying can fail")
    }

    fn merge_batches(
        &self,
        prepare: &dyn Fn(&[Piece<'a>]) -> Result<(), Diagnostic>,
    ) -> Result<DebugStrings<'a>, Diagnostic> {
        let (mut merged, mut scan) = (DebugStrings::with_room_for(&self.pieces), Scan::default());
        for (output, range) in &self.outputs {
            let mut table = Table::for_bytes(self.pieces[range.clone()].iter().map(|piece| piece.range.len()).sum());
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::{ObjectId, SectionId};
    use crate::model::input::{InputSection, Shape};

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
                let section = InputSection::synthetic(ObjectId::new(0), b"", Shape::new(Default::default(), &[]), 1);
                early.add_pieces(SectionId::new(id), &section.with_bytes(bytes), Reading::InPlace, &mut pieces);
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
