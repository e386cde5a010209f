//! UF2: blocks of 512 bytes, each with one page of flash and its address.

use std::collections::BTreeMap;

use super::Flat;

const PAGE: usize = 256;
const BLOCK: usize = 512;
/// The RP2040's boot ROM loses track of an erase sector that is only partly written, unless it is the last.
const SECTOR: u64 = 4096;
const RP2040: u32 = 0xe48b_ff56;
const MAGIC: [u32; 3] = [0x0a32_4655, 0x9e5d_5157, 0x0ab1_6f30];
const HAS_FAMILY: u32 = 0x2000;

pub(super) fn blocks(flat: &Flat) -> Vec<u8> {
    let mut pages: BTreeMap<u64, [u8; PAGE]> = BTreeMap::new();
    // That ROM erases the whole of the first sector anyway. Other bootloaders may keep what lies before the image.
    let unit = if flat.uf2_family == Some(RP2040) { SECTOR } else { PAGE as u64 };
    let first = flat.runs.first().map_or(0, |run| run.0 & !(unit - 1));
    for &(start, bytes) in &flat.runs {
        let end = start + bytes.len() as u64;
        for page in ((start & !(SECTOR - 1)).max(first)..end.next_multiple_of(SECTOR).min(flat.end())).step_by(PAGE) {
            let contents = pages.entry(page).or_insert([flat.gap_fill; PAGE]);
            let (from, to) = (start.max(page), end.min(page + PAGE as u64));
            if from < to {
                contents[(from - page) as usize..(to - page) as usize]
                    .copy_from_slice(&bytes[(from - start) as usize..(to - start) as usize]);
            }
        }
    }
    let mut file = Vec::with_capacity(pages.len() * BLOCK);
    let (flags, family) = flat.uf2_family.map_or((0, 0), |family| (HAS_FAMILY, family));
    for ((&address, contents), number) in pages.iter().zip(0..) {
        let header = [MAGIC[0], MAGIC[1], flags, address as u32, PAGE as u32, number, pages.len() as u32, family];
        file.extend(header.map(u32::to_le_bytes).as_flattened());
        file.extend(contents);
        file.resize(file.len().next_multiple_of(BLOCK) - 4, 0);
        file.extend(MAGIC[2].to_le_bytes());
    }
    file
}
