//! What a rewriter of code needs to know about an instruction, on either architecture.

use object::elf::{self, RelocationType};

use crate::{Arch, Machine, arm, riscv};

/// A decoded instruction.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<Relative = Option<(RelocationType, i64)>> {
    /// Its size in bytes.
    pub length: u8,
    /// Where control goes next.
    pub flow: Flow,
    /// What it does with the return address register.
    pub link: Link,
    /// Where else it could run.
    pub mobility: Mobility,
    /// Whether it may be part of a prologue's saving of registers.
    pub saves_registers: bool,
    /// The relocation that would fill its distance from the program counter, and the offset that it leads to.
    pub relative: Relative,
}

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// On.
    Next,
    /// On, and it does nothing at all.
    Idle,
    /// To a function that it names, and back.
    Call,
    /// To a function in a register, and back.
    IndirectCall,
    /// To its target.
    Jump,
    /// To its target, or on.
    Branch,
    /// Through the table that follows it, whose entries have this size.
    Table(u8),
    /// To an address in a register.
    IndirectJump,
    /// To the caller.
    Return,
    /// Nowhere.
    Stop,
    /// On, and so many instructions that follow are conditional.
    Predicate(u8),
}

/// What an instruction does with the return address register, apart from calling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Nothing.
    Ignored,
    /// It may read it.
    Named,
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

/// A way to get from one piece of code to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A call to code nearby.
    Call,
    /// A jump to code nearby.
    Jump,
    /// A jump to a function anywhere.
    TailCall,
}

impl Instruction {
    pub(super) fn plain(length: u8) -> Self {
        Self {
            length,
            flow: Flow::Next,
            link: Link::Ignored,
            mobility: Mobility::Free,
            saves_registers: false,
            relative: None,
        }
    }

    /// The same in a quarter of the room: it only says whether it is relative.
    pub fn brief(self) -> Instruction<bool> {
        let Self { length, flow, link, mobility, saves_registers, relative } = self;
        Instruction { length, flow, link, mobility, saves_registers, relative: relative.is_some() }
    }

    pub(super) fn fixed(self) -> Self {
        Self { mobility: Mobility::Fixed, ..self }
    }

    pub(super) fn using(self, link: Link) -> Self {
        Self { link, ..self }
    }

    pub(super) fn going(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }
}

impl Arch {
    /// Decodes the instruction at an offset in a section, given the type of its relocation.
    /// Gives nothing for one that could depend on distances in a way that is not understood.
    #[inline]
    pub fn decode(self, section: &[u8], offset: usize, relocation: Option<RelocationType>) -> Option<Instruction> {
        match self.machine {
            Machine::Arm => arm::decode(section, offset, relocation),
            Machine::RiscV => riscv::decode(section, offset, relocation, self.is_64),
        }
    }

    /// How far ahead of an instruction the program counter reads.
    pub fn pipeline_bias(self) -> i64 {
        if self.machine == Machine::Arm { 4 } else { 0 }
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
            Machine::RiscV => riscv::is_absolute_half(kind) && !is_relaxable,
        }
    }

    /// Whether a relocation's symbol only marks the instruction that it completes.
    pub fn names_its_upper_half(self, kind: RelocationType) -> bool {
        self.machine == Machine::RiscV && matches!(kind, elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S)
    }

    /// The relocation that stores 32 bits.
    pub fn word_relocation(self) -> RelocationType {
        Self { is_64: false, ..self }.address_relocation()
    }

    /// The relocations that add and subtract an address, where relaxation makes them necessary.
    pub fn difference_relocations(self) -> Option<[RelocationType; 2]> {
        let pair = if self.is_64 {
            [elf::R_RISCV_ADD64, elf::R_RISCV_SUB64]
        } else {
            [elf::R_RISCV_ADD32, elf::R_RISCV_SUB32]
        };
        (self.machine == Machine::RiscV).then_some(pair)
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

    /// The return from outlined code: `bx lr`, `c.ret` or `ret`.
    pub fn outlined_return(self, has_short_instructions: bool) -> &'static [u8] {
        match (self.machine, has_short_instructions) {
            (Machine::Arm, _) => &[0x70, 0x47],
            (Machine::RiscV, true) => &[0x82, 0x80],
            (Machine::RiscV, false) => &[0x67, 0x80, 0x00, 0x00],
        }
    }
}
