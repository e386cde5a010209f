//! Corrects debug information after `--optimize-size` has removed bytes from inside functions.
//!
//! An address in DWARF has a relocation, and so follows the code by itself. But a distance between two places in one
//! section is known to the assembler, which writes a plain number unless it expects the linker to relax the code. Such
//! numbers are a function's `DW_AT_high_pc` (`entries`), the offsets in range and location lists (`lists`), the address
//! advances of line programs (`lines`) and those of call frame information (`frames`).
//!
//! Each parser walks its section while it tracks the place in the *input* code that is being described. It learns that
//! place from the relocations. For every distance, it asks where both ends lie now, and records a `Patch` if the result
//! differs. A field that has a relocation is never patched, since that would correct it twice.
//!
//! Distances only get smaller, so each new value fits in the bytes of the old one; a LEB128 number is padded. No debug
//! section changes its size, and so no offset into one has to change. A parser that meets something that it does not
//! understand stops, and leaves the rest of that section or list as it is.

mod entries;
mod frames;
mod lines;
mod lists;

use std::cell::Cell;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{EndianSlice, LittleEndian, Reader};

use crate::base::ids::SectionId;
use crate::layout::Layout;
use crate::model::contents::Contents;
use crate::model::input::{Object, Status};
use crate::model::program::Program;
use crate::model::reference::Target;
use crate::passes::size::code::frames::{Place, place_of};

type Cursor<'a> = EndianSlice<'a, LittleEndian>;

/// A new value for a number in a debug section.
pub(crate) struct Patch {
    at: usize,
    field: Field,
    value: u64,
}

/// The patches of each of an object's sections that has any.
pub(crate) type Patches = HashMap<SectionId, Vec<Patch>>;

/// How a number is stored, with its size in bytes.
#[derive(Clone, Copy)]
enum Field {
    Fixed(usize),
    Leb(usize),
}

impl Patch {
    /// Writes the value into its section's bytes. A LEB128 number keeps its continuation bits, and so its length.
    pub(crate) fn apply(&self, section: &mut [u8]) {
        match self.field {
            Field::Fixed(size) => section[self.at..][..size].copy_from_slice(&self.value.to_le_bytes()[..size]),
            Field::Leb(size) => {
                for (byte, shift) in section[self.at..][..size].iter_mut().zip((0..).step_by(7)) {
                    *byte = *byte & 0x80 | self.value.checked_shr(shift).unwrap_or(0) as u8 & 0x7f;
                }
            }
        }
    }
}

/// A debug section, with the places that its relocations lead to.
pub(crate) struct Source<'a> {
    section: SectionId,
    bytes: &'a [u8],
    /// Each relocation's offset and target, sorted by offset. Where a pair of them computes a difference, the one that
    /// is added comes first.
    relocations: Vec<(u32, Option<Place>)>,
    /// The index at which the last search in `relocations` ended.
    last_found: Cell<usize>,
}

/// A number in a debug section, with its offset and encoding.
#[derive(Clone, Copy)]
struct Number {
    at: usize,
    field: Field,
    value: u64,
}

impl<'a> Source<'a> {
    /// `symbols` has the target of each of the object's symbols. It has `None` for those in string sections, whose
    /// relocations are of no interest here.
    fn read(program: &Program<'a>, object: &Object, symbols: &[Option<Target>], id: SectionId) -> Option<Self> {
        let section = &program.sections[id];
        let all = object.relocations(section).ok()?;
        let mut relocations = Vec::with_capacity(all.count());
        let collected = all.try_for_each(|raw| {
            let Some(target) = *symbols.get(raw.symbol as usize).ok_or(())? else { return Ok(()) };
            let addend = raw.addend_in(section.bytes, program.arch, program.options);
            relocations.push((raw.offset as u32, place_of(program, target, addend.ok_or(())?)));
            Ok::<_, ()>(())
        });
        if !relocations.is_sorted_by_key(|relocation| relocation.0) {
            relocations.sort_by_key(|relocation| relocation.0);
        }
        collected.ok().map(|()| Self { section: id, bytes: section.bytes, relocations, last_found: Cell::new(0) })
    }

    fn cursor(&self, at: u64) -> Option<Cursor<'a>> {
        Some(Cursor::new(self.bytes.get(at as usize..)?, LittleEndian))
    }

    fn position(&self, cursor: &Cursor) -> usize {
        cursor.offset_from(Cursor::new(self.bytes, LittleEndian))
    }

    /// Returns `None` if the field at this offset has no relocation, and `Some(None)` if it has one whose target is in
    /// no section.
    fn relocation(&self, at: usize) -> Option<Option<Place>> {
        // Parsers move forward, so the answer is usually at or just after the last one.
        let is_before = |relocation: &(u32, _)| (relocation.0 as usize) < at;
        let (last, all) = (self.last_found.get(), &self.relocations[..]);
        let near = all[..last]
            .last()
            .is_none_or(is_before)
            .then(|| all[last..].iter().take(8).position(|next| !is_before(next)));
        self.last_found.set(near.flatten().map_or_else(|| all.partition_point(is_before), |step| last + step));
        all.get(self.last_found.get()).filter(|found| found.0 as usize == at).map(|found| found.1)
    }

    /// The relocations from an offset on.
    fn relocations_from(&self, at: usize) -> &[(u32, Option<Place>)] {
        self.relocation(at);
        &self.relocations[self.last_found.get()..]
    }

    fn fixed(&self, cursor: &mut Cursor, size: usize) -> Option<Number> {
        let at = self.position(cursor);
        Some(Number { at, field: Field::Fixed(size), value: cursor.read_uint(size).ok()? })
    }

    fn leb(&self, cursor: &mut Cursor) -> Option<Number> {
        let (at, value) = (self.position(cursor), cursor.read_uleb128().ok()?);
        Some(Number { at, field: Field::Leb(self.position(cursor) - at), value })
    }

    /// Reads an address, and gives the place that it means.
    fn address(&self, cursor: &mut Cursor, size: usize) -> Option<Option<Place>> {
        Some(self.relocation(self.fixed(cursor, size)?.at).flatten())
    }
}

/// Collects the patches for one object.
struct Patcher<'l> {
    layout: &'l Layout<'l>,
    patches: Patches,
    /// The object's first section.
    first: usize,
    /// For each of the object's sections, its part of `offsets`. That is empty unless the section has shrunk.
    tables: Vec<Range<usize>>,
    /// The new offset of every byte of the shrunk sections, after rewriting and relaxation.
    offsets: Vec<u32>,
}

impl<'l> Patcher<'l> {
    fn new(layout: &'l Layout, object: &Object) -> Self {
        let (contents, mut offsets, mut relaxed) = (layout.contents, Vec::new(), Vec::new());
        let size = |id: SectionId| layout.program.sections[id].size;
        offsets
            .reserve(object.section_ids().filter(|&id| contents.was_shrunk(id)).map(|id| size(id) as usize + 1).sum());
        let tables = object.section_ids().map(|id| {
            let start = offsets.len();
            if contents.was_shrunk(id) {
                contents.tabulate_shrinkage(id, size(id), &mut offsets);
                if layout.relaxations.affects(id) {
                    relaxed.clear();
                    layout.relaxations.tabulate(id, contents.bodies[id].size, &mut relaxed);
                    offsets[start..].iter_mut().for_each(|offset| *offset = relaxed[*offset as usize]);
                }
            }
            start..offsets.len()
        });
        Self {
            layout,
            patches: Patches::default(),
            first: object.sections.start.index(),
            tables: tables.collect(),
            offsets,
        }
    }

    fn word_size(&self) -> usize {
        self.layout.program.arch.word_size() as usize
    }

    /// The place, if it lies in code that has shrunk or was folded into such code.
    fn in_shrunk_code(&self, place: Option<Place>) -> Option<Place> {
        place.filter(|&(section, _)| has_shrunk(self.layout.contents, section))
    }

    /// The new length of the input code that starts at a place and was `length` bytes long.
    fn distance(&self, (section, from): Place, length: u64) -> Option<u64> {
        let table =
            self.tables.get(section.index().wrapping_sub(self.first)).map_or(&[][..], |own| &self.offsets[own.clone()]);
        let to = from.checked_add(length)?;
        if let Some(end) = usize::try_from(to).ok().and_then(|to| table.get(to)) {
            return Some((end - table[from as usize]).into());
        }
        let address = |offset| self.layout.address_of_input(Target::within(section, offset));
        address(to)?.checked_sub(address(from)?)
    }

    fn set(&mut self, source: &Source, number: Number, value: u64) {
        if value != number.value {
            self.patches.entry(source.section).or_default().push(Patch { at: number.at, field: number.field, value });
        }
    }

    /// Corrects a number that is a distance from `base`, unless a relocation does.
    fn correct(&mut self, source: &Source, number: Number, base: Option<Place>) {
        let base = self.in_shrunk_code(base).filter(|_| source.relocation(number.at).is_none());
        if let Some(distance) = base.and_then(|base| self.distance(base, number.value)) {
            self.set(source, number, distance);
        }
    }
}

fn has_shrunk(contents: &Contents, section: SectionId) -> bool {
    let original = || contents.locate(section, 0).map(|found| found.0);
    contents.was_moved(section)
        && (contents.was_shrunk(section) || original().is_some_and(|id| contents.was_shrunk(id)))
}

/// Whether an object's debug information describes code that was rewritten.
fn is_outdated(layout: &Layout, object: &Object) -> bool {
    layout.program.options.optimize_size && object.section_ids().any(|id| has_shrunk(layout.contents, id))
}

/// The patches for an object's debug sections. What cannot be parsed is left as it is.
pub(crate) fn patches(layout: &Layout, object: &Object) -> Patches {
    if is_outdated(layout, object) { find_patches(layout, object) } else { Patches::default() }
}

fn find_patches(layout: &Layout, object: &Object) -> Patches {
    let (program, mut patcher) = (layout.program, Patcher::new(layout, object));
    const READ: [&[u8]; 9] =
        [b"info", b"line", b"frame", b"aranges", b"addr", b"ranges", b"rnglists", b"loc", b"loclists"];
    let kind = |id: SectionId| program.sections[id].name.strip_prefix(b".debug_").unwrap_or_default();
    let wanted = object.section_ids().filter(|&id| {
        layout.contents.is_live(id) && program.sections[id].status == Status::Debug && READ.contains(&kind(id))
    });
    let is_string = |target: &Target| target.section().is_some_and(|id| program.sections[id].shape.is_strings());
    let target = |index| program.target_in(object, index).map(|found| found.0).filter(|target| !is_string(target));
    let symbols: Vec<_> = (0..object.symbols.count()).map(target).collect();
    let sources: Vec<_> = wanted.filter_map(|id| Source::read(program, object, &symbols, id)).collect();
    for source in &sources {
        match kind(source.section) {
            b"info" => entries::correct(&mut patcher, source, &sources),
            b"line" => lines::correct(&mut patcher, source),
            b"frame" => frames::correct(&mut patcher, source, false),
            b"aranges" => lists::correct_address_ranges(&mut patcher, source),
            _ => None,
        };
    }
    patcher.patches
}

/// Corrects an `.eh_frame` section that has been written to `out`.
pub(crate) fn correct_eh_frame(layout: &Layout, section: SectionId, out: &mut [u8]) {
    let frames = &layout.contents.frames_before_shrinking;
    if let Ok(index) = frames.binary_search_by_key(&section, |known| known.0) {
        let source = Source {
            section,
            bytes: layout.contents.bodies[section].bytes,
            relocations: frames[index].1.clone(),
            last_found: Cell::new(0),
        };
        let mut patcher = Patcher::new(layout, layout.program.object_of(section));
        frames::correct(&mut patcher, &source, true);
        patcher.patches.values().flatten().for_each(|patch| patch.apply(out));
    }
}
