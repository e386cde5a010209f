//! Applies Arm's relocations, by "Static Thumb32 relocations" and its neighbours in ELF for the Arm Architecture.

use object::elf;

use super::Core;
use super::encoding::Field;
use super::relocation::{Origin, describe};
use crate::field::store;
use crate::{Fault, Site, Surroundings, TargetKind};

#[inline]
pub fn apply(site: &Site<impl Surroundings>, bytes: &mut [u8]) -> Result<(), Fault> {
    let Site { place, addend, ref link, .. } = *site;
    let (field, origin) = describe(site.kind).expect("decoding refused the other types");
    let address = match (field, site.kind) {
        (Field::Branch24, _) if site.is_missing() => return skip_call(link, bytes),
        // A branch to nothing goes to the next instruction.
        (Field::Branch19 | Field::Branch11 | Field::Branch8 | Field::Future(_), _) if site.is_missing() => {
            place.wrapping_add(field.width() as u64).wrapping_sub(4)
        }
        (Field::Prel31, _) if site.is_missing() => place,
        (_, elf::R_ARM_GOTPC) => link.got_origin().wrapping_add_signed(addend),
        _ if site.target_kind == TargetKind::Absent
            && matches!(origin, Origin::Place | Origin::PlaceWord)
            && link.habits().missing_targets_lie_at_the_place =>
        {
            // The narrow form cannot point backwards, as its usual addend of -4 would have it.
            let addend = if field == Field::Literal8 { 0 } else { addend };
            if origin == Origin::Place { place } else { place & !3 }.wrapping_add_signed(addend)
        }
        // GNU ld sets the Thumb bit in this distance, where others set it in the address.
        (Field::Prel31, _)
            if place & site.address & 1 != 0 && link.habits().thumb_bit_is_a_property && link.function().is_some() =>
        {
            site.address - 1
        }
        (Field::Branch24 | Field::Branch19, _) => link.veneer().map_or(site.address, |veneer| veneer.wrapping_sub(4)),
        (_, elf::R_ARM_ABS32_NOI | elf::R_ARM_REL32_NOI | elf::R_ARM_THM_PC12) => {
            link.function().map_or(site.address, |function| (function & !1).wrapping_add_signed(addend))
        }
        _ => site.address,
    };
    let origin = match origin {
        Origin::Zero => 0,
        Origin::Place => place,
        Origin::PlaceWord => place & !3,
        Origin::Got => link.got_origin(),
        Origin::StaticBase => link.static_base(),
        Origin::ThreadPointer | Origin::ThreadBlock if site.is_missing() => 0,
        Origin::ThreadPointer => link.thread_block()?.pointer,
        Origin::ThreadBlock => link.thread_block()?.start,
    };
    field.write(bytes, (address.wrapping_sub(origin) as i32).into())
}

/// A call to a weak symbol that nothing defines does nothing.
fn skip_call(link: &impl Surroundings, bytes: &mut [u8]) -> Result<(), Fault> {
    const WIDE_NOP: u64 = 0x8000_f3af;
    const BRANCH_OVER_NOP: u64 = 0xbf00_e000;
    if !link.habits().replaces_missing_calls {
        return Field::Branch24.write(bytes, 0);
    }
    store::<4>(bytes, if Core::of(link.attributes()).has_thumb2() { WIDE_NOP } else { BRANCH_OVER_NOP });
    Ok(())
}
