//! Finds the addresses that linked code and data hold.

use firmld_linker::arch::{Machine, Target};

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
pub struct Decoder {
    /// Its processor.
    pub target: Target,
    /// The value of RISC-V's `gp`.
    pub global_pointer: Option<u64>,
}

impl Decoder {
    /// Notes every aligned word.
    pub fn data(&self, address: u64, bytes: &[u8], note: &mut impl FnMut(u64, Use)) {
        let width = if self.target.is_64 { 8 } else { 4 };
        let aligned = bytes.get(address.wrapping_neg() as usize % width..).unwrap_or_default();
        aligned.chunks_exact(width).for_each(|word| note(little_endian(word), Use::Address));
    }

    /// Notes the targets of jumps, and the addresses that pairs of instructions build.
    pub fn code(&self, mut address: u64, mut bytes: &[u8], note: &mut impl FnMut(u64, Use)) {
        let mut registers = [None; 32];
        let mask = if self.target.is_64 { u64::MAX } else { u32::MAX.into() };
        while let [low, high, ..] = *bytes {
            let is_arm = self.target.machine == Machine::Arm;
            let is_wide = if is_arm { high >= 0xe8 } else { low & 3 == 3 };
            let Some((own, rest)) = bytes.split_at_checked(if is_wide { 4 } else { 2 }) else { return };
            let instruction = little_endian(own);
            let found = match (is_arm, is_wide) {
                (true, true) => thumb(instruction & 0xffff, instruction >> 16, address, &mut registers),
                (true, false) => (instruction >> 11 == 0b11100).then(|| jump(address + 4, instruction << 1, 12)),
                (false, true) => self.riscv(instruction, address, &mut registers),
                (false, false) => self.compressed(instruction, address, &mut registers),
            };
            found.into_iter().for_each(|(target, kind)| note(target & mask, kind));
            (address, bytes) = (address + own.len() as u64, rest);
        }
    }

    fn riscv(&self, word: u64, address: u64, registers: &mut Registers) -> Option<(u64, Use)> {
        const GP: usize = 3;
        let field = |low, count| bits(word, low, count);
        let (destination, source) = (field(7, 5) as usize, field(15, 5) as usize);
        let base = if source == GP { self.global_pointer } else { registers[source] };
        let (upper, lower) = (signed(word & 0xffff_f000, 32), signed(field(20, 12), 12));
        let offset = |by: u64, kind| base.map(|base| (base.wrapping_add(by), kind));
        let (found, result) = match field(0, 7) {
            // lui, auipc, jal, jalr
            0x37 => (None, Some(upper)),
            0x17 => (None, Some(address.wrapping_add(upper))),
            0x6f => {
                let distance = field(31, 1) << 20 | field(12, 8) << 12 | field(20, 1) << 11 | field(21, 10) << 1;
                (Some(jump(address, distance, 21)), None)
            }
            0x67 => (offset(lower, Use::Call), None),
            // Loads, addi, stores and branches
            0x03 | 0x07 => (offset(lower, Use::Address), None),
            0x13 if field(12, 3) == 0 => (offset(lower, Use::Address), None),
            0x23 | 0x27 => return offset(signed(field(25, 7) << 5 | field(7, 5), 12), Use::Address),
            0x63 => return None,
            _ => (None, None),
        };
        registers[destination] = result.filter(|_| destination != 0);
        found
    }

    fn compressed(&self, half: u64, address: u64, registers: &mut Registers) -> Option<(u64, Use)> {
        let field = |low, count| bits(half, low, count);
        let (register, small) = (field(7, 5) as usize, signed(field(12, 1) << 5 | field(2, 5), 6));
        match (field(0, 2), field(13, 3)) {
            // c.j, and c.jal where that is no c.addiw
            (1, kind) if kind == 5 || kind == 1 && !self.target.is_64 => {
                let high = field(12, 1) << 11 | field(8, 1) << 10 | field(9, 2) << 8 | field(6, 1) << 7;
                let low = field(7, 1) << 6 | field(2, 1) << 5 | field(11, 1) << 4 | field(3, 3) << 1;
                return Some(jump(address, high | low, 12));
            }
            // c.lui, then c.li, c.lwsp and c.mv
            (1, 3) if register != 2 => registers[register] = Some(small << 12),
            (1 | 2, 2) | (2, 4) => registers[register] = None,
            _ => {}
        }
        None
    }
}

/// The halves of addresses that are known to be in each register.
type Registers = [Option<u64>; 32];

fn thumb(first: u64, second: u64, address: u64, registers: &mut Registers) -> Option<(u64, Use)> {
    let (sign, j1, j2) = (bits(first, 10, 1), bits(second, 13, 1), bits(second, 11, 1));
    let low = bits(second, 0, 11) << 1;
    let half = bits(first, 0, 4) << 12 | sign << 11 | bits(second, 12, 3) << 8 | bits(second, 0, 8);
    let register = &mut registers[bits(second, 8, 4) as usize];
    match (first & 0xfbf0, second & 0x9000) {
        _ if first >> 11 != 0b11110 => None,
        // bl and b.w
        (_, 0x9000) => {
            let high = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22 | bits(first, 0, 10) << 12;
            Some(jump(address + 4, high | low, 25))
        }
        // A conditional b.w
        (_, 0x8000) => (bits(first, 7, 3) != 7)
            .then(|| jump(address + 4, sign << 20 | j2 << 19 | j1 << 18 | bits(first, 0, 6) << 12 | low, 21)),
        // movw and movt
        (0xf240, _) => {
            *register = Some(half);
            None
        }
        (0xf2c0, _) => register.take().map(|low| (half << 16 | low, Use::Address)),
        _ => None,
    }
}

fn jump(from: u64, distance: u64, width: u32) -> (u64, Use) {
    (from.wrapping_add(signed(distance, width)), Use::Call)
}

fn bits(value: u64, low: u32, count: u32) -> u64 {
    value >> low & ((1 << count) - 1)
}

/// The lowest bits, with their sign extended.
fn signed(value: u64, width: u32) -> u64 {
    ((value << (64 - width)).cast_signed() >> (64 - width)).cast_unsigned()
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
