//! Lengths and checksums, which are written into the image before any file is.

use std::ops::Range;

use crc::{CRC_32_ISO_HDLC, CRC_32_MPEG_2, Crc};
use firmld_boards::{Expression, Located, StampKind};
use sha2::{Digest, Sha256};

use super::formats::Flat;
use super::write::Image;
use crate::base::diagnostic::{Log, Result};
use crate::config::board::lower::{IMAGE_START, stamp_symbol};
use crate::layout::Layout;

const ZLIB: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
const MPEG_2: Crc<u32> = Crc::<u32>::new(&CRC_32_MPEG_2);
/// The most that a stamp covers. A longer range is a mistake: its ends lie in two different memories.
const LONGEST_RANGE: u64 = 256 << 20;

/// Writes the board's stamps, in its order, so that a checksum may cover an earlier stamp.
pub(crate) fn write(layout: &Layout, image: &mut Image, log: &Log) -> Result<()> {
    let Some(loaded) = layout.program.options.loaded_board.as_deref() else { return Ok(()) };
    let start = layout.symbol_named(IMAGE_START).unwrap_or(0);
    for (index, (name, stamp)) in loaded.board.stamps.iter().enumerate() {
        let refuse = |why: String| loaded.error(name.origin, format!("the stamp {name} {why}"));
        let locate = |point: &Option<Located<Expression>>, is_end| -> Result<Option<u64>> {
            let Some(point) = point else { return Ok(None) };
            let address = point.evaluate(&|name| layout.symbol_named(name));
            let address = address.map_err(|why| loaded.error(point.origin, why))?;
            Ok(Some(if point.symbols().is_empty() { address } else { stored_at(layout, address, is_end) }))
        };
        let flat = Flat::of(layout, image);
        let (range, at) = match *stamp.kind {
            StampKind::LpcVectors => (start..start + 28, start + 28),
            StampKind::Rp2040Boot2 => (start..start + 252, start + 252),
            kind => {
                let at = locate(&stamp.at, false)?.or(layout.symbol_named(&stamp_symbol(index))).unwrap_or(0);
                let end = flat.runs.last().map_or(start, |(address, bytes)| address + bytes.len() as u64);
                let to = locate(&stamp.to, true)?.unwrap_or(if kind == StampKind::Length { end } else { at });
                (locate(&stamp.from, false)?.unwrap_or(start)..to, at)
            }
        };
        let Some(length) = range.end.checked_sub(range.start).filter(|&length| length <= LONGEST_RANGE) else {
            return Err(refuse(format!("cannot cover {:#x} to {:#x}", range.start, range.end)).into());
        };
        if *stamp.kind == StampKind::Crc32Stm32 && !length.is_multiple_of(4) {
            return Err(refuse(format!("covers {length} bytes, which are not whole words")).into());
        }
        if let Some(hole) = first_hole(&flat, &range).filter(|_| *stamp.kind != StampKind::Length) {
            let warning = refuse(format!("covers {hole:#x}, where the image has no bytes"));
            let note = format!("it is right only if flash holds {:#04x} there", flat.gap_fill);
            log.warn(warning.note(note).help("give `from` and `to`, or pass that byte to objcopy's --gap-fill"));
        }
        let value = value_of(*stamp.kind, flat.bytes_in(range.clone()));
        if *stamp.kind != StampKind::Length && at < range.end && range.start < at.saturating_add(value.len() as u64) {
            return Err(refuse(format!("at {at:#x} would cover itself")).into());
        }
        let holder = layout.outputs().filter(|&id| layout.shape_of(id).is_loaded()).find_map(|id| {
            let offset = usize::try_from(at.checked_sub(layout.addresses.outputs[id].load_address)?).ok()?;
            image.sections[id].get(offset..)?.get(..value.len()).map(|_| (id, offset))
        });
        let (output, offset) = holder.ok_or_else(|| {
            refuse(format!("has no room at {at:#x}")).help(format!("put {} bytes of constant data there", value.len()))
        })?;
        image.sections[output][offset..][..value.len()].copy_from_slice(&value);
    }
    Ok(())
}

/// The first address of a range that no section fills.
fn first_hole(flat: &Flat, range: &Range<u64>) -> Option<u64> {
    let filled_to = |next: u64, &(address, bytes): &(u64, &[u8])| {
        if address <= next { next.max(address.saturating_add(bytes.len() as u64)) } else { next }
    };
    Some(flat.runs.iter().fold(range.start, filled_to)).filter(|&next| next < range.end)
}

/// Where the bytes at a symbol's address are in the flashed image, which for a variable is its initial value.
fn stored_at(layout: &Layout, address: u64, is_end: bool) -> u64 {
    let loaded = layout.outputs().filter(|&id| layout.shape_of(id).is_loaded());
    let holder = loaded
        .map(|id| layout.addresses.outputs[id])
        .find(|placed| (placed.address..placed.end()).contains(&address.wrapping_sub(is_end.into())));
    holder.map_or(address, |placed| placed.load_address + (address - placed.address))
}

fn value_of(kind: StampKind, mut bytes: Vec<u8>) -> Vec<u8> {
    let word = match kind {
        StampKind::Sha256 => return Sha256::digest(&bytes).to_vec(),
        StampKind::Length => bytes.len() as u32,
        StampKind::Crc32 => ZLIB.checksum(&bytes),
        StampKind::Crc32Mpeg2 | StampKind::Rp2040Boot2 => MPEG_2.checksum(&bytes),
        StampKind::Crc32Stm32 => {
            bytes.chunks_mut(4).for_each(<[u8]>::reverse);
            MPEG_2.checksum(&bytes)
        }
        StampKind::LpcVectors => {
            bytes.as_chunks().0.iter().fold(0u32, |sum, &word| sum.wrapping_sub(u32::from_le_bytes(word)))
        }
    };
    word.to_le_bytes().to_vec()
}
