//! Merges `.debug_str` and its relatives. They are megabytes long, and no address depends on them,
//! so this runs beside the layout.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::ids::{OutputId, SectionId};
use crate::input::{Section, Status};
use crate::place::Members;
use crate::plan::{Item, Plan};
use crate::resolve::Program;

/// The output sections that hold nothing but debug strings, with their inputs.
pub struct StringInputs<'a>(Vec<(OutputId, Vec<Input<'a>>)>);

type Input<'a> = (SectionId, &'a [u8]);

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
            let inputs = output
                .rules()
                .flat_map(|rule| &members[rule])
                .map(|&id| holds_strings(&program.sections[id]).then(|| (id, program.sections[id].bytes)));
            let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
            let size: usize = inputs.iter().map(|input| input.1.len()).sum();
            let has_only_rules = output.items.iter().all(|item| matches!(item, Item::Rule(_)));
            (has_only_rules && (1..=u32::MAX as usize).contains(&size)).then_some((id, inputs))
        });
        Self(outputs.collect())
    }

    /// How many bytes there are to merge.
    pub fn size(&self) -> usize {
        self.0.iter().flat_map(|output| &output.1).map(|input| input.1.len()).sum()
    }

    /// Keeps the first of each string.
    pub fn merge(&self) -> DebugStrings<'a> {
        let mut merged = DebugStrings::default();
        for (output, inputs) in &self.0 {
            let total: usize = inputs.iter().map(|input| input.1.len()).sum();
            let mut table = Table { known: HashTable::with_capacity(total / 64), ..Table::default() };
            merged.inputs.extend(inputs.iter().map(|&(id, bytes)| (id, table.add(bytes))));
            merged.outputs.insert(*output, table.runs);
        }
        merged
    }
}

#[derive(Default)]
struct Table<'a> {
    /// The hash and index of each distinct string.
    known: HashTable<(u32, u32)>,
    /// Each distinct string, with its new offset.
    strings: Vec<(&'a [u8], u32)>,
    runs: Vec<&'a [u8]>,
    size: u32,
}

impl<'a> Table<'a> {
    fn add(&mut self, bytes: &'a [u8]) -> StringMap {
        let mut map = StringMap { blocks: vec![(0, 0); bytes.len().div_ceil(64)], shifts: Vec::new() };
        let (mut start, mut run_start) = (0, 0);
        for end in memchr::memchr_iter(0, bytes).map(|zero| zero + 1) {
            let (offset, is_new) = self.intern(&bytes[start..end]);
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
    fn intern(&mut self, string: &'a [u8]) -> (u32, bool) {
        let hash = FixedState::default().hash_one(string) as u32;
        let is_same = |&(other, index): &(u32, u32)| other == hash && self.strings[index as usize].0 == string;
        match self.known.entry(crate::resolve::spread(hash), is_same, |entry| crate::resolve::spread(entry.0)) {
            Entry::Occupied(known) => (self.strings[known.get().1 as usize].1, false),
            Entry::Vacant(place) => {
                place.insert((hash, self.strings.len() as u32));
                self.strings.push((string, self.size));
                self.size += string.len() as u32;
                (self.size - string.len() as u32, true)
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
