//! Bit fields in little-endian instructions and data.

/// Why a value cannot be stored.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// It is too large or too small.
    Range {
        /// The value.
        value: i64,
        /// The least that fits.
        min: i64,
        /// The most that fits.
        max: i64,
    },
    /// It is not a multiple of this.
    Alignment(i64),
    /// Something else.
    Other(&'static str),
}

/// Where the bits of a value go: runs of (lowest bit in the value, count, lowest bit in the field).
pub(super) type Scatter = &'static [(u32, u32, u32)];

/// Replaces the bits of `field` that `layout` names with those of `value`.
#[inline]
pub(super) fn scatter(field: u32, value: i64, layout: Scatter) -> u32 {
    layout.iter().fold(field, |field, &(from, count, to)| {
        let mask = (1 << count) - 1;
        field & !(mask << to) | ((value >> from) as u32 & mask) << to
    })
}

/// The reverse of `scatter`.
#[inline]
pub(super) fn gather(field: u32, layout: Scatter) -> i64 {
    layout.iter().fold(0, |value, &(from, count, to)| value | i64::from(field >> to & ((1 << count) - 1)) << from)
}

#[inline]
pub(super) fn sign_extend(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}

/// Whether a value fits a signed field.
#[inline]
pub fn fits(value: i64, bits: u32) -> bool {
    sign_extend(value, bits) == value
}

#[inline]
pub(super) fn within(value: i64, min: i64, max: i64) -> Result<i64, Fault> {
    if (min..=max).contains(&value) { Ok(value) } else { Err(Fault::Range { value, min, max }) }
}

#[inline]
pub(super) fn signed(value: i64, bits: u32) -> Result<i64, Fault> {
    within(value, -1 << (bits - 1), (1 << (bits - 1)) - 1)
}

/// Accepts what fits as either a signed or an unsigned number.
#[inline]
pub(super) fn either_sign(value: i64, bits: u32) -> Result<i64, Fault> {
    within(value, -1 << (bits - 1), (1 << bits) - 1)
}

#[inline]
pub(super) fn aligned(value: i64, align: i64) -> Result<i64, Fault> {
    if value % align == 0 { Ok(value) } else { Err(Fault::Alignment(align)) }
}

/// Reads a number of `WIDTH` bytes.
#[inline]
pub(super) fn load<const WIDTH: usize>(bytes: &[u8]) -> u64 {
    let mut number = [0; 8];
    number[..WIDTH].copy_from_slice(&bytes[..WIDTH]);
    u64::from_le_bytes(number)
}

/// Writes the low `WIDTH` bytes of a number.
#[inline]
pub(super) fn store<const WIDTH: usize>(bytes: &mut [u8], number: u64) {
    bytes[..WIDTH].copy_from_slice(&number.to_le_bytes()[..WIDTH]);
}

/// Scatters a value into the `WIDTH` bytes that are there.
#[inline]
pub(super) fn patch<const WIDTH: usize>(bytes: &mut [u8], value: i64, layout: Scatter) {
    store::<WIDTH>(bytes, scatter(load::<WIDTH>(bytes) as u32, value, layout).into());
}
