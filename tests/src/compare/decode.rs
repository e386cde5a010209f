//! Splits instructions into the part that a linker fills in and the part that it must leave alone.

/// An instruction, or a word of data among instructions.
#[derive(Clone, Copy)]
pub struct Instruction {
    /// Its length in bytes.
    pub length: usize,
    /// All of its bits.
    pub bits: u32,
    /// Its bits without those of the operand.
    pub shape: u32,
    /// What may be an address.
    pub operand: Operand,
}

/// The part of an instruction that depends on the layout.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    None,
    /// Where a branch goes.
    Target(u64),
    /// A constant or an address.
    Word(u64),
    /// The upper part of a constant or an address, put in a register.
    High {
        register: u32,
        value: u64,
        is_relative: bool,
    },
    /// The lower part, used with a register.
    Low {
        register: u32,
        value: u64,
    },
}

/// Decodes the start of some bytes, given their address.
pub type Decoder = fn(&[u8], u64) -> Instruction;

fn instruction(length: usize, bits: u32, mask: u32, operand: Operand) -> Instruction {
    Instruction { length, bits, shape: bits & !mask, operand }
}

fn little_endian(bytes: &[u8], length: usize) -> u32 {
    bytes.iter().take(length).rfold(0, |value, &byte| value << 8 | u32::from(byte))
}

/// Joins fields, each given as its lowest bit and its width, from the most significant down.
fn gather(bits: u32, fields: &[(u32, u32)]) -> u32 {
    fields.iter().fold(0, |value, &(low, width)| value << width | bits >> low & ((1 << width) - 1))
}

fn signed(value: u32, width: u32) -> u64 {
    i64::from((value << (32 - width)) as i32 >> (32 - width)) as u64
}

/// A branch whose offset counts halfwords.
fn target(from: u64, offset: u32, width: u32) -> Operand {
    Operand::Target(from.wrapping_add(signed(offset, width) << 1))
}

/// Data in a literal pool or a jump table.
pub fn data(bytes: &[u8], address: u64) -> Instruction {
    if !address.is_multiple_of(4) || bytes.len() < 4 {
        return instruction(1, little_endian(bytes, 1), 0, Operand::None);
    }
    let word = little_endian(bytes, 4);
    instruction(4, word, !0, Operand::Word(word.into()))
}

/// Thumb code.
pub fn thumb(bytes: &[u8], address: u64) -> Instruction {
    if little_endian(bytes, 2) < 0xe800 {
        return instruction(2, little_endian(bytes, 2), 0, Operand::None);
    }
    let bits = little_endian(bytes, 4).rotate_left(16);
    let register = gather(bits, &[(8, 4)]);
    let half = u64::from(gather(bits, &[(16, 4), (26, 1), (12, 3), (0, 8)]));
    let (mask, operand) = if bits & 0xf800_9000 == 0xf000_9000 {
        // BL and B.W, where a clear sign bit inverts the next two.
        let offset = gather(bits, &[(26, 1), (13, 1), (11, 1), (16, 10), (0, 11)]);
        let offset = if offset >> 23 == 0 { offset ^ 0x60_0000 } else { offset };
        (0x07ff_2fff, target(address + 4, offset, 24))
    } else if bits & 0xf800_d000 == 0xf000_8000 && gather(bits, &[(23, 3)]) != 7 {
        // B<cond>.W
        let offset = gather(bits, &[(26, 1), (11, 1), (13, 1), (16, 6), (0, 11)]);
        (0x043f_2fff, target(address + 4, offset, 20))
    } else if bits & 0xfbf0_8000 == 0xf240_0000 {
        // MOVW
        (0x040f_70ff, Operand::Low { register, value: half })
    } else if bits & 0xfbf0_8000 == 0xf2c0_0000 {
        // MOVT
        (0x040f_70ff, Operand::High { register, value: half << 16, is_relative: false })
    } else {
        (0, Operand::None)
    };
    instruction(4, bits, mask, operand)
}

/// RV32 code.
pub fn riscv32(bytes: &[u8], address: u64) -> Instruction {
    riscv(bytes, address, true)
}

/// RV64 code, in which C.JAL's encoding means something else.
pub fn riscv64(bytes: &[u8], address: u64) -> Instruction {
    riscv(bytes, address, false)
}

fn riscv(bytes: &[u8], address: u64, has_short_call: bool) -> Instruction {
    if bytes[0] & 3 != 3 {
        return compressed(little_endian(bytes, 2), address, has_short_call);
    }
    let bits = little_endian(bytes, 4);
    let high = |base: u64, is_relative| Operand::High {
        register: gather(bits, &[(7, 5)]),
        value: base.wrapping_add(signed(bits & !0xfff, 32)),
        is_relative,
    };
    let low = |value| Operand::Low { register: gather(bits, &[(15, 5)]), value: signed(value, 12) };
    let (mask, operand) = match bits & 0x7f {
        // LUI
        0x37 => (0xffff_f000, high(0, false)),
        // AUIPC
        0x17 => (0xffff_f000, high(address, true)),
        // JAL
        0x6f => (0xffff_f000, target(address, gather(bits, &[(31, 1), (12, 8), (20, 1), (21, 10)]), 20)),
        // Conditional branches
        0x63 => (0xfe00_0f80, target(address, gather(bits, &[(31, 1), (7, 1), (25, 6), (8, 4)]), 12)),
        // Loads, JALR and ADDI
        0x03 | 0x07 | 0x67 => (0xfff0_0000, low(bits >> 20)),
        0x13 if bits & 0x7000 == 0 => (0xfff0_0000, low(bits >> 20)),
        // Stores
        0x23 | 0x27 => (0xfe00_0f80, low(gather(bits, &[(25, 7), (7, 5)]))),
        _ => (0, Operand::None),
    };
    instruction(4, bits, mask, operand)
}

fn compressed(bits: u32, address: u64, has_short_call: bool) -> Instruction {
    let opcode = bits & 0xe003;
    // C.J and C.JAL
    if opcode == 0xa001 || (opcode == 0x2001 && has_short_call) {
        let fields = [(12, 1), (8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3)];
        return instruction(2, bits, 0x1ffc, target(address, gather(bits, &fields), 11));
    }
    instruction(2, bits, 0, Operand::None)
}
