//! Stands in for a string, so that the string is read only once.

use xxhash_rust::xxh3::xxh3_128;

/// With 128 bits, equal digests mean equal strings.
#[derive(Clone, Copy, PartialEq, Eq)]
// Beside a 32-bit id in a table it needs no padding.
#[repr(C, packed(4))]
pub(crate) struct Digest(u64, u64);

impl Digest {
    #[inline]
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let digest = xxh3_128(bytes);
        Self(digest as u64, (digest >> 64) as u64)
    }

    /// Its hash for a table.
    #[inline]
    pub(crate) fn hash(self) -> u64 {
        self.0
    }
}
