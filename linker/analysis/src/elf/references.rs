//! Finds the addresses that linked code and data hold.

use firmld_isa::Machine;
use firmld_isa::instruction::Decoder;

use crate::effect::Computation::{Add, SetTop};
use crate::effect::Input::{Constant, Register};
use crate::effect::{Control, Effect, little_endian};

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
        while let Some(effect) = Effect::of(self.decoder, address, bytes) {
            if let Some(global) = self.decoder.arch.registers().global {
                halves[usize::from(global)] = self.global_pointer;
            }
            if let Some((target, kind)) = self.used(effect, &halves) {
                note(target & self.decoder.arch.last_address(), kind);
            }
            track(effect, &mut halves);
            (address, bytes) = (address + effect.size, &bytes[effect.size as usize..]);
        }
    }

    fn used(&self, effect: Effect, halves: &Halves) -> Option<(u64, Use)> {
        let sum = |base, offset| match base {
            Constant(base) => Some(base.wrapping_add(offset) as u64),
            Register(register) => Some(halves[register as usize]?.wrapping_add_signed(offset)),
            _ => None,
        };
        match (effect.control, effect.assignment, effect.lower_half) {
            (Control::Jump(base, offset) | Control::Call(base, offset, _), ..) => Some((sum(base, offset)?, Use::Call)),
            // Compilers leave a function by no conditional branch but Thumb's wide one.
            (Control::Branch(target), ..) => match self.decoder.arch.machine {
                Machine::Arm => (effect.size == 4).then_some((target, Use::Call)),
                Machine::RiscV => None,
            },
            (_, Some((_, SetTop, low, Constant(high))), _) => Some((sum(low, high << 16)?, Use::Address)),
            (.., Some((base, offset))) => Some((sum(Register(base), offset)?, Use::Address)),
            _ => None,
        }
    }
}

/// Follows `movw`, `lui` and `auipc`. Other constants are more often numbers than addresses.
fn track(effect: Effect, halves: &mut Halves) {
    for (register, half) in halves.iter_mut().enumerate() {
        half.take_if(|_| effect.clobbered >> register & 1 != 0);
    }
    let Some((register, computation, left, right)) = effect.assignment else { return };
    halves[register as usize] = match (computation, left, right) {
        (Add, Constant(value), Constant(0)) if effect.size == 4 || value != 0 && value % 0x1000 == 0 => {
            Some(value as u64)
        }
        _ => None,
    };
}
