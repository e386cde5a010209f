//! The bytes and relocations of a partial link's output sections.

use firmld_isa::riscv::write_padding;
use object::elf::RelocationType;
use object::write::elf::Rel;

use super::arrange::Paddings;
use super::symbols::Symbols;
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{OutputId, SectionId};
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::model::input::Status;
use crate::model::reference::bad_relocation;

/// What is needed to write any output section.
pub(super) struct Bodies<'b> {
    pub(super) layout: &'b Layout<'b>,
    pub(super) image: &'b Image,
    pub(super) symbols: &'b Symbols,
    pub(super) paddings: &'b Paddings,
}

impl Bodies<'_> {
    /// The size of an output section's relocations.
    pub(super) fn relocations_size(&self, output: OutputId) -> u64 {
        let has_bytes = self.layout.shape_of(output).has_bytes();
        let count = |id| u64::from(self.symbols.relocation_counts[id]) + u64::from(self.paddings.contains_key(&id));
        let arch = self.layout.program.arch;
        self.layout.inputs(output).filter(|_| has_bytes).map(count).sum::<u64>() * arch.relocation_size()
    }

    /// Appends an output section to `bytes`, and its relocations to `entries`.
    pub(super) fn write(&self, output: OutputId, bytes: &mut Vec<u8>, entries: &mut Vec<u8>) -> Result<(), Diagnostic> {
        let (layout, placed, start) = (self.layout, self.layout.addresses.outputs[output], bytes.len());
        if !layout.shape_of(output).has_bytes() {
            return Ok(());
        }
        bytes.extend_from_slice(&self.image.sections[output]);
        bytes.resize(start + placed.size as usize, 0);
        let bytes = &mut bytes[start..];
        for member in self.layout.inputs(output) {
            let section = &layout.program.sections[member];
            // A section that holds only empty inputs has no size, whatever `SUBALIGN` does to them.
            let offset = layout.addresses.sections[member].wrapping_sub(placed.address).min(placed.size) as usize;
            if let Some(&padding) = self.paddings.get(&member) {
                let at = offset - padding as usize;
                layout.program.arch.encode_relocation(entries, &write_padding(&mut bytes[at..offset], at as u64));
            }
            let own = &mut bytes[offset..][..section.bytes.len()];
            if section.status == Status::Debug {
                own.copy_from_slice(section.bytes);
            }
            if section.relocation_index != 0 {
                self.renumber(member, offset as u64, own, entries)?;
            }
        }
        Ok(())
    }

    /// Appends the relocations of an input section that lies at `offset` in its output section. `bytes` are its own, in
    /// which implicit addends are updated.
    fn renumber(&self, id: SectionId, offset: u64, bytes: &mut [u8], entries: &mut Vec<u8>) -> Result<(), Diagnostic> {
        let program = self.layout.program;
        let (section, arch) = (&program.sections[id], program.arch);
        let (object, renumbered) = (&program.objects[section.object], &self.symbols.renumbered[section.object]);
        // A reference to discarded code becomes 0, or 1 in these lists, which a pair of zeros would end.
        let tombstone = u64::from(section.name == b".debug_loc" || section.name == b".debug_ranges");
        let outside = || bad_relocation(object, section, "lies outside it");
        object.relocations(section)?.try_for_each(
            #[inline(always)]
            |raw| {
                let symbol = renumbered[raw.symbol as usize];
                let field = bytes.get_mut(raw.offset.try_into().unwrap_or(usize::MAX)..).ok_or_else(outside)?;
                let (r_offset, r_addend) = (offset + raw.offset, raw.addend.unwrap_or(0));
                let mut entry = Rel { r_offset, r_sym: symbol.index, r_type: raw.kind, r_addend };
                if raw.addend.is_some() != arch.has_explicit_addends() {
                    return Err(bad_relocation(object, section, "has its addend in the wrong place"));
                } else if symbol.is_dead {
                    if section.status == Status::Debug && raw.kind == arch.address_relocation() {
                        field.get(..arch.word_size() as usize).ok_or_else(outside)?;
                        arch.write_debug(raw.kind, field, tombstone);
                    }
                    (entry.r_type, entry.r_addend) = (RelocationType::default(), 0);
                } else if symbol.label != 0 && !arch.takes_any_addend(raw.kind) {
                    entry.r_sym = symbol.label;
                } else if arch.has_explicit_addends() {
                    entry.r_addend = r_addend.wrapping_add(symbol.shift.into());
                } else if symbol.shift != 0 {
                    arch.add_to_addend(raw.kind, field, symbol.shift).ok_or_else(outside)?;
                }
                arch.encode_relocation(entries, &entry);
                Ok(())
            },
        )
    }
}
