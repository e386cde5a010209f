//! Finds the ends of strings 64 bytes at a time. Most are so short that a call to `memchr` would take longer.

use wide::u8x16;

/// For each 64 bytes, a bit for each that is zero.
#[inline]
pub(crate) fn masks(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks::<64>();
    let mut last = [1; 64];
    last[..rest.len()].copy_from_slice(rest);
    whole.iter().map(mask).chain((!rest.is_empty()).then(|| mask(&last)))
}

/// The offset of the first zero.
#[inline]
pub(crate) fn first(bytes: &[u8]) -> Option<usize> {
    let (whole, rest) = bytes.as_chunks::<64>();
    match whole.iter().map(mask).enumerate().find(|(_, mask)| *mask != 0) {
        Some((index, mask)) => Some(64 * index + mask.trailing_zeros() as usize),
        None => Some(64 * whole.len() + memchr::memchr(0, rest)?),
    }
}

#[inline]
fn mask(bytes: &[u8; 64]) -> u64 {
    let part = |&part: &[u8; 16]| u64::from(u8x16::from_array(part).simd_eq(u8x16::splat(0)).to_bitmask());
    bytes.as_chunks::<16>().0.iter().rev().fold(0, |all, bytes| all << 16 | part(bytes))
}

/// The offsets that such masks stand for.
#[inline]
pub(crate) fn positions(mut masks: impl Iterator<Item = u64>) -> impl Iterator<Item = usize> {
    let (mut mask, mut end) = (0u64, 0);
    std::iter::from_fn(move || {
        while mask == 0 {
            (mask, end) = (masks.next()?, end + 64);
        }
        let position = end - 64 + mask.trailing_zeros() as usize;
        mask &= mask - 1;
        Some(position)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_zero_is_found_at_every_length() {
        let bytes: Vec<u8> =
            (0..300u32).map(|index| if index > 200 { 0 } else { (index * index % 37 * 7) as u8 }).collect();
        for length in 0..bytes.len() {
            let found: Vec<_> = super::positions(super::masks(&bytes[..length])).collect();
            assert_eq!(super::first(&bytes[length..]), memchr::memchr(0, &bytes[length..]));
            assert_eq!(
                super::first(&[vec![1; length], vec![0; length % 70]].concat()),
                (length % 70 != 0).then_some(length)
            );
            assert_eq!(found, memchr::memchr_iter(0, &bytes[..length]).collect::<Vec<_>>());
        }
    }
}
