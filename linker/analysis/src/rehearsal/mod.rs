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
mod guesses;
mod loops;
mod memory;
mod trace;

use std::ops::Range;

use firmld_isa::execute::{Cpu, Step, Value, members};
use firmld_isa::instruction::{self, Data, Decoder, Flow, Instruction, Operand, Operation, Operator, Register, mask};

use self::bus::{Context, System};
use self::guesses::Guesses;
use self::loops::Executed;
pub use self::memory::Memory;
pub use self::trace::{BadAccess, Origin, Refusal, Trace, Write};

/// The stack of an image whose loader provides one. No script puts RAM here, in Arm's space for external devices.
const LOADERS_STACK: u64 = 0xdfff_f000;
/// A loop that writes so much of what is not RAM has the wrong bounds.
const RUNAWAY: u64 = 16 << 20;
/// The most instructions in a round of a loop that is skipped.
const LONGEST_ROUND: usize = 64;
/// How many calls are remembered. Some never return, as when Thumb code uses one for a long branch.
const DEEPEST_CALL: usize = 32;
/// How often a state must recur for the path to count as hung. Guesses may leave a loop that has not changed it.
const HUNG_AFTER: u32 = 4;

/// Bytes that memory holds at reset.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    /// Where they lie.
    pub address: u64,
    /// The bytes.
    pub bytes: &'a [u8],
    /// Whether they lie in flash, which a store does not change.
    pub is_flash: bool,
    /// Whether they are code that is not writable.
    pub is_code: bool,
}

impl<'a> Stored<'a> {
    #[inline]
    fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }

    /// Its bytes from an address on, or none if that lies outside it.
    #[inline]
    fn from(&self, address: u64) -> &'a [u8] {
        usize::try_from(address.wrapping_sub(self.address)).ok().and_then(|at| self.bytes.get(at..)).unwrap_or_default()
    }
}

/// A device at reset.
pub struct Device<'a> {
    /// Its instruction set.
    pub decoder: Decoder,
    /// The image.
    pub contents: Vec<Stored<'a>>,
    /// The addresses that keep what is stored there.
    pub ram: Vec<Range<u64>>,
    /// The code that has to be copied before it can run.
    pub copied_code: Vec<Range<u64>>,
    /// Whether any unaligned access may fault, and not only one of several registers.
    pub needs_alignment: bool,
    /// The first instruction.
    pub entry: u64,
    /// The stack pointer, if the core loads it.
    pub stack_pointer: Option<u64>,
}

impl Device<'_> {
    fn has_ram_at(&self, address: u64) -> bool {
        self.ram.iter().any(|range| range.contains(&address))
    }
}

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

/// What is known of the loop that the path may be in.
#[derive(Default)]
struct Watch {
    /// The target of the latest backward branch, and how many in a row have gone there.
    head: (u64, u32),
    /// The recorded instructions and rounds.
    steps: Vec<Executed>,
    rounds: u32,
    /// An earlier state, how often it has recurred, and the backward branches so far. It is renewed whenever their
    /// number has doubled, so that a cycle of any length is found (Brent's method).
    earlier: Option<(Cpu, memory::Mark)>,
    earlier_loads: usize,
    recurrences: u32,
    branches: u64,
}

/// A run of an image.
pub struct Rehearsal<'a> {
    path: Path,
    system: System<'a>,
    guesses: Guesses<Checkpoint>,
    watch: Watch,
    /// The side to take at the next instruction, after a guess was taken back.
    assumed: Option<bool>,
    /// The code that instructions were last fetched from.
    code: Option<Stored<'a>>,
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
        Self { path, system, guesses, watch: Watch::default(), assumed: None, code: None, instructions: 0 }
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

    #[inline]
    fn fetch(&mut self) -> Option<Instruction> {
        let (pc, decoder, memory) = (self.path.cpu.pc, self.system.device.decoder, &self.system.memory);
        let mut bytes = self.code.map_or(&[][..], |code| code.from(pc));
        let in_ram: [u8; 4];
        if bytes.len() < 4 {
            self.code = memory.constant_at(pc);
            let (first, second) = (memory.read(pc, 2).get()?, memory.read(pc.wrapping_add(2), 2).get());
            in_ram = ((second.unwrap_or(0) << 16 | first) as u32).to_le_bytes();
            bytes = &in_ram[..if second.is_some() { 4 } else { 2 }];
        }
        decoder.decode(bytes)
    }

    #[inline]
    fn step(&mut self) -> Result<(), Ending> {
        let Some(instruction) = self.fetch() else { return self.leave_the_image() };
        let pc = self.path.cpu.pc;
        self.describe_access(&instruction);
        if instruction.reads & self.path.unset != 0 {
            self.notice_unset_pointer(&instruction);
        }
        self.path.unset &= !instruction.writes;
        let recorded = self.system.recording.as_ref().map(|accesses| (self.path.cpu.clone(), accesses.len()));
        let step = loop {
            match self.path.cpu.step(&instruction, self.assumed.take(), &mut self.system) {
                Step::Undecided => self.guess(),
                step => break step,
            }
        };
        self.path.last_pc = pc;
        if let Some(((before, start), accesses)) = recorded.zip(self.system.recording.as_ref()) {
            self.watch.steps.push(Executed { instruction, step, before, accesses: start..accesses.len() });
            if self.watch.steps.len() > 3 * LONGEST_ROUND {
                self.system.recording = None;
            }
        }
        let (next, is_call) =
            (pc.wrapping_add(instruction.length.into()), matches!(instruction.flow, Flow::Call | Flow::IndirectCall));
        match step {
            Step::Next if matches!(instruction.operation, Operation::System(instruction::System::Call(_))) => {
                return Err(Ending::Yielded);
            }
            Step::Next if std::mem::take(&mut self.system.has_pended) => return Err(Ending::Yielded),
            Step::Next | Step::Skipped | Step::Undecided => {}
            Step::Jumped => {
                self.end_block(next);
                // Code that has set the stack pointer itself goes on to a function, whose prologue would hide the value.
                if self.path.stack_top.is_none() && self.system.device.stack_pointer.is_none() {
                    self.path.stack_top = self.path.cpu.stack_pointer().get().filter(|&top| top != LOADERS_STACK);
                }
                if is_call {
                    self.path.calls.truncate(DEEPEST_CALL);
                    self.path.calls.push((next, self.path.cpu.stack_pointer()));
                } else if self.path.calls.last().is_some_and(|call| call.0 == self.path.cpu.pc) {
                    self.path.calls.pop();
                } else if self.path.cpu.pc <= pc && matches!(instruction.flow, Flow::Branch | Flow::Jump) {
                    return self.go_round();
                }
            }
            Step::Lost if is_call => self.return_from_unseen_code(),
            Step::Lost => {
                self.end_block(next);
                return self.return_from_tail_call();
            }
            Step::LeftThumb(target) => return Err(Ending::LeftThumb(target)),
            Step::Trapped => return Err(Ending::Hung),
            Step::Unknown => return Err(Ending::UnknownInstruction),
        }
        Ok(())
    }

    #[inline]
    fn describe_access(&mut self, instruction: &Instruction) {
        let (data, address) = match instruction.operation {
            Operation::Load(data, address) | Operation::Store(data, address) => (data, address),
            Operation::PopAndReturn { list, address, .. } => (Data::List(list), address),
            Operation::Atomic { address, .. } => (Data::List(0), address),
            Operation::TableBranch { .. } | Operation::TableJump { .. } => {
                return self.system.context = Context { pc: self.path.cpu.pc, ..Context::default() };
            }
            _ => return,
        };
        let (cpu, roles) = (&self.path.cpu, self.system.device.decoder.arch.registers());
        let (stack_pointer, uses_stack) = (cpu.stack_pointer().get(), address.base == Operand::Reg(roles.stack));
        let needs_alignment = self.system.device.needs_alignment || matches!(data, Data::Pair(..) | Data::List(_));
        self.system.context =
            Context { pc: cpu.pc, link: cpu.get(roles.link).get(), stack_pointer, uses_stack, needs_alignment };
        if uses_stack && self.path.stack_top.is_none() {
            self.path.stack_top = stack_pointer;
        }
    }

    /// To save or move a pointer that was never set does no harm, but to count from it does.
    #[cold]
    fn notice_unset_pointer(&mut self, instruction: &Instruction) {
        let bases = match instruction.operation {
            Operation::Load(_, address) | Operation::Store(_, address) => address.base.reads(),
            Operation::Compute { operator: Operator::Add, right, .. } if right != Operand::Imm(0) => instruction.reads,
            _ => 0,
        };
        for register in members(bases & self.path.unset) {
            self.system.trace.refuse(BadAccess { pc: self.path.cpu.pc, address: 0, kind: Refusal::Unset(register) });
        }
    }

    #[cold]
    fn guess(&mut self) {
        let Self { path, system, guesses, .. } = self;
        let branch = (path.cpu.pc, path.cpu.get(system.device.decoder.arch.registers().link).get());
        self.assumed = Some(guesses.guess(branch, || (path.clone(), system.memory.mark(), system.trace.mark())));
        system.recording = None;
    }

    /// There is no instruction at the program counter.
    #[cold]
    fn leave_the_image(&mut self) -> Result<(), Ending> {
        let (cpu, device) = (&self.path.cpu, self.system.device);
        let is_written = self.system.trace.writes.iter().any(|write| write.range.contains(&cpu.pc));
        if !is_written && device.copied_code.iter().any(|code| code.contains(&cpu.pc)) {
            return Err(Ending::RanUncopiedCode);
        }
        self.return_from_tail_call()
    }

    /// The path has jumped to code that cannot be seen. It goes on if that code is in a position to return.
    #[cold]
    fn return_from_tail_call(&mut self) -> Result<(), Ending> {
        let cpu = &mut self.path.cpu;
        let back = cpu.get(self.system.device.decoder.arch.registers().link).get().ok_or(Ending::Lost)? & !1;
        let depth =
            self.path.calls.iter().rposition(|&call| call == (back, cpu.stack_pointer())).ok_or(Ending::Lost)?;
        self.path.calls.truncate(depth);
        (cpu.pc, self.path.block_start) = (back, back);
        self.return_from_unseen_code();
        Ok(())
    }

    fn return_from_unseen_code(&mut self) {
        // A ROM's `memset` or its reader of external flash takes the destination as its first or second argument.
        let results = self.system.device.decoder.arch.registers().results;
        for argument in members(results).take(2) {
            self.system.hand_over(self.path.cpu.get(argument));
        }
        // Hand-written code may rely on a ROM to keep more registers than the ABI promises, and no code on less.
        self.path.cpu.forget(results);
        self.system.recording = None;
    }

    /// A branch has gone backwards. Skips rounds if this is a loop that allows it, and notices if the path hangs.
    fn go_round(&mut self) -> Result<(), Ending> {
        let Self { path: Path { cpu, .. }, system, watch, .. } = self;
        watch.branches += 1;
        if watch.earlier.as_ref().is_some_and(|(earlier, mark)| *mark == system.memory.mark() && earlier == cpu) {
            watch.recurrences += 1;
            if watch.recurrences == HUNG_AFTER && !system.forget_polled_variables(watch.earlier_loads) {
                return Err(Ending::Hung);
            }
        } else if watch.branches.is_power_of_two() {
            (watch.earlier, watch.recurrences) = (Some((cpu.clone(), system.memory.mark())), 0);
            watch.earlier_loads = system.trace.loads.len();
        }

        if watch.head.0 != cpu.pc {
            (watch.head, system.recording) = ((cpu.pc, 0), None);
        }
        watch.head.1 += 1;
        watch.rounds += 1;
        if let Some(accesses) = system.recording.take_if(|_| watch.rounds == 3) {
            let Some(written) = loops::skip(cpu, system, &watch.steps, &accesses) else { return Ok(()) };
            watch.head.1 = 0;
            let in_ram = |range: &Range<u64>| range.end.min(written.end).saturating_sub(range.start.max(written.start));
            let mapped = system.device.ram.iter().map(in_ram).fold(0, u64::saturating_add);
            if mapped != 0 && (written.end - written.start).saturating_sub(mapped) > RUNAWAY {
                self.path.last_pc = system.context.pc;
                return Err(Ending::RanAway(written));
            }
        } else if system.recording.is_none() && watch.head.1 >= 2 && watch.head.1.is_power_of_two() {
            // A loop that cannot be skipped is tried less and less often.
            watch.steps.clear();
            (watch.rounds, system.recording) = (0, Some(Vec::new()));
        }
        Ok(())
    }
}
