//! Compact versions of `memcpy`, `memmove` and `memset`, and of their forms in Arm's run-time ABI.
//!
//! Each moves words where the addresses are aligned and bytes elsewhere, so none makes an unaligned access or touches
//! a byte outside its blocks. They use no stack, leave the link register alone, change only registers that a call may
//! change, and hold no address and no data. So they run anywhere, in execute-only memory too, and one rule unwinds
//! them at every instruction.

use std::ops::Range;

use crate::{Arch, Machine, Tags, arm, riscv};

/// Instructions, each with its encoding and its assembly text. A test assembles the text and compares.
pub type Listing = &'static [(u32, &'static str)];

/// What a routine does, and in what order it takes its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// `memmove(to, from, count)`
    Move,
    /// `memcpy(to, from, count)`
    Copy,
    /// `__aeabi_memclr(to, count)`
    Clear,
    /// `__aeabi_memset(to, count, byte)`
    SetCountFirst,
    /// `memset(to, byte, count)`
    Set,
}

impl Routine {
    /// Every routine, in the order in which they are laid out.
    pub const ALL: [Self; 5] = [Self::Move, Self::Copy, Self::Clear, Self::SetCountFirst, Self::Set];

    /// The routine that a symbol of this name must be, by the C standard or by Arm's run-time ABI.
    pub fn named(machine: Machine, name: &[u8]) -> Option<Self> {
        // The suffixes 4 and 8 promise an alignment, which these routines find out for themselves.
        let helper = name.strip_prefix(b"__aeabi_").filter(|_| machine == Machine::Arm);
        let helper = helper.map(|name| name.strip_suffix(b"4").or(name.strip_suffix(b"8")).unwrap_or(name));
        match (name, helper) {
            (b"memmove", _) | (_, Some(b"memmove")) => Some(Self::Move),
            (b"memcpy", _) | (_, Some(b"memcpy")) => Some(Self::Copy),
            (b"memset", _) => Some(Self::Set),
            (_, Some(b"memset")) => Some(Self::SetCountFirst),
            (_, Some(b"memclr")) => Some(Self::Clear),
            _ => None,
        }
    }

    /// Its name, without `__aeabi_` unless that tells it from another.
    pub fn name(self) -> &'static str {
        ["memmove", "memcpy", "memclr", "aeabi_memset", "memset"][self as usize]
    }

    /// The routine that it may jump to.
    fn continues_in(self) -> Option<Self> {
        match self {
            Self::Move => Some(Self::Copy),
            Self::Clear | Self::SetCountFirst => Some(Self::Set),
            Self::Copy | Self::Set => None,
        }
    }

    /// Its instructions. There are none for a routine that the machine's ABI lacks.
    pub fn listing(self, machine: Machine) -> Listing {
        match (machine, self) {
            (Machine::Arm, Self::Move) => arm::routines::MOVE,
            (Machine::Arm, Self::Copy) => arm::routines::COPY,
            (Machine::Arm, Self::Clear) => arm::routines::CLEAR,
            (Machine::Arm, Self::SetCountFirst) => arm::routines::SET_COUNT_FIRST,
            (Machine::Arm, Self::Set) => arm::routines::SET,
            (Machine::RiscV, Self::Move) => riscv::routines::MOVE,
            (Machine::RiscV, Self::Copy) => riscv::routines::COPY,
            (Machine::RiscV, Self::Set) => riscv::routines::SET,
            (Machine::RiscV, Self::Clear | Self::SetCountFirst) => &[],
        }
    }
}

/// Some routines, laid out together. They need no relocation, and an alignment of 2.
pub struct Routines {
    /// The code.
    pub bytes: Vec<u8>,
    /// Where each routine lies in it.
    pub places: Vec<(Routine, Range<u64>)>,
}

impl Arch {
    /// Lays out these routines, and those that they jump to.
    pub fn compact_routines(self, wanted: &[Routine]) -> Routines {
        let is_needed =
            |&routine: &Routine| wanted.iter().any(|&own| own == routine || own.continues_in() == Some(routine));
        let (mut bytes, mut places) = (Vec::new(), Vec::new());
        for routine in Routine::ALL.into_iter().filter(is_needed) {
            let start = bytes.len() as u64;
            for &(bits, _) in routine.listing(self.machine) {
                let is_wide = self.machine == Machine::RiscV && bits & 3 == 3;
                bytes.extend(&bits.to_le_bytes()[..if is_wide { 4 } else { 2 }]);
            }
            places.push((routine, start..bytes.len() as u64));
        }
        // Only one jump has a distance that depends on what is wanted: the `b` that ends `__aeabi_memclr`.
        if let [.., (Routine::Clear, clear), (Routine::SetCountFirst, between), _] = &places[..] {
            let halfwords = (between.end - between.start) / 2 - 1;
            bytes[clear.end as usize - 2..][..2].copy_from_slice(&(0xe000 | halfwords as u16).to_le_bytes());
        }
        Routines { bytes, places }
    }

    /// Whether the compact routines can stand in for code with these `e_flags` and attributes.
    pub fn suits_compact_routines(self, flags: u32, attributes: &Tags) -> bool {
        match self.machine {
            // An indirect call would need a landing pad.
            Machine::Arm => !arm::has_landing_pads(attributes),
            Machine::RiscV => flags & riscv::COMPRESSED != 0,
        }
    }
}
