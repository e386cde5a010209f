//! The 16-bit instructions, each as the 32-bit one that it stands for ("RVC Instruction Set Listings", and "Zc*").

use super::{A0, RA, SP, destination, jump, signed, source};
use crate::field::{Scatter, gather};
use crate::instruction::Mode::{Plain, UnsignedWord, Word};
use crate::instruction::Operand::{Imm, Reg, Relative};
use crate::instruction::Operation::{self, Branch, Compute, Load, MovePair, PopAndReturn, Store, TableJump, Unknown};
use crate::instruction::Operator::*;
use crate::instruction::Shift::{Left, Right};
use crate::instruction::Sign::{Signed, Unsigned};
use crate::instruction::{Address, Condition, Data, System, field};
use crate::riscv::relocation::{CB_TYPE, CI_TYPE, CJ_TYPE};

const ADDI4SPN: Scatter = &[(2, 1, 6), (3, 1, 5), (4, 2, 11), (6, 4, 7)];
const ADDI16SP: Scatter = &[(4, 1, 6), (5, 1, 2), (6, 1, 5), (7, 2, 3), (9, 1, 12)];

#[inline(always)]
pub(super) fn decode(code: u32, is_64: bool, has_push: bool) -> Operation {
    // The five-bit register fields, and the three-bit ones, which count from `x8`.
    let (rd, rs2, high, low) = (field(code, 7, 5), field(code, 2, 5), 8 + field(code, 7, 3), 8 + field(code, 2, 3));
    let (small, function) = (signed(code, CI_TYPE, 6), field(code, 13, 3));
    let set = |operator, to, left, right| Compute { operator, to: destination(to), left, right, mode: Plain };
    let update = |operator, to, right, mode| Compute { operator, to: destination(to), left: source(to), right, mode };
    let shift = |kind, to| if is_64 || small >= 0 { update(Shift(kind), to, Imm(small & 63), Plain) } else { Unknown };
    // The low two bits of the function say what is transferred, and so how the offset is laid out.
    let access = |register, base, word: Scatter, double: Scatter| {
        let (data, offset) = match (function & 3, is_64) {
            (1, _) => (Data::Foreign(Some(8)), gather(code, double)),
            (2, _) => (Data::One(destination(register), 4, Signed), gather(code, word)),
            (_, false) => (Data::Foreign(Some(4)), gather(code, word)),
            (_, true) => (Data::One(destination(register), 8, Signed), gather(code, double)),
        };
        Operation::access(function < 4, data, Address::at(Reg(base), offset as i32))
    };
    match (code & 3, function) {
        (0, 0) if code == 0 => Operation::System(System::Trap),
        (0, 0) if code < 0x20 => Unknown,
        (0, 0) => set(Add, low, Reg(SP), Imm(gather(code, ADDI4SPN) as i32)),
        // Zcb's bytes and halfwords
        (0, 4) => {
            let (size, sign, offset) = match (field(code, 10, 3), field(code, 6, 1)) {
                (0 | 2, odd) => (1, Unsigned, odd),
                (1 | 3, 0) => (2, Unsigned, 0),
                (1, _) => (2, Signed, 0),
                _ => return Unknown,
            };
            let address = Address::at(Reg(high), (2 * field(code, 5, 1) + offset).into());
            Operation::access(code & 0x800 == 0, Data::One(Some(low), size, sign), address)
        }
        (0, _) => access(low, high, &[(2, 1, 6), (3, 3, 10), (6, 1, 5)], &[(3, 3, 10), (6, 2, 5)]),
        (1, 0) if code == 1 => Operation::System(System::Nop),
        (1, 0) => update(Add, rd, Imm(small), Plain),
        (1, 1) if !is_64 => jump(Relative(signed(code, CJ_TYPE, 12)), 0, Some(RA)),
        (1, 1) if rd != 0 => update(Add, rd, Imm(small), Word),
        (1, 2) => set(Move, rd, Imm(0), Imm(small)),
        (1, 3) if small == 0 => Unknown,
        (1, 3) if rd == SP => update(Add, SP, Imm(signed(code, ADDI16SP, 10)), Plain),
        (1, 3) => set(Move, rd, Imm(0), Imm(small << 12)),
        (1, 4) => match (field(code, 10, 3), field(code, 5, 2), low - 8) {
            (0 | 4, ..) => shift(Right(Unsigned), high),
            (1 | 5, ..) => shift(Right(Signed), high),
            (2 | 6, ..) => update(And, high, Imm(small), Plain),
            (3, kind, _) => update([Subtract, Xor, Or, And][usize::from(kind)], high, Reg(low), Plain),
            (_, kind @ (0 | 1), _) if is_64 => update([Subtract, Add][usize::from(kind)], high, Reg(low), Word),
            // Zcb's arithmetic
            (_, 2, _) => update(Multiply, high, Reg(low), Plain),
            (_, 3, 0) => update(And, high, Imm(0xff), Plain),
            (_, 3, 1) => set(Extract(Signed, 0, 8), high, Imm(0), Reg(high)),
            (_, 3, 2) => set(Extract(Unsigned, 0, 16), high, Imm(0), Reg(high)),
            (_, 3, 3) => set(Extract(Signed, 0, 16), high, Imm(0), Reg(high)),
            (_, 3, 4) if is_64 => update(ShiftAdd(0), high, Imm(0), UnsignedWord),
            (_, 3, 5) => update(Xor, high, Imm(-1), Plain),
            _ => Unknown,
        },
        (1, 5) => jump(Relative(signed(code, CJ_TYPE, 12)), 0, None),
        (1, 6 | 7) => {
            let distance = signed(code, CB_TYPE, 9);
            Branch { condition: Condition(function - 6), compared: Some([Reg(high), Imm(0)]), distance }
        }
        (2, 0) => shift(Left, rd),
        (2, 2 | 3) if rd == 0 && (function == 2 || is_64) => Unknown,
        (2, 1..4) => access(rd, SP, &[(2, 3, 4), (5, 1, 12), (6, 2, 2)], &[(3, 2, 5), (5, 1, 12), (6, 3, 2)]),
        (2, 4) => match (code & 0x1000 != 0, rd, rs2) {
            (false, 0, 0) => Unknown,
            (true, 0, 0) => Operation::System(System::Breakpoint(0)),
            (links, _, 0) => jump(Reg(rd), 0, links.then_some(RA)),
            (false, ..) => set(Move, rd, Imm(0), Reg(rs2)),
            (true, ..) => update(Add, rd, Reg(rs2), Plain),
        },
        (2, 5) if has_push => push_or_table_jump(code, if is_64 { 8 } else { 4 }),
        (2, 5..) => access(rs2, SP, &[(2, 4, 9), (6, 2, 7)], &[(3, 3, 10), (6, 3, 7)]),
        _ => Unknown,
    }
}

/// Zcmp and Zcmt.
fn push_or_table_jump(code: u32, word: u32) -> Operation {
    // The number of `s0` to `s11`.
    let saved = |index: u8| index + if index < 2 { 8 } else { 16 };
    let (pair, arguments) = ([7, 2].map(|at| saved(field(code, at, 3))), [A0, A0 + 1]);
    // There is no list that ends in `s10`.
    let count = field(code, 4, 4).saturating_sub(4) + u8::from(code & 0xf0 == 0xf0);
    let list = (0..count).fold(1u32 << RA, |list, index| list | 1 << saved(index));
    let size = list.count_ones() * word;
    let (size, frame) = (size as i32, size.next_multiple_of(16) as i32 + 16 * i32::from(field(code, 2, 2)));
    let popped = Address::stepping(Reg(SP), frame - size, frame);
    match (field(code, 8, 5), field(code, 5, 2)) {
        (0..4, _) => TableJump { index: field(code, 2, 8), link: (field(code, 2, 8) >= 32).then_some(RA) },
        (12..16, 1) if pair[0] != pair[1] => MovePair { to: pair, from: arguments },
        (12..16, 3) => MovePair { to: arguments, from: pair },
        _ if field(code, 4, 4) < 4 => Unknown,
        (0x18, _) => Store(Data::List(list), Address::stepping(Reg(SP), -size, -frame)),
        (0x1a, _) => Load(Data::List(list), popped),
        (kind @ (0x1c | 0x1e), _) => PopAndReturn { list, address: popped, returns_zero: kind == 0x1c },
        _ => Unknown,
    }
}
