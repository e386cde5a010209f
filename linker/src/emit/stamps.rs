//! Lengths and checksums, which are written into the image before any file is.

use std::ops::Range;

use crc::{CRC_32_ISO_HDLC, CRC_32_MPEG_2, Crc};
use firmld_boards::{Expression, Located, StampKind};
use sha2::{Digest, Sha256};

use super::extent::{self, Extent};
use super::formats::Flat;
use super::mcuboot::TLV_ROOM;
use super::write::Image;
use crate::base::diagnostic::{Log, Result};
use crate::config::board::lower::{IMAGE_START, stamp_symbol};
use crate::layout::Layout;
use crate::model::board::LoadedBoard;

const ZLIB: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
const MPEG_2: Crc<u32> = Crc::<u32>::new(&CRC_32_MPEG_2);
/// The most that a stamp covers. A longer range is a mistake: its ends lie in two different memories.
pub(super) const LONGEST_RANGE: u64 = 256 << 20;

/// The addresses that a stamp covers, and its own.
fn place(layout: &Layout, loaded: &LoadedBoard, extent: Option<&Extent>, index: usize) -> Result<(Range<u64>, u64)> {
    let locate = |point: &Option<Located<Expression>>, is_end| -> Result<Option<u64>> {
        let Some(point) = point else { return Ok(None) };
        let address = point.evaluate(&|name| layout.symbol_named(name));
        let address = address.map_err(|why| loaded.error(point.origin, why))?;
        Ok(Some(if point.symbols().is_empty() { address } else { stored_at(layout, address, is_end) }))
    };
    let Range { start, end } = extent.map_or_else(
        || {
            let start = layout.symbol_named(IMAGE_START).unwrap_or(0);
            start..extent::stored(layout).last().map_or(start, |(_, range)| range.end)
        },
        |extent| extent.start..extent.end,
    );
    let stamp = &loaded.board.stamps[index].1;
    Ok(match *stamp.kind {
        StampKind::LpcVectors => (start..start + 28, start + 28),
        StampKind::Rp2040Boot2 => (start..start + 252, start + 252),
        kind => {
            // A board's script has a symbol there.
            let at_the_end = layout.symbol_named(&stamp_symbol(index));
            let at_the_end = at_the_end.or(extent.map(|extent| extent.place_of_stamp(loaded, index)));
            let at = locate(&stamp.at, false)?.or(at_the_end).unwrap_or(0);
            let to = locate(&stamp.to, true)?.unwrap_or(if kind == StampKind::Length { end } else { at });
            (locate(&stamp.from, false)?.unwrap_or(start)..to, at)
        }
    })
}

/// The addresses that checksums cover. A stamp that has no place is reported when it is written.
pub(super) fn covered(layout: &Layout, loaded: &LoadedBoard, extent: &Extent) -> Vec<Range<u64>> {
    let checksums =
        (0..loaded.board.stamps.len()).filter(|&index| *loaded.board.stamps[index].1.kind != StampKind::Length);
    checksums.filter_map(|index| Some(place(layout, loaded, Some(extent), index).ok()?.0)).collect()
}

/// Writes the stamps, in the board's order, so that a checksum may cover an earlier stamp.
pub(crate) fn write(layout: &Layout, image: &mut Image, extent: Option<&Extent>, log: &Log) -> Result<()> {
    let Some(loaded) = layout.program.options.stamping() else { return Ok(()) };
    for (index, (name, stamp)) in loaded.board.stamps.iter().enumerate() {
        let refuse = |why: String| loaded.error(name.origin, format!("the stamp {name} {why}"));
        let ((range, at), flat) = (place(layout, loaded, extent, index)?, Flat::of(layout, image));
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
        // The hash and the signature come last, so a stamp can neither cover them nor lie among them.
        let tlvs = extent.filter(|_| loaded.board.slot().is_some()).map_or(0..0, |own| own.end..own.end + TLV_ROOM);
        let meets_tlvs = |own: &Range<u64>| own.start.max(tlvs.start) < own.end.min(tlvs.end);
        if meets_tlvs(&(at..at.saturating_add(value.len() as u64)))
            || (*stamp.kind != StampKind::Length && meets_tlvs(&range))
        {
            return Err(refuse(format!("reaches MCUboot's hash and signature, at {:#x}", tlvs.start)).into());
        }
        let room = image.stored_at(layout, at, value.len()).ok_or_else(|| {
            refuse(format!("has no room at {at:#x}")).help(format!("put {} bytes of constant data there", value.len()))
        })?;
        room.copy_from_slice(&value);
    }
    Ok(())
}

/// The first address of a range that no section fills.
pub(super) fn first_hole(flat: &Flat, range: &Range<u64>) -> Option<u64> {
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
