//! Compressed sections. Most are copies of what another object has too, so each is expanded only once it is needed.

use std::borrow::Cow;

pub(super) use firmld_analysis::compression::ALLOWANCE;
pub(crate) use firmld_analysis::compression::Codec;
use firmld_analysis::compression::Decompressor;
use object::LittleEndian as Le;
use object::elf;
use object::read::elf::{CompressionHeader, FileHeader};

use super::InputSection;

/// Expanding a byte takes as long as copying this many.
pub(crate) const EXPANSION_COST: usize = 4;
pub(super) const DAMAGED: &str = "does not decompress";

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

/// Decompresses input sections.
#[derive(Default)]
pub(crate) struct Expander(Decompressor);

impl Expander {
    /// A section's contents, whether it is compressed or not, unless it is damaged.
    pub(crate) fn contents<'a>(&mut self, section: &InputSection<'a>) -> Option<Cow<'a, [u8]>> {
        let Some(codec) = section.codec else { return Some(section.bytes.into()) };
        self.0.expand(codec, section.bytes, section.size as usize).map(Cow::Owned)
    }
}
