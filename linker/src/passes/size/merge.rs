//! Merges the strings and constants of `SHF_MERGE` sections.
//!
//! Such a section is a list of entries: zero-terminated strings, or constants of `sh_entsize` bytes. As AAELF32 says
//! under "Merging of objects in sections with SHF_MERGE", the linker may keep one copy of equal entries, and remove
//! those that no relocation addresses.
//!
//! Each section is split into entries, and those that a reference points into are marked as used. A hash table maps
//! each used entry to the first one equal to it. Strings are then sorted by their reversed bytes, which puts a string
//! such as "bar" straight after a longer one that ends with it, such as "foobar", so that it can use that one's tail.
//! The entries that remain are written out in their input order, and `Contents` records where each old offset went.
//!
//! Entries are shared only within a *pool*: the inputs of one output section that have the same flags, entry size and
//! alignment. Every entry keeps the alignment that its offset gave it, since compilers copy aligned strings by words. A
//! section that has relocations of its own is not merged. Debug strings are merged separately, in `debug_strings`.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use crate::base::ids::{OutputId, SectionId};
use crate::base::store::FileStore;
use crate::model::contents::{Contents, Piece};
use crate::model::input::{InputSection, Shape, Status};
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::passes::place::RuleInputs;

/// One string or constant of an input section.
pub(super) struct Entry<'a> {
    pub bytes: &'a [u8],
    /// The index of its section among those that are merged.
    input: usize,
    pub offset: u32,
    pub align: u32,
    pub is_used: bool,
    /// The index of the entry that stores this one's bytes, which is its own index if it is written out.
    pub host: usize,
    /// Its offset in the merged contents.
    pub placed_at: u32,
}

/// An input section that has been split into entries.
pub(super) struct Input {
    pub section: SectionId,
    pub entries: Range<usize>,
    /// Its pool, as the index of the first input in it.
    pub pool: usize,
}

impl Input {
    /// The index of the entry that holds an offset.
    pub(super) fn entry_at(&self, entries: &[Entry], offset: u64) -> usize {
        self.entries.start + entries[self.entries.clone()].partition_point(|own| u64::from(own.offset) <= offset) - 1
    }
}

pub(super) fn merge_constants<'a>(
    plan: &Plan,
    program: &Program,
    rule_inputs: &RuleInputs,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
) {
    let (mut inputs, mut entries) = (Vec::new(), Vec::new());
    let mut pools: HashMap<(OutputId, Shape, u8), usize> = HashMap::default();
    for (rule, rule_inputs) in plan.rules.iter().zip(rule_inputs) {
        let is_merged = |id| can_merge(&program.sections[id]) && contents.is_live(id) && !contents.was_moved(id);
        for &id in rule_inputs.iter().filter(|&&id| is_merged(id)) {
            let section = &program.sections[id];
            let shape = section.shape.with(object::elf::SHF_GROUP, false);
            let pool = *pools.entry((rule.output, shape, section.align_log)).or_insert(inputs.len());
            add_input(program, contents, id, pool, &mut inputs, &mut entries);
        }
    }
    mark_used(&inputs, &mut entries, contents);
    share(program, &inputs, &mut entries);

    // lld puts a whole pool into its first section. GNU ld leaves each entry in the section that first had it.
    let is_pooled = program.options.dialect.pools_merged_sections();
    let destination = |input: usize| if is_pooled { inputs[input].pool } else { input };
    let mut buffers = vec![Vec::new(); inputs.len()];
    for (_, entry) in entries.iter_mut().enumerate().filter(|(index, entry)| entry.is_used && entry.host == *index) {
        let buffer = &mut buffers[destination(entry.input)];
        buffer.resize(buffer.len().next_multiple_of(entry.align as usize), 0);
        entry.placed_at = buffer.len() as u32;
        buffer.extend_from_slice(entry.bytes);
    }
    for (input, bytes) in inputs.iter().zip(store.keep(buffers)) {
        let pieces = entries[input.entries.clone()].iter().map(|entry| {
            let host = &entries[entries[entry.host].host];
            let offset = host.placed_at + (host.bytes.len() - entry.bytes.len()) as u32;
            Piece { from: entry.offset, to: entry.is_used.then(|| (inputs[destination(host.input)].section, offset)) }
        });
        contents.record_move(input.section, pieces.collect());
        contents.rewrite(input.section, bytes, []);
    }
}

/// Splits a section into entries. One that is not mergeable is a single entry.
pub(super) fn add_input<'a>(
    program: &Program,
    contents: &Contents<'a>,
    id: SectionId,
    pool: usize,
    inputs: &mut Vec<Input>,
    entries: &mut Vec<Entry<'a>>,
) {
    let (section, body, first) = (&program.sections[id], &contents.bodies[id], entries.len());
    if can_merge(section) {
        split(section, body.bytes, inputs.len(), body.is_root, entries);
    } else {
        let (bytes, input, align) = (body.bytes, inputs.len(), section.align() as u32);
        entries.push(Entry { bytes, input, offset: 0, align, is_used: true, host: first, placed_at: 0 });
    }
    inputs.push(Input { section: id, entries: first..entries.len(), pool });
}

pub(super) fn can_merge(section: &InputSection) -> bool {
    let (shape, size) = (section.shape, section.shape.entry_size as usize);
    shape.is_mergeable()
        && section.status == Status::Ordinary
        && section.relocation_index == 0
        && !section.bytes.is_empty()
        && section.bytes.len().is_multiple_of(size)
        && if shape.is_strings() {
            is_zero(&section.bytes[section.bytes.len() - size..])
        } else {
            section.align() <= size as u64
        }
}

fn is_zero(character: &[u8]) -> bool {
    character.iter().all(|&byte| byte == 0)
}

/// The first string or constant in these bytes of a mergeable section. `None` if it is incomplete.
#[inline]
pub(crate) fn first_entry(shape: Shape, bytes: &[u8]) -> Option<&[u8]> {
    let size = shape.entry_size as usize;
    let last_character = match (shape.is_strings(), size) {
        (false, _) => 0,
        (true, 1) => memchr::memchr(0, bytes)?,
        (true, _) => bytes.chunks(size).position(is_zero)?,
    };
    bytes.get(..(last_character + 1) * size)
}

fn split<'a>(section: &InputSection, bytes: &'a [u8], input: usize, keeps_all: bool, entries: &mut Vec<Entry<'a>>) {
    let size = section.shape.entry_size as usize;
    let mut offset = 0;
    while offset < bytes.len() {
        let entry = first_entry(section.shape, &bytes[offset..]).expect("the section ends with a whole entry");
        let align = 1 << (offset as u32).trailing_zeros().min(section.align_log.into());
        let is_padding = section.shape.is_strings() && entry.len() == size && u64::from(align) < section.align();
        let (is_used, host) = (keeps_all && !is_padding, entries.len());
        entries.push(Entry { bytes: entry, input, offset: offset as u32, align, is_used, host, placed_at: 0 });
        offset += entry.len();
    }
}

/// Marks the entries that a reference points into.
pub(super) fn mark_used(inputs: &[Input], entries: &mut [Entry], contents: &Contents) {
    let mut by_section = vec![u32::MAX; contents.bodies.len()];
    inputs.iter().zip(0..).for_each(|(input, index)| by_section[input.section.index()] = index);
    for target in contents.references.iter().map(|reference| reference.target) {
        if let Some(input) = target.section().and_then(|section| inputs.get(by_section[section.index()] as usize)) {
            entries[input.entry_at(entries, target.value)].is_used = true;
        }
    }
}

/// Sets `host` in each used entry, to the first equal entry. That one's `host` may in turn be a longer string that ends
/// with it.
fn share(program: &Program, inputs: &[Input], entries: &mut [Entry]) {
    let mut firsts = HashMap::default();
    let mut classes: HashMap<_, Vec<_>> = HashMap::default();
    for index in 0..entries.len() {
        let Entry { bytes, input, align, is_used: true, .. } = entries[index] else { continue };
        let first = *firsts.entry((inputs[input].pool, bytes)).or_insert(index);
        entries[index].host = first;
        entries[first].align = entries[first].align.max(align);
        let section = &program.sections[inputs[input].section];
        if first == index && section.shape.is_strings() {
            // A tail stays aligned only if the longer string's length differs by a multiple of the alignment. So
            // strings are grouped by their length modulo the alignment.
            let class = (inputs[input].pool, bytes.len() as u64 % section.align());
            classes.entry(class).or_default().push((0, index as u32));
        }
    }
    for mut class in classes.into_values() {
        sort_by_endings(&mut class, entries);
        let mut host = class[0].1 as usize;
        for index in class[1..].iter().map(|string| string.1 as usize) {
            if entries[host].bytes.ends_with(entries[index].bytes) && entries[host].align >= entries[index].align {
                entries[index].host = host;
            } else {
                host = index;
            }
        }
    }
}

/// Sorts distinct strings in descending order of their reversed bytes, so that each comes after those that end with it.
/// This is a radix sort on eight bytes at a time: strings that tie on their last eight are sorted by the eight before.
fn sort_by_endings(strings: &mut [(u64, u32)], entries: &[Entry]) {
    let length = |string: &(u64, u32)| entries[string.1 as usize].bytes.len();
    let mut unsorted = vec![(strings, 0)];
    while let Some((strings, depth)) = unsorted.pop() {
        if strings.iter().all(|string| length(string) <= depth) {
            strings.sort_by_key(|string| Reverse(length(string)));
            continue;
        }
        for (key, index) in strings.iter_mut() {
            let bytes = entries[*index as usize].bytes;
            let rest = &bytes[..bytes.len().saturating_sub(depth)];
            let short = || rest.iter().fold(0, |key, &byte| key >> 8 | u64::from(byte) << 56);
            *key = !rest.last_chunk().map_or_else(short, |&ending| u64::from_le_bytes(ending));
        }
        strings.sort_unstable_by_key(|string| string.0);
        unsorted
            .extend(strings.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1).map(|tie| (tie, depth + 8)));
    }
}
