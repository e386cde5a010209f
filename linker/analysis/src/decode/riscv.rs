//! Decodes RISC-V, as far as it bears on the stack and on addresses: the base set, C and Zcmp.

use super::Site;
use super::instruction::Operand::{Any, Imm, Reg};
use super::instruction::Operation::{Add, And, Load, ShiftLeft, Sub};
use super::instruction::{Flow, Instruction as I, Operand, Register, bits, signed};

pub const RA: Register = 1;
pub const SP: Register = 2;
pub const GP: Register = 3;
pub const CALLER_SAVED: u32 = 0xf003_fce2;

pub(super) fn decode(site: Site) -> I {
    if site.word & 3 != 3 {
        return compressed(site, site.word & 0xffff).sized(2);
    }
    I { lower_half: lower_half(site.word), ..full(site).sized(4) }
}

fn lower_half(word: u32) -> Option<(Register, i64)> {
    let offset = match (word & 0x7f, bits(word, 12, 3)) {
        (0x03 | 0x07, _) | (0x13, 0) => signed(word, &[(20, 12)], 0),
        (0x23 | 0x27, _) => signed(word, &[(25, 7), (7, 5)], 0),
        _ => return None,
    };
    Some((bits(word, 15, 5), offset))
}

fn read(register: Register) -> Operand {
    if register == 0 { Imm(0) } else { Reg(register) }
}

fn jump(link: Register, base: Operand, offset: i64) -> I {
    I::go(match (link, base) {
        (0, Reg(RA)) if offset == 0 => Flow::Return,
        (0, _) => Flow::Jump(base, offset),
        _ => Flow::Call(base, offset, link),
    })
}

fn full(site: Site) -> I {
    let Site { address, word, .. } = site;
    let (destination, function) = (bits(word, 7, 5), bits(word, 12, 3));
    let (left, right) = (read(bits(word, 15, 5)), read(bits(word, 20, 5)));
    let (immediate, upper) = (signed(word, &[(20, 12)], 0), signed(word, &[(12, 20)], 12));
    match (word & 0x7f, function) {
        _ if word == 0x0000_0013 => I::go(Flow::Pad),
        _ if word == 0xc000_1073 => I::go(Flow::Stop),
        _ if word == 0x3020_0073 || word == 0x1020_0073 => I::go(Flow::ReturnFromTrap),
        (0x73, 0) => I::clobber(0b11 << 10),
        (0x73, 1) if matches!(word >> 20, 0x305 | 0x105) => I::go(Flow::SetTrap(bits(word, 15, 5))),
        (0x37, _) => I::set(destination, Imm(upper)),
        (0x17, _) => I::set(destination, Imm(upper.wrapping_add(address as i64))),
        (0x6f, _) => jump(destination, site.direct(), 0),
        (0x67, _) => jump(destination, left, immediate),
        (0x63, _) => I::go(Flow::Branch(site.destination())),
        (0x03, 2 | 3 | 6) => I::assign(destination, Load, left, Imm(immediate)),
        (0x13 | 0x1b, 0) => I::assign(destination, Add, left, Imm(immediate)),
        (0x13, 1) if immediate >> 6 == 0 => I::assign(destination, ShiftLeft, left, Imm(immediate)),
        (0x13, 7) => I::assign(destination, And, left, Imm(immediate)),
        // Sets the mode of a trap vector, in bits that are clear.
        (0x13, 6) if (1..4).contains(&immediate) => I::assign(destination, Add, left, Imm(immediate)),
        (0x33, 0) if word >> 25 == 0 => I::assign(destination, Add, left, right),
        (0x33, 0) if word >> 25 == 0x20 => I::assign(destination, Sub, left, right),
        (0x33, 2 | 4 | 6) if word >> 25 == 0x10 => I::assign(destination, Add, right, Any), // SH2ADD
        // Of floating-point instructions, only comparisons, conversions and moves write an integer register.
        (0x53, _) if !matches!(word >> 27, 0x14 | 0x18 | 0x1c) => I::default(),
        (0x07 | 0x0f | 0x23 | 0x27 | 0x43 | 0x47 | 0x4b | 0x4f, _) => I::default(),
        _ => I::clobber(1 << destination),
    }
}

fn compressed(site: Site, half: u32) -> I {
    let is_64 = site.decoder.arch.is_64;
    let (register, source) = (bits(half, 7, 5), bits(half, 2, 5));
    let (high, low) = (8 + bits(half, 7, 3), 8 + bits(half, 2, 3));
    let small = signed(half, &[(12, 1), (2, 5)], 0);
    // Bit 16 is clear, so as a first field it makes an immediate unsigned.
    let unsigned = |fields: &[(u32, u32)], shift| Imm(signed(half, fields, shift));
    match (half & 3, half >> 13) {
        _ if half == 0 => I::go(Flow::Stop),
        _ if half == 1 => I::go(Flow::Pad),
        (0, 0) => I::assign(low, Add, Reg(SP), unsigned(&[(16, 1), (7, 4), (11, 2), (5, 1), (6, 1)], 2)),
        (0, 2) => I::assign(low, Load, Reg(high), unsigned(&[(16, 1), (5, 1), (10, 3), (6, 1)], 2)),
        (0, 3) if is_64 => I::assign(low, Load, Reg(high), unsigned(&[(16, 1), (5, 2), (10, 3)], 3)),
        (0, 4) if half & 0x800 == 0 => I::clobber(1 << low),
        (1, 1) if !is_64 => jump(RA, site.direct(), 0),
        (1, 0 | 1) => I::adjust(register, small),
        (1, 2) => I::set(register, Imm(small)),
        (1, 3) if register == SP => I::adjust(SP, signed(half, &[(12, 1), (3, 2), (5, 1), (2, 1), (6, 1)], 4)),
        (1, 3) => I::set(register, Imm(small << 12)),
        (1, 4) if bits(half, 10, 2) == 2 => I::assign(high, And, Reg(high), Imm(small)),
        (1, 4) if half & 0x1c60 == 0x0c00 => I::assign(high, Sub, Reg(high), Reg(low)),
        (1, 4) => I::clobber(1 << high),
        (1, 5) => jump(0, site.direct(), 0),
        (1, _) => I::go(Flow::Branch(site.destination())),
        (2, 0) => I::assign(register, ShiftLeft, Reg(register), Imm(small & 63)),
        (2, 2) => I::clobber(1 << register),
        (2, 3) if is_64 => I::clobber(1 << register),
        (2, 4) => match (bits(half, 12, 1), register, source) {
            (_, 0, _) => I::default(),
            (link, _, 0) => jump(link, Reg(register), 0),
            (0, ..) => I::set(register, Reg(source)),
            _ => I::assign(register, Add, Reg(register), Reg(source)),
        },
        (2, 5) if site.decoder.has_push => push_or_pop(half, is_64),
        _ => I::default(),
    }
}

fn push_or_pop(half: u32, is_64: bool) -> I {
    const SAVED: u32 = 0x0ffc_0302;
    let count = match bits(half, 4, 4) {
        15 => 13,
        list => list.saturating_sub(3),
    };
    let size = i64::from((count * if is_64 { 8 } else { 4 }).next_multiple_of(16) + bits(half, 2, 2) * 16);
    match bits(half, 8, 5) {
        0x18 => I::adjust(SP, -size),
        0x1a => I { clobbered: SAVED, ..I::adjust(SP, size) },
        0x1c | 0x1e => I::go(Flow::Return),
        0..4 => jump(Register::from(bits(half, 2, 8) >= 32), Any, 0), // CM.JT and CM.JALT
        _ if half & 0x40 != 0 => I::clobber(0b11 << 10),              // CM.MVA01S
        _ => I::clobber(
            [7, 2]
                .map(|at| bits(half, at, 3))
                .map(|s| 1 << (s + if s < 2 { 8 } else { 16 }))
                .into_iter()
                .fold(0, |a, b| a | b),
        ),
    }
}
