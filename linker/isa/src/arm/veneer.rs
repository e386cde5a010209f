//! The code of veneers, which carry a branch beyond its reach, and of the stubs that carry one out of a module.

use object::elf;

use super::Core;
use super::encoding::Field;
use crate::Stub;
use crate::field::store;

/// A way to jump anywhere. Only `ip` and the flags may change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum VeneerStyle {
    /// `ldr.w pc, [pc]`
    Load,
    /// `movw ip`; `movt ip`; `bx ip`
    Move,
    /// `movw ip`; `movt ip`; `add ip, pc`; `bx ip`
    MoveRelative,
    /// `push {r0, r1}`; `ldr r0`; `str r0, [sp, #4]`; `pop {r0, pc}`
    Pop,
    /// The same, with the address built a byte at a time, for code that cannot be read.
    PopBuilt,
    /// `push {r0}`; `ldr r0`; `mov ip, r0`; `pop {r0}`; `add pc, ip`
    PopRelative,
    /// The same, with the distance built a byte at a time.
    PopBuiltRelative,
}

impl VeneerStyle {
    /// The shortest that a core can run. Execute-only code is not `readable`, so it can hold no literal.
    pub fn suiting(core: Core, is_readable: bool, is_position_independent: bool) -> Self {
        match (core.has_wide_moves(), is_position_independent) {
            (true, true) => Self::MoveRelative,
            (true, false) if is_readable && core.has_thumb2() => Self::Load,
            (true, false) => Self::Move,
            (false, true) if is_readable => Self::PopRelative,
            (false, true) => Self::PopBuiltRelative,
            (false, false) if is_readable => Self::Pop,
            (false, false) => Self::PopBuilt,
        }
    }

    fn code(self) -> &'static [u16] {
        match self {
            Self::Load => &[0xf8df, 0xf000],
            Self::Move => &[0xf240, 0x0c00, 0xf2c0, 0x0c00, 0x4760],
            Self::MoveRelative => &[0xf240, 0x0c00, 0xf2c0, 0x0c00, 0x44fc, 0x4760],
            Self::Pop => &[0xb403, 0x4801, 0x9001, 0xbd01],
            Self::PopBuilt => &[0xb403, 0x2000, 0x0200, 0x3000, 0x0200, 0x3000, 0x0200, 0x3000, 0x9001, 0xbd01],
            Self::PopRelative => &[0xb401, 0x4802, 0x4684, 0xbc01, 0x44e7, 0x46c0],
            Self::PopBuiltRelative => {
                &[0xb401, 0x2000, 0x0200, 0x3000, 0x0200, 0x3000, 0x0200, 0x3000, 0x4684, 0xbc01, 0x44e7]
            }
        }
    }

    /// The offset of the instruction that adds the program counter.
    fn addition_offset(self) -> Option<u64> {
        match self {
            Self::MoveRelative | Self::PopRelative => Some(8),
            Self::PopBuiltRelative => Some(20),
            _ => None,
        }
    }

    fn has_literal(self) -> bool {
        matches!(self, Self::Load | Self::Pop | Self::PopRelative)
    }

    /// The size of its instructions.
    pub fn code_size(self) -> u32 {
        2 * self.code().len() as u32
    }

    /// Its size, with the address that follows the instructions of some.
    pub fn size(self) -> u32 {
        self.code_size() + 4 * u32::from(self.has_literal())
    }

    /// The alignment that it needs.
    pub fn align(self) -> u32 {
        if self.has_literal() { 4 } else { 2 }
    }

    /// Writes a veneer at the start of `out`, which lies at `address`.
    pub fn write(self, out: &mut [u8], address: u64, destination: u64) {
        for (field, &half) in out.chunks_exact_mut(2).zip(self.code()) {
            store::<2>(field, half.into());
        }
        let value = self.addition_offset().map_or(destination, |offset| destination.wrapping_sub(address + offset + 4));
        let fields: &[(usize, Field)] = match self {
            Self::Move | Self::MoveRelative => &[(0, Field::Move(0)), (4, Field::Move(16))],
            Self::PopBuilt | Self::PopBuiltRelative => {
                &[24, 16, 8, 0].map(|shift| (14 - shift as usize / 2, Field::Immediate8(shift)))
            }
            Self::Load | Self::Pop | Self::PopRelative => &[(self.code_size() as usize, Field::Word)],
        };
        for (offset, field) in fields {
            field.write(&mut out[*offset..], value as i64).expect("these fields take any value");
        }
    }
}

/// `push {r0, r1}`; `ldr r0, 1f`; `add r0, pc`; `ldr r0, [r0]`; `str r0, [sp, #4]`; `pop {r0, pc}`; `1:`
const THUMB_IMPORT: &[u16] = &[0xb403, 0x4802, 0x4478, 0x6800, 0x9001, 0xbd01, 0, 0];

/// The same, with `movs r1, #1`; `orrs r0, r1`; `ldr r1, [sp, #4]` in place of the GOT: a script's
/// symbol may lack the Thumb bit.
const THUMB_FIXED: &[u16] = &[0xb403, 0x4803, 0x2101, 0x4308, 0x9901, 0x9001, 0xbd01, 0x46c0, 0, 0];

/// A module's stub.
pub fn stub(fixed: Option<i64>) -> Stub {
    let (code, field) = match fixed {
        // The addition sees the program counter 4 bytes before the literal.
        None => (THUMB_IMPORT, (12, elf::R_ARM_GOT_PREL, 4)),
        Some(addend) => (THUMB_FIXED, (16, elf::R_ARM_ABS32, addend)),
    };
    (code.iter().flat_map(|half| half.to_le_bytes()).collect(), vec![field])
}
