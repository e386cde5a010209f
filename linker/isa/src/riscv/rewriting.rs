//! What the rewriting of RISC-V code assumes beyond the rules for all machines.

use object::elf::{self, RelocationType};

use super::decode::{RA, SP, decode};
use super::relaxation::part_of;
use crate::instruction::Operand::{Imm, Reg, Relative};
use crate::instruction::Operation::*;
use crate::instruction::System::Nop;
use crate::instruction::{self, Condition, Flow, Instruction, Operation, Unit};
use crate::relaxation::Part;
use crate::rewriting::{Assumptions, Encoding, Transfer};

/// `s0` to `s11`.
const CALLEE_SAVED: u32 = 0x0ffc_0300;
/// The link register of millicode.
pub(crate) const T0: u8 = 5;

pub fn transfer(transfer: Transfer) -> (&'static [u8], RelocationType) {
    match transfer {
        // `jal ra`, `jal t0` and `j`
        Transfer::Call => (&[0xef, 0, 0, 0], elf::R_RISCV_JAL),
        Transfer::AlternateCall => (&[0xef, 0x02, 0, 0], elf::R_RISCV_JAL),
        Transfer::Jump => (&[0x6f, 0, 0, 0], elf::R_RISCV_JAL),
        // `auipc t1` and `jr t1`
        Transfer::TailCall => (&[0x17, 0x03, 0, 0, 0x67, 0, 0x03, 0], elf::R_RISCV_CALL_PLT),
    }
}

/// `c.j`, `c.jal`, `c.beqz` and `c.bnez`.
pub(crate) fn short_branch(operation: Operation, is_64: bool) -> Option<Encoding> {
    let (code, kind, reach): (u16, _, _) = match operation {
        Jump { base: Relative(_), link: None, .. } => (0xa001, elf::R_RISCV_RVC_JUMP, 2046),
        Jump { base: Relative(_), link: Some(RA), .. } if !is_64 => (0x2001, elf::R_RISCV_RVC_JUMP, 2046),
        Branch {
            condition: Condition(is_unequal @ (0 | 1)), compared: Some([Reg(register @ 8..16), Imm(0)]), ..
        } => (0xc001 | u16::from(is_unequal) << 13 | u16::from(register - 8) << 7, elf::R_RISCV_RVC_BRANCH, 254),
        _ => return None,
    };
    Some(Encoding::new(&code.to_le_bytes(), kind, reach))
}

/// Decodes an instruction and adds the assumptions, unless its section has to be left alone.
#[inline(always)]
pub(crate) fn assume(bytes: &[u8], relocation: Option<RelocationType>, is_64: bool) -> Option<Assumptions> {
    let mut instruction = decode(bytes, is_64, false)?;
    let (mut is_fixed, mut may_read_link) = (false, false);
    let field = match (instruction.operation, instruction.length) {
        (Branch { .. }, 2) => Some(elf::R_RISCV_RVC_BRANCH),
        (Branch { .. }, _) => Some(elf::R_RISCV_BRANCH),
        (Jump { base: Relative(_), .. }, 2) => Some(elf::R_RISCV_RVC_JUMP),
        (Jump { base: Relative(_), .. }, _) => Some(elf::R_RISCV_JAL),
        // `auipc` and `jalr` are one direct call or jump.
        (Compute { right: Relative(_), .. }, _) if part_of(relocation?) == Some(Part::Call) => {
            let second @ Instruction { operation: Jump { link, .. }, .. } = decode(bytes.get(4..8)?, is_64, false)?
            else {
                return None;
            };
            instruction = Instruction { length: 8, reads: 0, flow: link.map_or(Flow::Jump, |_| Flow::Call), ..second };
            None
        }
        (Compute { right: Relative(_), .. }, _) => {
            is_fixed = true;
            None
        }
        _ => None,
    };
    let Instruction { bits, length, unit, operation, flow, .. } = instruction;
    match operation {
        // Millicode works on its caller's frame and return address, and may not come back.
        Jump { link: Some(link @ 2..), .. } => {
            instruction.flow = if link == T0 && flow == Flow::Call { Flow::Branch } else { Flow::IndirectJump };
            (is_fixed, may_read_link) = (true, true);
        }
        Jump { .. } | System(Nop) => {}
        // A trap returns with every register. All but `c.unimp` are taken to go on.
        System(_) | Special { .. } | Atomic { .. } => {
            may_read_link = matches!(bits & 0x7f, 0x73 | 0x2f);
            instruction.flow = if bits == 0 { Flow::Stop } else { Flow::Next };
        }
        // Either `c.fsdsp`, or Zcmp's and Zcmt's pushes, returns and table jumps. Then fences and the like.
        _ if bits & 0xe003 == 0xa002 => (is_fixed, may_read_link) = (true, true),
        _ if matches!(bits & 0x7f, 0x73 | 0x0f) => (is_fixed, may_read_link) = (true, bits & 0x7f == 0x73),
        _ => {
            // Floating-point registers are taken for the integer registers with their numbers.
            let named = |at: u32| 1 << instruction::field(bits, at, 5);
            match (unit, operation, length) {
                (Unit::Float, _, 2) if bits & 3 == 0 => {}
                (Unit::Float, Store(..), 2) => instruction.reads |= named(2),
                (Unit::Float, Store(..), _) => instruction.reads |= named(20),
                (Unit::Float, Load(..), _) => instruction.writes |= named(7),
                (Unit::Float, ..) => (instruction.reads, instruction.writes) = (named(15) | named(20), named(7)),
                _ => {}
            }
            may_read_link = instruction.writes >> RA & 1 != 0;
        }
    }
    instruction.reads |= u32::from(may_read_link) << RA;
    let is_on_stack = matches!(operation, Load(_, address) | Store(_, address) if address.base == Reg(SP));
    let saved = is_on_stack.then_some(CALLEE_SAVED);
    (unit != Unit::Vector).then_some(Assumptions { instruction, is_fixed, saved, field })
}
