//! The 32-bit loads and stores of integer registers.

use super::data::{shifted, signed_if};
use super::{PC, SP, Wide};
use crate::instruction::Atomic::{LoadAcquire, LoadExclusive, StoreExclusive, StoreRelease};
use crate::instruction::Operand::{Aligned, Imm, Reg, Relative};
use crate::instruction::Operation::{self, Atomic, TableBranch, Unknown};
use crate::instruction::{Address, Data, System, field};

/// Whether a load of these registers is a jump, rather than unpredictable, if the program counter is among them.
pub(super) fn may_load_pc(data: Data) -> bool {
    matches!(data, Data::One(_, 4, _) | Data::List(_))
}

impl Wide {
    pub(super) fn is_load(self) -> bool {
        self.first & 0x10 != 0
    }

    /// Rn with an offset, given the manual's P, U and W bits. Only a load may count from the program counter.
    #[inline]
    pub(super) fn indexed(self, offset: u32, [is_before, adds, writes_back]: [bool; 3]) -> Address {
        let offset = if adds { offset as i32 } else { -(offset as i32) };
        match field(self.first, 0, 4) {
            PC if self.is_load() && is_before && !writes_back => Address::at(Aligned(4 + offset), 0),
            rn => Address::stepping(Reg(rn), offset * i32::from(is_before), offset * i32::from(writes_back)),
        }
    }

    /// The P, U and W bits of all but the transfers of a single integer register.
    pub(super) fn indexing(self) -> [bool; 3] {
        [0x100, 0x80, 0x20].map(|bit| self.first & bit != 0)
    }

    /// A5.3.5: load and store multiple.
    #[inline]
    pub(super) fn multiple(self) -> Operation {
        let (list, indexing @ [is_before, adds, _]) = (self.second, self.indexing());
        match self.first {
            _ if list == 0 || list >> SP & 1 != 0 => Unknown,
            // `CLRM`, where the top bit stands for the APSR.
            0xe89f => Operation::Opaque { reads: 0, writes: list & 0x7fff, sets_flags: list >> 15 != 0 },
            _ if is_before == adds || field(self.first, 0, 4) == PC => Unknown,
            _ => Operation::access(self.is_load(), Data::List(list), self.indexed(4 * list.count_ones(), indexing)),
        }
    }

    /// A5.3.6: load and store dual or exclusive, and table branches.
    #[inline]
    pub(super) fn dual_or_exclusive(self) -> Operation {
        let (Self { first, second }, [rn, rt, rd, rm]) = (self, self.fields());
        let (offset, size) = (4 * (second & 0xff), 1 << field(second, 4, 2));
        let atomic =
            |kind, to, value, size, offset| Atomic { kind, to, value, size, address: Address::at(Reg(rn), offset) };
        match (first & 0xfff0, field(second, 4, 4)) {
            _ if (first, second) == (0xe97f, 0xe97f) => Operation::System(System::SecureGateway),
            _ if first & 0x120 != 0 => {
                Operation::access(self.is_load(), Data::Pair(rt, rd), self.indexed(offset, self.indexing()))
            }
            // `TT` and its variants
            (0xe840, _) if rt == PC && second & 0x3f == 0 => Operation::opaque(1 << rn, 1 << rd),
            (0xe840, _) => atomic(StoreExclusive, Some(rd), Reg(rt), 4, offset as i32),
            _ if rd != PC && second & 0xffe0 != 0xf000 => Unknown,
            (0xe8d0, 0 | 1) if rd == 0 => {
                TableBranch { table: if rn == PC { Relative(4) } else { Reg(rn) }, index: rm, size }
            }
            (0xe850, _) => atomic(LoadExclusive, Some(rt), Imm(0), 4, offset as i32),
            (0xe8c0, 4 | 5 | 12..=14) => atomic(StoreExclusive, Some(rm), Reg(rt), size, 0),
            (0xe8c0, 8..=10) if rm == PC => atomic(StoreRelease, None, Reg(rt), size, 0),
            (0xe8d0, 4 | 5 | 12..=14) if rm == PC => atomic(LoadExclusive, Some(rt), Imm(0), size, 0),
            (0xe8d0, 8..=10) if rm == PC => atomic(LoadAcquire, Some(rt), Imm(0), size, 0),
            _ => Unknown,
        }
    }

    /// A5.3.7 to A5.3.10: loads and stores of one register. The unprivileged ones are decoded as the plain ones.
    #[inline]
    pub(super) fn single(self) -> Operation {
        let (Self { first, second }, [rn, rt, indexing, rm]) = (self, self.fields());
        let (size, is_signed) = (1 << field(first, 5, 2), first & 0x100 != 0);
        let address = match indexing {
            _ if size == 8 || is_signed && (size == 4 || !self.is_load()) => return Unknown,
            _ if rn == PC || first & 0x80 != 0 => self.indexed(second & 0xfff, [true, first & 0x80 != 0, false]),
            9 | 11.. => self.indexed(second & 0xff, [4, 2, 1].map(|bit| indexing & bit != 0)),
            0 if second & 0xc0 == 0 => Address { base: Reg(rn), offset: shifted(rm, 0, field(second, 4, 2)), step: 0 },
            _ => return Unknown,
        };
        let is_plain_offset = rn == PC || first & 0x80 != 0 || matches!(indexing, 0 | 12);
        if self.is_load() && rt == PC && size == 1 && is_plain_offset {
            return Operation::Preload(address);
        }
        Operation::access(self.is_load(), Data::One(Some(rt), size, signed_if(is_signed)), address)
    }
}
