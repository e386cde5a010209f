//! Executes integer instructions on values that may be unknown.
//!
//! This gives the decoder's [`Operation`]s their meaning, for Armv6-M to Armv8.1-M, RV32 and RV64. It models one core
//! in thread or machine mode, which takes no exception. Memory belongs to the caller, behind a [`Bus`].
//!
//! Whatever it says is known is what the hardware would compute. Whatever it does not model, such as floating-point
//! arithmetic, gives unknown results. When the next instruction depends on an unknown value it does not choose: it
//! says so, and the caller executes the instruction again with an assumption.

mod arithmetic;
mod special;
mod value;

use self::arithmetic::Alu;
use self::value::Flags;
pub use self::value::Value;
use crate::instruction::{
    Address, Atomic, Condition, Data, Instruction, Mode, Operand, Operation, Operator, Register, Sign,
};
use crate::{Arch, Machine};

/// The memory that instructions access. An address of `None` is unknown.
pub trait Bus {
    /// Reads 1, 2, 4 or 8 bytes for a register. The bits above them are ignored.
    fn load(&mut self, address: Option<u64>, size: u8, to: Option<Register>) -> Value;
    /// Writes as many of a value's low bytes.
    fn store(&mut self, address: Option<u64>, size: u8, from: Option<Register>, value: Value);
}

/// What became of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It ran, and the next one follows.
    Next,
    /// An `IT` block made it do nothing.
    Skipped,
    /// It jumped.
    Jumped,
    /// Its condition is unknown. Nothing has changed.
    Undecided,
    /// It jumps to an unknown address. The program counter is that of the next instruction.
    Lost,
    /// It jumps to this address without the Thumb bit, which makes the core fault.
    LeftThumb(u64),
    /// It raises an exception on purpose.
    Trapped,
    /// Its effects are not modelled.
    Unknown,
}

/// The state of a core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// The address of the next instruction.
    pub pc: u64,
    /// The integer registers. Their bits above the register's width are 0.
    pub registers: [Value; 32],
    arch: Arch,
    flags: Flags,
    /// The rest of an `IT` block, as in [`Operation::IfThen`].
    predicate: (Condition, u8, u8),
    /// The special registers that were written.
    special: Vec<(u16, Value)>,
}

impl Cpu {
    /// A core of which only the program counter is known.
    pub fn new(arch: Arch, pc: u64) -> Self {
        let (flags, predicate) = (Flags::UNKNOWN, (Condition(14), 0, 0));
        let mut cpu = Self { pc, registers: [Value::UNKNOWN; 32], arch, flags, predicate, special: Vec::new() };
        cpu.forget(!0);
        cpu
    }

    /// The stack pointer that is in use.
    #[inline]
    pub fn stack_pointer(&self) -> Value {
        self.get(self.arch.registers().stack)
    }

    /// Reads a register.
    #[inline]
    pub fn get(&self, register: Register) -> Value {
        self.registers[usize::from(register & 31)]
    }

    /// Writes a register. Arm's stack pointer has no bits 0 and 1.
    #[inline]
    pub fn set(&mut self, register: Register, mut value: Value) {
        if self.arch.machine == Machine::Arm && register == self.arch.registers().stack {
            value = value.aligned(4);
        }
        self.registers[usize::from(register & 31)] = value.truncated(self.width());
    }

    /// Makes the registers in a mask unknown.
    pub fn forget(&mut self, mask: u32) {
        members(mask).for_each(|register| self.set(register, Value::UNKNOWN));
    }

    #[inline]
    fn width(&self) -> u32 {
        8 * self.arch.word_size() as u32
    }

    #[inline]
    fn alu(&self) -> Alu {
        Alu { machine: self.arch.machine, width: self.width(), flags: self.flags }
    }

    /// An operand of the instruction at `pc`.
    #[inline]
    pub fn operand(&self, operand: Operand, pc: u64) -> Value {
        match operand {
            Operand::Reg(register) => self.get(register),
            Operand::Shifted(register, kind, amount) => {
                self.alu().apply(Operator::Shift(kind), self.get(register), Value::known(amount.into()))
            }
            _ => Value::from(operand.constant(pc)).truncated(self.width()),
        }
    }

    /// Executes the instruction at the program counter. If its condition is unknown, `assumed` says whether it holds.
    #[inline]
    pub fn step(&mut self, instruction: &Instruction, assumed: Option<bool>, bus: &mut impl Bus) -> Step {
        let (pc, (condition, count, inverted)) = (self.pc, self.predicate);
        let is_predicated = count != 0;
        let holds = match instruction.operation {
            _ if is_predicated => self.decide(Condition(condition.0 ^ inverted & 1), assumed),
            Operation::Branch { condition, compared: None, .. } => self.decide(condition, assumed),
            Operation::Branch { condition, compared: Some([left, right]), .. } => {
                self.alu().compare(condition, self.operand(left, pc), self.operand(right, pc)).or(assumed)
            }
            Operation::LoopStart { count, distance: Some(_) } => self.get(count).is_zero().or(assumed),
            Operation::LoopEnd { counts: true, .. } => {
                self.get(self.arch.registers().link).get().map(|rounds| rounds > 1).or(assumed)
            }
            _ => Some(true),
        };
        let Some(holds) = holds else { return Step::Undecided };
        self.pc = pc.wrapping_add(instruction.length.into()) & self.arch.last_address();
        if is_predicated {
            self.predicate = (condition, count - 1, inverted >> 1);
            if !holds {
                return Step::Skipped;
            }
        }
        self.execute(instruction.operation, pc, holds, is_predicated, bus)
    }

    #[inline]
    fn decide(&mut self, condition: Condition, assumed: Option<bool>) -> Option<bool> {
        self.flags
            .test(condition)
            .or_else(|| assumed.inspect(|&holds| self.flags = self.flags.assuming(condition, holds)))
    }

    #[inline]
    fn execute(&mut self, operation: Operation, pc: u64, holds: bool, is_predicated: bool, bus: &mut impl Bus) -> Step {
        let roles = self.arch.registers();
        let relative = |distance: i32| Value::known(pc.wrapping_add_signed(distance.into()));
        match operation {
            Operation::Compute { operator, to, left, right, mode } => {
                let result = self.compute(operator, [left, right], mode, pc, is_predicated);
                match to {
                    Some(to) if Some(to) == roles.program_counter => return self.jump(result, false),
                    Some(to) => self.set(to, result),
                    None => {}
                }
            }
            Operation::MultiplyAdd { to, factors: [one, other], addend, subtracts } => {
                let product = self.alu().apply(Operator::Multiply, self.get(one), self.get(other));
                let operator = if subtracts { Operator::Subtract } else { Operator::Add };
                self.set(to, self.alu().apply(operator, self.get(addend), product));
            }
            Operation::MultiplyLong { to: [low, high], factors, is_signed, accumulates } => {
                let factor =
                    |register| (if is_signed { self.get(register).extended(32) } else { self.get(register) }).get();
                let addend =
                    || if accumulates { Some(self.get(high).get()? << 32 | self.get(low).get()?) } else { Some(0) };
                let sum = || Some(factor(factors[0])?.wrapping_mul(factor(factors[1])?).wrapping_add(addend()?));
                let sum = Value::from(sum());
                self.set(low, sum);
                self.set(high, sum.rearranged(|bits| bits >> 32));
            }
            Operation::MovePair { to, from } => {
                let values = from.map(|register| self.get(register));
                to.into_iter().zip(values).for_each(|(register, value)| self.set(register, value));
            }
            Operation::Load(data, address) => {
                self.load(data, address, pc, bus);
                if let Some(counter) = roles.program_counter.filter(|counter| data.mask() >> counter & 1 != 0) {
                    return self.jump(self.get(counter), true);
                }
            }
            Operation::Store(data, address) => self.store(data, address, pc, bus),
            Operation::Preload(_) => {}
            Operation::Atomic { kind, to, value, size, address } => {
                let (address, value) = (self.locate(address, pc), self.operand(value, pc));
                let result = self.atomic(kind, address, size, value, bus);
                to.into_iter().for_each(|to| self.set(to, result));
            }
            Operation::Jump { is_non_secure: true, .. } | Operation::Unknown => return Step::Unknown,
            Operation::Jump { base, offset, link, .. } => {
                let target = self.alu().apply(Operator::Add, self.operand(base, pc), Value::known(offset as u64));
                self.link(link);
                return self.jump(target, matches!(base, Operand::Reg(_)));
            }
            Operation::Branch { distance, .. } if holds => return self.jump(relative(distance), false),
            Operation::Branch { .. } => {}
            Operation::TableBranch { table, index, size } => {
                let entry = self.operand(table, pc).get().zip(self.get(index).get());
                let entry = entry.map(|(table, index)| (table + index * u64::from(size)) & self.arch.last_address());
                let distance = bus.load(entry, size, None).truncated(8 * u32::from(size)).get();
                return self.jump(distance.map(|halfwords| self.pc + 2 * halfwords).into(), false);
            }
            Operation::TableJump { index, link } => {
                let (table, word) = (self.special(special::JVT).get(), self.arch.word_size());
                let entry = table.map(|table| (table & !63).wrapping_add(u64::from(index) * word));
                self.link(link);
                return self.jump(bus.load(entry, word as u8, None).truncated(self.width()), false);
            }
            Operation::PopAndReturn { list, address, returns_zero } => {
                self.load(Data::List(list), address, pc, bus);
                if returns_zero {
                    self.set(roles.results.trailing_zeros() as Register, Value::known(0));
                }
                return self.jump(self.get(roles.link), false);
            }
            Operation::IfThen { condition, count, inverted } => self.predicate = (condition, count, inverted),
            Operation::LoopStart { distance: Some(distance), .. } if holds => {
                return self.jump(relative(distance), false);
            }
            Operation::LoopStart { count, .. } => self.set(roles.link, self.get(count)),
            Operation::LoopEnd { counts, distance } if holds => {
                let rounds = self.alu().apply(Operator::Subtract, self.get(roles.link), Value::known(counts.into()));
                self.set(roles.link, rounds);
                return self.jump(relative(distance), false);
            }
            Operation::LoopEnd { .. } => {}
            Operation::Special { number, to, change } => {
                let old = self.special(number);
                if let Some((operator, operand)) = change {
                    self.set_special(number, self.alu().apply(operator, old, self.operand(operand, pc)));
                }
                to.into_iter().for_each(|to| self.set(to, old));
            }
            Operation::System(kind) => return self.system(kind),
            Operation::Opaque { writes, sets_flags, .. } => {
                self.forget(writes);
                if sets_flags {
                    self.flags = Flags::UNKNOWN;
                }
            }
        }
        Step::Next
    }

    #[inline]
    fn compute(
        &mut self,
        operator: Operator,
        operands: [Operand; 2],
        mode: Mode,
        pc: u64,
        is_predicated: bool,
    ) -> Value {
        let (mut alu, mut left, mut right) = (self.alu(), self.operand(operands[0], pc), self.operand(operands[1], pc));
        // `x - x` and `x ^ x` are ways to make 0 of a register that holds anything.
        if matches!(operator, Operator::Subtract | Operator::Xor) && operands[0] == operands[1] {
            (left, right) = (Value::known(0), Value::known(0));
        }
        match mode {
            Mode::Word => {
                alu.width = 32;
                return alu.apply(operator, left.truncated(32), right.truncated(32)).extended(32);
            }
            Mode::UnsignedWord => left = left.truncated(32),
            Mode::Plain | Mode::Flags | Mode::FlagsOutsideIt => {}
        }
        let result = alu.apply(operator, left, right);
        if mode == Mode::Flags || mode == Mode::FlagsOutsideIt && !is_predicated {
            self.flags = alu.flags_after(operator, [left, right, result], || match (operator, operands[1]) {
                (Operator::Shift(kind), _) => alu.shifter_carry(kind, left, right),
                (_, Operand::Shifted(register, kind, amount)) => {
                    alu.shifter_carry(kind, self.get(register), Value::known(amount.into()))
                }
                (_, Operand::Rotated(constant)) => Some(constant < 0),
                _ => alu.flags.each()[2],
            });
        }
        result
    }

    fn link(&mut self, register: Option<Register>) {
        let address = Value::known(self.pc | u64::from(self.arch.abi().has_thumb_bit));
        register.into_iter().for_each(|register| self.set(register, address));
    }

    /// If the jump `interworks`, Arm takes the lowest bit of the target for the instruction set.
    #[inline]
    fn jump(&mut self, target: Value, interworks: bool) -> Step {
        match target.truncated(self.width()).get() {
            None => Step::Lost,
            Some(target) if interworks && target & 1 == 0 && self.arch.abi().has_thumb_bit => Step::LeftThumb(target),
            Some(target) => {
                self.pc = target & !1;
                Step::Jumped
            }
        }
    }

    #[inline]
    fn locate(&self, address: Address, pc: u64) -> Option<u64> {
        let (base, offset) = (self.operand(address.base, pc).get()?, self.operand(address.offset, pc).get()?);
        Some(base.wrapping_add(offset) & self.arch.last_address())
    }

    #[inline]
    fn write_back(&mut self, address: Address) {
        if let (Operand::Reg(base), true) = (address.base, address.step != 0) {
            self.set(base, self.get(base).get().map(|old| old.wrapping_add_signed(address.step.into())).into());
        }
    }

    /// The address of the word so many after the one at `start`.
    fn word_at(&self, start: Option<u64>, index: usize) -> Option<u64> {
        Some(start?.wrapping_add(index as u64 * self.arch.word_size()) & self.arch.last_address())
    }

    #[inline]
    fn load(&mut self, data: Data, address: Address, pc: u64, bus: &mut impl Bus) {
        let (start, word) = (self.locate(address, pc), self.arch.word_size() as u8);
        self.write_back(address);
        let mut load_word = |(index, to)| self.set(to, bus.load(self.word_at(start, index), word, Some(to)));
        match data {
            Data::Pair(first, second) => [first, second].into_iter().enumerate().for_each(load_word),
            Data::List(list) => members(list).enumerate().for_each(&mut load_word),
            Data::One(to, size, sign) => {
                let (value, width) = (bus.load(start, size, to), 8 * u32::from(size));
                let value = if sign == Sign::Signed { value.extended(width) } else { value.truncated(width) };
                to.into_iter().for_each(|to| self.set(to, value));
            }
            Data::Foreign(_) => {}
        }
    }

    #[inline]
    fn store(&mut self, data: Data, address: Address, pc: u64, bus: &mut impl Bus) {
        let (start, word) = (self.locate(address, pc), self.arch.word_size() as u8);
        let mut store_word = |(index, from)| bus.store(self.word_at(start, index), word, Some(from), self.get(from));
        match data {
            Data::Pair(first, second) => [first, second].into_iter().enumerate().for_each(store_word),
            Data::List(list) => members(list).enumerate().for_each(&mut store_word),
            Data::One(from, size, _) => {
                bus.store(start, size, from, from.map_or(Value::known(0), |from| self.get(from)))
            }
            Data::Foreign(Some(size)) => {
                let halfword = |offset: u16| start.map(|start| start.wrapping_add(offset.into()));
                (0..size).step_by(2).for_each(|offset| bus.store(halfword(offset), 2, None, Value::UNKNOWN));
            }
            Data::Foreign(None) => bus.store(None, word, None, Value::UNKNOWN),
        }
        self.write_back(address);
    }

    /// With one core and no interrupts, an exclusive store always succeeds.
    fn atomic(&self, kind: Atomic, address: Option<u64>, size: u8, value: Value, bus: &mut impl Bus) -> Value {
        let width = 8 * u32::from(size);
        if matches!(kind, Atomic::StoreExclusive | Atomic::StoreRelease) {
            bus.store(address, size, None, value);
            return Value::known(0);
        }
        let old = bus.load(address, size, None).truncated(width);
        if let Atomic::Modify(operator) = kind {
            bus.store(address, size, None, Alu { width, ..self.alu() }.apply(operator, old, value.truncated(width)));
        }
        // RISC-V extends the sign of a word. Arm's bytes and halfwords are unsigned.
        if size == 4 { old.extended(width) } else { old }
    }
}

/// The registers in a mask, in ascending order.
#[inline]
pub fn members(mut mask: u32) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let register = (mask != 0).then(|| mask.trailing_zeros() as Register)?;
        mask &= mask - 1;
        Some(register)
    })
}
