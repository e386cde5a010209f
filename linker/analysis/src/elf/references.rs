//! Finds the addresses that linked code and data hold.

use crate::decode::Operand::{Imm, Reg};
use crate::decode::Operation::{Add, SetTop};
use crate::decode::{Decoder, Flow, Instruction, little_endian, riscv};

/// What is done with an address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// It is called or jumped to.
    Call,
    /// It is stored, or made in a register.
    Address,
}

impl Use {
    /// What a report calls each, in the place of a relocation.
    pub const NAMES: [&str; 2] = ["call", "address"];
}

/// Reads the bytes of one image.
pub struct Scanner {
    pub decoder: Decoder,
    /// The value of RISC-V's `gp`.
    pub global_pointer: Option<u64>,
}

/// The halves of addresses that are known to be in each register.
type Halves = [Option<u64>; 32];

impl Scanner {
    /// Notes every aligned word.
    pub fn data(&self, address: u64, bytes: &[u8], note: &mut impl FnMut(u64, Use)) {
        let width = self.decoder.arch.word_size() as usize;
        let aligned = bytes.get(address.wrapping_neg() as usize % width..).unwrap_or_default();
        aligned.chunks_exact(width).for_each(|word| note(little_endian(word), Use::Address));
    }

    /// Notes the targets of jumps, and the addresses that pairs of instructions build.
    pub fn code(&self, mut address: u64, mut bytes: &[u8], note: &mut impl FnMut(u64, Use)) {
        let mut halves = [None; 32];
        while let Some(instruction) = self.decoder.decode(address, bytes) {
            if !self.decoder.is_arm() {
                halves[0] = None;
                halves[riscv::GP as usize] = self.global_pointer;
            }
            if let Some((target, kind)) = self.used(instruction, &halves) {
                note(self.decoder.wrap(target), kind);
            }
            track(instruction, &mut halves);
            (address, bytes) = (address + instruction.size, &bytes[instruction.size as usize..]);
        }
    }

    fn used(&self, instruction: Instruction, halves: &Halves) -> Option<(u64, Use)> {
        let sum = |base, offset| match base {
            Imm(base) => Some(base.wrapping_add(offset) as u64),
            Reg(register) => Some(halves[register as usize]?.wrapping_add_signed(offset)),
            _ => None,
        };
        match (instruction.flow, instruction.assignment, instruction.lower_half) {
            (Flow::Jump(base, offset) | Flow::Call(base, offset, _), ..) => Some((sum(base, offset)?, Use::Call)),
            // No other conditional branch leaves its function.
            (Flow::Branch(target), ..) if self.decoder.is_arm() && instruction.size == 4 => Some((target, Use::Call)),
            (_, Some((_, SetTop, low, Imm(high))), _) => Some((sum(low, high << 16)?, Use::Address)),
            (.., Some((base, offset))) => Some((sum(Reg(base), offset)?, Use::Address)),
            _ => None,
        }
    }
}

/// Follows `movw`, `lui` and `auipc`. Other constants are more often numbers than addresses.
fn track(instruction: Instruction, halves: &mut Halves) {
    for (register, half) in halves.iter_mut().enumerate() {
        half.take_if(|_| instruction.clobbered >> register & 1 != 0);
    }
    let Some((register, operation, left, right)) = instruction.assignment else { return };
    halves[register as usize] = match (operation, left, right) {
        (Add, Imm(value), Imm(0)) if instruction.size == 4 || value != 0 && value % 0x1000 == 0 => Some(value as u64),
        _ => None,
    };
}
