//! Runs an image from reset to `main`, without the device.
//!
//! Flash holds the image. RAM, the registers and every peripheral start out unknown, and whatever is computed from an
//! unknown value is unknown too. Start-up code is mostly known values: it copies and zeroes ranges that the link has
//! fixed. Where it branches on an unknown one, as when it waits for a clock, the rehearsal guesses (`guesses.rs`). A
//! guess may lead into an error handler that the device would never enter, so a path that hangs proves nothing, and
//! the rehearsal takes the guess back and goes on.
//!
//! A call that leaves the image, into a ROM or through an unknown pointer, is taken to return with unknown results.
//! Interrupts are not modelled, except that a variable which the code waits on becomes unknown. Loops that fill or copy are carried out at once (`loops.rs`), and a budget of
//! instructions bounds the rest.
//!
//! This module only runs paths, one at a time. The caller judges the state in which each one ends.

mod bus;
mod device;
mod guesses;
mod loops;
mod memory;
mod step;
mod trace;
mod watch;

use std::ops::Range;

use firmld_isa::execute::{Cpu, Value};
use firmld_isa::instruction::{Instruction, Register, mask};

use self::bus::System;
pub use self::device::{Device, Stored};
use self::guesses::Guesses;
pub use self::memory::Memory;
pub use self::trace::{BadAccess, Origin, Refusal, Trace, Write};
use self::watch::Watch;

/// The stack of an image whose loader provides one. No script puts RAM here, in Arm's space for external devices.
const LOADERS_STACK: u64 = 0xdfff_f000;
/// Enough for a loop and what it calls.
const KEPT_INSTRUCTIONS: usize = 256;

/// How a path ends.
#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It has come to the goal.
    Arrived,
    /// It has used the instructions that it was given, and can go on.
    Paused,
    /// It goes round a loop that changes nothing, or stops the core on purpose.
    Hung,
    /// It asks for an exception, as a kernel does to start its first thread.
    Yielded,
    /// It jumps to an unknown address, or out of the image for good.
    Lost,
    /// It meets an instruction whose effects are not known.
    UnknownInstruction,
    /// It jumps to this address, which lacks the Thumb bit.
    LeftThumb(u64),
    /// It runs code in RAM that has not been copied there.
    RanUncopiedCode,
    /// A loop writes this range, far beyond RAM.
    RanAway(Range<u64>),
}

/// The part of a path's state that is copied at a guess. Memory and the trace are undone instead.
#[derive(Clone)]
struct Path {
    cpu: Cpu,
    /// The instruction that ran last.
    last_pc: u64,
    /// Where it came to by its latest jump.
    block_start: u64,
    /// The return address and the stack pointer of each call that has not returned.
    calls: Vec<(u64, Value)>,
    /// The stack pointer as it was when the stack was first used.
    stack_top: Option<u64>,
    /// A mask of the global and thread pointers that have not been written.
    unset: u32,
    length: u64,
}

/// A state to go back to.
type Checkpoint = (Path, memory::Mark, trace::Mark);

/// A run of an image.
pub struct Rehearsal<'a> {
    path: Path,
    system: System<'a>,
    guesses: Guesses<Checkpoint>,
    watch: Watch,
    /// The side to take at the next instruction, after a guess was taken back.
    assumed: Option<bool>,
    /// Instructions with their addresses, each at a place that its address gives.
    decoded: Vec<Option<(u64, Instruction)>>,
    instructions: u64,
}

impl<'a> Rehearsal<'a> {
    /// A device that has just been reset.
    pub fn new(device: &'a Device<'a>) -> Self {
        let (arch, entry) = (device.decoder.arch, device.entry & !1);
        let mut cpu = Cpu::new(arch, entry);
        cpu.set(arch.registers().stack, Value::known(device.stack_pointer.unwrap_or(LOADERS_STACK)));
        let unset = mask(arch.registers().global) | mask(arch.registers().thread);
        let path =
            Path { cpu, last_pc: entry, block_start: entry, calls: Vec::new(), stack_top: None, unset, length: 0 };
        let (system, guesses) = (System::new(device), Guesses::new());
        Self {
            path,
            system,
            guesses,
            watch: Watch::default(),
            assumed: None,
            decoded: vec![None; KEPT_INSTRUCTIONS],
            instructions: 0,
        }
    }

    /// The core.
    pub fn cpu(&self) -> &Cpu {
        &self.path.cpu
    }

    /// The memory.
    pub fn memory(&self) -> &Memory<'a> {
        &self.system.memory
    }

    /// What the current path has done.
    pub fn trace(&self) -> &Trace {
        &self.system.trace
    }

    /// The instruction that the path ran last.
    pub fn last_pc(&self) -> u64 {
        self.path.last_pc
    }

    /// The stack pointer as it was when the stack was first used, unless that is the loader's stack.
    pub fn stack_top(&self) -> Option<u64> {
        self.path.stack_top.or(self.path.cpu.stack_pointer().get()).filter(|&top| top != LOADERS_STACK)
    }

    /// Whether the path has yet to write the global or thread pointer.
    pub fn is_unset(&self, register: Register) -> bool {
        self.path.unset >> register & 1 != 0
    }

    /// The value that the path has stored in Arm's VTOR, if it has.
    pub fn vector_table(&self) -> Option<Value> {
        self.system.vector_table()
    }

    /// The instructions on the current path, not counting the rounds of loops that were skipped.
    pub fn path_length(&self) -> u64 {
        self.path.length
    }

    /// The instructions on all paths so far.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// How many branches of the current path were guessed.
    pub fn guesses(&self) -> usize {
        self.guesses.count()
    }

    /// Goes back to a guess, so that `run` follows another path. Gives false if none is left.
    pub fn backtrack(&mut self, is_dead_end: bool) -> bool {
        let Some(((path, memory, trace), side)) = self.guesses.take_back(is_dead_end) else { return false };
        self.system.memory.undo(memory);
        self.system.trace.undo(trace);
        self.system.last_unknown_store = None;
        (self.path, self.assumed, self.watch, self.system.recording) = (path, Some(side), Watch::default(), None);
        true
    }

    /// Follows the current path to the address `goal`, for so many instructions at most.
    pub fn run(&mut self, goal: Option<u64>, budget: u64) -> Ending {
        let limit = self.instructions + budget;
        let ending = loop {
            if Some(self.path.cpu.pc) == goal {
                break Ending::Arrived;
            }
            if self.instructions == limit {
                break Ending::Paused;
            }
            self.instructions += 1;
            self.path.length += 1;
            if let Err(ending) = self.step() {
                break ending;
            }
        };
        self.end_block(self.path.cpu.pc);
        ending
    }

    fn end_block(&mut self, end: u64) {
        let start = std::mem::replace(&mut self.path.block_start, self.path.cpu.pc);
        self.system.trace.blocks.push(start..end);
    }
}
