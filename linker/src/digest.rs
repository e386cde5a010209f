//! Stands in for a string, so that the string is read only once.

use xxhash_rust::xxh3::xxh3_128;

/// With 128 bits, equal digests mean equal strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest([u32; 4]);

impl Digest {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        let digest = xxh3_128(bytes);
        Self([0, 32, 64, 96].map(|shift| (digest >> shift) as u32))
    }

    /// Its hash for a table.
    #[inline]
    pub fn hash(self) -> u64 {
        u64::from(self.0[0]) | u64::from(self.0[1]) << 32
    }
}
