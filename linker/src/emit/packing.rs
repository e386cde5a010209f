//! Compressed `.data`. Its size is known only once it is relocated, so the link runs again with room for it.

use firmld_boards::conventions::CRATE_DATA_BOUNDS;
use firmld_isa::Machine;

use super::write::Image;
use crate::base::ids::{OutputId, SectionId};
use crate::config::board::{BoardStartUp, PACKED_SECTION, Packing};
use crate::layout::Layout;
use crate::model::techniques::Technique;
use crate::passes::size::compression::compress;
use crate::passes::size::copy_loop::CopyLoop;

impl BoardStartUp {
    /// What another run should do differently: start to compress, make more room, or give up.
    /// There is no `image` of a layout that overflows, which compression may yet cure.
    pub(crate) fn better_packing(&self, layout: &Layout, image: Option<&Image>, present: Packing) -> Option<Packing> {
        // Each new thread copies its variables from flash, and start-up copies them together with `.data`.
        let has_template = layout.output_named(".tdata").is_some_and(|id| layout.addresses.outputs[id].size != 0);
        let is_wanted = layout.program.options.uses(Technique::CompressedData);
        if !is_wanted || present == Packing::Never || has_template {
            return None;
        }
        let (data, arch) = (layout.output_named(".data")?, layout.program.arch);
        // A bound on the size of the decoder and of what calls it.
        let overhead = match arch.machine {
            Machine::Arm => 80,
            Machine::RiscV => 152,
        };
        let size = Some(layout.addresses.outputs[data].size).filter(|&size| size > overhead)?;
        if !self.can_pack && !can_pack_without_board(layout, data) {
            return matches!(present, Packing::Into { .. }).then_some(Packing::Never);
        }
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

/// Whether cortex-m-rt's loop copies `.data` and nothing else, and no other section's place in flash depends on it.
fn can_pack_without_board(layout: &Layout, data: OutputId) -> bool {
    let (Layout { plan, program, contents, .. }, outputs) = (layout, &layout.addresses.outputs);
    let is_stored_apart =
        |id: OutputId| layout.shape_of(id).is_loaded() && outputs[id].load_address != outputs[id].address;
    let [start, end, source] = CRATE_DATA_BOUNDS.map(|name| layout.symbol_named(name));
    let has_decoder = contents.data_decoder.is_some();
    [start, end, source] == [outputs[data].address, outputs[data].end(), outputs[data].load_address].map(Some)
        && layout.occupied_outputs().all(|id| is_stored_apart(id) == (id == data && !has_decoder))
        && (has_decoder || CopyLoop::find(plan, program, contents).is_some())
}

impl Packing {
    /// Compresses `.data` into the room after its decoder.
    pub(crate) fn apply(self, layout: &mut Layout, image: &mut Image) {
        let end_of = |decoder: SectionId| {
            let output = layout.output_of[decoder]?;
            let end = layout.address_in(decoder, layout.contents.bodies[decoder].size.into());
            Some((output, (end - layout.addresses.outputs[output].address) as usize))
        };
        let end_of_room = match layout.contents.data_decoder {
            Some(decoder) => end_of(decoder),
            None => layout.output_named(PACKED_SECTION).map(|packed| (packed, image.sections[packed].len())),
        };
        let (Self::Into { room, .. }, Some(data), Some((packed, end))) =
            (self, layout.output_named(".data"), end_of_room)
        else {
            return;
        };
        image.unpacked = std::mem::take(&mut image.sections[data]);
        let stream = compress(&image.unpacked);
        image.sections[packed][end - room as usize..][..stream.len()].copy_from_slice(&stream);
        layout.packed = Some(data);
    }
}
