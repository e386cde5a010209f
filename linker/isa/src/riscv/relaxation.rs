//! The reach and size of each form that "Linker Relaxation Types" in the psABI allows.

use object::elf::{self, RelocationType};

use super::decode::{RA, SP, destination_register};
use super::relocation::upper_part;
use crate::Form;
use crate::field::fits;
use crate::relaxation::Addressing::{Absolute, Relative, ThreadLocal};
use crate::relaxation::Part;

#[inline]
pub(crate) fn part_of(kind: RelocationType) -> Option<Part> {
    Some(match kind {
        elf::R_RISCV_ALIGN => Part::Padding,
        elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Part::Call,
        elf::R_RISCV_HI20 => Part::Upper(Absolute),
        elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S => Part::Lower(Absolute),
        elf::R_RISCV_PCREL_HI20 => Part::Upper(Relative),
        elf::R_RISCV_PCREL_LO12_I | elf::R_RISCV_PCREL_LO12_S => Part::Lower(Relative),
        elf::R_RISCV_TPREL_HI20 | elf::R_RISCV_TPREL_ADD => Part::Upper(ThreadLocal),
        elf::R_RISCV_TPREL_LO12_I | elf::R_RISCV_TPREL_LO12_S => Part::Lower(ThreadLocal),
        elf::R_RISCV_TLSDESC_HI20 => Part::DescriptorStart,
        elf::R_RISCV_TLSDESC_LOAD_LO12 => Part::DescriptorLoad,
        elf::R_RISCV_TLSDESC_ADD_LO12 => Part::DescriptorAdd,
        _ => return None,
    })
}

/// `c.jal` can only link `ra`, and only on RV32. `c.lui` cannot write `x0` or `sp`.
#[inline]
pub(crate) fn is_compressible(kind: RelocationType, code: &[u8], is_64: bool) -> bool {
    match part_of(kind) {
        Some(Part::Call) => matches!((destination_register(&code[4..]), is_64), (0, _) | (RA, false)),
        Some(Part::Upper(Absolute)) => !matches!(destination_register(code), 0 | SP),
        _ => false,
    }
}

/// The shortest form of a call that reaches over a distance.
#[inline]
pub fn call_form(distance: i64, is_compressible: bool) -> Form {
    if distance % 2 != 0 || !fits(distance, 21) {
        Form::Full
    } else if is_compressible && fits(distance, 12) {
        Form::Compressed
    } else {
        Form::Jump
    }
}

/// Whether a lower half can hold all of an offset.
#[inline]
pub fn fits_lower_half(offset: i64) -> bool {
    fits(offset, 12)
}

/// Whether `c.lui` can hold the upper half of an address.
#[inline]
pub fn fits_compressed_upper_half(address: i64) -> bool {
    upper_part(address) != 0 && fits(upper_part(address), 6)
}

/// The bytes that a form leaves of a call or an upper half, which has `whole` bytes in its object.
#[inline]
pub fn size_in(form: Form, whole: u32) -> u32 {
    match form {
        Form::Full => whole,
        Form::Jump => 4,
        Form::Compressed => 2,
        Form::FromPointer | Form::FromZero => 0,
    }
}

/// How many bytes at an address align what follows. The assembler's padding of `size` bytes implies the alignment.
#[inline]
pub fn padding_at(address: u64, size: u64) -> u64 {
    address.wrapping_neg() % (size + 2).next_power_of_two()
}
