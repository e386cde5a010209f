//! Compressed debug sections.

use std::io::Read;

use object::LittleEndian as Le;
use object::elf;
use object::read::elf::{CompressionHeader, FileHeader};

/// A claimed size beyond this is damage, not debug information.
const LARGEST: u64 = 1 << 30;

/// The contents and alignment of an `SHF_COMPRESSED` section.
pub(super) fn expand<Elf: FileHeader<Endian = Le>>(bytes: &[u8]) -> Option<(Vec<u8>, u64)> {
    let (header, packed) = object::pod::from_bytes::<Elf::CompressionHeader>(bytes).ok()?;
    let size = header.ch_size(Le).into();
    let expanded = match header.ch_type(Le) {
        elf::ELFCOMPRESS_ZLIB => read_exactly(flate2::bufread::ZlibDecoder::new(packed), size),
        elf::ELFCOMPRESS_ZSTD => read_exactly(ruzstd::decoding::StreamingDecoder::new(packed).ok()?, size),
        _ => None,
    };
    Some((expanded?, header.ch_addralign(Le).into()))
}

/// The contents of a section in the older `.zdebug` form.
pub(super) fn expand_zdebug(bytes: &[u8]) -> Option<Vec<u8>> {
    let (size, packed) = bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    read_exactly(flate2::bufread::ZlibDecoder::new(packed), u64::from_be_bytes(*size))
}

fn read_exactly(reader: impl Read, size: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(size.min(LARGEST)).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == size).then_some(bytes)
}
