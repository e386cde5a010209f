//! The 16-bit instructions (A5.2).

use super::data::shift_by_constant;
use super::{Field, LR, PC, SP, hint, jump};
use crate::instruction::Mode::{Flags, FlagsOutsideIt, Plain};
use crate::instruction::Operand::{Aligned, Imm, Reg, Relative};
use crate::instruction::Operation::{Branch, Compute, IfThen, Jump, Load, Store, Unknown};
use crate::instruction::Operator::*;
use crate::instruction::Sign::{Signed, Unsigned};
use crate::instruction::{self, Address, Condition, Data, Operation, System, field};

#[inline(always)]
pub(super) fn decode(code: u32) -> Operation {
    let [low, middle, third, high] = [0, 3, 6, 8].map(|at| field(code, at, 3));
    let (byte, is_load) = (code as i32 & 0xff, code & 0x800 != 0);
    let flagged = |operator, to, left, right| Compute { operator, to: Some(to), left, right, mode: FlagsOutsideIt };
    let plain = |operator, to, left, right| Compute { operator, to: Some(to), left, right, mode: Plain };
    let compare = |operator, left, right| Compute { operator, to: None, left: Reg(left), right, mode: Flags };
    let add_or_subtract = |bit: u32| if code & bit == 0 { Add } else { Subtract };
    let scaled = |size: u8| {
        let address = Address::at(Reg(middle), (field(code, 6, 5) * size).into());
        Operation::access(is_load, Data::One(Some(low), size, Unsigned), address)
    };
    // A5.2.3: these reach all sixteen registers.
    let (any_destination, any_source) = (low | field(code, 7, 1) << 3, field(code, 3, 4));
    let source = if any_source == PC { Relative(4) } else { Reg(any_source) };
    let list_size = |bits: u32| 4 * (code & bits).count_ones() as i32;
    match code {
        // A5.2.1: shift, add, subtract, move and compare
        0x0000..0x0040 => Compute { operator: Move, to: Some(low), left: Imm(0), right: Reg(middle), mode: Flags },
        0x0040..0x1800 => {
            let (shift, amount) = shift_by_constant(field(code, 11, 2), field(code, 6, 5));
            flagged(Shift(shift), low, Reg(middle), Imm(amount.into()))
        }
        0x1800..0x1c00 => flagged(add_or_subtract(0x200), low, Reg(middle), Reg(third)),
        0x1c00..0x2000 => flagged(add_or_subtract(0x200), low, Reg(middle), Imm(third.into())),
        0x2000..0x2800 => flagged(Move, high, Imm(0), Imm(byte)),
        0x2800..0x3000 => compare(Subtract, high, Imm(byte)),
        0x3000..0x4000 => flagged(add_or_subtract(0x800), high, Reg(high), Imm(byte)),
        // A5.2.2: data processing
        0x4000..0x4400 => {
            let operator = match field(code, 6, 4) {
                0 => And,
                1 => Xor,
                kind @ 2..=4 => Shift(shift_by_constant(kind - 2, 1).0),
                5 => AddWithCarry,
                6 => SubtractWithCarry,
                7 => Shift(instruction::Shift::RotateRight),
                8 => return compare(And, low, Reg(middle)),
                9 => return flagged(ReverseSubtract, low, Reg(middle), Imm(0)),
                10 => return compare(Subtract, low, Reg(middle)),
                11 => return compare(Add, low, Reg(middle)),
                12 => Or,
                13 => Multiply,
                14 => AndNot,
                _ => return flagged(OrNot, low, Imm(0), Reg(middle)),
            };
            flagged(operator, low, Reg(low), Reg(middle))
        }
        // Before there was a `NOP`, code was padded with `mov r8, r8`.
        0x46c0 | 0xbf00 => Operation::System(System::Nop),
        0x44ff => Unknown,
        0x4400..0x4500 if any_destination == PC => plain(Add, PC, source, Relative(4)),
        0x4400..0x4500 => plain(Add, any_destination, Reg(any_destination), source),
        0x4500..0x4600 if any_destination != PC && any_source != PC => compare(Subtract, any_destination, source),
        0x4600..0x4700 => plain(Move, any_destination, Imm(0), source),
        0x4700..0x4800 if code & 3 == 0 && any_source != PC => {
            Jump { base: source, offset: 0, link: (code >= 0x4780).then_some(LR), is_non_secure: code & 4 != 0 }
        }
        // A5.2.4: loads and stores of one register
        0x4800..0x5000 => Load(Data::One(Some(high), 4, Unsigned), Address::at(Aligned(4 + 4 * byte), 0)),
        0x5000..0x6000 => {
            let kind = usize::from(field(code, 9, 3));
            let data =
                Data::One(Some(low), [4, 2, 1, 1, 4, 2, 1, 2][kind], if kind & 3 == 3 { Signed } else { Unsigned });
            Operation::access(kind >= 3, data, Address { base: Reg(middle), offset: Reg(third), step: 0 })
        }
        0x6000..0x7000 => scaled(4),
        0x7000..0x8000 => scaled(1),
        0x8000..0x9000 => scaled(2),
        0x9000..0xa000 => {
            Operation::access(is_load, Data::One(Some(high), 4, Unsigned), Address::at(Reg(SP), 4 * byte))
        }
        0xa000..0xa800 => plain(Move, high, Imm(0), Aligned(4 + 4 * byte)),
        0xa800..0xb000 => plain(Add, high, Reg(SP), Imm(4 * byte)),
        // A5.2.5: miscellaneous
        0xb000..0xb100 => plain(add_or_subtract(0x80), SP, Reg(SP), Imm(4 * (byte & 0x7f))),
        0xb100..0xbc00 if code & 0x500 == 0x100 => {
            let distance = 4 + i32::from(field(code, 9, 1) << 6 | field(code, 3, 5) << 1);
            Branch { condition: Condition(field(code, 11, 1)), compared: Some([Reg(low), Imm(0)]), distance }
        }
        0xb200..0xb300 => {
            let sign = if code & 0x80 == 0 { Signed } else { Unsigned };
            plain(Extract(sign, 0, 16 >> field(code, 6, 1)), low, Imm(0), Reg(middle))
        }
        0xb400..0xb600 if code != 0xb400 => {
            let size = list_size(0x1ff);
            Store(Data::List(code & 0xff | (code >> 8 & 1) << LR), Address::stepping(Reg(SP), -size, -size))
        }
        0xb661..0xb664 | 0xb671..0xb674 => {
            let value = |bit: u32| (code & bit != 0).then_some(code & 0x10 != 0);
            Operation::System(System::Mask(value(2), value(1)))
        }
        0xba00..0xba40 => plain(ReverseBytes, low, Imm(0), Reg(middle)),
        0xba40..0xba80 => plain(ReverseHalves(Unsigned), low, Imm(0), Reg(middle)),
        0xbac0..0xbb00 => plain(ReverseHalves(Signed), low, Imm(0), Reg(middle)),
        0xbc00..0xbe00 if code != 0xbc00 => {
            Load(Data::List(code & 0xff | (code >> 8 & 1) << PC), Address::stepping(Reg(SP), 0, list_size(0x1ff)))
        }
        0xbe00..0xbf00 => Operation::System(System::Breakpoint(code as u8)),
        0xbf00..0xc000 if code & 15 == 0 => hint(field(code, 4, 4)),
        0xbf00..0xbff0 => {
            let count = 4 - code.trailing_zeros();
            let inverted = (1..count).map(|slot| (field(code, 4 - slot, 1) ^ field(code, 4, 1)) << slot).sum();
            IfThen { condition: Condition(field(code, 4, 4)), count: count as u8, inverted }
        }
        // `STM` and `LDM`. A base register that is loaded is not written back.
        0xc000..0xd000 if byte != 0 => {
            let step = if is_load && byte >> high & 1 != 0 { 0 } else { list_size(0xff) };
            Operation::access(is_load, Data::List(code & 0xff), Address::stepping(Reg(high), 0, step))
        }
        // A5.2.6: branches and the supervisor call
        0xd000..0xde00 => {
            let distance = Field::Branch8.read(&code.to_le_bytes()) as i32 + 4;
            Branch { condition: Condition(field(code, 8, 4)), compared: None, distance }
        }
        0xde00..0xdf00 => Operation::System(System::Trap),
        0xdf00..0xe000 => Operation::System(System::Call(code as u8)),
        0xe000.. => jump(Field::Branch11.read(&code.to_le_bytes()), None),
        _ => Unknown,
    }
}
