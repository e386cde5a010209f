//! A 128-bit hash that stands in for a debug string while those are merged, so that each string is read only once.

use xxhash_rust::xxh3::xxh3_128;

/// Strings with equal digests are taken to be equal. At 128 bits, an accidental collision is negligibly unlikely.
#[derive(Clone, Copy, PartialEq, Eq)]
// The lower alignment avoids padding beside a 32-bit id in a table.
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
