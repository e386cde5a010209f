//! Compressed `.data`. Its size is known only once it is relocated, so the link runs again with room for it.

use super::Pending;
use crate::ids::OutputId;
use crate::layout::Layout;
use crate::size::compression::compress;
use crate::write::Image;

/// The section that holds the decoder, and then the stream.
pub(super) const SECTION: &str = ".data_packed";
/// A bound on the decoder and on what calls it.
const OVERHEAD: [u64; 2] = [80, 152];

/// Whether a link compresses `.data`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Packing {
    /// Not yet, but it may pay.
    #[default]
    Untried,
    /// Into so many bytes, which saves so many.
    Into { room: u64, saved: u64 },
    /// No.
    Never,
}

fn output(layout: &Layout, name: &str) -> Option<OutputId> {
    layout.outline.by_name.get(name.as_bytes()).copied()
}

impl Pending {
    /// What another run should do differently: start to compress, make more room, or give up.
    /// There is no `image` of a layout that overflows, which compression may yet cure.
    pub(crate) fn better_packing(&self, layout: &Layout, image: Option<&Image>, present: Packing) -> Option<Packing> {
        // Each new thread copies its variables from flash, and start-up copies them together with `.data`.
        let has_template = output(layout, ".tdata").is_some_and(|id| layout.addresses.outputs[id].size != 0);
        if !self.0.can_pack || !layout.program.options.optimize_size || present == Packing::Never || has_template {
            return None;
        }
        let (data, target) = (output(layout, ".data")?, layout.program.target);
        let overhead = OVERHEAD[usize::from(target.machine != crate::arch::Machine::Arm)];
        let size = Some(layout.addresses.outputs[data].size).filter(|&size| size > overhead)?;
        let stream = match image {
            Some(image) => compress(&image.sections[data]),
            None => compress(&Image::build(layout).ok()?.sections[data]),
        };
        let room = (stream.len() as u64).next_multiple_of(target.word_size());
        match (present, size.saturating_sub(room + overhead)) {
            (Packing::Into { room: given, .. }, _) if room <= given => None,
            (Packing::Untried, 0) => None,
            (_, 0) => Some(Packing::Never),
            (_, saved) => Some(Packing::Into { room, saved }),
        }
    }
}

impl Packing {
    /// Moves the bytes of `.data` into their room.
    pub(crate) fn apply(self, layout: &mut Layout, image: &mut Image) {
        let (Self::Into { room, .. }, Some(data), Some(packed)) =
            (self, output(layout, ".data"), output(layout, SECTION))
        else {
            return;
        };
        let stream = compress(&std::mem::take(&mut image.sections[data]));
        let start = image.sections[packed].len() - room as usize;
        image.sections[packed][start..][..stream.len()].copy_from_slice(&stream);
        layout.packed = Some(data);
    }
}
