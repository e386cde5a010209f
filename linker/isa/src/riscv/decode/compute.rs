//! The major opcodes OP, OP-IMM, OP-32 and OP-IMM-32.

use super::fields;
use crate::instruction::Mode::{Plain, UnsignedWord, Word};
use crate::instruction::Operand::Imm;
use crate::instruction::Operation::{self, Compute, Unknown};
use crate::instruction::Operator::*;
use crate::instruction::Shift::{Left, Right, RotateLeft, RotateRight};
use crate::instruction::Sign::{Signed, Unsigned};
use crate::instruction::{Operator, field, mask};

/// The base set's operators and M's, by funct3.
const BASE: [Operator; 8] = [Add, Shift(Left), Less(Signed), Less(Unsigned), Xor, Shift(Right(Unsigned)), Or, And];
const PRODUCTS: [Operator; 4] =
    [Multiply, MultiplyHigh(true, true), MultiplyHigh(true, false), MultiplyHigh(false, false)];

#[inline(always)]
pub(super) fn decode(code: u32, is_64: bool) -> Operation {
    let ((to, left, right), function) = (fields(code), field(code, 12, 3));
    let (has_register, is_word) = (code & 0x20 != 0, code & 8 != 0);
    let mode = if is_word { Word } else { Plain };
    let compute = |operator, right, mode| Compute { operator, to, left, right, mode };
    let unary = |operator, mode| Compute { operator, to, left: Imm(0), right: left, mode };
    let sign = if function & 1 == 0 { Signed } else { Unsigned };
    if is_word && !is_64 {
        return Unknown;
    }
    if has_register {
        let operator = match (code >> 25, function, is_word) {
            (0, 0 | 1 | 5, _) | (0, _, false) => BASE[usize::from(function)],
            (0x20, 0, _) => Subtract,
            (0x20, 5, _) => Shift(Right(Signed)),
            (1, 0, _) | (1, 1..4, false) => PRODUCTS[usize::from(function)],
            (1, 4 | 5, _) => Divide(sign),
            (1, 6 | 7, _) => Remainder(sign),
            // Zba
            (0x10, 2 | 4 | 6, false) => ShiftAdd(function / 2),
            (0x10, 2 | 4 | 6, true) | (4, 0, true) => return compute(ShiftAdd(function / 2), right, UnsignedWord),
            // Zbb
            (0x20, 4, false) => XorNot,
            (0x20, 6, false) => OrNot,
            (0x20, 7, false) => AndNot,
            (5, 4 | 5, false) => Minimum(sign),
            (5, 6 | 7, false) => Maximum(sign),
            (0x30, 1, _) => Shift(RotateLeft),
            (0x30, 5, _) => Shift(RotateRight),
            (4, 4, _) if right == Imm(0) && is_word == is_64 => return unary(Extract(Unsigned, 0, 16), Plain),
            (kind, ..) if is_other_extension(kind, function, is_word, is_64) => {
                return Operation::opaque(left.reads() | right.reads(), mask(to));
            }
            _ => return Unknown,
        };
        return compute(operator, right, mode);
    }
    // A shift has its amount in the low five or six bits of the immediate, and its kind above them.
    let amount = code >> 20 & if is_64 && !is_word { 63 } else { 31 };
    match (function, (code >> 20) - amount, amount) {
        (0, ..) => compute(Add, Imm(code as i32 >> 20), mode),
        (2..5 | 6.., ..) if !is_word => compute(BASE[usize::from(function)], Imm(code as i32 >> 20), mode),
        (1 | 5, 0, _) => compute(BASE[usize::from(function)], Imm(amount as i32), mode),
        (5, 0x400, _) => compute(Shift(Right(Signed)), Imm(amount as i32), mode),
        // Zba and Zbb
        (1, 0x080 | 0x0a0, _) if is_word => compute(Shift(Left), Imm(field(code, 20, 6).into()), UnsignedWord),
        (5, 0x600, _) => compute(Shift(RotateRight), Imm(amount as i32), mode),
        (1, 0x600, 0..=2) => unary([LeadingZeros, TrailingZeros, CountOnes][amount as usize], mode),
        _ if is_word => Unknown,
        (1, 0x600, 4 | 5) => unary(Extract(Signed, 0, 8 << (amount - 4)), mode),
        (5, 0x680, _) if amount == if is_64 { 56 } else { 24 } => unary(ReverseBytes, mode),
        // Zbs, `orc.b` and `brev8`, and the functions of SHA-2 and SM3
        (1, 0x280 | 0x480 | 0x680, _) | (5, 0x480, _) | (5, 0x280 | 0x680, 7) | (1, 0x100, 0..4 | 8 | 9) => {
            Operation::opaque(left.reads(), mask(to))
        }
        // `zip` and `unzip`, and on RV64 the functions of SHA-512 and AES
        (1 | 5, 0x080, 15) if !is_64 => Operation::opaque(left.reads(), mask(to)),
        (1, 0x100, 4..8) | (1, 0x300, 0 | 16..27) if is_64 => Operation::opaque(left.reads(), mask(to)),
        _ => Unknown,
    }
}

/// Whether funct7 and funct3 select an instruction of Zbs, Zbc, Zbkb, Zbkx, Zicond or scalar cryptography.
fn is_other_extension(kind: u32, function: u8, is_word: bool, is_64: bool) -> bool {
    match (kind, function) {
        (4, 4) => true,
        _ if is_word => false,
        (0x14, 1 | 2 | 4) | (0x24, 1 | 5) | (0x34, 1) | (5, 1..4) | (4, 7) | (7, 5 | 7) => true,
        (_, 0) if matches!(kind & 31, 0x18 | 0x1a) => true,
        (_, 0) if is_64 => matches!(kind, 0x19 | 0x1b | 0x1d | 0x1f | 0x3f),
        (_, 0) => matches!(kind, 0x28..0x2c | 0x2e | 0x2f) || matches!(kind & 31, 0x11 | 0x13 | 0x15 | 0x17),
        _ => false,
    }
}
