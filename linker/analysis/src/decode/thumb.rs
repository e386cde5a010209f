//! Decodes Thumb, as far as it bears on the stack and on addresses. Encodings are from the Armv7-M and Armv8-M manuals.

use super::Site;
use super::instruction::Operand::{Any, Imm, Reg};
use super::instruction::Operation::{Add, And, Load, SetTop, ShiftLeft, Sub};
use super::instruction::{Flow, Instruction as I, Operand, Register, bits};

pub const SP: Register = 13;
pub const LR: Register = 14;
const PC: Register = 15;
pub const CALLER_SAVED: u32 = 0x500f;

pub(super) fn decode(site: Site) -> I {
    let (first, second) = (site.word & 0xffff, site.word >> 16);
    match (first, second) {
        // How an Armv6-M veneer jumps: `str r0, [sp, #4]`, `pop {r0, pc}`.
        (0x9001, 0xbd01) => I::adjust(SP, 8).then(Flow::Jump(Reg(0), 0)).sized(4),
        // How Armv6-M aligns: `lsrs` and `lsls` of one register by one amount.
        (0x0840..0x1000, _) if second == first - 0x0800 && bits(first, 0, 3) == bits(first, 3, 3) => {
            I::assign(first & 7, And, Reg(first & 7), Imm(-1 << bits(first, 6, 5))).sized(4)
        }
        (..0xe800, _) => narrow(site, first).sized(2),
        _ => wide(site, first, second).sized(4),
    }
}

fn program_counter(site: Site) -> i64 {
    site.address as i64 + 4
}

fn imm(value: u32) -> Operand {
    Imm(value.into())
}

fn narrow(site: Site, half: u32) -> I {
    let pc = program_counter(site);
    let (low, middle, third, high) = (half & 7, Reg(bits(half, 3, 3)), bits(half, 6, 3), bits(half, 8, 3));
    let (any_destination, any_source) = (low | bits(half, 7, 1) << 3, bits(half, 3, 4));
    let source = if any_source == PC { Imm(pc) } else { Reg(any_source) };
    let words = i64::from(half & 0xff) * 4;
    let list_size = i64::from((half & 0x1ff).count_ones()) * 4;
    match half {
        0x0000 | 0x46c0 | 0xbf00 => I::go(Flow::Pad),
        0x0001..0x0040 => I::set(low, middle),
        0x0040..0x0800 => I::assign(low, ShiftLeft, middle, imm(bits(half, 6, 5))),
        0x1800..0x2000 => {
            let right = if half & 0x400 == 0 { Reg(third) } else { imm(third) };
            I::assign(low, if half & 0x200 == 0 { Add } else { Sub }, middle, right)
        }
        0x2000..0x2800 => I::set(high, imm(half & 0xff)),
        0x3000..0x4000 => I::assign(high, if half < 0x3800 { Add } else { Sub }, Reg(high), imm(half & 0xff)),
        0x4240..0x4280 => I::assign(low, Sub, Imm(0), middle),
        0x4200..0x4300 => I::default(),
        0x46f7 | 0x4770 | 0x4774 => I::go(Flow::Return),
        0x4400..0x4500 | 0x4600..0x4700 if any_destination == PC => I::go(Flow::Table),
        0x4400..0x4500 => I::assign(any_destination, Add, Reg(any_destination), source),
        0x4600..0x4700 => I::set(any_destination, source),
        0x4700..0x4780 => I::go(Flow::Jump(source, 0)),
        0x4780..0x4800 => I::go(Flow::Call(source, 0, LR)),
        0x4800..0x5000 => I::assign(high, Load, Imm(pc & !3), Imm(words)),
        0x5800..0x5a00 => I::assign(low, Load, middle, Reg(third)),
        0x6800..0x7000 => I::assign(low, Load, middle, imm(bits(half, 6, 5) * 4)),
        0x0800..0x1800 | 0x4000..0x4400 | 0xb200..0xb300 | 0xba00..0xbb00 => I::clobber(1 << low),
        0x5600..0x6000 | 0x7800..0x8000 | 0x8800..0x9000 => I::clobber(1 << low),
        0x9800..0xa000 | 0xc000..0xc800 => I::clobber(1 << high),
        0xa000..0xa800 => I::set(high, Imm((pc & !3) + words)),
        0xa800..0xb000 => I::assign(high, Add, Reg(SP), Imm(words)),
        0xb000..0xb080 => I::adjust(SP, words),
        0xb080..0xb100 => I::adjust(SP, 0x200 - words),
        _ if half & 0xf500 == 0xb100 => I::go(Flow::Branch(site.destination())),
        0xb400..0xb600 => I::adjust(SP, -list_size),
        0xbc00..0xbd00 => I { popped: half & 0xff, ..I::adjust(SP, list_size) },
        0xbd00..0xbe00 => I::go(Flow::Return),
        0xbe00..0xbf00 | 0xdf00..0xe000 => I::clobber(0xf),
        0xbf00..0xc000 if half & 0xf != 0 => {
            let count = 4 - half.trailing_zeros();
            let runs = (0..count).map(|slot| u8::from(bits(half, 4 - slot, 1) == bits(half, 4, 1)) << slot);
            I::go(Flow::If(runs.sum::<u8>() | 1 << count))
        }
        0xc800..0xd000 => I { loads_list: Some((high, half & 0xff)), ..I::clobber(1 << high | half & 0xff) },
        0xd000..0xde00 => I::go(Flow::Branch(site.destination())),
        0xde00..0xdf00 => I::go(Flow::Stop),
        0xe000.. => I::go(Flow::Jump(site.direct(), 0)),
        _ => I::default(),
    }
}

fn wide(site: Site, first: u32, second: u32) -> I {
    let pc = program_counter(site);
    let (base, target, destination) = (first & 15, second >> 12, bits(second, 8, 4));
    let loads = first & 0x10 != 0;
    let loaded = |mask: u32| if loads { mask } else { 0 };
    let write_back = |words: u32| match (first & 0x20, first & 0x80) {
        (0, _) => I::default(),
        (_, 0) => I::adjust(base, -4 * i64::from(words)),
        _ => I::adjust(base, 4 * i64::from(words)),
    };
    match first {
        0xe97f => I::default(), // SG
        0xe8d0..0xe8e0 if second & 0xffe0 == 0xf000 => I::go(Flow::Table),
        // Exclusive loads and stores.
        0xe840..0xe850 => I::clobber(1 << destination),
        0xe8c0..0xe8d0 => I::clobber(1 << (second & 15)),
        0xe850..0xe860 | 0xe8d0..0xe8e0 => I::clobber(1 << target),
        ..0xea00 if first & 0x40 != 0 => {
            I { clobbered: loaded(1 << target | 1 << destination), ..write_back(second & 0xff) }
        }
        // Loads and stores of a list. CLRM has the PC as its base.
        ..0xea00 if loads && second >> PC != 0 && base != PC => {
            I::go(if base == SP { Flow::Return } else { Flow::Jump(Any, 0) })
        }
        ..0xea00 => {
            let loads_list = (loads && first & 0x80 != 0).then_some((base, second));
            I { clobbered: loaded(second), loads_list, ..write_back(second.count_ones()) }
        }
        0xea00..0xec00 => arithmetic(first, destination, if second & 0x70f0 == 0 { Reg(second & 15) } else { Any }),
        0xec00..0xf000 | 0xfc00.. => {
            let effect = match first & 0xefff {
                0xec40..0xec60 => I::clobber(loaded(1 << target | 1 << base)),
                ..0xee00 => write_back(second & 0xff),
                _ if second & 0x10 != 0 => I::clobber(loaded(1 << target)),
                _ => I::default(),
            };
            I { floats: bits(second, 9, 3) == 5, ..effect }
        }
        0xf000..0xf800 if second & 0x8000 != 0 => control(site, first, second),
        0xf000..0xf800 => immediate(pc, first, second),
        0xf800..0xfa00 => transfer(pc, first, second),
        0xfa00..0xfb80 => I::clobber(1 << destination),
        0xfb80..0xfc00 => I::clobber(1 << destination | 1 << target),
    }
}

fn arithmetic(first: u32, destination: Register, right: Operand) -> I {
    let left = first & 15;
    match (bits(first, 5, 4), right) {
        (0, _) => I::assign(destination, And, Reg(left), right),
        (1, Imm(mask)) => I::assign(destination, And, Reg(left), Imm(!mask)),
        (2, _) if left == PC => I::set(destination, right),
        (3, Imm(value)) if left == PC => I::set(destination, Imm(!value)),
        (8, _) => I::assign(destination, Add, Reg(left), right),
        (13, _) => I::assign(destination, Sub, Reg(left), right),
        _ => I::clobber(1 << destination),
    }
}

fn immediate(pc: i64, first: u32, second: u32) -> I {
    let (base, destination, byte) = (first & 15, bits(second, 8, 4), second & 0xff);
    let twelve = bits(first, 10, 1) << 11 | bits(second, 12, 3) << 8 | byte;
    if first & 0x200 == 0 {
        let value = match twelve >> 8 {
            pattern @ 0..4 => byte * [1, 0x0001_0001, 0x0100_0100, 0x0101_0101][pattern as usize],
            _ => (byte | 0x80).rotate_right(twelve >> 7),
        };
        return arithmetic(first, destination, Imm((value as i32).into()));
    }
    let left = if base == PC { Imm(pc & !3) } else { Reg(base) };
    match bits(first, 4, 5) {
        0 => I::assign(destination, Add, left, imm(twelve)),
        10 => I::assign(destination, Sub, left, imm(twelve)),
        4 => I::set(destination, imm(base << 12 | twelve)),
        12 => I::assign(destination, SetTop, Reg(destination), imm(base << 12 | twelve)),
        // BFC of the lowest bits.
        22 if base == PC && second & 0x70c0 == 0 => {
            I::assign(destination, And, Reg(destination), Imm(-2 << (byte & 31)))
        }
        _ => I::clobber(1 << destination),
    }
}

fn control(site: Site, first: u32, second: u32) -> I {
    match (second & 0x5000, first) {
        (0x5000, _) => I::go(Flow::Call(site.direct(), 0, LR)),
        (0x1000, _) => I::go(Flow::Jump(site.direct(), 0)),
        // Armv8.1-M's loops lead nowhere that falling through does not.
        (0x4000, _) => I::clobber(1 << LR),
        (_, 0xf380..0xf390) if second & 0xff == 8 => I::set(SP, Reg(first & 15)), // MSR MSP
        (_, 0xf3af) if second == 0x8000 => I::go(Flow::Pad),
        (_, 0xf3e0..0xf400) => I::clobber(1 << bits(second, 8, 4)),
        (_, 0xf7f0..) => I::go(Flow::Stop),
        _ if bits(first, 7, 3) == 7 => I::default(),
        _ => I::go(Flow::Branch(site.destination())),
    }
}

/// A load or store of one register.
fn transfer(pc: i64, first: u32, second: u32) -> I {
    let (base, target, loads, is_word) = (first & 15, second >> 12, first & 0x10 != 0, first & 0x60 == 0x40);
    let offset = |mask: u32, is_up: bool| i64::from(second & mask) * if is_up { 1 } else { -1 };
    let (left, right) = match (base, first & 0x80 != 0) {
        (PC, is_up) => (Imm(pc & !3), Imm(offset(0xfff, is_up))),
        (_, true) => (Reg(base), imm(second & 0xfff)),
        _ if second & 0x900 == 0x900 => {
            let moved = I::adjust(base, offset(0xff, second & 0x200 != 0));
            return match (loads, target, base) {
                (false, ..) => moved,
                (_, PC, SP) => I::go(Flow::Return),
                (_, PC, _) => I::go(Flow::Jump(Any, 0)),
                _ => I { clobbered: 1 << target, ..moved },
            };
        }
        _ if second & 0x800 != 0 => (Reg(base), Imm(offset(0xff, second & 0x200 != 0))),
        _ => (Reg(base), Any),
    };
    match (loads, is_word, target) {
        (false, ..) => I::default(),
        (_, false, _) => I::clobber(1 << target),
        (_, _, PC) => I::assign(PC, Load, left, right).then(Flow::Jump(Reg(PC), 0)),
        _ => I::assign(target, Load, left, right),
    }
}
