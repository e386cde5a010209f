//! What the rewriting of Thumb code assumes beyond the rules for all machines.

use object::elf::{self, RelocationType};

use super::decode::{LR, PC, SP, decode, is_floating_point};
use super::encoding::Field;
use super::relocation::WIDE_LITERAL;
use crate::instruction::Operand::{Aligned, Relative};
use crate::instruction::Operation::*;
use crate::instruction::System::Call;
use crate::instruction::{Address, Data, Flow, Instruction, Operation, Operator, Register, Unit, field};
use crate::rewriting::{Assumptions, Encoding, Transfer};

/// `mov r8, r8`, which does nothing on every core.
pub const NOP: [u8; 2] = [0xc0, 0x46];
/// `nop.w`, with its first halfword in the low bits.
const WIDE_NOP: u32 = 0x8000_f3af;

/// What a relocation's addend lacks of the offset that it means, if the addend holds nothing else.
pub fn bias_of(kind: RelocationType) -> Option<i64> {
    match kind {
        elf::R_ARM_THM_PC22
        | elf::R_ARM_THM_JUMP24
        | elf::R_ARM_THM_JUMP19
        | elf::R_ARM_THM_PC11
        | elf::R_ARM_THM_PC9 => Some(4),
        elf::R_ARM_ABS32 | elf::R_ARM_PREL31 | elf::R_ARM_NONE => Some(0),
        _ => is_absolute_half(kind).then_some(0),
    }
}

pub fn is_absolute_half(kind: RelocationType) -> bool {
    matches!(kind, elf::R_ARM_THM_MOVW_ABS_NC | elf::R_ARM_THM_MOVT_ABS)
}

pub fn transfer(transfer: Transfer) -> (&'static [u8], RelocationType) {
    match transfer {
        Transfer::Call | Transfer::AlternateCall => (&[0x00, 0xf0, 0x00, 0xf8], elf::R_ARM_THM_PC22),
        Transfer::Jump | Transfer::TailCall => (&[0x00, 0xf0, 0x00, 0xb8], elf::R_ARM_THM_JUMP24),
    }
}

/// `b` and `b<cond>`. The program counter reads four bytes ahead, which shortens their reach backwards.
pub(crate) fn short_branch(operation: Operation) -> Option<Encoding> {
    match operation {
        Jump { base: Relative(_), link: None, .. } => Some(Encoding::new(&[0, 0xe0], elf::R_ARM_THM_PC11, 2044)),
        Branch { condition, compared: None, .. } => {
            Some(Encoding::new(&[0, 0xd0 | condition.0], elf::R_ARM_THM_PC9, 252))
        }
        _ => None,
    }
}

/// Which half of a register an instruction sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// `movw`, which clears the other.
    Lower,
    /// `movt`
    Upper,
}

/// The register and the immediate of a `movw` or `movt`.
pub fn half_move(bytes: &[u8]) -> Option<(Half, Register, u16)> {
    let bits = u32::from_le_bytes(bytes.try_into().ok()?);
    let half = match bits & 0x8000_fbf0 {
        0xf240 => Half::Lower,
        0xf2c0 => Half::Upper,
        _ => return None,
    };
    let register = field(bits, 24, 4);
    (register != SP && register != PC).then(|| (half, register, Field::Move(0).read(bytes) as u16))
}

/// The load of a literal that follows. It has 16 bits only for a low register, and only a core with Thumb-2 has 32.
pub fn literal_load(register: Register, is_far: bool) -> Encoding {
    if register < 8 && !is_far {
        Encoding::new(&[0, 0x48 | register], elf::R_ARM_THM_PC8, 1020)
    } else {
        Encoding::new(&[0xdf, 0xf8, 0, register << 4], elf::R_ARM_THM_PC12, 4092)
    }
}

/// Decodes an instruction and adds the assumptions, unless its section has to be left alone.
#[inline(always)]
pub(crate) fn assume(bytes: &[u8], relocation: Option<RelocationType>) -> Option<Assumptions> {
    let mut instruction = decode(bytes)?;
    let Instruction { length, unit, operation, writes, .. } = instruction;
    let field = match (operation, length) {
        (Branch { compared: Some(_), .. }, _) => Some(elf::R_ARM_THM_JUMP6),
        (Branch { .. }, 2) => Some(elf::R_ARM_THM_PC9),
        (Branch { .. }, _) => Some(elf::R_ARM_THM_JUMP19),
        (Jump { base: Relative(_), .. }, 2) => Some(elf::R_ARM_THM_PC11),
        (Jump { base: Relative(_), link, .. }, _) => Some(link.map_or(elf::R_ARM_THM_JUMP24, |_| elf::R_ARM_THM_PC22)),
        (Compute { right: Aligned(_), .. } | Load(_, Address { base: Aligned(_), .. }), 2) => Some(elf::R_ARM_THM_PC8),
        (Compute { right: Aligned(_), .. }, _) => Some(elf::R_ARM_THM_ALU_PREL_11_0),
        (Load(data, Address { base: Aligned(_), .. }), _) => Some(match data {
            Data::One(..) if writes & (1 << SP | 1 << PC) == 0 => elf::R_ARM_THM_PC12,
            Data::Pair(..) | Data::Foreign(Some(4 | 8)) => WIDE_LITERAL,
            _ => return None,
        }),
        // No relocation describes these distances, or the block that a loop repeats.
        (Compute { right: Relative(_), .. } | Preload(Address { base: Aligned(_), .. }), _) => return None,
        (LoopStart { .. } | LoopEnd { .. } | Jump { is_non_secure: true, .. }, _) => return None,
        // `CLRM` and `VSCCLRM` belong to the switch between security states.
        (Opaque { .. }, _) if matches!(instruction.bits as u16, 0xe89f | 0xec9f | 0xecdf) => return None,
        (TableBranch { .. }, _) if instruction.flow == Flow::IndirectJump => return None,
        _ => None,
    };
    let saved = match operation {
        Load(Data::One(..) | Data::List(_), address) | Store(Data::One(..) | Data::List(_), address) => {
            address.moves(SP).then_some(!0)
        }
        _ => None,
    };
    // The handler of a supervisor call finds `lr` in the exception frame.
    instruction.reads |= u32::from(matches!(operation, System(Call(_)))) << LR;
    // `cmp sp, rm` stays with its frame.
    instruction.writes |= u32::from(instruction.bits & 0xff87 == 0x4585) << SP;
    let is_fixed = length == 4 && (unit == Unit::Core || field.is_none()) && widen(&mut instruction);
    // Numbers 132 to 135 are the bytes of an address, with which Armv6-M builds one in execute-only code.
    let is_understood = relocation.is_none_or(|kind| bias_of(kind).is_some() || matches!(kind.0, 132..=135));
    (is_understood && unit != Unit::Vector).then_some(Assumptions { instruction, is_fixed, saved, field })
}

/// Adds `lr` to what a 32-bit instruction reads where there is any doubt. Returns whether it must also stay in place.
#[inline(always)]
fn widen(instruction: &mut Instruction) -> bool {
    let Instruction { bits, unit, operation, writes, .. } = *instruction;
    let names_link = |places: &[u32]| places.iter().any(|&at| field(bits, at, 4) == LR);
    let (may_read_link, is_fixed) = match (bits & 0xffff, operation) {
        // Assemblers pad with `nop.w` before a pool of doubles.
        _ if bits == WIDE_NOP => (false, true),
        // Pointer authentication hides among the system instructions, and uses `lr`.
        (0xf000..0xf800, System(_) | Special { .. } | Opaque { .. }) if bits >> 31 != 0 => {
            instruction.flow = Flow::Next;
            (true, true)
        }
        // Single and double precision, but for the row of encodings that has the moves to and from `FPSCR`.
        (0xec00..0xeee0 | 0xfe00..0xff00, _) if is_floating_point(instruction) && unit == Unit::Float => {
            (names_link(&[28]) || writes >> LR & 1 != 0, false)
        }
        _ if unit != Unit::Core || matches!(operation, Atomic { .. }) => (names_link(&[0, 16, 24, 28]), true),
        // Only the commonest instructions are trusted to overwrite it.
        (0xe800..0xea00, Opaque { .. } | System(_)) => (writes >> LR & 1 != 0, true),
        (0xe800..0xea00 | 0xfa00.., _)
        | (_, Compute { operator: Operator::Select(..), .. } | Compute { right: Aligned(_), .. }) => {
            (writes >> LR & 1 != 0, false)
        }
        _ => (false, false),
    };
    instruction.reads |= u32::from(may_read_link) << LR;
    is_fixed
}
