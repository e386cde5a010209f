//! The device as the image finds it at reset.

use firmld_analysis::rehearsal::{Device, Stored};
use firmld_isa::Machine;
use firmld_isa::arm::Core;

use crate::base::ids::{OutputId, SectionId};
use crate::layout::memory::{Kind, kind_at};
use crate::verify::check::Subject;

/// The device, unless the image does not say where it starts.
pub(super) fn describe<'a>(subject: &Subject<'a>) -> Option<Device<'a>> {
    let (layout, arch) = (subject.layout, subject.layout.program.arch);
    let (stack_pointer, entry) = match subject.reset() {
        // Reset code that sets its own stack leaves 0 here.
        Some([stack, reset]) => (Some(stack).filter(|&stack| stack != 0), reset),
        None if layout.entry().1 => (None, first_instruction(subject, layout.entry().0)?),
        None => (None, first_code(subject)?),
    };
    let attributes = &layout.synthesized.attributes;
    let needs_alignment = match arch.machine {
        Machine::Arm => !Core::of(&attributes.merged).has_thumb2(),
        Machine::RiscV => true,
    };
    let regions = layout.addresses.regions.iter().filter(|region| kind_at(layout, region.origin) != Some(Kind::Flash));
    let mut ram: Vec<_> = regions.map(|region| region.origin..region.origin.saturating_add(region.length)).collect();
    let (mut contents, mut copied_code) = (Vec::new(), Vec::new());
    let (shift, is_in_ram) = (subject.entry_shift(), subject.is_stored_in_ram());
    for id in subject.outputs() {
        let (placed, shape) = (layout.addresses.outputs[id], layout.shape_of(id));
        let is_copied = subject.is_copied(id);
        if is_copied || shape.is_writable() && kind_at(layout, placed.address) != Some(Kind::Flash) {
            ram.push(placed.address..placed.end());
        }
        copied_code.extend((is_copied && shape.is_executable()).then(|| placed.address..placed.end()));
        // A loader either moves the image in one piece, or moves each section. The bytes are taken to be in both places.
        let moved = shift.map(|shift| placed.load_address.wrapping_sub(shift));
        let mut addresses: Vec<_> =
            [Some(placed.load_address), moved, (!is_copied).then_some(placed.address)].into_iter().flatten().collect();
        addresses.dedup();
        contents.extend(addresses.into_iter().filter(|_| shape.has_bytes()).map(|address| Stored {
            address,
            bytes: &subject.image.sections[id],
            is_flash: !is_in_ram && shift.is_none() && kind_at(layout, address) == Some(Kind::Flash),
            is_code: shape.is_executable() && !shape.is_writable() && address == placed.address,
        }));
    }
    let decoder = arch.decoder_for(&attributes.bytes);
    Some(Device { decoder, contents, ram, copied_code, needs_alignment, entry, stack_pointer })
}

/// The code that is stored first, on a machine that starts at a fixed address and not from a vector table.
pub(super) fn first_code(subject: &Subject) -> Option<u64> {
    let layout = subject.layout;
    let code = subject.outputs().filter(|&id| layout.shape_of(id).is_executable());
    let first = code.map(|id| layout.addresses.outputs[id]).min_by_key(|placed| placed.load_address)?;
    (!layout.program.arch.abi().has_vector_table).then_some(first.address)
}

/// The entry point, unless that is a header for a boot ROM. Then it is the first function that the header names.
fn first_instruction(subject: &Subject, entry: u64) -> Option<u64> {
    let layout = subject.layout;
    let is_code = |section: SectionId| layout.program.sections[section].shape.is_executable();
    let Some((header, _)) = subject.member_at(entry & !1).filter(|member| !is_code(member.0)) else {
        return Some(entry);
    };
    let mut references = layout.contents.references_of(header).iter();
    references.find(|own| own.target.section().is_some_and(is_code)).map(|own| layout.target_address(own))
}

impl Subject<'_> {
    /// Whether a section is absent from its run address until the program's own code has put it there.
    pub(super) fn is_copied(&self, id: OutputId) -> bool {
        let (layout, placed) = (self.layout, self.layout.addresses.outputs[id]);
        // The same memory can appear at two addresses, as flash does at 0 on many chips.
        let is_alias = || !layout.shape_of(id).is_writable() && kind_at(layout, placed.address) != Some(Kind::Ram);
        let is_stored_apart = layout.shape_of(id).has_bytes() && placed.load_address != placed.address;
        // Where a loader has put the code into RAM, it has put the data there too.
        let has_loader = || self.entry_shift().is_some() && !self.boots_from_flash();
        layout.packed == Some(id) || is_stored_apart && !is_alias() && !has_loader() && !self.is_written_by_host(id)
    }
}
