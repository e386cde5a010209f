//! Classifies Thumb instructions. Where it is unsure whether a field names `lr`, it says that it does.

use object::elf::{self, RelocationType};

use super::encoding::Field;
use super::relocation::WIDE_LITERAL;
use crate::field::load;
use crate::instruction::{Flow, Instruction, Link, Mobility, Transfer};

const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;

/// `mov r8, r8`, which does nothing on every core.
pub const NOP: [u8; 2] = [0xc0, 0x46];

#[inline]
pub fn decode(section: &[u8], offset: usize, relocation: Option<RelocationType>) -> Option<Instruction> {
    let bytes = section.get(offset..).filter(|bytes| bytes.len() >= 2)?;
    let first = load::<2>(bytes) as u32;
    let site = Site { bytes, offset: offset as i64 };
    let instruction =
        if first < 0xe800 { site.narrow(first)? } else { site.wide(first, load::<2>(bytes.get(2..4)?) as u32)? };
    let is_understood = relocation.is_none_or(|kind| bias_of(kind).is_some() || matches!(kind.0, 132..=135));
    is_understood.then_some(instruction)
}

/// What a relocation's addend lacks of the offset that it means, if the addend holds nothing else.
pub fn bias_of(kind: RelocationType) -> Option<i64> {
    match kind {
        elf::R_ARM_THM_PC22
        | elf::R_ARM_THM_JUMP24
        | elf::R_ARM_THM_JUMP19
        | elf::R_ARM_THM_PC11
        | elf::R_ARM_THM_PC9 => Some(4),
        elf::R_ARM_ABS32 | elf::R_ARM_PREL31 | elf::R_ARM_NONE => Some(0),
        _ => is_absolute_half(kind).then_some(0),
    }
}

pub fn is_absolute_half(kind: RelocationType) -> bool {
    matches!(kind, elf::R_ARM_THM_MOVW_ABS_NC | elf::R_ARM_THM_MOVT_ABS)
}

pub fn transfer(transfer: Transfer) -> (&'static [u8], RelocationType) {
    match transfer {
        Transfer::Call => (&[0x00, 0xf0, 0x00, 0xf8], elf::R_ARM_THM_PC22),
        Transfer::Jump | Transfer::TailCall => (&[0x00, 0xf0, 0x00, 0xb8], elf::R_ARM_THM_JUMP24),
    }
}

struct Site<'b> {
    bytes: &'b [u8],
    offset: i64,
}

/// An instruction with these register fields, of which `written` is the one that it changes.
fn naming(length: u8, registers: &[u32], written: Option<u32>) -> Instruction {
    let link = if registers.contains(&LR) { Link::Named } else { Link::Ignored };
    let mobility = if written == Some(SP) { Mobility::WithFrame } else { Mobility::Free };
    Instruction { link, mobility, ..Instruction::plain(length) }
}

/// An instruction that computes one register from others alone.
fn computing(length: u8, result: u32, read: &[u32]) -> Instruction {
    let instruction = naming(length, read, Some(result));
    if result == LR && instruction.link == Link::Ignored { instruction.using(Link::Written) } else { instruction }
}

/// A load or store of several registers.
fn transferring(length: u8, list: u32, is_load: bool, moves_stack: bool) -> Instruction {
    let (has_link, has_pc) = (list >> LR & 1 != 0, list >> PC & 1 != 0);
    let link = match (has_link, moves_stack, is_load) {
        (false, ..) => Link::Ignored,
        (true, true, true) => Link::Restored,
        (true, true, false) => Link::Saved,
        (true, false, _) => Link::Named,
    };
    let flow = match (has_pc && is_load, moves_stack) {
        (true, true) => Flow::Return,
        (true, false) => Flow::IndirectJump,
        (false, _) => Flow::Next,
    };
    Instruction {
        link,
        flow,
        saves_registers: moves_stack && !is_load,
        ..naming(length, &[], moves_stack.then_some(SP))
    }
}

impl Site<'_> {
    fn branching(&self, length: u8, flow: Flow, field: Field, kind: RelocationType) -> Instruction {
        // This field cannot hold a negative distance, though its relocation's addend can.
        let distance = if field == Field::Branch6 { field.read(self.bytes) & 0x7f } else { field.read(self.bytes) };
        Instruction { flow, relative: Some((kind, self.offset + 4 + distance)), ..Instruction::plain(length) }
    }

    fn literal(&self, base: Instruction, field: Field, kind: RelocationType) -> Instruction {
        let distance = if field == Field::Literal8 { field.read(self.bytes) & 0x3ff } else { field.read(self.bytes) };
        Instruction { relative: Some((kind, (self.offset & !3) + 4 + distance)), ..base.fixed() }
    }

    #[inline]
    fn narrow(&self, code: u32) -> Option<Instruction> {
        let plain = Instruction::plain(2);
        let (source, destination) = (code >> 3 & 15, code & 7 | code >> 4 & 8);
        Some(match code {
            0x46c0 | 0xbf00 => plain.fixed().going(Flow::Idle),
            0x4400..0x4800 if source == PC => return None,
            // `mov pc` and `bx`
            0x4600..0x4780 if (code >= 0x4700 && code & 7 == 0) || (code < 0x4700 && destination == PC) => {
                naming(2, &[source], None).going(if source == LR { Flow::Return } else { Flow::IndirectJump })
            }
            0x4780..0x4800 if code & 7 == 0 => naming(2, &[source], None).fixed().going(Flow::IndirectCall),
            0x4700..0x4800 => return None,
            0x4400..0x4700 if destination == PC => return None,
            0x4600..0x4700 => computing(2, destination, &[source]),
            0x4400..0x4700 => naming(2, &[source, destination], Some(destination)),
            0x4800..0x5000 | 0xa000..0xa800 => self.literal(plain, Field::Literal8, elf::R_ARM_THM_PC8),
            0xb000..0xb100 => naming(2, &[], Some(SP)),
            _ if code & 0xf500 == 0xb100 => self.branching(2, Flow::Branch, Field::Branch6, elf::R_ARM_THM_JUMP6),
            0xb400..0xb600 => transferring(2, (code >> 8 & 1) << LR, false, true),
            0xbc00..0xbe00 => transferring(2, (code >> 8 & 1) << PC, true, true),
            0xbf00..0xc000 if code & 15 != 0 => plain.going(Flow::Predicate(4 - code.trailing_zeros() as u8)),
            0xb600..0xb900 | 0xba80..0xbac0 | 0xbe00..0xc000 | 0xdf00..0xe000 => plain.fixed(),
            0xd000..0xde00 => self.branching(2, Flow::Branch, Field::Branch8, elf::R_ARM_THM_PC9),
            0xde00..0xdf00 => plain.fixed().going(Flow::Stop),
            0xe000.. => self.branching(2, Flow::Jump, Field::Branch11, elf::R_ARM_THM_PC11),
            _ => plain,
        })
    }

    #[inline]
    fn wide(&self, first: u32, second: u32) -> Option<Instruction> {
        let [base, target, destination, index] = [first & 15, second >> 12, second >> 8 & 15, second & 15];
        let (is_load, writes_back) = (first & 0x10 != 0, first & 0x20 != 0);
        let all_named = || naming(4, &[base, target, destination, index], Some(destination));
        Some(match first {
            // Several registers
            0xe800..0xea00 if first & 0x40 == 0 && base != PC => {
                let list = transferring(4, second, is_load, base == SP && writes_back);
                if base == LR { Instruction { link: Link::Named, ..list } } else { list }
            }
            0xe8df if second & 0xffe0 == 0xf000 => {
                naming(4, &[index], None).fixed().going(Flow::Table(1 + (second >> 4 & 1) as u8))
            }
            0xe95f | 0xe9df => self.literal(naming(4, &[target, destination], None), Field::WideLiteral, WIDE_LITERAL),
            0xe800..0xea00 if base == PC || (first & 0xfff0 == 0xe8d0 && target == PC) => return None,
            // Exclusive and ordered accesses
            0xe800..0xea00 if first & 0x120 == 0 => all_named().fixed(),
            0xe800..0xea00 => naming(4, &[base, target, destination], writes_back.then_some(base)),
            0xea00..0xec00 if !matches!(index, SP | PC) && second & 0x8000 == 0 => {
                computing(4, destination, &[base, index])
            }
            0xea00..0xec00 | 0xfa00..0xfc00 => all_named(),
            // Floating point
            _ if first & 0xff3f == 0xed1f && destination & 14 == 10 => {
                self.literal(Instruction::plain(4), Field::WideLiteral, WIDE_LITERAL)
            }
            0xec00..0xee00 if base == PC && first & 0xffe0 != 0xec40 => return None,
            0xec00..0xee00 if destination & 14 == 10 => naming(4, &[base, target], writes_back.then_some(base)),
            0xee00..0xef00 | 0xfe00..0xff00 if destination & 14 == 10 && first & 0xffe0 != 0xeee0 => {
                naming(4, &[target], None)
            }
            0xec00..0xf000 | 0xfc00.. => all_named().fixed(),
            // Branches and control
            0xf000..0xf800 if second & 0x8000 != 0 => match second & 0x5000 {
                0x5000 => self.branching(4, Flow::Call, Field::Branch24, elf::R_ARM_THM_PC22),
                0x1000 => self.branching(4, Flow::Jump, Field::Branch24, elf::R_ARM_THM_JUMP24),
                0x4000 => return None,
                _ if first >> 7 & 7 != 7 => self.branching(4, Flow::Branch, Field::Branch19, elf::R_ARM_THM_JUMP19),
                // Pointer authentication hides among the hints, and uses `lr`.
                _ => Instruction { link: Link::Named, ..Instruction::plain(4).fixed() },
            },
            // Immediates
            _ if matches!(first & 0xfbff, 0xf20f | 0xf2af) => {
                self.literal(naming(4, &[destination], None), Field::Address12, elf::R_ARM_THM_ALU_PREL_11_0)
            }
            _ if first & 0xfbf0 == 0xf240 => computing(4, destination, &[]),
            // `movt` and `bfi` keep part of their destination.
            _ if first & 0xfbf0 == 0xf2c0 => naming(4, &[destination], None),
            0xf360..0xf370 => naming(4, &[base, destination], Some(destination)),
            0xf000..0xf800 => computing(4, destination, &[base]),
            // One register
            _ if base == PC && (target == PC || target == SP || !is_load) => return None,
            _ if base == PC => self.literal(computing(4, target, &[]), Field::Literal12, elf::R_ARM_THM_PC12),
            _ if first & 0x80 == 0 && second & 0x900 == 0x900 && base == SP => {
                transferring(4, 1 << target, is_load, true)
            }
            _ => {
                let has_index = first & 0x80 == 0 && second & 0xfc0 == 0;
                let address = [base, if has_index { index } else { base }];
                let access = if is_load {
                    computing(4, target, &address)
                } else {
                    naming(4, &[address[0], address[1], target], None)
                };
                if target == PC && first & 0x70 == 0x50 { access.going(Flow::IndirectJump) } else { access }
            }
        })
    }
}
