//! Relocates debug sections, which hold most of a link's relocations.
//!
//! Nearly every such relocation adds a symbol's value to a 32-bit word or, on RISC-V, is one term of a difference. Each
//! of those two cases has a tight loop that runs for as long as it can, and `Relocator::apply` handles the rest. A word
//! that refers to a merged string needs its offset translated too. Those words come in no order that a processor could
//! predict, so the loop only notes them without a branch, and a second loop translates them.
//!
//! A reference to discarded code gets a *tombstone*: an address at which a debugger will find no real code.

use std::hint::select_unpredictable;
use std::sync::Arc;

use firmld_isa::{Arch, DebugUse, riscv};
use object::elf::{self, RelocationType};

use super::debug_symbols::{Class, SymbolValue, ValueTables};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{ObjectId, SectionId};
use crate::layout::Layout;
use crate::model::input::{Object, Relocation, Relocations, unsupported_relocation};
use crate::model::reference::{Target, bad_relocation};
use crate::passes::synthetic::debug_strings::DebugStrings;

/// How many words are relocated before their look-ups.
const BATCH: usize = 256;

/// One thread's state for relocating debug sections.
pub(super) struct Relocator<'j> {
    layout: &'j Layout<'j>,
    strings: &'j DebugStrings<'j>,
    /// Whether real code lies near address 0, so that 0 cannot serve as the tombstone.
    has_low_code: bool,
    tables: &'j ValueTables<'j>,
    /// The object whose section was relocated last.
    object: Option<ObjectId>,
    /// The values of that object's symbols.
    values: Arc<Vec<SymbolValue>>,
    /// The offsets of the words that wait for a look-up.
    waiting: [u32; BATCH],
}

impl<'j> Relocator<'j> {
    pub(super) fn new(tables: &'j ValueTables<'j>) -> Self {
        let ValueTables { layout, strings, .. } = *tables;
        let is_low_code = |id| layout.shape_of(id).is_executable() && layout.addresses.outputs[id].address < 1 << 16;
        let has_low_code = layout.outputs().any(is_low_code);
        Self { layout, strings, has_low_code, tables, object: None, values: Arc::default(), waiting: [0; BATCH] }
    }

    /// Applies relocations to a copy of a section's bytes from `start` on. It fails if one lies outside the copy.
    /// It is fastest if an object's sections follow each other.
    pub(super) fn relocate(
        &mut self,
        id: SectionId,
        mut rest: Relocations,
        (start, bytes): (u64, &mut [u8]),
    ) -> Result<(), Diagnostic> {
        let (program, section) = (self.layout.program, &self.layout.program.sections[id]);
        if section.relocation_index != 0 && self.object.replace(section.object) != Some(section.object) {
            self.values = self.tables.of(section.object);
        }
        let whole_word = Arch { is_64: false, ..program.arch }.address_relocation();
        let tombstone = self.tombstone(section.name);
        while rest.count() != 0 {
            if program.arch.abi().relaxes {
                rest = rest.split_at(self.add_differences(rest, (start, bytes))).1;
            }
            let (mut done, strings) = self.add_to_words(rest.split_at(BATCH).0, whole_word, (start, bytes), tombstone);
            self.look_up(&self.waiting[..strings], bytes, tombstone);
            if done < BATCH {
                done += self.apply_others(id, rest.split_at(done).1, whole_word, (start, bytes), tombstone)?;
            }
            rest = rest.split_at(done).1;
        }
        Ok(())
    }

    /// Applies relocations for as long as they only add a known value to a 32-bit word. Returns how many it applied,
    /// and how many of their words now wait for a look-up.
    fn add_to_words(
        &mut self,
        batch: Relocations,
        whole_word: RelocationType,
        (start, bytes): (u64, &mut [u8]),
        tombstone: u64,
    ) -> (usize, usize) {
        let (values, mut done, mut strings) = (&self.values[..], 0, 0);
        let _ = batch.try_for_each(
            #[inline(always)]
            |raw| {
                let (offset, &SymbolValue { number, class, addend_limit }) =
                    (raw.offset.wrapping_sub(start) as usize, values.get(raw.symbol as usize).ok_or(())?);
                if raw.kind != whole_word {
                    return Err(());
                }
                let word =
                    bytes.get_mut(offset..offset.wrapping_add(4)).and_then(<[u8]>::first_chunk_mut::<4>).ok_or(())?;
                let addend = raw.addend.unwrap_or(i32::from_le_bytes(*word).into());
                if addend as u64 >= u64::from(addend_limit) {
                    return Err(());
                }
                let sum = number.wrapping_add_signed(addend);
                *word = (select_unpredictable(class == Class::Dead, tombstone, sum) as u32).to_le_bytes();
                self.waiting[strings % BATCH] = offset as u32;
                (done, strings) = (done + 1, strings + usize::from(class == Class::Strings));
                Ok(())
            },
        );
        (done, strings)
    }

    /// Applies relocations for as long as they are terms of differences, as most of RISC-V's are. Returns how many.
    fn add_differences(&self, relocations: Relocations, (start, bytes): (u64, &mut [u8])) -> usize {
        let (values, mut done) = (&self.values[..], 0);
        let _ = relocations.try_for_each(
            #[inline(always)]
            |raw| {
                let &SymbolValue { number, class, .. } = values.get(raw.symbol as usize).ok_or(())?;
                let value = match class {
                    Class::Address => number.wrapping_add_signed(raw.addend.ok_or(())?),
                    Class::Dead => 0,
                    Class::Strings | Class::Unknown => return Err(()),
                };
                let field = bytes.get_mut(raw.offset.wrapping_sub(start) as usize..).ok_or(())?;
                riscv::add_side(raw.kind, field, value).map(|()| done += 1).ok_or(())
            },
        );
        done
    }

    /// Applies the first relocation, and those up to the next that a faster loop may take. Returns how many they are.
    fn apply_others(
        &self,
        id: SectionId,
        relocations: Relocations,
        whole_word: RelocationType,
        (start, bytes): (u64, &mut [u8]),
        tombstone: u64,
    ) -> Result<usize, Diagnostic> {
        let (program, mut done) = (self.layout.program, 0);
        let object = program.object_of(id);
        let stopped = relocations.try_for_each(
            #[inline(always)]
            |raw| match done != 0 && (raw.kind == whole_word || program.arch.starts_difference(raw.kind)) {
                true => Err(None),
                false => self.apply(object, id, raw, (start, bytes), tombstone).map(|()| done += 1).map_err(Some),
            },
        );
        stopped.err().flatten().map_or(Ok(done), Err)
    }

    /// Translates the words at these offsets from positions in the input strings to offsets in the merged section.
    fn look_up(&self, words: &[u32], bytes: &mut [u8], tombstone: u64) {
        for &offset in words {
            let word = bytes[offset as usize..].first_chunk_mut::<4>().expect("it has been written once");
            let value = self.strings.translate(u32::from_le_bytes(*word).into());
            *word = (value.unwrap_or(tombstone) as u32).to_le_bytes();
        }
    }

    /// The value of a symbol plus an addend, or `None` if it lies in something that was discarded.
    #[inline(always)]
    fn value(&self, object: &Object, symbol: u32, addend: i64) -> Option<u64> {
        let SymbolValue { number, class, .. } = self.values[symbol as usize];
        match class {
            Class::Address => Some(number.wrapping_add_signed(addend)),
            Class::Dead => None,
            Class::Strings | Class::Unknown => self.slow_value(object, symbol, addend),
        }
    }

    fn slow_value(&self, object: &Object, symbol: u32, addend: i64) -> Option<u64> {
        let (layout, program) = (self.layout, self.layout.program);
        let (mut target, kind) = program.target_in(object, symbol)?;
        if let Some(id) = target.section() {
            let section = &program.sections[id];
            let id = program.kept_copy(id);
            if let Some(start) = self.tables.merged(id) {
                let offset = target.value.wrapping_add_signed(addend);
                return self.strings.translate_within(start, &program.sections[id], offset);
            }
            // A folded function counts as discarded, since two descriptions of one address would mix their lines and
            // variables.
            if section.shape.is_executable() && !layout.contents.is_live(id) {
                return None;
            }
            if kind == elf::STT_SECTION && (layout.contents.was_moved(id) || layout.relaxations.affects(id)) {
                return layout.address_of_input(Target::within(id, addend as u64));
            }
            target = Target::within(id, target.value);
        }
        Some(layout.address_of_input(target)?.wrapping_add_signed(addend))
    }

    /// Applies a relocation of any type.
    #[inline(always)]
    fn apply(
        &self,
        object: &Object,
        id: SectionId,
        raw: Relocation,
        (start, bytes): (u64, &mut [u8]),
        tombstone: u64,
    ) -> Result<(), Diagnostic> {
        let (layout, arch, section) = (self.layout, self.layout.program.arch, &self.layout.program.sections[id]);
        self.values.get(raw.symbol as usize).ok_or_else(|| bad_relocation(object, section, "names no symbol"))?;
        let field = bytes.get_mut(raw.offset.wrapping_sub(start) as usize..).unwrap_or_default();
        let kind = arch.meaning_of(raw.kind, layout.program.options.aliases());
        let usage = arch.debug_use(kind).ok_or_else(|| unsupported_relocation(arch, raw.kind, section, object))?;
        if arch.width_of(kind).is_none_or(|width| width > field.len()) {
            return Err(bad_relocation(object, section, "lies outside it"));
        }
        let addend = raw.addend.unwrap_or_else(|| arch.implicit_addend(kind, field));
        let value = self.value(object, raw.symbol, addend);
        let value = match (usage, value) {
            (DebugUse::Address, None) => tombstone,
            (_, None) => 0,
            (DebugUse::Address | DebugUse::Difference, Some(value)) => value,
            (DebugUse::Distance, Some(value)) => value.wrapping_sub(layout.address_in(id, raw.offset)),
            (DebugUse::ThreadOffset, Some(value)) => {
                value.wrapping_sub(layout.thread_block().map_or(0, |block| block.start))
            }
            (DebugUse::StaticOffset, Some(value)) => value.wrapping_sub(
                layout.program.target_in(object, raw.symbol).map_or(0, |(target, _)| layout.static_base(target)),
            ),
        };
        arch.write_debug(kind, field, value);
        Ok(())
    }

    /// The address that discarded code is given. In `.debug_loc` and `.debug_ranges`, 0 would end a list and the
    /// highest address would select a base address, so their neighbours are used there.
    fn tombstone(&self, section: &[u8]) -> u64 {
        let is_list = section == b".debug_loc" || section == b".debug_ranges";
        match (self.has_low_code, is_list) {
            (true, true) => u64::MAX - 1,
            (true, false) => u64::MAX,
            (false, _) => is_list.into(),
        }
    }
}
