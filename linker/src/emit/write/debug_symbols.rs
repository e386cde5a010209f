//! Works out the final value of each of an object's local symbols once, so that a relocation in a debug section costs
//! one look-up in an array.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use object::elf;

use crate::base::ids::{IndexVec, ObjectId, SectionId};
use crate::base::ranks::Ranks;
use crate::layout::Layout;
use crate::model::input::{Object, Status, SymbolSection};
use crate::passes::synthetic::debug_strings::DebugStrings;

/// How to read a `SymbolValue`'s number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Address,
    /// The symbol lies in a section that was discarded.
    Dead,
    /// A position in the input strings, which `DebugStrings::translate` turns into an offset in the merged section.
    Strings,
    /// The value depends on the addend, as in a section whose bytes were rearranged, or the symbol is global. Each
    /// relocation against it takes the slow path.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct SymbolValue {
    pub number: u64,
    pub class: Class,
    /// The number can simply be added to an addend below this. A larger one could lead out of the symbol's section of
    /// strings, and takes the slow path.
    pub addend_limit: u32,
}

const UNKNOWN: SymbolValue = SymbolValue { number: 0, class: Class::Unknown, addend_limit: 0 };
const DEAD: SymbolValue = SymbolValue { number: 0, class: Class::Dead, addend_limit: u32::MAX };

impl SymbolValue {
    fn plus(self, offset: u64) -> Self {
        let addend_limit = u64::from(self.addend_limit).saturating_sub(offset) as u32;
        Self { number: self.number.wrapping_add(offset), addend_limit, ..self }
    }
}

/// What is needed to work out the values of the local symbols in one input section.
struct SectionValues {
    start: SymbolValue,
    /// For a relaxed section, the range of its bytes and its end in a numbering that runs through all the object's
    /// relaxed sections. For others it is empty.
    positions: Range<u64>,
    /// How many bytes relaxation deleted from the earlier sections in that numbering.
    deleted_before: u64,
}

/// The symbol values of the objects that are being relocated. Threads that work on the same object share its table,
/// which is freed when the last of them moves on.
pub(super) struct ValueTables<'j> {
    pub layout: &'j Layout<'j>,
    pub strings: &'j DebugStrings<'j>,
    by_object: IndexVec<ObjectId, Mutex<Weak<Vec<SymbolValue>>>>,
}

impl<'j> ValueTables<'j> {
    pub(super) fn new(layout: &'j Layout<'j>, strings: &'j DebugStrings<'j>) -> Self {
        Self { layout, strings, by_object: layout.program.objects.iter().map(|_| Mutex::default()).collect() }
    }

    /// The value of each of an object's symbols, by index.
    pub(super) fn of(&self, id: ObjectId) -> Arc<Vec<SymbolValue>> {
        let mut known = self.by_object[id].lock().unwrap_or_else(PoisonError::into_inner);
        known.upgrade().unwrap_or_else(|| {
            let (program, object) = (self.layout.program, &self.layout.program.objects[id]);
            let table = Arc::new(self.tabulate(object));
            program.release(object.symbols.bytes());
            *known = Arc::downgrade(&table);
            table
        })
    }

    /// If a section's strings are merged, the position of its first byte among the input strings.
    #[inline]
    pub(super) fn merged(&self, id: SectionId) -> Option<u64> {
        self.layout.program.sections[id].shape.is_strings().then(|| self.strings.start_of(id))?
    }

    fn tabulate(&self, object: &Object) -> Vec<SymbolValue> {
        let (sections, deleted) = self.sections_of(object);
        let mut values = vec![UNKNOWN; object.symbols.count().max(1) as usize];
        for (value, raw) in values[1..].iter_mut().zip(object.locals()) {
            let SymbolSection::Section(section) = raw.section else { continue };
            let section = sections.get(section as usize).filter(|section| section.start.class != Class::Unknown);
            let Some(SectionValues { start, positions, deleted_before }) = section else { continue };
            if positions.is_empty() {
                *value = start.plus(raw.value);
            } else if raw.kind() != elf::STT_SECTION
                && raw.value < positions.end - positions.start
                && let Some((deleted, _)) = deleted.find(positions.start + raw.value)
            {
                *value = start.plus(raw.value + deleted_before - deleted as u64);
            }
        }
        values
    }

    /// An object's sections by ELF index, and the positions of the bytes that relaxation deleted.
    fn sections_of(&self, object: &Object) -> (Vec<SectionValues>, Ranks) {
        let (layout, mut end, mut deleted_before) = (self.layout, 0, 0);
        let mut relaxed = Vec::new();
        let sections = object.by_index.iter().map(|&id| {
            let mut section =
                SectionValues { start: id.map_or(DEAD, |id| self.start_of(id)), positions: end..end, deleted_before };
            if let Some(id) = id.filter(|&id| section.start.class == Class::Address && layout.relaxations.affects(id)) {
                let size = layout.contents.bodies[id].size;
                relaxed.push((id, end as usize));
                end += u64::from(size) + 1;
                deleted_before += u64::from(size - layout.extents[id].size);
                section.positions.end = end;
            }
            section
        });
        let sections = sections.collect();
        let deleted =
            relaxed.iter().flat_map(|&(id, first)| layout.relaxations.lost(id).map(move |offset| first + offset));
        (sections, Ranks::of(end as usize, deleted))
    }

    #[inline]
    fn start_of(&self, id: SectionId) -> SymbolValue {
        let layout = self.layout;
        match self.merged(id) {
            Some(number) => {
                SymbolValue { number, class: Class::Strings, addend_limit: layout.program.sections[id].size }
            }
            _ if layout.contents.was_moved(id) || layout.program.sections[id].status == Status::Duplicate => UNKNOWN,
            _ if !layout.contents.is_live(id) => DEAD,
            _ => SymbolValue { number: layout.addresses.sections[id], class: Class::Address, addend_limit: u32::MAX },
        }
    }
}
