//! Counts the bytes and pages that an update from the earlier image has to write.

use std::ops::Range;

use super::Earlier;
use crate::base::ids::OutputId;
use crate::emit::formats::Flat;
use crate::emit::write::Image;
use crate::layout::Layout;
use firmld_analysis::report::Update;

const DEFAULT_PAGE: u64 = 2048;

/// Compares the finished image with the earlier one. Bytes that only the earlier one has are not counted, since an
/// update need not erase them.
pub(crate) fn measure(earlier: &Earlier, layout: &Layout, image: &Image) -> Update {
    let mut update = Update::default();
    let (mut page, mut is_changed) = (0..0, false);
    for (start, bytes) in Flat::of(layout, image).runs {
        for (offset, byte) in bytes.iter().enumerate() {
            let address = start + offset as u64;
            if !page.contains(&address) {
                (page, is_changed) = (page_at(layout, address), false);
                update.pages += 1;
            }
            update.bytes += 1;
            if byte_at(earlier, address) != Some(byte) {
                update.changed_bytes += 1;
                update.changed_pages += u64::from(!is_changed);
                is_changed = true;
            }
        }
    }
    for output in layout.outputs().filter(|&id| layout.shape_of(id).is_allocated()) {
        let (holes, placed) = (holes_in(layout, output), layout.addresses.outputs[output]);
        let is_stored = layout.shape_of(output).has_bytes();
        update.flash_holes += if is_stored { holes } else { 0 };
        update.ram_holes += if !is_stored || placed.address != placed.load_address { holes } else { 0 };
    }
    update
}

/// The byte that the earlier image stores at a load address.
pub(super) fn byte_at<'a>(earlier: &Earlier<'a>, address: u64) -> Option<&'a u8> {
    let (start, bytes) = earlier.runs[earlier.runs.partition_point(|run| run.0 <= address).checked_sub(1)?];
    bytes.get(usize::try_from(address - start).ok()?)
}

/// The erase page around an address. Its size comes from `--erase-page`, or else the board, or else the default.
pub(super) fn page_at(layout: &Layout, address: u64) -> Range<u64> {
    let options = layout.program.options;
    let regions =
        options.loaded_board.iter().filter(|_| options.erase_page.is_none()).flat_map(|own| &own.board.regions);
    let of_board = regions.filter(|region| region.area.range().contains(&address)).find_map(|own| own.page_at(address));
    let size = options.erase_page.unwrap_or(DEFAULT_PAGE);
    let start = address - address % size;
    of_board.unwrap_or(start..start.saturating_add(size))
}

/// The bytes that pinned rules take beyond what their members would if they were packed.
fn holes_in(layout: &Layout, output: OutputId) -> u64 {
    let holes_of = |rule| {
        let (pins, start) = (layout.section_map.pins.get(&rule)?, layout.addresses.rule_starts[rule]);
        let mut end = start;
        for &member in layout.section_map.inputs[rule].iter().filter(|&&member| layout.extents[member].size != 0) {
            let extent = layout.extents[member];
            end = end.next_multiple_of(layout.program.sections[member].align());
            end += u64::from(extent.size) + u64::from(extent.veneer_bytes);
        }
        Some(pins.end.saturating_sub(end))
    };
    layout.plan.outputs[output].rules().filter_map(holes_of).sum()
}
