//! What relaxation asks: which part of a code sequence a relocation marks, and which forms that part can take.

use object::elf::RelocationType;

use crate::{Arch, Machine, riscv};

/// The part that a relocated instruction plays in a sequence that relaxation may shorten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// No-ops, of which only as many stay as align what follows. The addend is their size.
    Padding,
    /// A call or tail call of two instructions.
    Call,
    /// An instruction that builds the upper half of an address. It can go if all its lower halves do without it.
    Upper(Addressing),
    /// An instruction that adds the lower half, and perhaps loads or stores there.
    Lower(Addressing),
    /// The first instruction of a TLS descriptor's sequence. The others name it as their symbol.
    DescriptorStart,
    /// The load of the descriptor's function.
    DescriptorLoad,
    /// The computation of the descriptor's address.
    DescriptorAdd,
}

/// What an address that is built in halves counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addressing {
    /// From zero.
    Absolute,
    /// From the program counter. A lower half then names its upper half as its symbol, and not the target.
    Relative,
    /// From the thread pointer.
    ThreadLocal,
}

impl Arch {
    /// The part that a relocation of this type marks, if relaxation knows it.
    #[inline]
    pub fn part_of(self, kind: RelocationType) -> Option<Part> {
        match self.machine {
            Machine::Arm => None,
            Machine::RiscV => riscv::relaxation::part_of(kind),
        }
    }

    /// Whether the instruction that starts `code` takes two bytes if its value is small enough, given the type of its
    /// relocation and its object's `e_flags`.
    #[inline]
    pub fn has_compressed_form(self, kind: RelocationType, code: &[u8], object_flags: u32) -> bool {
        let allows_it = object_flags & self.abi().compressed_flag != 0;
        match self.machine {
            Machine::Arm => false,
            Machine::RiscV => allows_it && riscv::relaxation::is_compressible(kind, code, self.is_64),
        }
    }
}
