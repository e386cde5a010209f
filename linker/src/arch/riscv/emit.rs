//! The relocations that RISC-V's relaxation leaves in an output.

use object::elf::{self, RelocationType};
use object::write::elf::Rel;

use super::attributes::COMPRESSED;
use super::relocate::{GPREL_I, GPREL_S, RVC_LUI, TPREL_I, TPREL_S, upper_half_of, write_no_ops};
use super::shrinkage::Form;
use crate::graph::Reference;
use crate::layout::Layout;

/// Whether a link may take bytes out at a reference.
pub fn may_shrink(reference: &Reference) -> bool {
    reference.is_relaxable || reference.kind == elf::R_RISCV_ALIGN
}

/// The bytes of no-ops from which any instruction boundary can be aligned, in a file with these `e_flags`.
pub fn padding_for(align: u64, flags: u32) -> u32 {
    align.saturating_sub(if flags & COMPRESSED != 0 { 2 } else { 4 }) as u32
}

/// Fills such padding, at this offset in its section, and returns the relocation that trims it.
pub fn write_padding(bytes: &mut [u8], r_offset: u64) -> Rel {
    write_no_ops(bytes);
    Rel { r_offset, r_sym: 0, r_type: elf::R_RISCV_ALIGN, r_addend: bytes.len() as i64 }
}

/// The type that describes a reference's instruction in its final form, and the reference that has its target.
pub fn as_written<'l>(layout: &'l Layout, index: usize) -> Option<(RelocationType, &'l Reference)> {
    use elf::*;
    let reference = &layout.contents.references[index];
    let upper = || Some(&layout.contents.references[upper_half_of(layout, reference)?.1]);
    let kind = match (layout.shrinkage.form(index), reference.kind) {
        (_, R_RISCV_ALIGN | R_RISCV_TLSDESC_HI20 | R_RISCV_TLSDESC_LOAD_LO12) => return None,
        (Form::Full, R_RISCV_TLSDESC_ADD_LO12) => return Some((R_RISCV_TPREL_HI20, upper()?)),
        (_, R_RISCV_TLSDESC_CALL) => return Some((R_RISCV_TPREL_LO12_I, upper()?)),
        (Form::Full, kind) => kind,
        (Form::Jump, _) => R_RISCV_JAL,
        (Form::Compressed, R_RISCV_HI20) => RVC_LUI,
        (Form::Compressed, _) => R_RISCV_RVC_JUMP,
        (Form::FromZero, kind @ (R_RISCV_LO12_I | R_RISCV_LO12_S)) => kind,
        (_, R_RISCV_LO12_I) => GPREL_I,
        (_, R_RISCV_LO12_S) => GPREL_S,
        (_, R_RISCV_TPREL_LO12_I) => TPREL_I,
        (_, R_RISCV_TPREL_LO12_S) => TPREL_S,
        (_, kind @ (R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S)) => {
            let from_zero = layout.shrinkage.form(index) == Form::FromZero;
            let [load, store] = if from_zero { [R_RISCV_LO12_I, R_RISCV_LO12_S] } else { [GPREL_I, GPREL_S] };
            return Some((if kind == R_RISCV_PCREL_LO12_I { load } else { store }, upper()?));
        }
        // The upper half is gone.
        _ => return None,
    };
    Some((kind, reference))
}
