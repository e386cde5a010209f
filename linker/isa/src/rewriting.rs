//! What the rewriting of code asks: whether an instruction may move, and what it does with the link register.
//!
//! The answers follow from the decoded instruction by rules that hold for every machine. Before those are applied,
//! each machine may assume that an instruction reads or writes more than it does, or pin it to its place. Such caution
//! can only cost a saving.

use object::elf::{self, RelocationType};

use crate::instruction::{Flow, Instruction, Mode, Operation, Register, Unit, mask};
use crate::relaxation::Addressing::Absolute;
use crate::relaxation::Part;
use crate::{Arch, Machine, Tags, arm, riscv};

/// What the rewriting of code needs to know about an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    /// Its size in bytes. RISC-V's call of two instructions counts as one.
    pub length: u8,
    /// Where control may go next.
    pub flow: Flow,
    /// What it does with the link register.
    pub link: LinkUse,
    /// Whether it reads or writes the alternate link register.
    pub names_alternate_link: bool,
    /// Where else it could run.
    pub mobility: Mobility,
    /// Whether it may be part of a prologue's saving of registers.
    pub saves_registers: bool,
    /// Whether it holds a distance from the program counter.
    pub is_relative: bool,
}

/// What an instruction does with the link register, apart from calling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkUse {
    /// Nothing.
    Ignored,
    /// It may read it.
    Read,
    /// It overwrites it without reading it.
    Written,
    /// It pushes it.
    Saved,
    /// It pops it.
    Restored,
}

/// Where else an instruction could run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mobility {
    /// Anywhere.
    Free,
    /// Only where the frame is the same, since it moves the stack pointer.
    WithFrame,
    /// Nowhere: its place or timing may matter.
    Fixed,
}

/// The relocation that would fill an instruction's distance from the program counter, and the offset that it leads to.
pub type Distance = (RelocationType, i64);

/// A way to get from one piece of code to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A call to code nearby.
    Call,
    /// The same, through the alternate link register if the machine has one.
    AlternateCall,
    /// A jump to code nearby.
    Jump,
    /// A jump to a function anywhere.
    TailCall,
}

/// A new instruction, which lacks only a distance.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    code: [u8; 4],
    length: u8,
    /// The relocation that fills in the distance.
    pub kind: RelocationType,
    /// How far from the instruction's start its target may lie, whatever the direction and the alignment.
    pub reach: u32,
}

impl Encoding {
    /// Takes an instruction of two or four bytes.
    pub fn new(bytes: &[u8], kind: RelocationType, reach: u32) -> Self {
        let mut code = [0; 4];
        code[..bytes.len()].copy_from_slice(bytes);
        Self { code, length: bytes.len() as u8, kind, reach }
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.code[..self.length.into()]
    }
}

/// What a machine adds to the rules.
pub(crate) struct Assumptions {
    /// The instruction, with all that it is assumed to do.
    pub instruction: Instruction,
    pub is_fixed: bool,
    /// If it accesses the stack as prologues and epilogues do, a mask of the registers that they would save so.
    pub saved: Option<u32>,
    /// The relocation for the distance that it holds.
    pub field: Option<RelocationType>,
}

impl Arch {
    /// Sums up the instruction at an offset in a section, given the type of its relocation. Gives nothing for one
    /// that is unknown, or that could depend on distances in a way that no relocation describes.
    #[inline]
    pub fn summarize(
        self,
        section: &[u8],
        offset: usize,
        relocation: Option<RelocationType>,
    ) -> Option<(Summary, Option<Distance>)> {
        let bytes = section.get(offset..)?;
        let Assumptions { instruction, is_fixed, saved, field } = match self.machine {
            Machine::Arm => arm::assume(bytes, relocation)?,
            Machine::RiscV => riscv::assume(bytes, relocation, self.is_64)?,
        };
        let (Instruction { length, unit, operation, reads, writes, flow, .. }, registers) =
            (instruction, self.registers());
        let has_link = |mask: u32| mask >> registers.link & 1 != 0;
        let link = match operation {
            Operation::Unknown => return None,
            Operation::Store(data, _) if saved.is_some() && has_link(data.mask()) => LinkUse::Saved,
            Operation::Load(data, _) if saved.is_some() && has_link(data.mask()) => LinkUse::Restored,
            _ if has_link(reads) => LinkUse::Read,
            _ if has_link(writes) && !matches!(flow, Flow::Call | Flow::IndirectCall) => LinkUse::Written,
            _ => LinkUse::Ignored,
        };
        let mobility = match operation {
            // A loop around an exclusive access must not grow a call, and what discards its result is a hint.
            Operation::System(_) | Operation::Special { .. } | Operation::Atomic { .. } => Mobility::Fixed,
            Operation::Compute { to: None, mode: Mode::Plain, .. } => Mobility::Fixed,
            Operation::Compute { .. } | Operation::Load(..) if field.is_some() => Mobility::Fixed,
            _ if is_fixed || unit == Unit::Coprocessor || writes & mask(registers.global) != 0 => Mobility::Fixed,
            _ if matches!(flow, Flow::IndirectCall | Flow::Table(_)) => Mobility::Fixed,
            _ if writes >> registers.stack & 1 != 0 => Mobility::WithFrame,
            _ => Mobility::Free,
        };
        let saves_registers =
            matches!(operation, Operation::Store(..)) && saved.is_some_and(|saved| reads & saved != 0);
        let distance = field.and_then(|kind| Some((kind, instruction.target(offset as u64)? as i64)));
        let names_alternate_link = (reads | writes) & mask(self.alternate_link()) != 0;
        Some((
            Summary {
                length,
                flow,
                link,
                names_alternate_link,
                mobility,
                saves_registers,
                is_relative: field.is_some(),
            },
            distance,
        ))
    }

    /// Whether code with these attributes may use a jump of four bytes, which Armv6-M lacks.
    pub fn has_long_jump(self, attributes: &Tags) -> bool {
        match self.machine {
            Machine::Arm => arm::Core::of(attributes).has_wide_moves(),
            Machine::RiscV => true,
        }
    }

    /// Whether the instruction set has a call of two bytes, as RV32's compressed instructions do.
    pub fn has_short_call(self) -> bool {
        self.short_branch(self.transfer(Transfer::Call).0, self.abi().compressed_flag).is_some()
    }

    /// Whether code with these attributes may be rewritten. Arm's vector extension predicates blocks of instructions in
    /// a way that is not decoded.
    pub fn can_rewrite(self, attributes: &Tags) -> bool {
        match self.machine {
            Machine::Arm => !arm::has_vector_extension(attributes),
            Machine::RiscV => true,
        }
    }

    /// What to add to a reference's addend to get the offset that it means in its target, if that is known.
    pub fn bias_of(self, kind: RelocationType) -> Option<i64> {
        match self.machine {
            Machine::Arm => arm::bias_of(kind),
            Machine::RiscV => None,
        }
    }

    /// Whether an instruction with this reference means the same at another address.
    pub fn can_move(self, kind: RelocationType, is_relaxable: bool) -> bool {
        match self.machine {
            Machine::Arm => arm::is_absolute_half(kind),
            Machine::RiscV => {
                !is_relaxable && matches!(self.part_of(kind), Some(Part::Upper(Absolute) | Part::Lower(Absolute)))
            }
        }
    }

    /// Whether a relocation makes an entry of a jump table that holds distances, as position-independent code has.
    pub fn is_distance(self, kind: RelocationType) -> bool {
        match self.machine {
            Machine::Arm => false,
            Machine::RiscV => matches!(kind, elf::R_RISCV_ADD32 | elf::R_RISCV_32_PCREL),
        }
    }

    /// The relocation that stores 32 bits.
    pub fn word_relocation(self) -> RelocationType {
        Self { is_64: false, ..self }.address_relocation()
    }

    /// The relocations that add and subtract an address, where relaxation makes them necessary.
    pub fn difference_relocations(self) -> Option<[RelocationType; 2]> {
        match (self.machine, self.is_64) {
            (Machine::Arm, _) => None,
            (Machine::RiscV, false) => Some([elf::R_RISCV_ADD32, elf::R_RISCV_SUB32]),
            (Machine::RiscV, true) => Some([elf::R_RISCV_ADD64, elf::R_RISCV_SUB64]),
        }
    }

    /// The instruction that makes a transfer, its relocation, and whether that may be relaxed. All but a tail call
    /// take four bytes.
    pub fn transfer(self, transfer: Transfer) -> (&'static [u8], RelocationType, bool) {
        let ((bytes, kind), is_relaxable) = match self.machine {
            Machine::Arm => (arm::transfer(transfer), false),
            Machine::RiscV => (riscv::transfer(transfer), transfer == Transfer::TailCall),
        };
        (bytes, kind, is_relaxable)
    }

    /// The two-byte form of the four-byte branch, jump or call that `bytes` start with, given its object's `e_flags`.
    pub fn short_branch(self, bytes: &[u8], object_flags: u32) -> Option<Encoding> {
        let operation = self.decoder().decode(bytes).filter(|instruction| instruction.length == 4)?.operation;
        match self.machine {
            Machine::Arm => arm::short_branch(operation),
            Machine::RiscV if object_flags & self.abi().compressed_flag == 0 => None,
            Machine::RiscV => riscv::short_branch(operation, self.is_64),
        }
    }

    /// The register through which millicode is called, so that the link register keeps its value.
    pub fn alternate_link(self) -> Option<Register> {
        match self.machine {
            Machine::Arm => None,
            Machine::RiscV => Some(riscv::T0),
        }
    }

    /// The return from outlined code through a register: `bx`, `c.jr` or `jr`.
    pub fn outlined_return(self, link: Register, has_short_instructions: bool) -> Vec<u8> {
        match (self.machine, has_short_instructions) {
            (Machine::Arm, _) => (0x4700 | u16::from(link) << 3).to_le_bytes().into(),
            (Machine::RiscV, true) => (0x8002 | u16::from(link) << 7).to_le_bytes().into(),
            (Machine::RiscV, false) => (0x67 | u32::from(link) << 15).to_le_bytes().into(),
        }
    }
}
