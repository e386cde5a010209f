//! What the operators compute.

use super::value::{Flags, Value, low_bits, signed};
use crate::Machine;
use crate::instruction::Operator::{self, *};
use crate::instruction::Shift::{Left, Right, RotateLeft, RotateRight, RotateThroughCarry};
use crate::instruction::Sign::{self, Signed, Unsigned};
use crate::instruction::{self, Condition};

/// What an operator needs besides its operands.
#[derive(Clone, Copy)]
pub(super) struct Alu {
    pub(super) machine: Machine,
    /// The bits in the operands and the result.
    pub(super) width: u32,
    pub(super) flags: Flags,
}

impl Alu {
    /// The result, as far as it can be known.
    #[inline]
    pub(super) fn apply(self, operator: Operator, left: Value, right: Value) -> Value {
        if let (Some(left), Some(right)) = (left.get(), right.get()) {
            return Value::from(self.of_numbers(operator, left, right)).truncated(self.width);
        }
        // Where each bit of the result follows its inputs in one direction, the two extremes show which are known.
        let ([least_left, most_left], [least_right, most_right]) = (left.extremes(), right.extremes());
        let inputs = match operator {
            Move | And | Or | Insert(..) => [(least_left, least_right), (most_left, most_right)],
            Shift(_) if right.get().is_some() => [(least_left, least_right), (most_left, least_right)],
            Extract(..) if left.get() == Some(0) => [(0, least_right), (0, most_right)],
            AndNot | OrNot => [(least_left, most_right), (most_left, least_right)],
            _ => return Value::UNKNOWN.truncated(self.width),
        };
        match inputs.map(|(left, right)| self.of_numbers(operator, left, right)) {
            [Some(least), Some(most)] => Value::partly(least, least ^ most).truncated(self.width),
            _ => Value::UNKNOWN.truncated(self.width),
        }
    }

    fn carry(self) -> Option<bool> {
        self.flags.each()[2]
    }

    fn number(self, bits: u64, sign: Sign) -> i128 {
        match sign {
            Signed => signed(bits, self.width).into(),
            Unsigned => bits.into(),
        }
    }

    /// Gives nothing if the result depends on an unknown flag. Bits above the width may be set.
    #[inline]
    fn of_numbers(self, operator: Operator, left: u64, right: u64) -> Option<u64> {
        let both = |sign| (self.number(left, sign), self.number(right, sign));
        let sign_if = |is_signed| if is_signed { Signed } else { Unsigned };
        let spare_bits = 64 - self.width;
        Some(match operator {
            Move => right,
            Add => left.wrapping_add(right),
            AddWithCarry => left.wrapping_add(right).wrapping_add(self.carry()?.into()),
            ShiftAdd(amount) => (left << amount).wrapping_add(right),
            Subtract => left.wrapping_sub(right),
            SubtractWithCarry => left.wrapping_add(!right).wrapping_add(self.carry()?.into()),
            ReverseSubtract => right.wrapping_sub(left),
            And => left & right,
            AndNot => left & !right,
            Or => left | right,
            OrNot => left | !right,
            Xor => left ^ right,
            XorNot => left ^ !right,
            Shift(kind) => self.shift(kind, left, self.amount(right))?,
            Multiply => left.wrapping_mul(right),
            MultiplyHigh(one, other) => {
                (self.number(left, sign_if(one)).wrapping_mul(self.number(right, sign_if(other))) >> self.width) as u64
            }
            Divide(_) if right == 0 => match self.machine {
                Machine::Arm => 0,
                Machine::RiscV => !0,
            },
            Divide(sign) => (both(sign).0 / both(sign).1) as u64,
            Remainder(_) if right == 0 => left,
            Remainder(sign) => (both(sign).0 % both(sign).1) as u64,
            Less(sign) => (both(sign).0 < both(sign).1).into(),
            Minimum(sign) => both(sign).0.min(both(sign).1) as u64,
            Maximum(sign) => both(sign).0.max(both(sign).1) as u64,
            Extract(Signed, low, width) => left.wrapping_add(signed(right >> low, width.into()) as u64),
            Extract(Unsigned, low, width) => left.wrapping_add(right >> low & low_bits(width.into())),
            Insert(low, width) => left & !(low_bits(width.into()) << low) | (right & low_bits(width.into())) << low,
            Saturate(Signed, width) => both(Signed).1.clamp(-(1 << (width - 1)), (1 << (width - 1)) - 1) as u64,
            Saturate(Unsigned, width) => both(Signed).1.clamp(0, (1 << width) - 1) as u64,
            LeadingZeros => (right.leading_zeros() - spare_bits).into(),
            TrailingZeros => right.trailing_zeros().min(self.width).into(),
            CountOnes => right.count_ones().into(),
            ReverseBits => right.reverse_bits() >> spare_bits,
            ReverseBytes => right.swap_bytes() >> spare_bits,
            ReverseHalves(Unsigned) => (right & 0x00ff_00ff) << 8 | right >> 8 & 0x00ff_00ff,
            ReverseHalves(Signed) => (right as i16).swap_bytes() as u64,
            Select(condition, _, _) if self.flags.test(condition)? => left,
            Select(_, inverts, increments) => (if inverts { !right } else { right }).wrapping_add(increments.into()),
        })
    }

    /// The part of a register that a shift takes its amount from.
    fn amount(self, register: u64) -> u32 {
        match self.machine {
            Machine::Arm => register as u32 & 0xff,
            Machine::RiscV => register as u32 % self.width,
        }
    }

    fn shift(self, kind: instruction::Shift, bits: u64, amount: u32) -> Option<u64> {
        let rotated = |right: u32| ((u128::from(bits) << self.width | u128::from(bits)) >> (right % self.width)) as u64;
        Some(match kind {
            Left => bits.unbounded_shl(amount),
            Right(sign) => self.number(bits, sign).unbounded_shr(amount) as u64,
            RotateRight => rotated(amount),
            RotateLeft => rotated(self.width - amount),
            RotateThroughCarry => bits >> 1 | u64::from(self.carry()?) << 31,
        })
    }

    /// The carry flag that Arm's shifter gives: the last bit that it shifted out.
    pub(super) fn shifter_carry(self, kind: instruction::Shift, value: Value, amount: Value) -> Option<bool> {
        match (kind, self.amount(amount.get()?)) {
            (_, 0) => self.carry(),
            (Left, 33..) | (Right(Unsigned), 33..) => Some(false),
            (Left, amount) => value.bit(32 - amount),
            (Right(_), amount) => value.bit(amount.min(32) - 1),
            (RotateRight | RotateThroughCarry, amount) => value.bit((amount - 1) % 32),
            (RotateLeft, _) => None,
        }
    }

    /// The flags after an operation. `shifted_out` gives the carry of an operator that is no sum.
    #[inline]
    pub(super) fn flags_after(
        self,
        operator: Operator,
        [left, right, result]: [Value; 3],
        shifted_out: impl FnOnce() -> Option<bool>,
    ) -> Flags {
        let inverse = |value: Value| value.get().map(|bits| !bits & low_bits(self.width));
        let addends = match operator {
            Add => (left.get(), right.get(), Some(false)),
            AddWithCarry => (left.get(), right.get(), self.carry()),
            Subtract => (left.get(), inverse(right), Some(true)),
            SubtractWithCarry => (left.get(), inverse(right), self.carry()),
            ReverseSubtract => (inverse(left), right.get(), Some(true)),
            _ => return Flags::new([result.bit(31), result.is_zero(), shifted_out(), self.flags.each()[3]]),
        };
        let (Some(one), Some(other), Some(carry)) = addends else { return Flags::UNKNOWN };
        let sum = one + other + u64::from(carry);
        let overflows = (!(one ^ other) & (one ^ sum)) >> 31 & 1 != 0;
        Flags::new([sum >> 31 & 1 != 0, sum as u32 == 0, sum >> 32 != 0, overflows].map(Some))
    }

    /// Whether a condition holds of two registers, as in a RISC-V branch or Arm's `CBZ`.
    #[inline]
    pub(super) fn compare(self, Condition(code): Condition, left: Value, right: Value) -> Option<bool> {
        let ordered = |sign| Some(self.number(left.get()?, sign) >= self.number(right.get()?, sign));
        let holds = match code & !1 {
            0 if right.get() == Some(0) => left.is_zero(),
            0 => Some(left.get()? == right.get()?),
            2 => ordered(Unsigned),
            10 => ordered(Signed),
            _ => None,
        };
        Some(holds? != (code & 1 == 1))
    }
}
