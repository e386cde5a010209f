//! What relocations mean to a module, which may be loaded at any address.

use object::elf::{self, RelocationType};

use super::{Machine, Target, arm};
use crate::graph::{Reference, Spot};
use crate::ids::SectionId;

/// How a relocation uses its target's address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// Not at all.
    Nothing,
    /// It stores all of it in a word.
    Word,
    /// It stores it in any other form.
    Absolute,
    /// It stores the distance from a place in the image.
    Distance,
    /// It jumps there. This addend means the target itself.
    Branch(i64),
    /// It stores the distance to a GOT entry.
    Slot,
    /// It stores the address of a GOT entry.
    AbsoluteSlot,
    /// It counts from the start of the image's thread-local block.
    ThreadBlock,
    /// It counts from the thread pointer.
    ThreadPointer,
    /// It counts from the global pointer or the static base.
    BaseRegister,
}

/// `push {r0, r1}`; `ldr r0, 1f`; `add r0, pc`; `ldr r0, [r0]`; `str r0, [sp, #4]`; `pop {r0, pc}`; `1:`
const THUMB_IMPORT: &[u16] = &[0xb403, 0x4802, 0x4478, 0x6800, 0x9001, 0xbd01, 0, 0];
/// The same, with `movs r1, #1`; `orrs r0, r1`; `ldr r1, [sp, #4]` in place of the GOT: a script's
/// symbol may lack the Thumb bit.
const THUMB_FIXED: &[u16] = &[0xb403, 0x4803, 0x2101, 0x4308, 0x9901, 0x9001, 0xbd01, 0x46c0, 0, 0];
const AUIPC_T1: u32 = 0x0000_0317;
const LW_T1: u32 = 0x0003_2303;
const LD_T1: u32 = 0x0003_3303;
const JR_T1: u32 = 0x0003_0067;

impl Target {
    /// How a supported relocation uses its target's address.
    pub fn use_of(self, kind: RelocationType) -> Use {
        match self.machine {
            _ if kind == self.address_relocation() => Use::Word,
            _ if self.width_of(kind) == Some(0) => Use::Nothing,
            Machine::Arm => arm::use_of(kind),
            Machine::RiscV => riscv_use(kind),
        }
    }

    /// The dynamic relocation that adds the load bias.
    pub fn bias_relocation(self) -> RelocationType {
        if self.machine == Machine::Arm { elf::R_ARM_RELATIVE } else { elf::R_RISCV_RELATIVE }
    }

    /// The dynamic relocation that stores the id of a module's thread-local block.
    pub fn module_id_relocation(self) -> RelocationType {
        match self.machine {
            Machine::Arm => elf::R_ARM_TLS_DTPMOD32,
            Machine::RiscV if self.is_64 => elf::R_RISCV_TLS_DTPMOD64,
            Machine::RiscV => elf::R_RISCV_TLS_DTPMOD32,
        }
    }

    /// Appends a stub to a section, and returns its entry. With an addend it jumps to a fixed address,
    /// and without to the one that the GOT holds. It runs on every core, and keeps the arguments.
    pub fn add_stub(
        self,
        section: SectionId,
        (to, fixed): (Spot, Option<i64>),
        bytes: &mut Vec<u8>,
        references: &mut Vec<Reference>,
    ) -> Spot {
        let (word, load) = (self.word_size() as usize, if self.is_64 { LD_T1 } else { LW_T1 });
        bytes.resize(bytes.len().next_multiple_of(word), 0);
        let start = bytes.len() as u32;
        let entry = Spot::within(section, u64::from(start) | u64::from(self.machine == Machine::Arm));
        let thumb = |code: &[u16]| code.iter().flat_map(|half| half.to_le_bytes()).collect::<Vec<_>>();
        let riscv = |code: &[u32]| code.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let (code, fields): (_, &[_]) = match (self.machine, fixed) {
            // The addition sees the program counter 4 bytes before the literal.
            (Machine::Arm, None) => (thumb(THUMB_IMPORT), &[(12, elf::R_ARM_GOT_PREL, to, 4)]),
            (Machine::Arm, Some(addend)) => (thumb(THUMB_FIXED), &[(16, elf::R_ARM_ABS32, to, addend)]),
            (Machine::RiscV, None) => (
                riscv(&[AUIPC_T1, load, JR_T1]),
                &[(0, elf::R_RISCV_GOT_HI20, to, 0), (4, elf::R_RISCV_PCREL_LO12_I, entry, 0)],
            ),
            // `lui` would not reach the upper half of RV64's first 4 GiB.
            (Machine::RiscV, Some(addend)) => (
                riscv(&[AUIPC_T1, load | 16 << 20, JR_T1, 0, 0, 0][..4 + word / 4]),
                &[(16, self.address_relocation(), to, addend)],
            ),
        };
        bytes.extend(code);
        let reference =
            |&(offset, kind, spot, addend)| Reference { addend, ..Reference::made(start + offset, kind, spot) };
        references.extend(fields.iter().map(|field: &(u32, _, _, _)| reference(field)));
        entry
    }
}

fn riscv_use(kind: RelocationType) -> Use {
    use elf::*;
    match kind {
        _ if super::riscv::names_upper_half(kind) => Use::Nothing,
        R_RISCV_CALL | R_RISCV_CALL_PLT | R_RISCV_JAL | R_RISCV_BRANCH | R_RISCV_PLT32 => Use::Branch(0),
        R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP => Use::Branch(0),
        R_RISCV_GOT_HI20 | R_RISCV_GOT32_PCREL => Use::Slot,
        R_RISCV_TLS_GD_HI20 | R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 => Use::ThreadBlock,
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S | R_RISCV_TPREL_ADD => Use::ThreadPointer,
        R_RISCV_TLS_GOT_HI20 | R_RISCV_TLSDESC_HI20 | RelocationType(49 | 50) => Use::ThreadPointer,
        RelocationType(47 | 48) => Use::BaseRegister,
        R_RISCV_32 | R_RISCV_64 | R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S | RelocationType(46) => Use::Absolute,
        // The program counter, or the other half of a difference, takes the bias out again.
        _ => Use::Distance,
    }
}
