//! What a path has done: the code that it ran, the words that it read, and what wrote each byte.

use std::collections::BTreeMap;
use std::ops::Range;

use firmld_isa::instruction::Register;

/// Another store may lie between two of one loop: to its counter on the stack, or to a watchdog.
const OPEN_WRITES: usize = 4;
/// Straight code that stores more bytes than this in a row is an unrolled loop.
const LONGEST_ASSIGNMENT: u64 = 32;

/// Stores that follow each other in memory and have one origin.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The bytes.
    pub range: Range<u64>,
    /// Where their values come from.
    pub origin: Origin,
    /// The instruction of the latest store.
    pub pc: u64,
    /// How many of the trace's blocks had run before the first store.
    pub time: usize,
    /// Whether a loop made them, and not a few assignments.
    pub is_loop: bool,
}

/// Where stored values come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// They are zeros.
    Zeros,
    /// Each was loaded from its address plus this distance, which wraps round 64 bits.
    Copied(u64),
    /// Anywhere else.
    Computed,
    /// Code or hardware that cannot be followed may or may not have written the bytes.
    Unseen,
}

/// An access that the core may refuse. The path goes on as if it had not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BadAccess {
    /// The instruction.
    pub pc: u64,
    /// The address, or 0 if that is unknown.
    pub address: u64,
    /// What is wrong.
    pub kind: Refusal,
}

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// Its address is no multiple of its size.
    Unaligned,
    /// It would change a byte of the image in flash.
    Flash,
    /// Its address counts from the global or thread pointer, which nothing has set.
    Unset(Register),
}

/// What a path has done.
#[derive(Default)]
pub struct Trace {
    /// The stretches of code between one jump and the next.
    pub blocks: Vec<Range<u64>>,
    /// The addresses that were loaded from, apart from the stack.
    pub loads: Vec<u64>,
    /// The stores, apart from those to the stack, in their order.
    pub writes: Vec<Write>,
    /// The first of each kind.
    pub bad_accesses: Vec<BadAccess>,
    /// The ranges that were written on paths that have been left.
    pub(super) abandoned: Vec<Range<u64>>,
    /// How many of the writes a mark refers to, so that they may not grow.
    sealed: usize,
}

/// A length that a trace can go back to.
#[derive(Clone, Copy)]
pub(super) struct Mark([usize; 4]);

impl Trace {
    /// Adds stores, and returns the write that they have become part of.
    pub(super) fn write(&mut self, new: Write) -> &Write {
        let open = self.sealed.max(self.writes.len().saturating_sub(OPEN_WRITES));
        let takes = |old: &Write| {
            let is_adjacent = old.range.end == new.range.start || new.range.end == old.range.start;
            old.origin == new.origin && is_adjacent || old.range == new.range && old.pc == new.pc && !old.is_loop
        };
        let Some(index) = (open..self.writes.len()).rfind(|&index| takes(&self.writes[index])) else {
            self.writes.push(new);
            return &self.writes[self.writes.len() - 1];
        };
        let old = &mut self.writes[index];
        let range = old.range.start.min(new.range.start)..old.range.end.max(new.range.end);
        let repeats = old.pc == new.pc && old.range != new.range;
        let is_loop = old.is_loop || new.is_loop || repeats || range.end - range.start > LONGEST_ASSIGNMENT;
        *old = Write { range, is_loop, time: old.time, ..new };
        old
    }

    pub(super) fn refuse(&mut self, access: BadAccess) {
        if self.bad_accesses.iter().all(|known| known.kind != access.kind) {
            self.bad_accesses.push(access);
        }
    }

    /// Splits a range of addresses by the write that came last to each byte, if any did.
    pub fn last_writes(&self, whole: Range<u64>) -> Vec<(Range<u64>, Option<&Write>)> {
        // Each piece starts at its key and lasts until the next.
        let mut pieces = BTreeMap::from([(whole.start, None), (whole.end, None)]);
        for write in &self.writes {
            let (start, end) = (write.range.start.max(whole.start), write.range.end.min(whole.end));
            if start < end {
                let after = pieces.range(..=end).next_back().and_then(|piece| *piece.1);
                pieces.extract_if(start..end, |_, _| true).for_each(drop);
                pieces.extend([(start, Some(write)), (end, after)]);
            }
        }
        pieces.iter().zip(pieces.keys().skip(1)).map(|((&start, &write), &end)| (start..end, write)).collect()
    }

    /// Whether a path that was left wrote to an address.
    pub fn was_written_on_another_path(&self, address: u64) -> bool {
        self.abandoned.iter().any(|range| range.contains(&address))
    }

    pub(super) fn mark(&mut self) -> Mark {
        self.sealed = self.writes.len();
        Mark([self.blocks.len(), self.loads.len(), self.writes.len(), self.bad_accesses.len()])
    }

    pub(super) fn undo(&mut self, Mark([blocks, loads, writes, bad_accesses]): Mark) {
        self.blocks.truncate(blocks);
        self.loads.truncate(loads);
        let left = self.writes.drain(writes..).filter(|write| write.origin != Origin::Unseen);
        self.abandoned.extend(left.map(|write| write.range));
        self.bad_accesses.truncate(bad_accesses);
        self.sealed = writes;
    }
}
