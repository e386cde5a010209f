//! Keeps the earlier image's bytes in the holes between pinned sections, where clearing them would be the only reason
//! to rewrite a page of flash.

use std::ops::Range;

use foldhash::HashSet;

use super::Earlier;
use super::changes::{byte_at, page_at};
use crate::base::ids::OutputId;
use crate::emit::formats::Flat;
use crate::emit::write::Image;
use crate::layout::Layout;
use crate::model::plan::Item;

/// Copies the earlier bytes into every hole, then clears them again in the pages that change anyway.
pub(crate) fn fill_holes(earlier: &Earlier, layout: &Layout, image: &mut Image) {
    // The bytes that were overwritten, each with its cleared value.
    let mut restored = Vec::new();
    for output in layout.outputs().filter(|&id| may_hold_anything(layout, id)) {
        let start = layout.addresses.outputs[output].address;
        for address in holes(layout, output).into_iter().flatten() {
            let offset = (address - start) as usize;
            if let Some(byte) = image.sections[output].get_mut(offset)
                && let Some(&old) = byte_at(earlier, address)
                && *byte != old
            {
                restored.push((address, output, offset, *byte));
                *byte = old;
            }
        }
    }
    let mut rewritten = HashSet::default();
    for (start, bytes) in Flat::of(layout, image).runs {
        let changed = (start..).zip(bytes.iter()).filter(|&(address, byte)| byte_at(earlier, address) != Some(byte));
        rewritten.extend(changed.map(|(address, _)| page_at(layout, address).start));
    }
    for (address, output, offset, cleared) in restored {
        if rewritten.contains(&page_at(layout, address).start) {
            image.sections[output][offset] = cleared;
        }
    }
}

/// Whether an output section's holes may hold any bytes: it runs where it is stored, and has no fill pattern.
fn may_hold_anything(layout: &Layout, id: OutputId) -> bool {
    let (output, placed) = (&layout.plan.outputs[id], layout.addresses.outputs[id]);
    layout.shape_of(id).is_loaded()
        && placed.address == placed.load_address
        && output.placement.fill.is_none()
        && !output.items.iter().any(|item| matches!(item, Item::Fill(_)))
}

/// The addresses in pinned rules that no member takes.
fn holes(layout: &Layout, output: OutputId) -> Vec<Range<u64>> {
    let mut holes = Vec::new();
    for rule in layout.plan.outputs[output].rules() {
        let Some(pins) = layout.section_map.pins.get(&rule) else { continue };
        let mut end = layout.addresses.rule_starts[rule];
        for &member in &layout.section_map.inputs[rule] {
            let address = layout.addresses.sections[member];
            holes.push(end..address);
            end = end.max(address + layout.size_with_veneers(member));
        }
        holes.push(end..pins.end);
    }
    holes
}
