//! Builds Arm's unwind index, `.ARM.exidx`.
//!
//! The unwinder finds a function's entry by binary search, so the index must be one table of 8-byte entries in the
//! order of their functions' addresses (EHABI32, "The binary searched index table" and "Index table entries"). An entry
//! gives only a start address, and applies up to the next entry's. Concatenating the inputs is therefore not enough:
//! the script may have reordered the code, and code without an entry would be unwound with the instructions of the
//! function before it.
//!
//! So the table is rebuilt from the addresses, in each round of the fixed point. The code sections are visited in
//! address order and their entries copied. Code without an entry gets `EXIDX_CANTUNWIND`, and so does the end of the
//! last function. An entry whose inline instructions equal those of the previous entry is dropped, since that one then
//! covers both. GNU ld drops single entries, and adds `EXIDX_CANTUNWIND` only after code that can be unwound. lld drops
//! an input section's entries only if it can drop them all, covers all code from the first section on, and always ends
//! the table with a sentinel.
//!
//! An output section's whole table is written in the place of its first index section, the *host*, and its other index
//! sections get the size 0. The table's size moves whatever follows it, so `revise` reports when it changes.

use firmld_isa::arm::{UNWIND_POINTER, write_prel31};
use foldhash::HashMap;

use super::Layout;
use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::ids::SectionId;
use crate::model::reference::Reference;

const CANNOT_UNWIND: Action = Action::Inline(1);
const ENTRY_SIZE: usize = 8;
/// How far an entry's signed 31 bits reach.
const REACH: u64 = 1 << 30;

/// The tables, by their host sections.
#[derive(Default, PartialEq)]
pub struct UnwindIndex {
    tables: HashMap<SectionId, Vec<Entry>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    start: u64,
    action: Action,
    /// The input section that it comes from. An entry that the linker adds is attributed to a neighbour's, for the map.
    origin: SectionId,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    /// The unwinding instructions themselves, or `EXIDX_CANTUNWIND`.
    Inline(u32),
    /// The address of an entry in `.ARM.extab`.
    Described(u64),
}

impl Action {
    fn repeats(self, previous: Option<Action>) -> bool {
        matches!(self, Action::Inline(_)) && previous == Some(self)
    }
}

/// The live index sections.
pub(crate) fn sections(layout: &Layout) -> Vec<SectionId> {
    if !layout.program.arch.abi().has_unwind_index {
        return Vec::new();
    }
    let inputs = layout.plan.outputs_in_order().flat_map(|id| layout.inputs(id));
    inputs.filter(|&id| is_index(layout, id)).collect()
}

/// Whether a section's entries go into a table.
pub(crate) fn is_index(layout: &Layout, id: SectionId) -> bool {
    let section = &layout.program.sections[id];
    section.shape.is_unwind_index() && section.parent.is_some_and(|code| layout.contents.is_live(code))
}

/// Builds the tables for the present addresses. Returns whether a size changed.
pub(crate) fn revise(layout: &mut Layout, indices: &[SectionId]) -> bool {
    if indices.is_empty() {
        return false;
    }
    layout.unwind_index = build(layout, indices);
    let mut changed = false;
    for &index in indices {
        let size = layout.unwind_index.tables.get(&index).map_or(0, |table| (table.len() * ENTRY_SIZE) as u32);
        changed |= std::mem::replace(&mut layout.extents[index].size, size) != size;
    }
    changed
}

fn build(layout: &Layout, indices: &[SectionId]) -> UnwindIndex {
    let program = layout.program;
    let covers_all_code = program.options.dialect.unwind_index_covers_all_code() && !program.options.optimize_size;
    let folds = !program.options.keep_repeated_unwind_entries;
    let mut first_of_output = HashMap::default();
    let mut index_of = vec![None; program.sections.len()];
    for &index in indices {
        let host = *first_of_output.entry(layout.output_of[index]).or_insert(index);
        program.sections[index].parent.into_iter().for_each(|code| index_of[code.index()] = Some((index, host)));
    }
    let is_code = |&id: &SectionId| {
        let section = &program.sections[id];
        // Code that is too far away for a 31-bit offset, as in external flash, gets no `EXIDX_CANTUNWIND` entry.
        let distance = layout.addresses.sections[id].abs_diff(layout.addresses.sections[indices[0]]);
        let is_in_reach = !covers_all_code || distance < REACH;
        index_of[id.index()].is_some()
            || (section.shape.is_executable() && section.shape.is_allocated() && section.size != 0 && is_in_reach)
    };
    let outputs = layout.plan.outputs_in_order().filter(|&id| layout.addresses.outputs[id].is_allocated);
    let mut code: Vec<_> = outputs.flat_map(|id| layout.inputs(id)).filter(is_code).collect();
    code.sort_by_cached_key(|&id| layout.addresses.sections[id]);

    let mut tables: HashMap<_, Vec<_>> = HashMap::default();
    let (mut host, mut last, mut covered_end) = (indices[0], None, 0);
    let (mut entries, mut origin) = (Vec::new(), indices[0]);
    for section in code {
        let start = layout.addresses.sections[section];
        entries.clear();
        let own = index_of[section.index()];
        own.into_iter().for_each(|(index, _)| read_entries(layout, index, &mut entries));
        if entries.first().is_none_or(|first| first.start > start) {
            if covers_all_code {
                entries.insert(0, Entry { start, action: CANNOT_UNWIND, origin: own.map_or(origin, |own| own.0) });
            } else if last.is_some_and(|action| action != CANNOT_UNWIND) {
                tables.entry(host).or_default().push(Entry { start: covered_end, action: CANNOT_UNWIND, origin });
                last = Some(CANNOT_UNWIND);
            }
        }
        (origin, host) = own.unwrap_or((origin, host));
        let table = tables.entry(host).or_default();
        let keeps_all = covers_all_code && !entries.iter().all(|entry| entry.action.repeats(last));
        for &entry in &entries {
            if keeps_all || !entry.action.repeats(last) || !(folds || entry.action == CANNOT_UNWIND) {
                table.push(entry);
            }
            last = Some(entry.action);
        }
        if covers_all_code || own.is_some() {
            covered_end = start.wrapping_add(layout.extents[section].size.into());
        }
    }
    if covers_all_code || last.is_some_and(|action| action != CANNOT_UNWIND) {
        tables.entry(host).or_default().push(Entry { start: covered_end, action: CANNOT_UNWIND, origin });
    }
    UnwindIndex { tables }
}

/// Appends the entries of an input section, with their final addresses.
fn read_entries(layout: &Layout, index: SectionId, entries: &mut Vec<Entry>) {
    let is_pointer = |reference: &&Reference| reference.kind == UNWIND_POINTER;
    let mut pointers = layout.contents.references_of(index).iter().filter(is_pointer).peekable();
    let (rows, _) = layout.contents.bodies[index].bytes.as_chunks::<ENTRY_SIZE>();
    for (bytes, offset) in rows.iter().zip((0..).step_by(ENTRY_SIZE)) {
        let mut pointer_at =
            |at: u32| pointers.next_if(|pointer| pointer.offset == at).map(|p| layout.target_address(p));
        let (start, description) = (pointer_at(offset), pointer_at(offset + 4));
        let inline = Action::Inline(u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]));
        let action = description.map_or(inline, Action::Described);
        entries.extend(start.map(|start| Entry { start, action, origin: index }));
    }
}

impl UnwindIndex {
    /// The parts of a host's table, in order: the input section that each comes from, and its size.
    pub fn parts(&self, host: SectionId) -> Option<impl Iterator<Item = (SectionId, u64)>> {
        let runs = self.tables.get(&host)?.chunk_by(|one, other| one.origin == other.origin);
        Some(runs.map(|run| (run[0].origin, (run.len() * ENTRY_SIZE) as u64)))
    }

    /// Writes a host's table.
    pub fn write(&self, layout: &Layout, host: SectionId, out: &mut [u8]) -> Result<(), Diagnostic> {
        let places = (layout.addresses.sections[host]..).step_by(ENTRY_SIZE);
        let rows = self.tables.get(&host).into_iter().flatten().zip(out.chunks_exact_mut(ENTRY_SIZE)).zip(places);
        for ((entry, row), place) in rows {
            let point = |field: &mut [u8], to: u64, from: u64| {
                write_prel31(field, to.wrapping_sub(from) as i32 as i64).map_err(|_| {
                    Diagnostic::of(Cause::OutOfRange, format!("the unwind index at {place:#x} cannot reach {to:#x}"))
                        .help("place .ARM.exidx within 1 GiB of all code, or discard it")
                })
            };
            point(row, entry.start, place)?;
            match entry.action {
                Action::Inline(word) => row[4..].copy_from_slice(&word.to_le_bytes()),
                Action::Described(address) => point(&mut row[4..], address, place + 4)?,
            }
        }
        Ok(())
    }
}
