//! Takes a path one instruction further.

use firmld_isa::execute::{Step, members};
use firmld_isa::instruction::{self, Data, Flow, Instruction, Operand, Operation, Operator};

use super::bus::Context;
use super::{BadAccess, Ending, KEPT_INSTRUCTIONS, LOADERS_STACK, Refusal, Rehearsal};

/// How many calls are remembered. Some never return, as when Thumb code uses one for a long branch.
const DEEPEST_CALL: usize = 32;

impl Rehearsal<'_> {
    /// Decoding takes as long as executing, so the instructions of code that cannot change are kept.
    #[inline]
    fn fetch(&mut self) -> Option<Instruction> {
        let (pc, decoder, memory) = (self.path.cpu.pc, self.system.device.decoder, &self.system.memory);
        let kept = &mut self.decoded[(pc / 2) as usize % KEPT_INSTRUCTIONS];
        if let Some((address, instruction)) = kept
            && *address == pc
        {
            return Some(*instruction);
        }
        if let Some(code) = memory.constant_at(pc) {
            *kept = Some((pc, decoder.decode(code.from(pc))?));
            return kept.map(|kept| kept.1);
        }
        let (first, second) = (memory.read(pc, 2).get()?, memory.read(pc.wrapping_add(2), 2).get());
        let bytes = ((second.unwrap_or(0) << 16 | first) as u32).to_le_bytes();
        decoder.decode(&bytes[..if second.is_some() { 4 } else { 2 }])
    }

    #[inline]
    pub(super) fn step(&mut self) -> Result<(), Ending> {
        let Some(instruction) = self.fetch() else { return self.leave_the_image() };
        let pc = self.path.cpu.pc;
        self.describe_access(&instruction);
        if instruction.reads & self.path.unset != 0 {
            self.notice_unset_pointer(&instruction);
        }
        self.path.unset &= !instruction.writes;
        if self.system.recording.is_some() {
            self.record(instruction);
        }
        let step = loop {
            match self.path.cpu.step(&instruction, self.assumed.take(), &mut self.system) {
                Step::Undecided => self.guess(),
                step => break step,
            }
        };
        self.path.last_pc = pc;
        if let Some((accesses, executed)) = self.system.recording.as_ref().zip(self.watch.steps.last_mut()) {
            (executed.step, executed.accesses.end) = (step, accesses.len());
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
}
