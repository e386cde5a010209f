//! Expands compressed debug sections, for the link and for the reports.

use std::io::Read;

use flate2::{Decompress, FlushDecompress, Status};
use ruzstd::decoding::StreamingDecoder;

/// How large one file's compressed sections may become. More is damage, not debug information.
pub const ALLOWANCE: u64 = 1 << 30;

/// How a section's bytes are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    /// `ELFCOMPRESS_ZLIB`, or the older `.zdebug` form.
    Zlib,
    /// `ELFCOMPRESS_ZSTD`
    Zstd,
}

/// It reuses its zlib decoder, whose state is larger than most sections.
#[derive(Default)]
pub struct Decompressor(Option<Decompress>);

impl Decompressor {
    /// The `size` bytes that a stream holds, unless it is damaged.
    pub fn expand(&mut self, codec: Codec, stream: &[u8], size: usize) -> Option<Vec<u8>> {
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
        (has_ended && bytes.len() == size).then_some(bytes)
    }
}
