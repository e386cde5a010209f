//! Compressed debug sections.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use object::LittleEndian as Le;
use object::elf;
use object::read::elf::{CompressionHeader, FileHeader};
use ruzstd::decoding::StreamingDecoder;

/// How large one object's compressed sections may become together. More is damage, not debug information.
pub(super) const ALLOWANCE: u64 = 1 << 30;

type Result<T> = std::result::Result<T, &'static str>;

const DAMAGED: &str = "does not decompress";

/// The contents and alignment of an `SHF_COMPRESSED` section.
pub(super) fn expand<Elf: FileHeader<Endian = Le>>(bytes: &[u8], allowance: &mut u64) -> Result<(Vec<u8>, u64)> {
    let (header, packed) = object::pod::from_bytes::<Elf::CompressionHeader>(bytes).or(Err(DAMAGED))?;
    let size = header.ch_size(Le).into();
    let expanded = match header.ch_type(Le) {
        elf::ELFCOMPRESS_ZLIB => read_exactly(ZlibDecoder::new(packed), size, allowance),
        elf::ELFCOMPRESS_ZSTD => read_exactly(StreamingDecoder::new(packed).or(Err(DAMAGED))?, size, allowance),
        _ => Err(DAMAGED),
    };
    Ok((expanded?, header.ch_addralign(Le).into()))
}

/// The contents of a section in the older `.zdebug` form.
pub(super) fn expand_zdebug(bytes: &[u8], allowance: &mut u64) -> Result<Vec<u8>> {
    let (size, packed) = bytes.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).ok_or(DAMAGED)?;
    read_exactly(ZlibDecoder::new(packed), u64::from_be_bytes(*size), allowance)
}

fn read_exactly(reader: impl Read, size: u64, allowance: &mut u64) -> Result<Vec<u8>> {
    *allowance = allowance.checked_sub(size).ok_or("takes the object past 1 GiB once it is decompressed")?;
    let mut bytes = Vec::new();
    reader.take(size).read_to_end(&mut bytes).or(Err(DAMAGED))?;
    (bytes.len() as u64 == size).then_some(bytes).ok_or(DAMAGED)
}
