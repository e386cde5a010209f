//! Compressed `.data`. Its size is known only once it is relocated, so the link runs again with room for it.

use firmld_isa::Machine;

use super::write::Image;
use crate::config::board::{BoardStartUp, PACKED_SECTION, Packing};
use crate::layout::Layout;
use crate::model::techniques::Technique;
use crate::passes::size::compression::compress;

impl BoardStartUp {
    /// What another run should do differently: start to compress, make more room, or give up.
    /// There is no `image` of a layout that overflows, which compression may yet cure.
    pub(crate) fn better_packing(&self, layout: &Layout, image: Option<&Image>, present: Packing) -> Option<Packing> {
        // Each new thread copies its variables from flash, and start-up copies them together with `.data`.
        let has_template = layout.output_named(".tdata").is_some_and(|id| layout.addresses.outputs[id].size != 0);
        let is_wanted = layout.program.options.uses(Technique::CompressedData);
        if !self.can_pack || !is_wanted || present == Packing::Never || has_template {
            return None;
        }
        let (data, arch) = (layout.output_named(".data")?, layout.program.arch);
        // A bound on the size of the decoder and of what calls it.
        let overhead = match arch.machine {
            Machine::Arm => 80,
            Machine::RiscV => 152,
        };
        let size = Some(layout.addresses.outputs[data].size).filter(|&size| size > overhead)?;
        let stream = match image {
            Some(image) => compress(&image.sections[data]),
            None => compress(&Image::build(layout).ok()?.sections[data]),
        };
        let room = (stream.len() as u64).next_multiple_of(arch.word_size());
        match (present, size.saturating_sub(room + overhead)) {
            (Packing::Into { room: given, .. }, _) if room <= given => None,
            (Packing::Untried, 0) => None,
            (_, 0) => Some(Packing::Never),
            (_, saved) => Some(Packing::Into { room, saved }),
        }
    }
}

impl Packing {
    /// Compresses `.data` into the room after its decoder.
    pub(crate) fn apply(self, layout: &mut Layout, image: &mut Image) {
        let (Self::Into { room, .. }, Some(data), Some(packed)) =
            (self, layout.output_named(".data"), layout.output_named(PACKED_SECTION))
        else {
            return;
        };
        image.unpacked = std::mem::take(&mut image.sections[data]);
        let stream = compress(&image.unpacked);
        let start = image.sections[packed].len() - room as usize;
        image.sections[packed][start..][..stream.len()].copy_from_slice(&stream);
        layout.packed = Some(data);
    }
}
