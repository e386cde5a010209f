//! The 32-bit instructions that compute in registers.

use super::{PC, SP, Wide};
use crate::instruction::Operand::{self, Aligned, Imm, Reg, Rotated, Shifted};
use crate::instruction::Operation::{self, Compute, MultiplyAdd, MultiplyLong, Unknown};
use crate::instruction::Operator::{self, *};
use crate::instruction::Sign::{self, Signed, Unsigned};
use crate::instruction::{self, Condition, Mode, Register, field};

/// A7.4.2: the manual's `DecodeImmShift`.
#[inline]
pub(super) fn shift_by_constant(kind: u8, amount: u8) -> (instruction::Shift, u8) {
    use instruction::Shift::{Left, Right, RotateRight, RotateThroughCarry};
    match (kind, amount) {
        (0, _) => (Left, amount),
        (1 | 2, _) => (Right(signed_if(kind == 2)), if amount == 0 { 32 } else { amount }),
        (_, 0) => (RotateThroughCarry, 1),
        _ => (RotateRight, amount),
    }
}

pub(super) fn signed_if(is_signed: bool) -> Sign {
    if is_signed { Signed } else { Unsigned }
}

#[inline]
pub(super) fn shifted(register: Register, kind: u8, amount: u8) -> Operand {
    let (shift, amount) = shift_by_constant(kind, amount);
    if amount == 0 { Reg(register) } else { Shifted(register, shift, amount) }
}

/// Where a register may be left out, its field names the program counter.
fn optional(register: Register) -> Operand {
    if register == PC { Imm(0) } else { Reg(register) }
}

impl Wide {
    fn plain(self, operator: Operator, left: Operand, right: Operand) -> Operation {
        Compute { operator, to: Some(field(self.second, 8, 4)), left, right, mode: Mode::Plain }
    }

    /// Whether the S bit asks for flags.
    fn mode(self) -> Mode {
        if self.first & 0x10 != 0 { Mode::Flags } else { Mode::Plain }
    }

    /// A shift's amount, or the lowest bit of a field.
    fn position(self) -> u8 {
        field(self.second, 12, 3) << 2 | field(self.second, 6, 2)
    }

    /// The table that A5.3.1 and A5.3.11 share.
    #[inline]
    fn arithmetic(self, right: Operand) -> Operation {
        let ([rn, _, rd, _], mode) = (self.fields(), self.mode());
        let (operator, left) = match field(self.first, 5, 4) {
            0 => (And, Reg(rn)),
            1 => (AndNot, Reg(rn)),
            2 if rn == PC => (Move, Imm(0)),
            2 => (Or, Reg(rn)),
            3 => (OrNot, optional(rn)),
            4 => (Xor, Reg(rn)),
            8 => (Add, Reg(rn)),
            10 => (AddWithCarry, Reg(rn)),
            11 => (SubtractWithCarry, Reg(rn)),
            13 => (Subtract, Reg(rn)),
            14 => (ReverseSubtract, Reg(rn)),
            _ => return Unknown,
        };
        // `TST`, `TEQ`, `CMN` and `CMP`
        let only_compares = rd == PC && mode == Mode::Flags && matches!(operator, And | Xor | Add | Subtract);
        let to = (!only_compares).then_some(rd);
        match (operator, right) {
            (Move, Shifted(rm, shift, amount)) => {
                Compute { operator: Shift(shift), to, left: Reg(rm), right: Imm(amount.into()), mode }
            }
            _ => Compute { operator, to, left, right, mode },
        }
    }

    /// A5.3.11: data processing with a shifted register.
    #[inline]
    pub(super) fn shifted_register(self) -> Operation {
        let (Self { first, second }, [rn, rt, rd, rm]) = (self, self.fields());
        match (first & 0xfff0, rt) {
            // `CSEL`, `CSINC`, `CSINV` and `CSNEG`
            (0xea50, 8..12) if field(second, 4, 4) < 14 => {
                self.plain(Select(Condition(field(second, 4, 4)), rt & 2 != 0, rt & 1 != 0), optional(rn), optional(rm))
            }
            (_, 8..) => Unknown,
            // `PKHBT` and `PKHTB`
            (0xeac0, _) if second & 0x10 == 0 => Operation::opaque(1 << rn | 1 << rm, 1 << rd),
            _ => self.arithmetic(shifted(rm, field(second, 4, 2), self.position())),
        }
    }

    /// The vector extension's shifts of one integer register or of a pair, by a constant or by Rt.
    pub(super) fn long_shift(self) -> Operation {
        let [rn, rt, rd, rm] = self.fields();
        let shifted = if rd == PC { 1 << rn } else { 1 << (rn & 14) | 1 << rd };
        if rd & 1 != 0 { Operation::opaque(shifted | u32::from(rm == SP) << rt, shifted) } else { Unknown }
    }

    /// A5.3.1 to A5.3.3: data processing with a constant.
    #[inline]
    pub(super) fn immediate(self) -> Operation {
        let (Self { first, second }, [rn, _, rd, _]) = (self, self.fields());
        let (byte, twelve) = (second & 0xff, (first & 0x400) << 1 | second >> 4 & 0x700 | second & 0xff);
        if first & 0x200 == 0 {
            return self.arithmetic(match twelve >> 8 {
                pattern @ 0..4 => Imm((byte * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize]) as i32),
                _ => Rotated((byte | 0x80).rotate_right(twelve >> 7) as i32),
            });
        }
        let (twelve, sixteen) = (twelve as i32, i32::from(rn) << 12 | twelve as i32);
        let (low, last, sign) = (self.position(), field(second, 0, 5), signed_if(first & 0x80 == 0));
        match field(first, 4, 5) {
            0 if rn == PC => self.plain(Move, Imm(0), Aligned(4 + twelve)),
            10 if rn == PC => self.plain(Move, Imm(0), Aligned(4 - twelve)),
            0 => self.plain(Add, Reg(rn), Imm(twelve)),
            10 => self.plain(Subtract, Reg(rn), Imm(twelve)),
            4 => self.plain(Move, Imm(0), Imm(sixteen)),
            12 => self.plain(Insert(16, 16), Reg(rd), Imm(sixteen)),
            _ if first & 0x400 != 0 || second & 0x20 != 0 => Unknown,
            // `SSAT16` and `USAT16`
            18 | 26 if low == 0 && last < 16 => Operation::opaque(1 << rn, 1 << rd),
            18 | 26 if low == 0 => Unknown,
            kind @ (16 | 18 | 24 | 26) => {
                self.plain(Saturate(sign, last + u8::from(sign == Signed)), Imm(0), shifted(rn, kind & 2, low))
            }
            20 | 28 if low + last < 32 => self.plain(Extract(sign, low, last + 1), Imm(0), Reg(rn)),
            22 if low <= last => self.plain(Insert(low, last - low + 1), Reg(rd), optional(rn)),
            _ => Unknown,
        }
    }

    /// A5.3.12 to A5.3.15: data processing with registers.
    #[inline]
    pub(super) fn registers(self) -> Operation {
        let [rn, rt, rd, rm] = self.fields();
        let unary = |operator| if rn == rm { self.plain(operator, Imm(0), Reg(rm)) } else { Unknown };
        match (field(self.first, 4, 4), field(self.second, 4, 4)) {
            _ if rt != 15 => Unknown,
            (kind @ 0..8, 0) => {
                let operator = Shift(shift_by_constant(kind >> 1, 1).0);
                Compute { operator, to: Some(rd), left: Reg(rn), right: Reg(rm), mode: self.mode() }
            }
            (kind @ (0 | 1 | 4 | 5), rotation @ 8..12) => {
                let source = if rotation == 8 { Reg(rm) } else { shifted(rm, 3, 8 * (rotation - 8)) };
                self.plain(Extract(signed_if(kind & 1 == 0), 0, if kind < 4 { 16 } else { 8 }), optional(rn), source)
            }
            (9, 8) => unary(ReverseBytes),
            (9, 9) => unary(ReverseHalves(Unsigned)),
            (9, 10) => unary(ReverseBits),
            (9, 11) => unary(ReverseHalves(Signed)),
            (11, 8) => unary(LeadingZeros),
            // The DSP extension: extension of two bytes, parallel and saturating sums, and `SEL`.
            (2 | 3, 8..12) => Operation::opaque(optional(rn).reads() | 1 << rm, 1 << rd),
            (8..=10 | 12..=14, 0..=2 | 4..=6) | (8, 8..12) | (10, 8) => Operation::opaque(1 << rn | 1 << rm, 1 << rd),
            _ => Unknown,
        }
    }

    /// A5.3.16 and A5.3.17: multiplication and division.
    #[inline]
    pub(super) fn multiply(self) -> Operation {
        let [rn, ra, rd, rm] = self.fields();
        let (factors, sources, pair) = ([rn, rm], 1 << rn | 1 << rm, 1 << ra | 1 << rd);
        match (field(self.first, 4, 4), field(self.second, 4, 4)) {
            (0, 0) if ra == PC => self.plain(Multiply, Reg(rn), Reg(rm)),
            (0, kind @ (0 | 1)) => MultiplyAdd { to: rd, factors, addend: ra, subtracts: kind == 1 },
            (kind @ (9 | 11), 15) if ra == PC => self.plain(Divide(signed_if(kind == 9)), Reg(rn), Reg(rm)),
            (kind @ (8 | 10 | 12 | 14), 0) => {
                MultiplyLong { to: [ra, rd], factors, is_signed: kind & 2 == 0, accumulates: kind >= 12 }
            }
            // `AUTG`, and the DSP extension with `PACG` among it.
            (5, 0) if rd == PC => Operation::opaque(sources | 1 << ra, 0),
            (6, 1) if ra == PC => Unknown,
            (1, 0..4) | (2..7, 0 | 1) | (7, 0) => Operation::opaque(sources | optional(ra).reads(), 1 << rd),
            (12, 8..14) | (13, 12 | 13) | (14, 6) => Operation::opaque(sources | pair, pair),
            _ => Unknown,
        }
    }
}
