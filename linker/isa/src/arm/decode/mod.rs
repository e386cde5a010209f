//! Decodes Thumb, from Armv6-M to Armv8.1-M.
//!
//! The files follow chapter A5 of the Armv7-M Architecture Reference Manual (DDI 0403), whose sections the comments
//! cite. What Armv8-M added is in chapter C2 of its own manual (DDI 0553). The later architectures only give meanings
//! to encodings that the earlier ones reserve, so one decoder serves every core, and does not ask which has what.
//!
//! An encoding is `Unknown` if it is undefined, or if it is unpredictable because it names the program counter.
//! Other unpredictable encodings, such as those that name `sp`, have the meaning that their fields spell out.
//! The DSP extension's arithmetic and pointer authentication are `Opaque`.
//!
//! An instruction does not show that an earlier `IT` makes it conditional: its user has to keep track of that.

mod coprocessor;
mod data;
mod memory;
mod narrow;

use super::encoding::Field;
use crate::instruction::Operand::{Reg, Relative};
use crate::instruction::Operation::{Branch, Jump, LoopEnd, LoopStart, Special, Unknown};
use crate::instruction::{Condition, Instruction, Operation, Operator, Register, Registers, System, Unit, field};

pub(super) const SP: Register = 13;
pub(super) const LR: Register = 14;
pub(super) const PC: Register = 15;

/// From the Procedure Call Standard (AAPCS32), "Core registers".
pub(crate) const REGISTERS: Registers = Registers {
    stack: SP,
    stack_alignment: 4,
    link: LR,
    program_counter: Some(PC),
    global: None,
    thread: None,
    caller_saved: 0x500f,
    results: 0xf,
    // `MSP`
    main_stack: Some(8),
    trap_vectors: &[],
};

#[inline(always)]
pub(crate) fn decode(bytes: &[u8]) -> Option<Instruction> {
    let first = u16::from_le_bytes(*bytes.first_chunk()?).into();
    if first < 0xe800 {
        return Some(Instruction::new(first, 2, Unit::Core, narrow::decode(first), REGISTERS));
    }
    let bits = u32::from_le_bytes(*bytes.first_chunk()?);
    let code = Wide { first, second: bits >> 16 };
    // A5.3
    let (unit, operation) = match first {
        ..0xea00 if first & 0x40 == 0 => (Unit::Core, code.multiple()),
        ..0xea00 => (Unit::Core, code.dual_or_exclusive()),
        0xea50..0xea60 if code.second & 15 == 13 || code.second & 0x800f == 15 => (Unit::Vector, code.long_shift()),
        0xea00..0xec00 => (Unit::Core, code.shifted_register()),
        0xf000..0xf800 if code.second & 0x8000 != 0 => (Unit::Core, code.control(bits)),
        0xf000..0xf800 => (Unit::Core, code.immediate()),
        0xf800..0xfa00 => (Unit::Core, code.single()),
        0xfa00..0xfb00 => (Unit::Core, code.registers()),
        0xfb00..0xfc00 => (Unit::Core, code.multiply()),
        0xec00..0xf000 | 0xfc00.. => code.coprocessor(),
    };
    // A valid use of the program counter has become another kind of operand by now, unless it is loaded.
    let instruction = Instruction::new(bits, 4, unit, operation, REGISTERS);
    let may_jump = matches!(operation, Operation::Load(data, _) if memory::may_load_pc(data));
    let is_valid = instruction.reads >> PC == 0 && (instruction.writes >> PC == 0 || may_jump);
    Some(if is_valid { instruction } else { Instruction::new(bits, 4, unit, Unknown, REGISTERS) })
}

/// Whether an instruction has the encodings of coprocessor 10 or 11, as all of single and double precision do.
/// Those of half precision, and most of the vector extension's, do not.
pub fn is_floating_point(instruction: &Instruction) -> bool {
    instruction.bits & 0x0e00_ec00 == 0x0a00_ec00
}

/// The halfwords of a 32-bit instruction.
#[derive(Clone, Copy)]
struct Wide {
    first: u32,
    second: u32,
}

/// A direct jump or call. The program counter reads four bytes ahead.
fn jump(offset: i64, link: Option<Register>) -> Operation {
    Jump { base: Relative(offset as i32 + 4), offset: 0, link, is_non_secure: false }
}

/// The hints have the same numbers in both of their encodings.
fn hint(number: u8) -> Operation {
    Operation::System(match number {
        2 => System::WaitForEvent,
        3 => System::WaitForInterrupt,
        4 => System::SendEvent,
        _ => System::Hint,
    })
}

impl Wide {
    /// The four places for a register, which the manual mostly calls Rn, Rt, Rd and Rm.
    fn fields(self) -> [Register; 4] {
        [field(self.first, 0, 4), field(self.second, 12, 4), field(self.second, 8, 4), field(self.second, 0, 4)]
    }

    /// A5.3.4: branches and miscellaneous control.
    #[inline]
    fn control(self, bits: u32) -> Operation {
        let (Self { first, second }, [rn, _, rd, _]) = (self, self.fields());
        let condition = Condition(field(first, 6, 4));
        match (second & 0x5000, first) {
            (0x5000, _) => jump(Field::Branch24.read(&bits.to_le_bytes()), Some(LR)),
            (0x1000, _) => jump(Field::Branch24.read(&bits.to_le_bytes()), None),
            (0x4000, _) => self.low_overhead_loop(),
            _ if condition.0 < 14 => {
                Branch { condition, compared: None, distance: Field::Branch19.read(&bits.to_le_bytes()) as i32 + 4 }
            }
            // A write to the APSR that leaves its condition flags alone is only for the DSP extension.
            (_, 0xf380..0xf390) if second & 0xf3fc == 0x8000 && second & 0xc00 == 0x400 => {
                Operation::opaque(1 << rn, 0)
            }
            (_, 0xf380..0xf390) if second & 0xfb00 == 0x8800 => {
                Special { number: second as u16 & 0xff, to: None, change: Some((Operator::Move, Reg(rn))) }
            }
            (_, 0xf3ef) if second & 0x2000 == 0 => Special { number: second as u16 & 0xff, to: Some(rd), change: None },
            (_, 0xf3af) => match second {
                0x8000 => Operation::System(System::Nop),
                // `PACBTI`, `PAC` and `AUT`
                0x800d | 0x801d => Operation::opaque(1 << SP | 1 << LR, 1 << 12),
                0x802d => Operation::opaque(1 << SP | 1 << LR | 1 << 12, 0),
                0x8001..0x8100 => hint(second as u8),
                _ => Unknown,
            },
            (_, 0xf3bf) if second == 0x8f2f => Operation::System(System::ClearExclusive),
            (_, 0xf3bf) if matches!(second, 0x8f40..0x8f70) => Operation::System(System::Barrier),
            (_, 0xf7f0..) if second & 0x2000 != 0 => Operation::System(System::Trap),
            _ => Unknown,
        }
    }

    /// Armv8.1-M's loops. The branch future hints, which share their space, are not decoded.
    fn low_overhead_loop(self) -> Operation {
        let (Self { first, second }, [count, ..]) = (self, self.fields());
        let offset = ((second & 0x7fe) << 1 | second >> 10 & 2) as i32;
        match (first, second) {
            (0xf040..0xf04f, 0xe001) => LoopStart { count, distance: None },
            // `DLSTP`, `LCTP` and `VCTP`
            (0xf000..0xf040, 0xe001 | 0xe801) => {
                Operation::opaque(1 << count & !(1 << PC), u32::from(second == 0xe001 && count != PC) << LR)
            }
            _ if second & 0xf001 != 0xc001 => Unknown,
            (0xf040..0xf04f, _) => LoopStart { count, distance: Some(4 + offset) },
            (0xf00f | 0xf02f, _) => LoopEnd { counts: first == 0xf00f, distance: 4 - offset },
            _ => Unknown,
        }
    }
}
