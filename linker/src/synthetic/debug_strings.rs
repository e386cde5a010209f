//! Merges `.debug_str` and its relatives. They are megabytes long, and no address depends on them,
//! so this runs beside the layout.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};

use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::digest::Digest;
use crate::ids::{OutputId, SectionId};
use crate::input::{Section, Status, zeros};
use crate::options::Options;
use crate::parallel;
use crate::place::Members;
use crate::plan::{Item, Plan};
use crate::resolve::Program;

/// The output sections that hold nothing but debug strings, with their inputs.
pub struct StringInputs<'a> {
    outputs: Vec<(OutputId, Vec<Input<'a>>)>,
    merged: OnceLock<DebugStrings<'a>>,
}

struct Input<'a> {
    section: SectionId,
    bytes: &'a [u8],
    progress: Mutex<Progress>,
}

/// Whichever thread comes first scans an input.
#[derive(Default)]
enum Progress {
    #[default]
    Unread,
    Scanned(Scan),
    Merged,
}

#[derive(Default)]
struct Scan {
    /// For each 64 bytes, a bit for each that ends a string.
    ends: Vec<u64>,
    /// Each string's digest and end.
    strings: Vec<(Digest, u32)>,
}

/// 64 bytes of an input.
#[derive(Clone, Copy)]
struct Block {
    /// A bit for each byte that ends a string.
    ends: u64,
    /// How many strings of all inputs end before it.
    before: u32,
}

/// The merged strings.
#[derive(Default)]
pub struct DebugStrings<'a> {
    /// Each output section's contents, as runs of the inputs' bytes.
    pub outputs: HashMap<OutputId, Vec<&'a [u8]>>,
    /// Each input's range of the blocks, and its size.
    inputs: HashMap<SectionId, (Range<usize>, u32)>,
    blocks: Vec<Block>,
    /// For each string, its new offset less its old one.
    shifts: Vec<u32>,
}

/// Translates one input's offsets in constant time.
#[derive(Clone, Copy, Default)]
pub struct StringMap<'s> {
    blocks: &'s [Block],
    shifts: &'s [u32],
    size: u64,
}

impl<'a> StringInputs<'a> {
    /// Finds the sections to merge.
    pub fn find(plan: &Plan, program: &Program<'a>, members: &Members) -> Self {
        let holds_strings = |section: &Section| {
            let is_plain = section.status == Status::Debug && section.relocation_index == 0;
            let is_ended = section.bytes.last().is_none_or(|&last| last == 0);
            is_plain
                && is_ended
                && section.shape.is_mergeable()
                && section.shape.is_strings()
                && section.shape.entry_size == 1
        };
        let outputs = plan.outputs.iter_enumerated().filter_map(|(id, output)| {
            let inputs = output.rules().flat_map(|rule| &members[rule]).map(|&id| {
                holds_strings(&program.sections[id]).then(|| Input {
                    section: id,
                    bytes: program.sections[id].bytes,
                    progress: Mutex::default(),
                })
            });
            let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
            let size: usize = inputs.iter().map(|input| input.bytes.len()).sum();
            let has_only_rules = output.items.iter().all(|item| matches!(item, Item::Rule(_)));
            (has_only_rules && (1..=u32::MAX as usize).contains(&size)).then_some((id, inputs))
        });
        Self { outputs: outputs.collect(), merged: OnceLock::new() }
    }

    fn inputs(&self) -> impl DoubleEndedIterator<Item = &Input<'a>> {
        self.outputs.iter().flat_map(|output| &output.1)
    }

    /// Runs `work`, while a second thread merges the strings if there are enough of them.
    pub fn merging_meanwhile<T>(&self, options: &Options, work: impl FnOnce() -> T) -> T {
        let threads = parallel::threads_for(options, 4 * self.inputs().map(|input| input.bytes.len()).sum::<usize>());
        parallel::meanwhile(threads, work, |_| {
            self.merged.get_or_init(|| self.merge());
        })
    }

    /// The first of each string. If another thread is still at work, this one helps it from the other end.
    pub fn merged(&self) -> &DebugStrings<'a> {
        if self.inputs().next().is_some_and(Input::is_begun) {
            self.inputs().rev().all(Input::scan_ahead);
        }
        self.merged.get_or_init(|| self.merge())
    }

    fn merge(&self) -> DebugStrings<'a> {
        let (mut merged, mut scan) = (DebugStrings::default(), Scan::default());
        let size: usize = self.inputs().map(|input| input.bytes.len()).sum();
        merged.inputs.reserve(self.inputs().count());
        merged.blocks.reserve(size / 64 + self.inputs().count());
        merged.shifts.reserve(size / 32);
        for (output, inputs) in &self.outputs {
            let size: usize = inputs.iter().map(|input| input.bytes.len()).sum();
            let mut table = Table { known: HashTable::with_capacity(size / 128), ..Table::default() };
            for input in inputs {
                input.take_scan(&mut scan);
                merged.add_blocks(input, &scan.ends);
                table.add(input.bytes, &scan.strings, &mut merged.shifts);
            }
            merged.outputs.insert(*output, table.runs);
        }
        merged
    }
}

impl Input<'_> {
    fn is_begun(&self) -> bool {
        !matches!(self.progress.try_lock().as_deref(), Ok(Progress::Unread))
    }

    /// Returns whether this thread was the first.
    fn scan_ahead(&self) -> bool {
        let unread = self.progress.try_lock().ok().filter(|progress| matches!(**progress, Progress::Unread));
        let Some(mut progress) = unread else { return false };
        let mut scan = Scan::default();
        scan.fill(self.bytes);
        *progress = Progress::Scanned(scan);
        true
    }

    fn take_scan(&self, scan: &mut Scan) {
        match self.progress.lock().map(|mut progress| std::mem::replace(&mut *progress, Progress::Merged)) {
            Ok(Progress::Scanned(ready)) => *scan = ready,
            _ => scan.fill(self.bytes),
        }
    }
}

impl Scan {
    fn fill(&mut self, bytes: &[u8]) {
        self.ends.clear();
        self.ends.extend(zeros::masks(bytes));
        self.strings.clear();
        self.strings.reserve(self.ends.iter().map(|ends| ends.count_ones() as usize).sum());
        let mut start = 0;
        for zero in zeros::positions(self.ends.iter().copied()) {
            self.strings.push((Digest::of(&bytes[start..zero]), zero as u32 + 1));
            start = zero + 1;
        }
    }
}

impl DebugStrings<'_> {
    /// Where an input's strings went, if they were merged.
    pub fn map(&self, input: SectionId) -> Option<StringMap<'_>> {
        let (blocks, size) = self.inputs.get(&input)?.clone();
        Some(StringMap { blocks: &self.blocks[blocks], shifts: &self.shifts, size: size.into() })
    }

    fn add_blocks(&mut self, input: &Input, ends: &[u64]) {
        let (first, mut count) = (self.blocks.len(), self.shifts.len() as u32);
        self.blocks.extend(ends.iter().map(|&ends| {
            let before = count;
            count += ends.count_ones();
            Block { ends, before }
        }));
        self.inputs.insert(input.section, (first..self.blocks.len(), input.bytes.len() as u32));
    }
}

#[derive(Default)]
struct Table<'a> {
    /// The digest and new offset of each distinct string.
    known: HashTable<(Digest, u32)>,
    runs: Vec<&'a [u8]>,
    size: u32,
}

impl<'a> Table<'a> {
    fn add(&mut self, bytes: &'a [u8], strings: &[(Digest, u32)], shifts: &mut Vec<u32>) {
        let (mut start, mut run_start) = (0, 0);
        for &(digest, end) in strings {
            let end = end as usize;
            let (offset, is_new) = self.intern(digest, (end - start) as u32);
            if !is_new {
                self.runs.extend(Some(&bytes[run_start..start]).filter(|run| !run.is_empty()));
                run_start = end;
            }
            shifts.push(offset.wrapping_sub(start as u32));
            start = end;
        }
        self.runs.push(&bytes[run_start..]);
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

impl StringMap<'_> {
    /// The new offset of the byte that was at `offset`.
    #[inline]
    pub fn translate(&self, offset: u64) -> Option<u64> {
        let Block { ends, before } = *self.blocks.get((offset / 64) as usize).filter(|_| offset < self.size)?;
        let number = before + (ends & !(u64::MAX << (offset % 64))).count_ones();
        Some((offset as u32).wrapping_add(*self.shifts.get(number as usize)?).into())
    }
}
