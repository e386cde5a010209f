//! What RISC-V's relocations mean.

use object::elf::{self, RelocationType};

use crate::field::{Scatter, load, patch, store};
use crate::relocation::Usage;
use crate::{DebugUse, Form, Use};

pub(super) const S_TYPE: Scatter = &[(0, 5, 7), (5, 7, 25)];
pub(super) const CI_TYPE: Scatter = &[(0, 5, 2), (5, 1, 12)];
pub(super) const B_TYPE: Scatter = &[(1, 4, 8), (5, 6, 25), (11, 1, 7), (12, 1, 31)];
pub(super) const J_TYPE: Scatter = &[(1, 10, 21), (11, 1, 20), (12, 8, 12), (20, 1, 31)];
pub(super) const CB_TYPE: Scatter = &[(1, 2, 3), (3, 2, 10), (5, 1, 2), (6, 2, 5), (8, 1, 12)];
pub(super) const CJ_TYPE: Scatter =
    &[(1, 3, 3), (4, 1, 11), (5, 1, 2), (6, 1, 7), (7, 1, 6), (8, 2, 9), (10, 1, 8), (11, 1, 12)];

pub(super) const NOP: u64 = 0x13;
const C_NOP: u64 = 1;
/// Offsets in a thread-local block are biased, so that a 12-bit immediate reaches 4 KiB.
const DTP_BIAS: u64 = 0x800;

// Older toolchains leave these in partial links. The psABI has since reassigned or reserved them.
pub(super) const RVC_LUI: RelocationType = RelocationType(46);
pub(super) const GPREL_I: RelocationType = RelocationType(47);
pub(super) const GPREL_S: RelocationType = RelocationType(48);
pub(super) const TPREL_I: RelocationType = RelocationType(49);
pub(super) const TPREL_S: RelocationType = RelocationType(50);

#[inline]
pub fn width_of(kind: RelocationType) -> Option<usize> {
    use elf::*;
    Some(match kind {
        R_RISCV_NONE | R_RISCV_ALIGN | R_RISCV_RELAX => 0,
        R_RISCV_ADD8 | R_RISCV_SUB8 | R_RISCV_SET8 | R_RISCV_SUB6 | R_RISCV_SET6 => 1,
        R_RISCV_SET_ULEB128 | R_RISCV_SUB_ULEB128 => 1,
        R_RISCV_ADD16 | R_RISCV_SUB16 | R_RISCV_SET16 | R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP | RVC_LUI => 2,
        R_RISCV_64 | R_RISCV_ADD64 | R_RISCV_SUB64 | R_RISCV_TLS_DTPREL64 | R_RISCV_CALL | R_RISCV_CALL_PLT => 8,
        R_RISCV_32 | R_RISCV_32_PCREL | R_RISCV_PLT32 | R_RISCV_GOT32_PCREL | R_RISCV_TLS_DTPREL32 => 4,
        R_RISCV_ADD32 | R_RISCV_SUB32 | R_RISCV_SET32 | R_RISCV_BRANCH | R_RISCV_JAL => 4,
        R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S | GPREL_I | GPREL_S | TPREL_I | TPREL_S => 4,
        R_RISCV_PCREL_HI20 | R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => 4,
        R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20 => 4,
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S | R_RISCV_TPREL_ADD => 4,
        R_RISCV_TLSDESC_HI20 | R_RISCV_TLSDESC_LOAD_LO12 | R_RISCV_TLSDESC_ADD_LO12 | R_RISCV_TLSDESC_CALL => 4,
        _ => return None,
    })
}

/// Whether a relocation's symbol is the label of an `auipc`, whose own relocation has the real target.
pub fn names_upper_half(kind: RelocationType) -> bool {
    use elf::*;
    matches!(kind, R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S)
        || matches!(kind, R_RISCV_TLSDESC_LOAD_LO12 | R_RISCV_TLSDESC_ADD_LO12 | R_RISCV_TLSDESC_CALL)
}

#[inline]
pub fn debug_use(kind: RelocationType) -> Option<DebugUse> {
    use elf::*;
    Some(match kind {
        R_RISCV_32 | R_RISCV_64 | R_RISCV_NONE | R_RISCV_RELAX => DebugUse::Address,
        R_RISCV_32_PCREL => DebugUse::Distance,
        R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 => DebugUse::ThreadOffset,
        R_RISCV_ADD8 | R_RISCV_ADD16 | R_RISCV_ADD32 | R_RISCV_ADD64 | R_RISCV_SET_ULEB128 => DebugUse::Difference,
        R_RISCV_SUB6 | R_RISCV_SUB8 | R_RISCV_SUB16 | R_RISCV_SUB32 | R_RISCV_SUB64 | R_RISCV_SUB_ULEB128 => {
            DebugUse::Difference
        }
        R_RISCV_SET6 | R_RISCV_SET8 | R_RISCV_SET16 | R_RISCV_SET32 => DebugUse::Difference,
        _ => return None,
    })
}

/// Applies one side of a difference of whole bytes. Any other relocation, or too short a field, gives `None`.
#[inline(always)]
pub fn add_side(kind: RelocationType, bytes: &mut [u8], value: u64) -> Option<()> {
    use elf::*;
    fn add<const WIDTH: usize>(bytes: &mut [u8], value: u64) -> Option<()> {
        (bytes.len() >= WIDTH).then(|| store::<WIDTH>(bytes, load::<WIDTH>(bytes).wrapping_add(value)))
    }
    match kind {
        R_RISCV_ADD8 => add::<1>(bytes, value),
        R_RISCV_ADD16 => add::<2>(bytes, value),
        R_RISCV_ADD32 => add::<4>(bytes, value),
        R_RISCV_ADD64 => add::<8>(bytes, value),
        R_RISCV_SUB8 => add::<1>(bytes, value.wrapping_neg()),
        R_RISCV_SUB16 => add::<2>(bytes, value.wrapping_neg()),
        R_RISCV_SUB32 => add::<4>(bytes, value.wrapping_neg()),
        R_RISCV_SUB64 => add::<8>(bytes, value.wrapping_neg()),
        _ => None,
    }
}

/// Applies a relocation of data. Each wraps round its field, as the halves of a difference must.
#[inline]
pub fn write_data(kind: RelocationType, bytes: &mut [u8], value: u64) {
    use elf::*;
    match kind {
        R_RISCV_32 | R_RISCV_SET32 | R_RISCV_32_PCREL | R_RISCV_TLS_TPREL32 => store::<4>(bytes, value),
        R_RISCV_64 | R_RISCV_TLS_TPREL64 => store::<8>(bytes, value),
        R_RISCV_TLS_DTPREL32 => store::<4>(bytes, value.wrapping_sub(DTP_BIAS)),
        R_RISCV_TLS_DTPREL64 => store::<8>(bytes, value.wrapping_sub(DTP_BIAS)),
        R_RISCV_SET6 => patch::<1>(bytes, value as i64, &[(0, 6, 0)]),
        R_RISCV_SET8 => store::<1>(bytes, value),
        R_RISCV_SET16 => store::<2>(bytes, value),
        R_RISCV_SUB6 => patch::<1>(bytes, u64::from(bytes[0]).wrapping_sub(value) as i64, &[(0, 6, 0)]),
        R_RISCV_SET_ULEB128 => change_leb128(bytes, |_| value),
        R_RISCV_SUB_ULEB128 => change_leb128(bytes, |old| old.wrapping_sub(value)),
        _ => _ = add_side(kind, bytes, value),
    }
}

pub(super) fn leb128_length(bytes: &[u8]) -> usize {
    bytes.iter().position(|byte| byte & 0x80 == 0).map_or(bytes.len(), |last| last + 1)
}

/// Changes a number and keeps its length.
fn change_leb128(bytes: &mut [u8], change: impl Fn(u64) -> u64) {
    let length = leb128_length(bytes);
    let mut value = change(bytes[..length].iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f)));
    for byte in &mut bytes[..length] {
        *byte = *byte & 0x80 | value as u8 & 0x7f;
        value >>= 7;
    }
}

/// What `lui` or `auipc` must hold, given that the lower half is signed.
pub fn upper_part(value: i64) -> i64 {
    value.wrapping_add(0x800) >> 12
}

pub(super) fn write_no_ops(bytes: &mut [u8]) {
    for part in bytes.chunks_mut(4) {
        if part.len() == 4 { store::<4>(part, NOP) } else { store::<2>(part, C_NOP) }
    }
}

/// Whether a relocation of type `upper` can be the one whose label a relocation of type `lower` names.
pub fn is_upper_half_for(upper: RelocationType, lower: RelocationType) -> bool {
    use elf::*;
    match lower {
        R_RISCV_PCREL_LO12_I | R_RISCV_PCREL_LO12_S => {
            matches!(upper, R_RISCV_PCREL_HI20 | R_RISCV_GOT_HI20 | R_RISCV_TLS_GOT_HI20 | R_RISCV_TLS_GD_HI20)
        }
        _ => upper == R_RISCV_TLSDESC_HI20,
    }
}

/// The type that describes an instruction in its final form.
pub fn as_written(kind: RelocationType, form: Form) -> Option<RelocationType> {
    use elf::*;
    Some(match (form, kind) {
        (_, R_RISCV_ALIGN | R_RISCV_TLSDESC_HI20 | R_RISCV_TLSDESC_LOAD_LO12) => return None,
        (Form::Full, R_RISCV_TLSDESC_ADD_LO12) => R_RISCV_TPREL_HI20,
        (_, R_RISCV_TLSDESC_CALL) => R_RISCV_TPREL_LO12_I,
        (Form::Full, kind) => kind,
        (Form::Jump, _) => R_RISCV_JAL,
        (Form::Compressed, R_RISCV_HI20) => RVC_LUI,
        (Form::Compressed, _) => R_RISCV_RVC_JUMP,
        (Form::FromZero, kind @ (R_RISCV_LO12_I | R_RISCV_LO12_S)) => kind,
        (Form::FromZero, R_RISCV_PCREL_LO12_I) => R_RISCV_LO12_I,
        (Form::FromZero, R_RISCV_PCREL_LO12_S) => R_RISCV_LO12_S,
        (_, R_RISCV_LO12_I | R_RISCV_PCREL_LO12_I) => GPREL_I,
        (_, R_RISCV_LO12_S | R_RISCV_PCREL_LO12_S) => GPREL_S,
        (_, R_RISCV_TPREL_LO12_I) => TPREL_I,
        (_, R_RISCV_TPREL_LO12_S) => TPREL_S,
        // The upper half is gone.
        _ => return None,
    })
}

pub fn usage_of(kind: RelocationType) -> Usage {
    match kind {
        elf::R_RISCV_NONE | elf::R_RISCV_ALIGN => Usage::Nothing,
        elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Usage::Call,
        elf::R_RISCV_JAL | elf::R_RISCV_BRANCH | elf::R_RISCV_RVC_JUMP | elf::R_RISCV_RVC_BRANCH => Usage::Near,
        elf::R_RISCV_HI20 | elf::R_RISCV_PCREL_HI20 => Usage::UpperHalf,
        _ => Usage::Address,
    }
}

pub fn use_of(kind: RelocationType) -> Use {
    use elf::*;
    match kind {
        _ if names_upper_half(kind) => Use::Nothing,
        R_RISCV_CALL | R_RISCV_CALL_PLT | R_RISCV_JAL | R_RISCV_BRANCH | R_RISCV_PLT32 => Use::Branch(0),
        R_RISCV_RVC_BRANCH | R_RISCV_RVC_JUMP => Use::Branch(0),
        R_RISCV_GOT_HI20 | R_RISCV_GOT32_PCREL => Use::GotEntry,
        R_RISCV_TLS_GD_HI20 | R_RISCV_TLS_DTPREL32 | R_RISCV_TLS_DTPREL64 => Use::ThreadBlock,
        R_RISCV_TPREL_HI20 | R_RISCV_TPREL_LO12_I | R_RISCV_TPREL_LO12_S | R_RISCV_TPREL_ADD => Use::ThreadPointer,
        R_RISCV_TLS_GOT_HI20 | R_RISCV_TLSDESC_HI20 | RelocationType(49 | 50) => Use::ThreadPointer,
        RelocationType(47 | 48) => Use::BaseRegister,
        R_RISCV_32 | R_RISCV_64 | R_RISCV_HI20 | R_RISCV_LO12_I | R_RISCV_LO12_S | RelocationType(46) => Use::Absolute,
        // The program counter, or the other half of a difference, takes the bias out again.
        _ => Use::Distance,
    }
}
