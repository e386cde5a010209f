//! Decodes linked code, for the stack's depth and for the references of an ELF.
//!
//! The linker's decoder says whether an instruction may move, and this one what it computes. Where a branch leads
//! is the one thing that both need, and the linker's knows it.

mod instruction;
pub mod riscv;
pub mod thumb;

use firmld_isa::{Arch, Machine};

pub use self::instruction::{Flow, Instruction, Operand, Operation, Register};

/// What decides between the meanings of an encoding.
#[derive(Clone, Copy)]
pub struct Decoder {
    pub arch: Arch,
    /// Whether RISC-V's Zcmp or Zcmt has the encodings of C.FSDSP.
    pub has_push: bool,
}

/// An instruction's place and bits.
#[derive(Clone, Copy)]
struct Site {
    decoder: Decoder,
    address: u64,
    /// The four bytes that start there.
    word: u32,
}

impl Decoder {
    /// Decodes the instruction that `bytes` start with, unless they end first.
    pub fn decode(self, address: u64, bytes: &[u8]) -> Option<Instruction> {
        let site = Site { decoder: self, address, word: little_endian(&bytes[..bytes.len().min(4)]) as u32 };
        let instruction = if self.is_arm() { thumb::decode(site) } else { riscv::decode(site) };
        (instruction.size <= bytes.len() as u64).then_some(instruction)
    }

    pub fn is_arm(self) -> bool {
        self.arch.machine == Machine::Arm
    }

    /// Cuts a number to the width of an address.
    pub fn wrap(self, value: u64) -> u64 {
        value & self.arch.last_address()
    }
}

impl Site {
    /// Where a direct branch, jump or call leads.
    fn destination(self) -> u64 {
        let branch = self.decoder.arch.summarize(&self.word.to_le_bytes(), 0, None);
        let (_, distance) = branch.and_then(|branch| branch.1).expect("the linker knows every direct branch");
        self.address.wrapping_add_signed(distance)
    }

    /// The same, as the base of a jump or call.
    fn direct(self) -> Operand {
        Operand::Imm(self.destination() as i64)
    }
}

/// The number that up to eight bytes hold.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `Site::destination` relies on the two decoders agreeing on what is a branch.
    #[test]
    fn every_first_halfword_decodes() {
        for (machine, is_64) in [(Machine::Arm, false), (Machine::RiscV, false), (Machine::RiscV, true)] {
            let decoder = Decoder { arch: Arch { machine, is_64 }, has_push: true };
            for second in [0x0000u32, 0x8000, 0x9000, 0xc000, 0xffff] {
                for first in 0..=0xffff {
                    assert!(decoder.decode(0x1000, &(second << 16 | first).to_le_bytes()).is_some());
                }
            }
        }
    }
}
