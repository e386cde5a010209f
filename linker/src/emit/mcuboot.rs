//! MCUboot's header before the image, and its type-length-value records (TLVs) behind it: the hash and the signature.
//!
//! The format is that of "Image format" in MCUboot's `docs/design.md`. The SHA-256 hash covers the header with its
//! padding, and the image. Both kinds of key sign that hash, and the record before the signature names the key by the
//! hash of its `SubjectPublicKeyInfo`.

use firmld_boards::{HEADER_SIZES, ImageVersion, Slot};
use sha2::{Digest, Sha256};

use super::extent::{Extent, reserver};
use super::formats::Flat;
use super::stamps::first_hole;
use super::write::Image;
use crate::base::diagnostic::{Cause, Diagnostic, Failure, Result};
use crate::base::ids::OutputId;
use crate::base::names::{grouped, text};
use crate::base::signing::{PublicKey, Signer};
use crate::layout::Layout;
use crate::model::board::LoadedBoard;

pub(crate) const HEADER_SECTION: &str = ".mcuboot_header";
pub(crate) const TLV_SECTION: &str = ".mcuboot_tlv";
/// The most that the TLVs take: their own header, two hashes, and ECDSA's longest signature. Every image keeps this
/// much free, so that whether it fits does not depend on the key.
pub(super) const TLV_ROOM: u64 = 4 + 2 * (4 + 32) + (4 + 72);

const IMAGE_MAGIC: u32 = 0x96f3_b83d;
const TLV_INFO_MAGIC: u16 = 0x6907;
const TLV_KEYHASH: u16 = 0x01;
const TLV_SHA256: u16 = 0x10;
const TLV_ECDSA_SIG: u16 = 0x22;
const TLV_ED25519: u16 = 0x24;

/// Where the header ends. Unless its size is stated, it takes the room that the layout has left before the first section.
pub(super) fn header_end(loaded: &LoadedBoard, slot: Slot, extent: &Extent) -> Result<u64> {
    let (area, first) = (slot.area, extent.sections[0].1.start);
    let Some(size) = &slot.settings.header_size else {
        if HEADER_SIZES.contains(&(first - *area.origin)) {
            return Ok(first);
        }
        let message = format!("the image starts {} bytes into the slot {area}", grouped(first - *area.origin));
        let help = format!(
            "start it at {:#x}, or set `header-size` if the script begins with blank room for the header",
            area.origin.saturating_add(0x400)
        );
        let error = loaded.error(area.origin.origin, message).note("MCUboot's header takes from 32 to 65,535 bytes");
        return Err(error.help(help).into());
    };
    let end = *area.origin + size.0;
    if extent.sections.iter().any(|(_, range)| range.contains(&end)) {
        return Ok(end);
    }
    let error =
        loaded.error(size.origin, format!("nothing is stored at {end:#x}, where MCUboot would start the image"));
    Err(error.note(format!("the slot's first section is at {first:#x}")).into())
}

/// Fails unless the image and its TLVs end before the trailer, and nothing else has a claim to their addresses.
pub(super) fn check_room(layout: &Layout, loaded: &LoadedBoard, slot: Slot, extent: &Extent) -> Result<()> {
    let (area, end) = (slot.area, extent.end.saturating_add(TLV_ROOM));
    if end > slot.limit() {
        let message = format!("the image is {} bytes too large for the slot {area}", grouped(end - slot.limit()));
        return Err(with_shares(loaded.error(area.length.origin, message), slot, extent.start).into());
    }
    let claim =
        |name: &str| format!("{name} lies within the signed image, which spans {:#x} to {end:#x}", *area.origin);
    let help = "an update overwrites all of that, so move it out of the slot";
    if let Some(own) = loaded.board.reserved.iter().find(|own| *own.origin < end && *area.origin < own.range().end) {
        return Err(loaded.error(own.name.origin, claim(&format!("the reserved range {own}"))).help(help).into());
    }
    reserver(layout, &(*area.origin..end)).map_or(Ok(()), |id| {
        let output = &layout.plan.outputs[id];
        Err(Diagnostic::error("overlap", claim(&text(output.name))).at(output.span).help(help).into())
    })
}

/// Says what else takes room in the slot.
fn with_shares(error: Diagnostic, slot: Slot, start: u64) -> Diagnostic {
    let [header, trailer] = [start - *slot.area.origin, slot.trailer_size].map(grouped);
    let error = error.note(format!(
        "of the slot {}, MCUboot's header takes {header} bytes, the hash and signature {TLV_ROOM}, and the trailer {trailer}",
        slot.area.name
    ));
    match slot.settings.trailer_size {
        Some(_) => error,
        None => error.help("if your bootloader needs a smaller trailer, set `trailer-size` under [mcuboot]"),
    }
}

/// Tells the reader of an overflow why a board's region is smaller than its slot.
pub(crate) fn explain_overflow(layout: &Layout, failure: Failure) -> Failure {
    let Some(slot) = layout.program.options.loaded_board.as_ref().and_then(|own| own.board.slot()) else {
        return failure;
    };
    let explain = |error: Diagnostic| match error.cause {
        Some(Cause::Overflow(id)) if slot.area.range().contains(&layout.addresses.regions[id].origin) => {
            let origins = layout.addresses.regions.iter().map(|region| region.origin);
            let start = origins.filter(|origin| slot.area.range().contains(origin)).min();
            let error = error.note(format!("the hash and signature need {TLV_ROOM} bytes more"));
            with_shares(error, slot, start.unwrap_or(*slot.area.origin))
        }
        _ => error,
    };
    Failure(failure.0.into_iter().map(explain).collect())
}

/// Writes the header. It comes before the stamps, so that a checksum may cover it.
pub(crate) fn write_header(layout: &Layout, image: &mut Image, extent: Option<&Extent>) -> Result<()> {
    let Some((slot, extent)) = layout.program.options.slot().zip(extent) else { return Ok(()) };
    let origin = *slot.area.origin;
    // A script may leave the room inside its first section, as Zephyr's does.
    for (id, range) in extent.sections.iter().take_while(|(_, range)| range.start < extent.start) {
        let bytes = &image.sections[*id][..(range.end.min(extent.start) - range.start) as usize];
        if bytes.iter().any(|byte| ![0, 0xff].contains(byte)) {
            let output = &layout.plan.outputs[*id];
            let message = format!("{} has contents where MCUboot's header goes", text(output.name));
            let help = format!("start the image at {:#x}", extent.start);
            return Err(Diagnostic::error("overlap", message).at(output.span).help(help).into());
        }
    }
    let ImageVersion { major, minor, revision, build } = *slot.settings.version;
    let (load_address, protected_size, flags, padding) = ([0; 4], [0; 2], [0; 4], [0; 4]);
    let header = [
        &IMAGE_MAGIC.to_le_bytes()[..],
        &load_address,
        &((extent.start - origin) as u16).to_le_bytes(),
        &protected_size,
        &((extent.end - extent.start) as u32).to_le_bytes(),
        &flags,
        &[major, minor],
        &revision.to_le_bytes(),
        &build.to_le_bytes(),
        &padding,
    ];
    for (address, byte) in (origin..).zip(header.concat()) {
        image.stored_at(layout, address, 1).ok_or_else(no_room)?[0] = byte;
    }
    Ok(())
}

/// Hashes and signs the finished image, and shrinks the TLVs' section to what they take.
pub(crate) fn write_tlvs(layout: &mut Layout, image: &mut Image, extent: Option<&Extent>) -> Result<()> {
    let Some((slot, extent)) = layout.program.options.slot().zip(extent) else { return Ok(()) };
    let is_for_tlvs = |&id: &OutputId| layout.section_map.outputs[id].added_at == Some(extent.end);
    let section = layout.outputs().find(is_for_tlvs).ok_or_else(no_room)?;
    let (flat, signed) = (Flat::of(layout, image), *slot.area.origin..extent.end);
    first_hole(&flat, &signed).map_or(Ok(()), |_| Err(no_room()))?;
    let digest = Sha256::digest(flat.bytes_in(signed)).into();
    let tlvs = tlvs(&digest, layout.program.options.signer.as_deref())?;
    layout.addresses.outputs[section].size = tlvs.len() as u64;
    image.sections[section] = tlvs;
    Ok(())
}

/// Only `--noinhibit-exec` gets this far with a layout that was too faulty for additions.
fn no_room() -> Diagnostic {
    Diagnostic::error("signing", "an image whose layout has errors cannot be made into one for MCUboot")
}

fn tlvs(digest: &[u8; 32], signer: Option<&Signer>) -> Result<Vec<u8>> {
    let record =
        |kind: u16, length: usize, value: &[u8]| [&kind.to_le_bytes(), &(length as u16).to_le_bytes(), value].concat();
    let mut values = vec![(TLV_SHA256, digest.to_vec())];
    if let Some(signer) = signer {
        let kind = match signer.public {
            PublicKey::Ed25519(_) => TLV_ED25519,
            PublicKey::P256(_) => TLV_ECDSA_SIG,
        };
        let signature = signer.sign(digest).map_err(|fault| Diagnostic::error("signing", fault))?;
        values.extend([(TLV_KEYHASH, Sha256::digest(signer.public.to_der()).to_vec()), (kind, signature)]);
    }
    let records: Vec<u8> = values.iter().flat_map(|(kind, value)| record(*kind, value.len(), value)).collect();
    // Unlike a record's, this length counts its own four bytes.
    Ok(record(TLV_INFO_MAGIC, 4 + records.len(), &records))
}
