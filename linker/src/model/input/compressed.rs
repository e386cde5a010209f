//! Compressed sections. Most are copies of what another object has too, so each is expanded only once it is needed.

use std::borrow::Cow;
use std::io::Read;

use flate2::{Decompress, FlushDecompress, Status};
use object::LittleEndian as Le;
use object::elf;
use object::read::elf::{CompressionHeader, FileHeader};
use ruzstd::decoding::StreamingDecoder;

use super::InputSection;

/// How large one object's compressed sections may become together. More is damage, not debug information.
pub(super) const ALLOWANCE: u64 = 1 << 30;
/// Expanding a byte takes as long as copying this many.
pub(crate) const EXPANSION_COST: usize = 4;
pub(super) const DAMAGED: &str = "does not decompress";

/// How a section's bytes are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// `ELFCOMPRESS_ZLIB`, or the older `.zdebug` form.
    Zlib,
    /// `ELFCOMPRESS_ZSTD`
    Zstd,
}

/// What the head of a compressed section says, and the stream that follows it.
pub(super) struct Packed<'a> {
    pub codec: Codec,
    pub stream: &'a [u8],
    pub size: u64,
    pub align: u64,
}

impl<'a> Packed<'a> {
    /// Reads an `SHF_COMPRESSED` section.
    pub(super) fn read<Elf: FileHeader<Endian = Le>>(bytes: &'a [u8]) -> Option<Self> {
        let (header, stream) = object::pod::from_bytes::<Elf::CompressionHeader>(bytes).ok()?;
        let codec = match header.ch_type(Le) {
            elf::ELFCOMPRESS_ZLIB => Codec::Zlib,
            elf::ELFCOMPRESS_ZSTD => Codec::Zstd,
            _ => return None,
        };
        Some(Self { codec, stream, size: header.ch_size(Le).into(), align: header.ch_addralign(Le).into() })
    }

    /// Reads a `.zdebug` section.
    pub(super) fn read_zdebug(bytes: &'a [u8], align: u64) -> Option<Self> {
        let (size, stream) = bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        Some(Self { codec: Codec::Zlib, stream, size: u64::from_be_bytes(*size), align })
    }
}

/// Decompresses sections. It reuses its zlib decoder, whose state is larger than most sections.
#[derive(Default)]
pub(crate) struct Expander(Option<Decompress>);

impl Expander {
    /// A section's contents, whether it is compressed or not, unless it is damaged.
    pub(crate) fn contents<'a>(&mut self, section: &InputSection<'a>) -> Option<Cow<'a, [u8]>> {
        let Some(codec) = section.codec else { return Some(section.bytes.into()) };
        let (stream, size) = (section.bytes, section.size as usize);
        let mut bytes = Vec::new();
        // Room for one more byte reveals a stream that is longer than it claims.
        bytes.try_reserve_exact(size + 1).ok()?;
        let has_ended = match codec {
            Codec::Zlib => {
                let decoder = self.0.get_or_insert_with(|| Decompress::new(true));
                decoder.reset(true);
                matches!(decoder.decompress_vec(stream, &mut bytes, FlushDecompress::Finish), Ok(Status::StreamEnd))
            }
            Codec::Zstd => StreamingDecoder::new(stream)
                .is_ok_and(|decoder| decoder.take(size as u64).read_to_end(&mut bytes).is_ok()),
        };
        (has_ended && bytes.len() == size).then_some(bytes.into())
    }
}
