//! Merges `.debug_str` and its relatives. They are megabytes long, and no address depends on them,
//! so this runs beside the layout.

use std::sync::OnceLock;

use foldhash::HashMap;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::digest::Digest;
use crate::ids::{OutputId, SectionId};
use crate::input::{Section, Status};
use crate::place::Members;
use crate::plan::{Item, Plan};
use crate::resolve::Program;

/// The output sections that hold nothing but debug strings, with their inputs.
pub struct StringInputs<'a>(Vec<(OutputId, Vec<Input<'a>>)>);

struct Input<'a> {
    section: SectionId,
    bytes: &'a [u8],
    /// Each string's digest and end. Whichever thread comes first makes them.
    digests: OnceLock<Vec<(Digest, u32)>>,
}

/// The merged strings.
#[derive(Default)]
pub struct DebugStrings<'a> {
    /// Each output section's contents, as runs of the inputs' bytes.
    pub outputs: HashMap<OutputId, Vec<&'a [u8]>>,
    /// Where each input's strings went.
    pub inputs: HashMap<SectionId, StringMap>,
}

/// Translates one input's offsets in constant time.
pub struct StringMap {
    /// For each 64 bytes: a bit for each that starts a string, and how many strings start before.
    blocks: Vec<(u64, u32)>,
    /// For each string, its new offset less its old one.
    shifts: Vec<u32>,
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
                    digests: OnceLock::new(),
                })
            });
            let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
            let size: usize = inputs.iter().map(|input| input.bytes.len()).sum();
            let has_only_rules = output.items.iter().all(|item| matches!(item, Item::Rule(_)));
            (has_only_rules && (1..=u32::MAX as usize).contains(&size)).then_some((id, inputs))
        });
        Self(outputs.collect())
    }

    /// How many bytes there are to merge.
    pub fn size(&self) -> usize {
        self.0.iter().flat_map(|output| &output.1).map(|input| input.bytes.len()).sum()
    }

    /// Lets a thread that has nothing else to do help `merge`, from the other end.
    pub fn help(&self) {
        let unread = self.0.iter().flat_map(|output| &output.1).rev().take_while(|input| input.digests.get().is_none());
        unread.for_each(|input| _ = input.digests());
    }

    /// Keeps the first of each string.
    pub fn merge(&self) -> DebugStrings<'a> {
        let mut merged = DebugStrings::default();
        for (output, inputs) in &self.0 {
            let total: usize = inputs.iter().map(|input| input.bytes.len()).sum();
            let mut table = Table { known: HashTable::with_capacity(total / 128), ..Table::default() };
            merged.inputs.extend(inputs.iter().map(|input| (input.section, table.add(input))));
            merged.outputs.insert(*output, table.runs);
        }
        merged
    }
}

impl Input<'_> {
    fn digests(&self) -> &[(Digest, u32)] {
        self.digests.get_or_init(|| {
            let mut start = 0;
            let mut digests = Vec::with_capacity(memchr::memchr_iter(0, self.bytes).count());
            digests.extend(
                memchr::memchr_iter(0, self.bytes).map(|zero| {
                    (Digest::of(&self.bytes[std::mem::replace(&mut start, zero + 1)..zero]), zero as u32 + 1)
                }),
            );
            digests
        })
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
    fn add(&mut self, input: &Input<'a>) -> StringMap {
        let (bytes, digests) = (input.bytes, input.digests());
        let mut map =
            StringMap { blocks: vec![(0, 0); bytes.len().div_ceil(64)], shifts: Vec::with_capacity(digests.len()) };
        let (mut start, mut run_start) = (0, 0);
        for &(digest, end) in digests {
            let end = end as usize;
            let (offset, is_new) = self.intern(digest, (end - start) as u32);
            if !is_new {
                self.runs.extend(Some(&bytes[run_start..start]).filter(|run| !run.is_empty()));
                run_start = end;
            }
            map.blocks[start / 64].0 |= 1 << (start % 64);
            map.shifts.push(offset.wrapping_sub(start as u32));
            start = end;
        }
        self.runs.push(&bytes[run_start..]);
        let mut before = 0;
        for block in &mut map.blocks {
            block.1 = before;
            before += block.0.count_ones();
        }
        map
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

impl StringMap {
    /// The new offset of the byte that was at `offset`.
    #[inline]
    pub fn translate(&self, offset: u64) -> Option<u64> {
        let &(starts, before) = self.blocks.get((offset / 64) as usize)?;
        let number = before + (starts << (63 - offset % 64)).count_ones();
        Some((offset as u32).wrapping_add(self.shifts[number as usize - 1]).into())
    }
}
