//! Decodes RV32 and RV64.
//!
//! It follows the RISC-V Instruction Set Manual, volume I, whose chapter "RV32/64G Instruction Set Listings" has the
//! opcode map. It knows I, M, A, C, Zicsr, Zifencei, Zba, Zbb, Zcb, Zcmp and Zcmt, and the returns from traps of
//! volume II. The standard extensions do not overlap, so it need not ask which a core has, with one exception:
//! Zcmp and Zcmt reuse the encodings of `c.fsdsp`.
//!
//! The other extensions for bit manipulation, scalar cryptography and Zicond are `Opaque`. Of floating-point and
//! vector instructions only the effects on integer registers and memory are decoded, and not whether the unit accepts
//! them. Reserved encodings and vendors' extensions are `Unknown`.

mod compressed;
mod compute;

use super::relocation::{B_TYPE, J_TYPE, S_TYPE};
use crate::field::{Scatter, gather, load, sign_extend};
use crate::instruction::Atomic::{LoadExclusive, Modify, StoreExclusive};
use crate::instruction::Operand::{Imm, Reg, Relative};
use crate::instruction::Operation::{Atomic, Branch, Compute, Jump, Load, Special, Store, Unknown};
use crate::instruction::Operator::{Add, And, AndNot, Maximum, Minimum, Move, Or, Xor};
use crate::instruction::Sign::{Signed, Unsigned};
use crate::instruction::*;

pub(super) const RA: Register = 1;
pub(super) const SP: Register = 2;
pub(super) const GP: Register = 3;
pub(crate) const A0: Register = 10;

/// From the ELF psABI, "Integer Register Convention".
pub(crate) const REGISTERS: Registers = Registers {
    stack: SP,
    stack_alignment: 16,
    link: RA,
    program_counter: None,
    global: Some(GP),
    thread: Some(4),
    caller_saved: 0xf003_fce2,
    results: 0b11 << A0,
    main_stack: None,
    // `stvec` and `mtvec`
    trap_vectors: &[0x105, 0x305],
};

#[inline(always)]
pub(crate) fn decode(bytes: &[u8], is_64: bool, has_push: bool) -> Option<Instruction> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?).into();
    if length(bytes[0]) == 2 {
        let operation = compressed::decode(half, is_64, has_push);
        let is_float = matches!(operation, Load(Data::Foreign(_), _) | Store(Data::Foreign(_), _));
        return Some(Instruction::new(half, 2, if is_float { Unit::Float } else { Unit::Core }, operation, REGISTERS));
    }
    let code = u32::from_le_bytes(*bytes.first_chunk()?);
    let (unit, operation) = match (code & 0x7f, field(code, 12, 3)) {
        (0x07 | 0x27, 0 | 5..) | (0x57, _) => (Unit::Vector, vector(code)),
        (0x07 | 0x27 | 0x43 | 0x47 | 0x4b | 0x4f | 0x53, _) => (Unit::Float, float(code)),
        _ => (Unit::Core, integer(code, is_64)),
    };
    Some(Instruction::new(code, 4, unit, operation, REGISTERS))
}

/// The field rd of the instruction that starts these bytes, for one whose format is known from its relocation.
#[inline]
pub(super) fn destination_register(instruction: &[u8]) -> Register {
    field(load::<2>(instruction) as u32, 7, 5)
}

/// The size of the instruction that starts with this byte.
#[inline]
pub(super) fn length(first: u8) -> usize {
    if first & 3 == 3 { 4 } else { 2 }
}

fn source(register: Register) -> Operand {
    if register == 0 { Imm(0) } else { Reg(register) }
}

fn destination(register: Register) -> Option<Register> {
    (register != 0).then_some(register)
}

/// The fields rd, rs1 and rs2.
fn fields(code: u32) -> (Option<Register>, Operand, Operand) {
    (destination(field(code, 7, 5)), source(field(code, 15, 5)), source(field(code, 20, 5)))
}

/// A signed immediate of so many bits.
#[inline]
fn signed(code: u32, layout: Scatter, bits: u32) -> i32 {
    sign_extend(gather(code, layout), bits) as i32
}

fn jump(base: Operand, offset: i32, link: Option<Register>) -> Operation {
    Jump { base, offset: offset as i16, link, is_non_secure: false }
}

#[inline(always)]
fn integer(code: u32, is_64: bool) -> Operation {
    let ((to, left, right), function) = (fields(code), field(code, 12, 3));
    let (immediate, upper, size) = (code as i32 >> 20, code as i32 & !0xfff, 1 << (function & 3));
    let word = if is_64 { 8 } else { 4 };
    match (code & 0x7f, function) {
        _ if code == 0x13 => Operation::System(System::Nop),
        (0x13 | 0x1b | 0x33 | 0x3b, _) => compute::decode(code, is_64),
        // `lui` and `auipc`
        (0x37, _) => Compute { operator: Move, to, left: Imm(0), right: Imm(upper), mode: Mode::Plain },
        (0x17, _) => Compute { operator: Move, to, left: Imm(0), right: Relative(upper), mode: Mode::Plain },
        (0x6f, _) => jump(Relative(signed(code, J_TYPE, 21)), 0, to),
        (0x67, 0) => jump(left, immediate, to),
        (0x63, 0 | 1 | 4..) => {
            let condition = Condition([0, 1, 0, 0, 11, 10, 3, 2][usize::from(function)]);
            Branch { condition, compared: Some([left, right]), distance: signed(code, B_TYPE, 13) }
        }
        (0x03, 0..4) if size <= word => Load(Data::One(to, size, Signed), Address::at(left, immediate)),
        (0x03, 4..) if size < word => Load(Data::One(to, size, Unsigned), Address::at(left, immediate)),
        (0x23, 0..4) if size <= word => {
            Store(Data::One(destination(field(code, 20, 5)), size, Signed), Address::at(left, signed(code, S_TYPE, 12)))
        }
        (0x2f, 2 | 3) if size <= word => {
            let kind = match code >> 27 {
                2 if right == Imm(0) => LoadExclusive,
                3 => StoreExclusive,
                0 => Modify(Add),
                1 => Modify(Move),
                4 => Modify(Xor),
                8 => Modify(Or),
                12 => Modify(And),
                16 => Modify(Minimum(Signed)),
                20 => Modify(Maximum(Signed)),
                24 => Modify(Minimum(Unsigned)),
                28 => Modify(Maximum(Unsigned)),
                _ => return Unknown,
            };
            Atomic { kind, to, value: right, size, address: Address::at(left, 0) }
        }
        // The manual asks that the fields which fences reserve be ignored.
        (0x0f, 0 | 1) => Operation::System(System::Barrier),
        // `sfence.vma`, and the management of cache blocks but for `cbo.zero`.
        (0x73, 0) if code >> 25 == 9 && to.is_none() => Operation::opaque(left.reads() | right.reads(), 0),
        (0x0f, 2) if matches!(immediate, 0..3) && to.is_none() => Operation::opaque(left.reads(), 0),
        (0x0f, 2) if immediate == 4 && to.is_none() => Store(Data::Foreign(None), Address::at(left, 0)),
        (0x73, _) => match code {
            0x0000_0073 => Operation::System(System::Call(0)),
            0x0010_0073 => Operation::System(System::Breakpoint(0)),
            0x1050_0073 => Operation::System(System::WaitForInterrupt),
            0x1020_0073 | 0x3020_0073 => Operation::System(System::ReturnFromTrap(field(code, 28, 2))),
            // `unimp` is a write to the read-only `cycle`.
            0xc000_1073 => Operation::System(System::Trap),
            _ if function & 3 == 0 => Unknown,
            _ => {
                let value = if function < 4 { left } else { Imm(field(code, 15, 5).into()) };
                let operator = [Move, Or, AndNot][usize::from(function & 3) - 1];
                let change = (operator == Move || value != Imm(0)).then_some((operator, value));
                Special { number: (code >> 20) as u16, to, change }
            }
        },
        _ => Unknown,
    }
}

fn float(code: u32) -> Operation {
    let ((to, left, right), data) = (fields(code), Data::Foreign(Some(1 << field(code, 12, 3))));
    match (code & 0x7f, code >> 27) {
        (0x07, _) => Load(data, Address::at(left, code as i32 >> 20)),
        (0x27, _) => Store(data, Address::at(left, signed(code, S_TYPE, 12))),
        // Comparisons, and conversions and moves to an integer
        (0x53, 0x14 | 0x18 | 0x1c) => Operation::opaque(0, mask(to)),
        // Conversions and moves from one integer, and Zfa's from two. Its `fli` has a constant in place of rs1.
        (0x53, 0x1a) => Operation::opaque(left.reads(), 0),
        (0x53, 0x1e) if right == Imm(0) => Operation::opaque(left.reads(), 0),
        (0x53, 0x16) => Operation::opaque(left.reads() | right.reads(), 0),
        _ => Operation::opaque(0, 0),
    }
}

fn vector(code: u32) -> Operation {
    let (to, left, right) = fields(code);
    match (code & 0x7f, field(code, 12, 3), code >> 26) {
        // `vsetvli`, `vsetvl` and `vsetivli`
        (0x57, 7, 0..0x20) => Operation::opaque(left.reads(), mask(to)),
        (0x57, 7, 0x20) => Operation::opaque(left.reads() | right.reads(), mask(to)),
        (0x57, 7, _) | (0x57, 2, 0x10) => Operation::opaque(0, mask(to)),
        (0x57, 4 | 6, _) => Operation::opaque(left.reads(), 0),
        (0x57, ..) => Operation::opaque(0, 0),
        // Only an access with unit stride starts at its base and goes up from there.
        (opcode, _, mode) if mode & 3 == 0 => Operation::access(opcode == 7, Data::Foreign(None), Address::at(left, 0)),
        _ => Unknown,
    }
}
