//! Where an image starts and ends, for a link with `--stamp-file` or for MCUboot.
//!
//! A script does not say which sections make up the image that is flashed and checked. They are those that are stored in
//! the image's partition. Without one, they are those in the entry point's region and the regions that adjoin it, which
//! leaves out option bytes and other far-away memories.

use std::ops::Range;

use super::mcuboot;
use super::stamps::LONGEST_RANGE;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::OutputId;
use crate::base::names::{grouped, text};
use crate::config::board::lower::room_at_end;
use crate::layout::Layout;
use crate::model::board::LoadedBoard;

/// The addresses of an image.
pub(crate) struct Extent {
    /// The program's sections in it, by load address. There is at least one.
    pub sections: Vec<(OutputId, Range<u64>)>,
    /// Its first byte, which for MCUboot is the one after the header.
    pub start: u64,
    /// The end of its last section.
    pub content_end: u64,
    /// Its end, after the padding and the stamps that follow the sections. MCUboot's hash and signature come next.
    pub end: u64,
}

/// The sections that the script or the board stores, by load address.
pub(crate) fn stored(layout: &Layout) -> Vec<(OutputId, Range<u64>)> {
    let is_stored = |&id: &OutputId| layout.shape_of(id).has_bytes() && !layout.is_added(id);
    let range = |id: OutputId| {
        let placed = layout.addresses.outputs[id];
        (id, placed.load_address..placed.load_address.saturating_add(placed.size))
    };
    let mut all: Vec<_> = layout.occupied_outputs().filter(is_stored).map(range).collect();
    all.sort_by_key(|section| section.1.start);
    all
}

/// A section that takes some of these addresses and stores nothing there.
pub(super) fn reserver(layout: &Layout, range: &Range<u64>) -> Option<OutputId> {
    layout.occupied_outputs().find(|&id| {
        let (placed, shape) = (layout.addresses.outputs[id], layout.shape_of(id));
        !shape.has_bytes() && !shape.is_thread_zeros() && placed.address.max(range.start) < placed.end().min(range.end)
    })
}

impl Extent {
    /// The image of a link that has a stamp file or a slot. It fails if the image does not fit.
    pub(crate) fn of(layout: &Layout) -> Result<Option<Self>> {
        let options = layout.program.options;
        let Some(loaded) = options.stamping().filter(|_| options.adds_sections()) else { return Ok(None) };
        let (board, mut sections) = (&loaded.board, stored(layout));
        let bounds = board.partition().map(|area| area.range()).or_else(|| adjoining_regions(layout, &sections));
        if let Some(bounds) = &bounds {
            sections.retain(|(_, range)| range.start < bounds.end && bounds.start < range.end);
        }
        let (Some((_, first)), Some(content_end)) = (sections.first(), sections.iter().map(|own| own.1.end).max())
        else {
            return Err(match board.partition() {
                Some(area) => loaded.error(area.origin.origin, format!("nothing is stored in the partition {area}")),
                None => Diagnostic::error("empty-image", "there is no image to stamp"),
            }
            .into());
        };
        if let Some(area) = board.partition().filter(|area| first.start < *area.origin) {
            let message = format!("the image starts at {:#x}, below the partition {area}", first.start);
            return Err(loaded.error(area.origin.origin, message).into());
        }
        let mut extent = Self { start: first.start, content_end, end: content_end, sections };
        if let Some(slot) = board.slot() {
            extent.start = mcuboot::header_end(loaded, slot, &extent)?;
        }
        // A board's own script has made room for its stamps and padding.
        if options.loaded_stamp_file.is_some() {
            extent.end = extent.padded_end(loaded)?;
        }
        if extent.end - extent.start > LONGEST_RANGE {
            let message = format!("the image spans {:#x} to {:#x}, which is over 256 MiB", extent.start, extent.end);
            return Err(Diagnostic::error("limit", message).help("name the partition that holds it").into());
        }
        match board.slot() {
            Some(slot) => mcuboot::check_room(layout, loaded, slot, &extent)?,
            None => extent.check_room(layout, loaded, bounds.map_or(u64::MAX, |bounds| bounds.end))?,
        }
        Ok(Some(extent))
    }

    /// Fails unless the image ends by `limit`, and nothing else has the addresses of its padding and stamps.
    fn check_room(&self, layout: &Layout, loaded: &LoadedBoard, limit: u64) -> Result<()> {
        if self.end > limit {
            let message = format!("the image is {} bytes too large for", grouped(self.end - limit));
            return Err(match loaded.board.partition() {
                Some(area) => loaded.error(area.length.origin, format!("{message} the partition {area}")),
                None => Diagnostic::error("overflow", format!("with its stamps and padding, {message} its region")),
            }
            .into());
        }
        reserver(layout, &(self.content_end..self.end)).map_or(Ok(()), |id| {
            let output = &layout.plan.outputs[id];
            let message = format!("{} lies where the image's stamps and padding go", text(output.name));
            Err(Diagnostic::error("overlap", message)
                .at(output.span)
                .help("give each stamp its place with `at`")
                .into())
        })
    }

    fn padded_end(&self, loaded: &LoadedBoard) -> Result<u64> {
        let padding = self.content_end.wrapping_neg() % 4;
        let stamps = room_from(loaded, 0);
        let least = self.content_end.saturating_add(if stamps == 0 { 0 } else { padding + stamps });
        let Some(length) = &loaded.board.image.length else { return Ok(least) };
        let end = self.start.saturating_add(length.0);
        if end < least {
            let message = format!("the image exceeds its length by {} bytes", grouped(least - end));
            return Err(loaded.error(length.origin, message).into());
        }
        Ok(end)
    }

    /// The address of a stamp that goes at the end of the image.
    pub(crate) fn place_of_stamp(&self, loaded: &LoadedBoard, index: usize) -> u64 {
        self.end.saturating_sub(room_from(loaded, index))
    }
}

/// The bytes at the end of the image that a stamp and the later ones take.
fn room_from(loaded: &LoadedBoard, index: usize) -> u64 {
    loaded.board.stamps[index..].iter().filter_map(|(_, stamp)| room_at_end(stamp)).sum()
}

/// The run of regions without a gap that stores the entry point, or else the lowest section.
fn adjoining_regions(layout: &Layout, sections: &[(OutputId, Range<u64>)]) -> Option<Range<u64>> {
    let holds_entry = |(id, _): &&(OutputId, _)| {
        let placed = layout.addresses.outputs[*id];
        (placed.address..placed.end()).contains(&layout.entry().0)
    };
    let anchor = sections.iter().find(holds_entry).or(sections.first())?.1.start;
    let mut runs: Vec<_> = layout
        .addresses
        .regions
        .iter()
        .map(|region| region.origin..region.origin.saturating_add(region.length))
        .collect();
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, run| {
        let adjoins = next.start <= run.end;
        run.end = if adjoins { run.end.max(next.end) } else { run.end };
        adjoins
    });
    runs.into_iter().find(|run| run.contains(&anchor))
}
