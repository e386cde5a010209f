//! What code does with the addresses that it refers to, as far as saving flash depends on that.

use object::elf;

use super::{Machine, Target};
use crate::graph::Reference;

/// The number of RISC-V's `gp`.
const GLOBAL_POINTER: u32 = 3;

/// What a reference does with its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// It only keeps it alive.
    Nothing,
    /// It calls or jumps to it, from anywhere.
    Call,
    /// It works only if the target is near.
    Near,
    /// It starts to build the address, in an instruction that `gp` can make needless.
    UpperHalf,
    /// It takes the address in another way.
    Address,
}

impl Target {
    /// What a reference does with its target.
    #[inline]
    pub fn usage_of(self, reference: &Reference) -> Usage {
        match self.machine {
            Machine::Arm => match reference.kind {
                elf::R_ARM_NONE => Usage::Nothing,
                elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 | elf::R_ARM_THM_JUMP19 => Usage::Call,
                elf::R_ARM_THM_PC11 | elf::R_ARM_THM_PC9 | elf::R_ARM_THM_JUMP6 => Usage::Near,
                elf::R_ARM_THM_PC8 | elf::R_ARM_THM_PC12 | elf::R_ARM_THM_ALU_PREL_11_0 => Usage::Near,
                // R_ARM_THM_BF16, BF12 and BF18
                elf::RelocationType(136..=138) => Usage::Near,
                _ => Usage::Address,
            },
            Machine::RiscV => match reference.kind {
                elf::R_RISCV_NONE | elf::R_RISCV_ALIGN => Usage::Nothing,
                elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Usage::Call,
                elf::R_RISCV_JAL | elf::R_RISCV_BRANCH | elf::R_RISCV_RVC_JUMP | elf::R_RISCV_RVC_BRANCH => Usage::Near,
                elf::R_RISCV_HI20 | elf::R_RISCV_PCREL_HI20 => Usage::UpperHalf,
                _ => Usage::Address,
            },
        }
    }

    /// Whether a RISC-V call in this code takes two bytes if its target is within 2 KiB.
    pub fn has_compressed_form(self, call: &Reference, code: &[u8], object_flags: u32) -> bool {
        let link = super::riscv::destination_register(&code[call.offset as usize + 4..]);
        object_flags & super::riscv::COMPRESSED != 0 && (link == 0 || (link == 1 && !self.is_64))
    }

    /// The offsets of the RISC-V instructions that may write to `gp`. Data among the code can add to them.
    pub fn global_pointer_writes(self, code: &[u8]) -> impl Iterator<Item = usize> {
        let half = |at: usize| Some(u32::from(u16::from_le_bytes(*code.get(at..)?.first_chunk()?)));
        let next = move |&(at, low): &(usize, u32)| {
            let at = at + if low & 3 == 3 { 4 } else { 2 };
            Some((at, half(at)?))
        };
        let has_destination = move |low: u32| match (low & 3, low >> 13) {
            // All but stores, branches, and floating-point loads and fused operations.
            (3, _) => !matches!(low & 0x7f, 0x23 | 0x27 | 0x63 | 0x07 | 0x43 | 0x47 | 0x4b | 0x4f),
            (1, 1) => self.is_64,
            (1, 0 | 2 | 3) | (2, 0 | 2 | 4) => true,
            (2, 3) => self.is_64,
            _ => false,
        };
        std::iter::successors(half(0).map(|low| (0, low)), next)
            .filter(move |&(_, low)| low >> 7 & 31 == GLOBAL_POINTER && has_destination(low))
            .map(|(at, _)| at)
    }
}
