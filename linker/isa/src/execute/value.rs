//! Numbers and condition flags that may be partly unknown.

use crate::instruction::Condition;

/// A number, each of whose bits is known or unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The known bits. The others are 0.
    bits: u64,
    /// A mask of the unknown bits.
    unknown: u64,
}

impl Value {
    /// A number of which nothing is known.
    pub const UNKNOWN: Self = Self { bits: 0, unknown: !0 };

    /// A number that is wholly known.
    #[inline]
    pub const fn known(bits: u64) -> Self {
        Self { bits, unknown: 0 }
    }

    /// A number that is known but for the bits in the mask `unknown`.
    #[inline]
    pub fn partly(bits: u64, unknown: u64) -> Self {
        Self { bits: bits & !unknown, unknown }
    }

    /// The number, if all of it is known.
    #[inline]
    pub fn get(self) -> Option<u64> {
        (self.unknown == 0).then_some(self.bits)
    }

    /// The number with every unknown bit clear, and with every one set.
    #[inline]
    pub fn extremes(self) -> [u64; 2] {
        [self.bits, self.bits | self.unknown]
    }

    /// Applies a function that only moves, copies or clears bits.
    #[inline]
    pub fn rearranged(self, function: impl Fn(u64) -> u64) -> Self {
        Self { bits: function(self.bits), unknown: function(self.unknown) }
    }

    /// Its lowest `width` bits.
    #[inline]
    pub fn truncated(self, width: u32) -> Self {
        self.rearranged(|bits| bits & low_bits(width))
    }

    /// Its lowest `width` bits, extended by their sign.
    #[inline]
    pub fn extended(self, width: u32) -> Self {
        self.rearranged(|bits| signed(bits, width) as u64)
    }

    /// Rounded down to a multiple of a power of two.
    #[inline]
    pub(super) fn aligned(self, alignment: u64) -> Self {
        self.rearranged(|bits| bits & !(alignment - 1))
    }

    pub(super) fn bit(self, position: u32) -> Option<bool> {
        (self.unknown >> position & 1 == 0).then_some(self.bits >> position & 1 != 0)
    }

    pub(super) fn is_zero(self) -> Option<bool> {
        (self.bits != 0 || self.unknown == 0).then_some(self.bits == 0)
    }
}

impl From<Option<u64>> for Value {
    #[inline]
    fn from(number: Option<u64>) -> Self {
        number.map_or(Self::UNKNOWN, Self::known)
    }
}

/// A mask of from 1 to 64 bits.
#[inline]
pub(super) fn low_bits(width: u32) -> u64 {
    !0 >> (64 - width)
}

/// The lowest `width` bits as a signed number.
#[inline]
pub(super) fn signed(bits: u64, width: u32) -> i64 {
    ((bits << (64 - width)) as i64) >> (64 - width)
}

/// The states that Arm's flags may be in. Bit `n` stands for the state in which NZCV, read as a number, is `n`.
///
/// A set can say more than four flags that are each known or not. After assuming "less than", it still knows that
/// "greater than" is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Flags(u16);

/// The states in which each flag is set.
const N: u16 = 0xff00;
const Z: u16 = 0xf0f0;
const C: u16 = 0xcccc;
const V: u16 = 0xaaaa;

impl Flags {
    pub(super) const UNKNOWN: Self = Self(!0);

    /// From N, Z, C and V.
    #[inline]
    pub(super) fn new(flags: [Option<bool>; 4]) -> Self {
        let possible = |index: usize, set: u16| flags[index].map_or(!0, |is_set| if is_set { set } else { !set });
        Self(possible(0, N) & possible(1, Z) & possible(2, C) & possible(3, V))
    }

    /// N, Z, C and V.
    #[inline]
    pub(super) fn each(self) -> [Option<bool>; 4] {
        [self.is_within(N), self.is_within(Z), self.is_within(C), self.is_within(V)]
    }

    #[inline]
    fn is_within(self, states: u16) -> Option<bool> {
        let (may_be, may_not_be) = (self.0 & states != 0, self.0 & !states != 0);
        (may_be != may_not_be).then_some(may_be)
    }

    /// Whether a condition holds, if that is certain.
    #[inline]
    pub(super) fn test(self, condition: Condition) -> Option<bool> {
        self.is_within(states_of(condition))
    }

    /// The states that are left if a condition is taken to hold, or to fail.
    pub(super) fn assuming(self, condition: Condition, holds: bool) -> Self {
        Self(self.0 & if holds { states_of(condition) } else { !states_of(condition) })
    }
}

/// The states in which a condition holds: EQ, CS, MI, VS, HI, GE, GT and AL, each followed by its inverse.
#[inline]
fn states_of(Condition(code): Condition) -> u16 {
    let states = [Z, C, N, V, C & !Z, !(N ^ V), !Z & !(N ^ V), !0][usize::from(code >> 1 & 7)];
    if code & 1 == 1 && code != 15 { !states } else { states }
}
