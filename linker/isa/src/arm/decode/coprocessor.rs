//! What the floating-point unit, the vector extension and coprocessors do to integer registers and memory.
//!
//! Floating-point instructions are those of coprocessors 9 to 11, and follow the general formats (A5.3.18, A6.4 to
//! A6.6). Whether the unit accepts one is not checked. The vector extension does not follow them, so those of its
//! instructions that may name an integer register are unknown, but for its contiguous loads and stores.
//! The custom datapath extension is not told apart from the coprocessors whose encodings it takes over.

use super::{PC, Wide};
use crate::instruction::Operation::{self, Opaque, Unknown};
use crate::instruction::{Data, Unit, field};

impl Wide {
    pub(super) fn coprocessor(self) -> (Unit, Operation) {
        let (Self { first, second }, [rn, rt, number, _]) = (self, self.fields());
        let unit = match number {
            _ if first & 0x300 == 0x300 => return (Unit::Vector, Operation::opaque(0, 0)),
            0..=7 => Unit::Coprocessor,
            9..12 => Unit::Float,
            15 if second & 0x1080 == 0x80 && first < 0xee00 && first & 0x120 != 0 => Unit::Float,
            _ => Unit::Vector,
        };
        let moved = |mask| if self.is_load() { Operation::opaque(0, mask) } else { Operation::opaque(mask, 0) };
        let indexing @ [is_before, adds, writes_back] = self.indexing();
        let access =
            |size, offset| Operation::access(self.is_load(), Data::Foreign(size), self.indexed(offset, indexing));
        let words = 4 * (second & 0xff);
        let operation = match (first & 0xefff, unit) {
            // `VLDR` and `VSTR` of a whole vector
            (..0xee00, Unit::Vector)
                if first < 0xf000 && first & 0x120 != 0 && matches!(second & 0x1f80, 0x1e00..=0x1f00) =>
            {
                access(Some(16), (second & 0x7f) << field(second, 7, 2))
            }
            (_, Unit::Vector) => Unknown,
            // `MCRR` and `MRRC`
            (0xec40..0xec60, _) => moved(1 << rn | 1 << rt),
            (0xec00..0xec20, _) => Unknown,
            (..0xee00, Unit::Coprocessor) => access(None, words),
            (..0xee00, _) if first >= 0xf000 => Unknown,
            // `VLDR` and `VSTR` of a system register
            (..0xee00, _) if number == 15 => access(Some(4), words & 0x1ff),
            // `VSCCLRM`
            (0xec9f | 0xecdf, _) if number == 10 || second & 0x101 == 0x100 => Operation::opaque(0, 0),
            // `VLSTM` and `VLLDM`
            (0xec20..0xec40, _) if number == 10 => {
                Operation::access(self.is_load(), Data::Foreign(None), self.indexed(0, [true, true, false]))
            }
            // `VLDR` and `VSTR`
            (..0xee00, _) if is_before && !writes_back => {
                access(Some(2 << (number - 9)), if number == 9 { words / 2 } else { words })
            }
            // `VLDM` and `VSTM`
            (..0xee00, _) if is_before != adds && number != 9 => access(Some(words as u16), words),
            (..0xee00, _) => Unknown,
            // `CDP`, and then `MRC` to the flags
            _ if second & 0x10 == 0 => Operation::opaque(0, 0),
            _ if rt == PC && self.is_load() && (unit == Unit::Coprocessor || first == 0xeef1) => {
                Opaque { reads: 0, writes: 0, sets_flags: true }
            }
            _ => moved(1 << rt),
        };
        (unit, operation)
    }
}
