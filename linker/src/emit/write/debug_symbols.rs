//! Turns an object's local symbols into a flat table, for the relocations of its debug sections.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use object::elf;

use crate::base::ids::{IndexVec, ObjectId, SectionId};
use crate::base::ranks::Ranks;
use crate::layout::Layout;
use crate::model::input::{Object, Status, SymbolSection};
use crate::passes::synthetic::debug_strings::DebugStrings;

/// What a symbol's number is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    Address,
    /// Nothing, since what it names was dropped.
    Dead,
    /// A position among the merged strings.
    Strings,
    /// Zero. The value has to be worked out together with the addend.
    Unknown,
}

#[derive(Clone, Copy)]
pub(super) struct Meaning {
    pub number: u64,
    pub class: Class,
    /// A lesser addend cannot lead out of the symbol's own strings.
    pub room: u32,
}

const UNKNOWN: Meaning = Meaning { number: 0, class: Class::Unknown, room: 0 };
const DEAD: Meaning = Meaning { number: 0, class: Class::Dead, room: u32::MAX };

impl Meaning {
    fn plus(self, offset: u64) -> Self {
        let room = u64::from(self.room).saturating_sub(offset) as u32;
        Self { number: self.number.wrapping_add(offset), room, ..self }
    }
}

/// What the local symbols of a section have in common.
struct OutputSymbolSection {
    start: Meaning,
    /// The positions of its bytes and its end, if the object's relaxed sections lay one after another.
    positions: Range<u64>,
    /// How many bytes the sections before it lost.
    lost_before: u64,
}

/// The tables that are in use. Threads that work on the same object share one.
pub(super) struct Tables<'j> {
    pub layout: &'j Layout<'j>,
    pub strings: &'j DebugStrings<'j>,
    by_object: IndexVec<ObjectId, Mutex<Weak<Vec<Meaning>>>>,
}

impl<'j> Tables<'j> {
    pub(super) fn new(layout: &'j Layout<'j>, strings: &'j DebugStrings<'j>) -> Self {
        Self { layout, strings, by_object: layout.program.objects.iter().map(|_| Mutex::default()).collect() }
    }

    /// The meaning of each of an object's symbols.
    pub(super) fn of(&self, id: ObjectId) -> Arc<Vec<Meaning>> {
        let mut known = self.by_object[id].lock().unwrap_or_else(PoisonError::into_inner);
        known.upgrade().unwrap_or_else(|| {
            let (program, object) = (self.layout.program, &self.layout.program.objects[id]);
            let table = Arc::new(self.tabulate(object));
            program.release(object.symbols.bytes());
            *known = Arc::downgrade(&table);
            table
        })
    }

    /// The position of a section's first byte among the merged strings.
    #[inline]
    pub(super) fn merged(&self, id: SectionId) -> Option<u64> {
        self.layout.program.sections[id].shape.is_strings().then(|| self.strings.start_of(id))?
    }

    fn tabulate(&self, object: &Object) -> Vec<Meaning> {
        let (output_of, lost) = self.output_of(object);
        let mut meanings = vec![UNKNOWN; object.symbols.count().max(1) as usize];
        for (meaning, raw) in meanings[1..].iter_mut().zip(object.locals()) {
            let SymbolSection::Section(section) = raw.section else { continue };
            let home = output_of.get(section as usize).filter(|home| home.start.class != Class::Unknown);
            let Some(OutputSymbolSection { start, positions, lost_before }) = home else { continue };
            if positions.is_empty() {
                *meaning = start.plus(raw.value);
            } else if raw.kind() != elf::STT_SECTION
                && raw.value < positions.end - positions.start
                && let Some((lost, _)) = lost.find(positions.start + raw.value)
            {
                *meaning = start.plus(raw.value + lost_before - lost as u64);
            }
        }
        meanings
    }

    /// An object's sections by ELF index, and the positions of the bytes that relaxation left out.
    fn output_of(&self, object: &Object) -> (Vec<OutputSymbolSection>, Ranks) {
        let (layout, mut end, mut lost_before) = (self.layout, 0, 0);
        let mut relaxed = Vec::new();
        let output_of = object.by_index.iter().map(|&id| {
            let mut home = OutputSymbolSection {
                start: id.map_or(DEAD, |id| self.start_of(id)),
                positions: end..end,
                lost_before,
            };
            if let Some(id) = id.filter(|&id| home.start.class == Class::Address && layout.relaxations.affects(id)) {
                let size = layout.contents.bodies[id].size;
                relaxed.push((id, end as usize));
                end += u64::from(size) + 1;
                lost_before += u64::from(size - layout.extents[id].size);
                home.positions.end = end;
            }
            home
        });
        let output_of = output_of.collect();
        let lost =
            relaxed.iter().flat_map(|&(id, first)| layout.relaxations.lost(id).map(move |offset| first + offset));
        (output_of, Ranks::of(end as usize, lost))
    }

    #[inline]
    fn start_of(&self, id: SectionId) -> Meaning {
        let layout = self.layout;
        match self.merged(id) {
            Some(number) => Meaning { number, class: Class::Strings, room: layout.program.sections[id].size },
            _ if layout.contents.was_moved(id) || layout.program.sections[id].status == Status::Duplicate => UNKNOWN,
            _ if !layout.contents.is_live(id) => DEAD,
            _ => Meaning { number: layout.addresses.sections[id], class: Class::Address, room: u32::MAX },
        }
    }
}
