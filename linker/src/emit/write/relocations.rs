//! `--emit-relocs`: the relocations of the image, for tools that move or inspect it later.
//!
//! Each describes the bytes as they were written, after merging and relaxation. It keeps its symbol
//! if the image has that, and otherwise counts from the start of an output section.

use firmld_isa::arm;
use object::elf::{self, RelocationType};
use object::write::elf::Rel;

use super::symbols::section_indices;
use super::{Image, SectionTable, SymbolTable};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, OutputId, SectionId};
use crate::emit::relocate;
use crate::layout::{Layout, exidx};
use crate::model::input::Status;
use crate::model::reference::{Referent, Target};
use crate::passes::synthetic::debug_strings::DebugStrings;

struct Emitter<'e> {
    layout: &'e Layout<'e>,
    symbols: &'e SymbolTable,
    strings: &'e DebugStrings<'e>,
    /// The index of each output section's header, which is also that of its symbol.
    indices: IndexVec<OutputId, Option<u32>>,
    /// The addresses of those sections, in order.
    starts: Vec<u64>,
    entries: Vec<u8>,
}

/// Adds a section of relocations for each output section that has any. The symbol table must come next.
pub(super) fn add(
    layout: &Layout,
    (image, symbols, strings): (&Image, &SymbolTable, &DebugStrings),
    table: &mut SectionTable,
) -> Result<(), Diagnostic> {
    if layout.program.options.strip_symbols {
        let error = Diagnostic::error("option", "--emit-relocs needs the symbols that -s removes");
        return Err(error.help("-S removes only debug information"));
    }
    let starts = layout.outputs().map(|id| layout.addresses.outputs[id].address).collect();
    let indices = section_indices(layout);
    let mut emitter = Emitter { layout, symbols, strings, indices, starts, entries: Vec::new() };
    let mut written = Vec::new();
    // A module's own relocations cannot have relocations.
    let is_relocatable = |id| ![elf::SHT_NOBITS, elf::SHT_REL, elf::SHT_RELA].contains(&layout.shape_of(id).kind);
    for (id, index) in layout.outputs().zip(1..).filter(|&(id, _)| is_relocatable(id)) {
        for member in layout.inputs(id) {
            let section = &layout.program.sections[member];
            if section.status == Status::Debug {
                emitter.add_debug(member)?;
            } else if exidx::is_index(layout, member) {
                emitter.add_unwind_index(member, id, image);
            } else if member != layout.program.synthetic.got {
                // Start-up code that moves an image treats the GOT as a whole, and would move its entries twice.
                emitter.add_ordinary(member);
            }
        }
        if !emitter.entries.is_empty() {
            let offset = table.reserve(emitter.entries.len() as u64, layout.program.arch.word_size());
            table.hold(offset, std::mem::take(&mut emitter.entries));
            written.push(((layout.plan.outputs[id].name, index), offset..table.end()));
        }
    }
    let symbols_index = table.next_index() + written.len() as u32;
    for (section, bytes) in written {
        table.add_relocations(section, bytes, symbols_index, false);
    }
    Ok(())
}

impl Emitter<'_> {
    fn push(&mut self, r_offset: u64, r_type: RelocationType, (r_sym, r_addend): (u32, i64)) {
        self.layout.program.arch.encode_relocation(&mut self.entries, &Rel { r_offset, r_sym, r_type, r_addend });
    }

    /// A symbol and addend for an address in an output section, or in none.
    fn relative_to(&self, output: Option<OutputId>, address: u64) -> (u32, i64) {
        let index = output.and_then(|output| self.indices[output]);
        let start = index.map_or(0, |index| self.starts[index as usize - 1]);
        (index.unwrap_or(0), self.layout.program.arch.signed(address.wrapping_sub(start)))
    }

    fn add_ordinary(&mut self, id: SectionId) {
        let (layout, program) = (self.layout, self.layout.program);
        let section = &program.sections[id];
        for index in layout.contents.indices_of(id) {
            let Some((kind, source)) = relocate::as_written(layout, index) else { continue };
            // Frame records come from many objects, so their symbols' indices mean nothing here.
            let named = self.symbols.index_of(layout, section.object, source.symbol).filter(|_| !section.is_eh_frame());
            let symbol = named.map(|symbol| (symbol, source.addend)).unwrap_or_else(|| {
                let target = match program.arch.got_entry(kind) {
                    Some(_) => self.current_target(id, source.symbol, 0).unwrap_or(Target::MISSING),
                    None => source.target,
                };
                let address = layout.address_of(target).wrapping_add_signed(source.addend);
                self.relative_to(target.section().and_then(|destination| layout.output_of[destination]), address)
            });
            self.push(layout.address_in(id, layout.contents.references[index].offset.into()), kind, symbol);
        }
    }

    /// Where the byte at `offset` from a symbol of this section's object lies now, after merging and other moves.
    fn current_target(&self, id: SectionId, symbol: u32, offset: i64) -> Option<Target> {
        let program = self.layout.program;
        let (target, _) = program.target_in(program.object_of(id), symbol)?;
        let value = target.value.wrapping_add_signed(offset);
        let Referent::Section(destination) = target.referent else {
            return (!target.is_missing()).then_some(Target { value, ..target });
        };
        self.layout
            .contents
            .locate(program.kept_copy(destination), value)
            .map(|(section, value)| Target::within(section, value))
    }

    fn add_debug(&mut self, id: SectionId) -> Result<(), Diagnostic> {
        let (layout, section) = (self.layout, &self.layout.program.sections[id]);
        layout.program.objects[section.object].relocations(section)?.try_for_each(|raw| {
            let addend = raw.addend.unwrap_or(0);
            let target = self.current_target(id, raw.symbol, addend);
            let output = target.and_then(|target| layout.output_of[target.section()?]);
            let merged = target.and_then(|target| {
                let input = target.section()?;
                let start = self.strings.start_of(input)?;
                self.strings.translate_within(start, &layout.program.sections[input], target.value)
            });
            let named = self.symbols.index_of(layout, section.object, raw.symbol).filter(|_| merged.is_none());
            let symbol = named.map(|symbol| (symbol, addend)).or_else(|| {
                Some(self.relative_to(output, merged.or_else(|| target.map(|target| layout.address_of(target)))?))
            });
            // A relocation against a discarded section is left out.
            if let Some(symbol) = symbol {
                self.push(layout.address_in(id, raw.offset), raw.kind, symbol);
            }
            Ok(())
        })
    }

    /// The linker generates the unwind index, so it has no input relocations. They are derived from its final words.
    fn add_unwind_index(&mut self, id: SectionId, output: OutputId, image: &Image) {
        let (layout, start) = (self.layout, self.layout.addresses.sections[id]);
        let offset = start.wrapping_sub(layout.addresses.outputs[output].address) as usize;
        let words = image.sections[output][offset..][..layout.extents[id].size as usize].as_chunks::<4>().0;
        for (index, word) in words.iter().enumerate() {
            let is_inline = index % 2 == 1 && (word[3] & 0x80 != 0 || u32::from_le_bytes(*word) == 1);
            if !is_inline {
                let place = start + 4 * index as u64;
                let to = place.wrapping_add_signed(arm::read_prel31(word)) & u64::from(u32::MAX);
                let holds = |&id: &OutputId| {
                    let placed = layout.addresses.outputs[id];
                    let is_code = index % 2 == 1 || layout.shape_of(id).is_executable();
                    placed.is_allocated && is_code && (placed.address..=placed.end()).contains(&to)
                };
                self.push(place, arm::UNWIND_POINTER, self.relative_to(layout.outputs().rfind(holds), to));
            }
        }
    }
}
