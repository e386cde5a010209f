//! `.eh_frame_hdr`, the table in which an unwinder looks a function up.

use crate::base::ids::SectionId;
use crate::layout::Layout;
use crate::model::frames::FUNCTION_FIELD;

/// Writes `.eh_frame_hdr`: a header, then the address of each function and of its FDE, sorted by the former.
pub(crate) fn write_index(layout: &Layout, index: SectionId, out: &mut [u8]) {
    let base = layout.addresses.sections[index];
    let mut rows: Vec<[u64; 2]> = (layout.synthesized.frames.iter())
        .map(|entry| {
            let reference = &layout.contents.references[entry.function];
            let record = u64::from(reference.offset) - FUNCTION_FIELD as u64;
            [layout.target_address(reference), layout.address_in(entry.section, record)]
        })
        .collect();
    let frames = layout.synthesized.frames.first();
    let start = frames.map_or(base, |first| layout.addresses.sections[first.section]);
    rows.sort_unstable();
    // Version 1; a relative pointer, an unsigned count and a table relative to this section, all of 32 bits.
    let header = [u32::from_le_bytes([1, 0x1b, 0x03, 0x3b]), start.wrapping_sub(base + 4) as u32, rows.len() as u32];
    let table = rows.as_flattened().iter().map(|address| address.wrapping_sub(base) as u32);
    for (field, word) in out.chunks_exact_mut(4).zip(header.into_iter().chain(table)) {
        field.copy_from_slice(&word.to_le_bytes());
    }
}
