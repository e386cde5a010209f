//! The fields of Thumb instructions and data that relocations fill.

use crate::Fault;
use crate::field::{Scatter, aligned, either_sign, gather, load, patch, scatter, sign_extend, signed, store, within};

/// A kind of field. A 32-bit instruction is read as one word, so its first halfword is the low one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    None,
    Word,
    Half,
    Byte,
    Prel31,
    /// `BL` and `B.W`
    Branch24,
    /// `B<cond>.W`
    Branch19,
    /// `B`
    Branch11,
    /// `B<cond>`
    Branch8,
    /// `CBZ` and `CBNZ`
    Branch6,
    /// `BF` and its relatives, with a distance of so many bits.
    Future(u32),
    /// `MOVW` or `MOVT`, with the bits from here up.
    Move(u32),
    /// `MOVW`, with all of the value.
    MoveWhole,
    /// `MOVS` or `ADDS`, with the bits from here up.
    Immediate8(u32),
    /// The 16-bit `LDR` and `ADR`.
    Literal8,
    /// `LDR.W`
    Literal12,
    /// `LDRD` and `VLDR`
    WideLiteral,
    /// `ADR.W`
    Address12,
}

const BRANCH24: Scatter = &[(1, 11, 16), (12, 10, 0), (22, 1, 27), (23, 1, 29), (24, 1, 10)];
const BRANCH19: Scatter = &[(1, 11, 16), (12, 6, 0), (18, 1, 29), (19, 1, 27), (20, 1, 10)];
const BRANCH11: Scatter = &[(1, 11, 0)];
const BRANCH8: Scatter = &[(1, 8, 0)];
const BRANCH6: Scatter = &[(1, 5, 3), (6, 1, 9)];
const FUTURE13: Scatter = &[(1, 1, 27), (2, 10, 17), (12, 1, 0)];
const FUTURE17: Scatter = &[(1, 1, 27), (2, 10, 17), (12, 5, 0)];
const FUTURE19: Scatter = &[(1, 1, 27), (2, 10, 17), (12, 7, 0)];
const MOVE: Scatter = &[(0, 8, 16), (8, 3, 28), (11, 1, 10), (12, 4, 0)];
const LITERAL8: Scatter = &[(2, 8, 0)];
const LITERAL12: Scatter = &[(0, 12, 16)];
const WIDE_LITERAL: Scatter = &[(2, 8, 16)];
const ADDRESS12: Scatter = &[(0, 8, 16), (8, 3, 28), (11, 1, 10)];
const LITERAL_ADDS: u32 = 0x80;
const ADDRESS_SUBTRACTS: u32 = 0xa0;

/// Bits 22 and 23 of a forward branch's distance are stored inverted.
fn flip_j_bits(distance: i64) -> i64 {
    if distance >> 24 & 1 == 0 { distance ^ 3 << 22 } else { distance }
}

fn future(bits: u32) -> Scatter {
    match bits {
        13 => FUTURE13,
        17 => FUTURE17,
        _ => FUTURE19,
    }
}

impl Field {
    #[inline]
    pub(super) fn width(self) -> usize {
        match self {
            Self::None => 0,
            Self::Byte => 1,
            Self::Half | Self::Branch11 | Self::Branch8 | Self::Branch6 | Self::Immediate8(_) | Self::Literal8 => 2,
            _ => 4,
        }
    }

    /// The addend that the field holds.
    #[inline]
    pub(super) fn read(self, bytes: &[u8]) -> i64 {
        let (half, word) = (|| load::<2>(bytes) as u32, || load::<4>(bytes) as u32);
        match self {
            Self::None => 0,
            Self::Word => (word() as i32).into(),
            Self::Half => (half() as i16).into(),
            Self::Byte => (bytes[0] as i8).into(),
            Self::Prel31 => read_prel31(bytes),
            Self::Future(bits) => sign_extend(gather(word(), future(bits)), bits),
            Self::Branch24 => sign_extend(flip_j_bits(gather(word(), BRANCH24)), 25),
            Self::Branch19 => sign_extend(gather(word(), BRANCH19), 21),
            Self::Branch11 => sign_extend(gather(half(), BRANCH11), 12),
            Self::Branch8 => sign_extend(gather(half(), BRANCH8), 9),
            // These fields are unsigned, yet must hold the -4 that allows for the pipeline.
            Self::Branch6 => ((gather(half(), BRANCH6) + 4) & 0x7f) - 4,
            Self::Literal8 => ((gather(half(), LITERAL8) + 4) & 0x3ff) - 4,
            Self::Move(_) | Self::MoveWhole => sign_extend(gather(word(), MOVE), 16),
            Self::Immediate8(_) => bytes[0].into(),
            Self::Literal12 if word() & LITERAL_ADDS != 0 => gather(word(), LITERAL12),
            Self::Literal12 => -gather(word(), LITERAL12),
            Self::WideLiteral if word() & LITERAL_ADDS != 0 => gather(word(), WIDE_LITERAL),
            Self::WideLiteral => -gather(word(), WIDE_LITERAL),
            Self::Address12 if word() & ADDRESS_SUBTRACTS != 0 => -gather(word(), ADDRESS12),
            Self::Address12 => gather(word(), ADDRESS12),
        }
    }

    /// Stores a value, which is a signed 32-bit number.
    #[inline]
    pub(super) fn write(self, bytes: &mut [u8], value: i64) -> Result<(), Fault> {
        let mut with_sign = |layout, bits: u32, set: bool| {
            let cleared = load::<4>(bytes) as u32 & !bits;
            let word = scatter(cleared, within(value, -4095, 4095)?.abs(), layout);
            store::<4>(bytes, (word | if set { bits } else { 0 }).into());
            Ok(())
        };
        match self {
            Self::None => {}
            Self::Literal12 => with_sign(LITERAL12, LITERAL_ADDS, value >= 0)?,
            Self::WideLiteral => with_sign(WIDE_LITERAL, LITERAL_ADDS, within(aligned(value, 4)?, -1020, 1020)? >= 0)?,
            Self::Address12 => with_sign(ADDRESS12, ADDRESS_SUBTRACTS, value < 0)?,
            Self::Word => store::<4>(bytes, value as u64),
            Self::Half => store::<2>(bytes, either_sign(value, 16)? as u64),
            Self::Byte => bytes[0] = either_sign(value, 8)? as u8,
            Self::Prel31 => write_prel31(bytes, value)?,
            Self::Branch24 => {
                patch::<4>(bytes, flip_j_bits(signed(value, 25)?), BRANCH24);
                // A `BLX` would switch to a state that the core lacks.
                bytes[3] |= 0x10;
            }
            Self::Future(bits) => patch::<4>(bytes, signed(value, bits)?, future(bits)),
            Self::Branch19 => patch::<4>(bytes, signed(value, 21)?, BRANCH19),
            Self::Branch11 => patch::<2>(bytes, signed(value, 12)?, BRANCH11),
            Self::Branch8 => patch::<2>(bytes, signed(value, 9)?, BRANCH8),
            Self::Branch6 => patch::<2>(bytes, within(value, 0, 127)?, BRANCH6),
            Self::Move(shift) => patch::<4>(bytes, value >> shift, MOVE),
            Self::MoveWhole => patch::<4>(bytes, within(value, 0, 0xffff)?, MOVE),
            Self::Immediate8(shift) => bytes[0] = (value >> shift) as u8,
            Self::Literal8 => patch::<2>(bytes, within(aligned(value & !1, 4)?, 0, 1020)?, LITERAL8),
        }
        Ok(())
    }
}

/// The distance in the low 31 bits of a word.
pub fn read_prel31(bytes: &[u8]) -> i64 {
    sign_extend(load::<4>(bytes) as i64, 31)
}

/// Stores a distance in the low 31 bits of a word.
pub fn write_prel31(bytes: &mut [u8], distance: i64) -> Result<(), Fault> {
    patch::<4>(bytes, signed(distance, 31)?, &[(0, 31, 0)]);
    Ok(())
}
