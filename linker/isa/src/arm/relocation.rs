//! Arm's relocations. Each is a field, and the origin from which its value is measured.

use object::elf::{self, RelocationType};

use super::encoding::Field;
use crate::relocation::{Aliases, Target2, Usage};
use crate::{DebugUse, Use};

/// What a relocation subtracts from its target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Zero,
    Place,
    /// The place, rounded down to a word.
    PlaceWord,
    Got,
    /// The start of the writable data.
    StaticBase,
    ThreadPointer,
    ThreadBlock,
}

/// `LDRD` and `VLDR` of a literal have no relocation. No object can have this type.
pub(super) const WIDE_LITERAL: RelocationType = RelocationType(0x100);

#[inline]
pub(super) fn describe(kind: RelocationType) -> Option<(Field, Origin)> {
    use {Field as F, Origin::*};
    Some(match kind {
        elf::R_ARM_NONE | elf::R_ARM_V4BX | elf::R_ARM_GNU_VTENTRY | elf::R_ARM_GNU_VTINHERIT => (F::None, Zero),
        elf::R_ARM_ABS32 | elf::R_ARM_ABS32_NOI | elf::R_ARM_GOT_ABS => (F::Word, Zero),
        elf::R_ARM_REL32 | elf::R_ARM_REL32_NOI | elf::R_ARM_GOT_PREL | elf::R_ARM_GOTPC => (F::Word, Place),
        elf::R_ARM_TLS_IE32 | elf::R_ARM_TLS_GD32 | elf::R_ARM_TLS_LDM32 => (F::Word, Place),
        elf::R_ARM_ABS16 => (F::Half, Zero),
        elf::R_ARM_ABS8 => (F::Byte, Zero),
        elf::R_ARM_PREL31 => (F::Prel31, Place),
        elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 => (F::Branch24, Place),
        elf::R_ARM_THM_JUMP19 => (F::Branch19, Place),
        elf::R_ARM_THM_PC11 => (F::Branch11, Place),
        elf::R_ARM_THM_PC9 => (F::Branch8, Place),
        elf::R_ARM_THM_JUMP6 => (F::Branch6, Place),
        elf::R_ARM_THM_MOVW_ABS_NC => (F::Move(0), Zero),
        elf::R_ARM_THM_MOVT_ABS => (F::Move(16), Zero),
        elf::R_ARM_THM_MOVW_PREL_NC => (F::Move(0), Place),
        elf::R_ARM_THM_MOVT_PREL => (F::Move(16), Place),
        elf::R_ARM_THM_PC8 => (F::Literal8, PlaceWord),
        elf::R_ARM_THM_PC12 => (F::Literal12, PlaceWord),
        WIDE_LITERAL => (F::WideLiteral, PlaceWord),
        elf::R_ARM_THM_ALU_PREL_11_0 => (F::Address12, PlaceWord),
        // R_ARM_THM_ALU_ABS_G0_NC to G3
        RelocationType(number @ 132..=135) => (F::Immediate8(8 * (number - 132)), Zero),
        // R_ARM_THM_BF16, BF12 and BF18
        RelocationType(136) => (F::Future(17), Place),
        RelocationType(137) => (F::Future(13), Place),
        RelocationType(138) => (F::Future(19), Place),
        elf::R_ARM_SBREL32 => (F::Word, StaticBase),
        elf::R_ARM_THM_MOVW_BREL_NC => (F::Move(0), StaticBase),
        elf::R_ARM_THM_MOVT_BREL => (F::Move(16), StaticBase),
        elf::R_ARM_THM_MOVW_BREL => (F::MoveWhole, StaticBase),
        elf::R_ARM_GOTOFF | elf::R_ARM_GOT32 => (F::Word, Got),
        elf::R_ARM_TLS_LE32 => (F::Word, ThreadPointer),
        elf::R_ARM_TLS_LDO32 => (F::Word, ThreadBlock),
        _ => return None,
    })
}

#[inline]
pub fn meaning_of(kind: RelocationType, aliases: Aliases) -> RelocationType {
    match kind {
        elf::R_ARM_TARGET1 if aliases.target1_is_relative => elf::R_ARM_REL32,
        elf::R_ARM_TARGET1 => elf::R_ARM_ABS32,
        elf::R_ARM_TARGET2 => match aliases.target2 {
            Target2::Absolute => elf::R_ARM_ABS32,
            Target2::GotRelative => elf::R_ARM_GOT_PREL,
            Target2::Relative => elf::R_ARM_REL32,
        },
        _ => kind,
    }
}

#[inline]
pub fn width_of(kind: RelocationType) -> Option<usize> {
    describe(kind).map(|(field, _)| field.width())
}

#[inline]
pub fn implicit_addend(kind: RelocationType, bytes: &[u8]) -> i64 {
    describe(kind).map_or(0, |(field, _)| field.read(bytes))
}

/// Whether a relocation's field is wide enough for any offset in a section.
#[inline]
pub fn takes_any_addend(kind: RelocationType) -> bool {
    matches!(kind, elf::R_ARM_ABS32 | elf::R_ARM_REL32 | elf::R_ARM_TARGET1 | elf::R_ARM_PREL31)
}

/// Adds to the addend of a relocation that takes any. Fails if the field is cut short.
#[inline]
pub fn add_to_addend(kind: RelocationType, field: &mut [u8], more: u32) -> Option<()> {
    let word = field.first_chunk_mut::<4>()?;
    let (old, kept) = (u32::from_le_bytes(*word), if kind == elf::R_ARM_PREL31 { 1 << 31 } else { 0 });
    *word = (old & kept | old.wrapping_add(more) & !kept).to_le_bytes();
    Some(())
}

pub fn use_of(kind: RelocationType) -> Use {
    match (describe(kind), kind) {
        (None, _) | (_, elf::R_ARM_GOTPC) => Use::Nothing,
        (_, elf::R_ARM_GOT32 | elf::R_ARM_GOT_PREL) => Use::GotEntry,
        (_, elf::R_ARM_GOT_ABS) => Use::AbsoluteGotEntry,
        (Some((_, Origin::ThreadBlock)), _) | (_, elf::R_ARM_TLS_GD32 | elf::R_ARM_TLS_LDM32) => Use::ThreadBlock,
        (Some((_, Origin::ThreadPointer)), _) | (_, elf::R_ARM_TLS_IE32) => Use::ThreadPointer,
        (Some((Field::Branch24 | Field::Branch19 | Field::Branch11 | Field::Branch8, _)), _) => Use::Branch(-4),
        // An unwind table names its personality routine so.
        (Some((Field::Prel31, _)), _) => Use::Branch(0),
        (Some((_, Origin::Zero)), _) => Use::Absolute,
        (Some((_, Origin::Place | Origin::PlaceWord | Origin::Got)), _) => Use::Distance,
        (Some((_, Origin::StaticBase)), _) => Use::BaseRegister,
    }
}

/// The name in today's ABI of a relocation that the `object` crate knows by an older one, or not at all.
pub fn current_name(kind: RelocationType) -> Option<&'static str> {
    Some(match kind {
        elf::R_ARM_THM_PC22 => "R_ARM_THM_CALL",
        elf::R_ARM_THM_PC11 => "R_ARM_THM_JUMP11",
        elf::R_ARM_THM_PC9 => "R_ARM_THM_JUMP8",
        elf::R_ARM_GOTOFF => "R_ARM_GOTOFF32",
        elf::R_ARM_GOTPC => "R_ARM_BASE_PREL",
        elf::R_ARM_GOT32 => "R_ARM_GOT_BREL",
        RelocationType(132) => "R_ARM_THM_ALU_ABS_G0_NC",
        RelocationType(133) => "R_ARM_THM_ALU_ABS_G1_NC",
        RelocationType(134) => "R_ARM_THM_ALU_ABS_G2_NC",
        RelocationType(135) => "R_ARM_THM_ALU_ABS_G3",
        RelocationType(136) => "R_ARM_THM_BF16",
        RelocationType(137) => "R_ARM_THM_BF12",
        RelocationType(138) => "R_ARM_THM_BF18",
        _ => return None,
    })
}

#[inline]
pub fn debug_use(kind: RelocationType) -> Option<DebugUse> {
    match describe(kind)? {
        (Field::Word | Field::Half | Field::Byte | Field::None, Origin::Zero) => Some(DebugUse::Address),
        (Field::Word, Origin::Place) => Some(DebugUse::Distance),
        (Field::Word, Origin::ThreadBlock) => Some(DebugUse::ThreadOffset),
        (Field::Word, Origin::StaticBase) => Some(DebugUse::StaticOffset),
        _ => None,
    }
}

#[inline]
pub fn write_debug(kind: RelocationType, bytes: &mut [u8], value: u64) {
    let width = width_of(kind).unwrap_or(0);
    bytes[..width].copy_from_slice(&value.to_le_bytes()[..width]);
}

/// The reach of a branch that a veneer can extend, as the bits of a signed distance.
#[inline]
pub fn long_branch_bits(kind: RelocationType) -> Option<u32> {
    match kind {
        elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 => Some(25),
        elf::R_ARM_THM_JUMP19 => Some(21),
        _ => None,
    }
}

pub fn usage_of(kind: RelocationType) -> Usage {
    match kind {
        elf::R_ARM_NONE => Usage::Nothing,
        elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 | elf::R_ARM_THM_JUMP19 => Usage::Call,
        elf::R_ARM_THM_PC11 | elf::R_ARM_THM_PC9 | elf::R_ARM_THM_JUMP6 => Usage::Near,
        elf::R_ARM_THM_PC8 | elf::R_ARM_THM_PC12 | elf::R_ARM_THM_ALU_PREL_11_0 => Usage::Near,
        // R_ARM_THM_BF16, BF12 and BF18
        elf::RelocationType(136..=138) => Usage::Near,
        _ => Usage::Address,
    }
}
