//! What one instruction does to the values.

use firmld_isa::Machine;
use firmld_isa::instruction::{
    Address, Atomic, Data, Instruction, Operand, Operation, Operator, Register, Shift, System, Unit,
};

use super::trace::{Purpose, Tracer, Values};
use super::{
    FIRST_STACK_PARAMETER, Fact, PARAMETERS, SAVED_REGISTERS, SAVED_RESULT, Transfer, Value, Variable, common_stride,
};
use crate::effect::{Control, Input};

/// Compilers for Arm make smaller numbers with one instruction, and addresses never.
const LEAST_ARM_ADDRESS: u64 = 0x1_0000;
/// RISC-V's immediates reach this far.
const LEAST_RISCV_ADDRESS: u64 = 0x800;
/// Arm's `MSP` and `PSP`, through which a handler finds the registers that were saved.
const STACK_REGISTERS: [u16; 2] = [8, 9];
/// RISC-V's `sscratch` and `mscratch`, and the word after the saved registers that stands for them.
const SCRATCH_REGISTERS: [u16; 2] = [0x140, 0x340];
const SCRATCH: u64 = SAVED_REGISTERS + 0x100;

/// Labels for the variables that an instruction makes. Smaller ones count the words that it loads.
const INDEXED: u32 = 100;
const COMPUTED: u32 = 101;
const RESULTS: u32 = 102;

impl Tracer<'_> {
    pub(super) fn step(&mut self, values: &mut Values) {
        let node = &self.nodes[self.at];
        let Some((instruction, effect)) = node.runs else { return };
        let stack = usize::from(self.code.registers.stack);
        values.registers[stack] = Value::Frame(-node.depths[0]);
        // An idiom of two instructions is a veneer's jump, or aligns a register, which leaves it pointing as it did.
        if effect.size == u64::from(instruction.length) {
            self.execute(instruction, values);
        }
        values.registers[stack] = Value::Frame(-node.depths[1]);
        if node.is_opaque {
            let unknown = self.unknown();
            for register in (0..32).filter(|&register| register != stack) {
                self.note(Fact::Escape(values.registers[register]));
                values.registers[register] = unknown;
            }
        }
        let register = match effect.control {
            Control::Jump(Input::Register(register), _) | Control::Call(Input::Register(register), ..) => {
                Some(register)
            }
            _ => None,
        };
        if node.is_indirect || !node.callees.is_empty() {
            self.transfer(register, values);
        }
        if node.returns {
            let first = self.code.arguments().start as usize;
            self.note(Fact::Return([values.registers[first], values.registers[first + 1]]));
        }
    }

    fn transfer(&mut self, through: Option<Register>, values: &mut Values) {
        let (node, registers) = (&self.nodes[self.at], self.code.registers);
        let results = [self.made(RESULTS), self.made(RESULTS + 1)];
        if self.is_recording {
            let pointer = through.map_or(Value::Nothing, |register| values.registers[usize::from(register)]);
            let passed = (0..32u8).filter(|&bit| registers.caller_saved >> bit & 1 != 0 && Some(bit) != through);
            let mut arguments: Vec<_> = passed.map(|bit| (bit.into(), values.registers[usize::from(bit)])).collect();
            arguments.retain(|argument| argument.0 != Variable::from(registers.link));
            arguments.extend(self.stack_arguments(values));
            arguments.retain(|argument| argument.1 != Value::Nothing);
            for target in node.callees.iter().copied().map(Some).chain(node.is_indirect.then_some(None)) {
                let (site, stack, arguments) = (node.address, -node.depths[1], arguments.clone());
                self.flow.transfers.push(Transfer { site, target, pointer, arguments, stack, results });
            }
        }
        let results = results.map(|result| Value::Variable(result, 0));
        if node.is_tail {
            return self.note(Fact::Return(results));
        }
        // GCC keeps values in any register that it knows the callee to leave alone.
        if node.is_indirect {
            forget(values, registers.caller_saved);
        }
        let first = self.code.arguments().start as usize;
        values.registers[first..first + 2].copy_from_slice(&results);
    }

    /// The words at the top of the stack. Alignment leaves gaps of one word between arguments, and no more.
    fn stack_arguments(&self, values: &Values) -> Vec<(Variable, Value)> {
        let (word, top) = (self.code.word as i64, -self.nodes[self.at].depths[1]);
        let is_gap = |offset| values.written(offset).is_none() && values.written(offset + word).is_none();
        let words = (FIRST_STACK_PARAMETER..PARAMETERS).zip((top..).step_by(word as usize));
        let words = words.take_while(|&(_, offset)| top == 0 || offset < 0 && !is_gap(offset));
        words.map(|(parameter, offset)| (parameter, values.slot(offset, word))).collect()
    }

    fn execute(&mut self, instruction: Instruction, values: &mut Values) {
        let set = |values: &mut Values, to: Option<Register>, value| {
            to.into_iter().for_each(|to| values.registers[usize::from(to)] = value);
        };
        let (is_arm, word) = (self.code.arch.machine == Machine::Arm, self.code.word as u8);
        match instruction.operation {
            Operation::Compute { operator, to: Some(to), left, right, .. } => {
                let (left, right) = (self.operand(left, values), self.operand(right, values));
                values.registers[usize::from(to)] = self.compute(operator, left, right);
            }
            Operation::MultiplyAdd { to, addend, factors, .. } => {
                let [one, other] = factors.map(|factor| values.registers[usize::from(factor)]);
                let (base, index) = (values.registers[usize::from(addend)], product(one, other));
                values.registers[usize::from(to)] = self.add(COMPUTED, base, index);
            }
            Operation::MovePair { to, from } => {
                let moved = from.map(|from| values.registers[usize::from(from)]);
                to.into_iter().zip(moved).for_each(|(to, value)| set(values, Some(to), value));
            }
            Operation::Load(data, address) => self.access(true, data, address, values),
            Operation::Store(data, address) => self.access(false, data, address, values),
            Operation::PopAndReturn { list, address, .. } => self.access(true, Data::List(list), address, values),
            Operation::Atomic { kind, to, value, size, address } => {
                let (address, value) = (self.address(address, values), self.operand(value, values));
                let is_store = matches!(kind, Atomic::StoreExclusive | Atomic::StoreRelease);
                let loaded = if is_store { Value::Nothing } else { self.load(0, address, size, values) };
                if is_store || matches!(kind, Atomic::Modify(_)) {
                    self.store(address, value, size, values);
                }
                set(values, to, loaded);
            }
            Operation::Special { number, to, change: None } if is_arm && STACK_REGISTERS.contains(&number) => {
                set(values, to, self.mix(COMPUTED, &[SAVED_REGISTERS, SAVED_RESULT].map(Value::Address), false));
            }
            Operation::Special { number, to, change } if !is_arm && SCRATCH_REGISTERS.contains(&number) => {
                if let Some((_, from)) = change {
                    self.store(Value::Address(SCRATCH), self.operand(from, values), word, values);
                }
                let loaded = self.load(0, Value::Address(SCRATCH), word, values);
                set(values, to, loaded);
            }
            Operation::System(System::Call(_)) => {
                for (register, saved) in self.code.arguments().zip((SAVED_REGISTERS..).step_by(word.into())) {
                    self.store(Value::Address(saved), values.registers[register as usize], word, values);
                }
                let first = self.code.arguments().start as usize;
                let result = self.load(0, Value::Address(SAVED_RESULT), word, values);
                values.registers[first] = self.mix(COMPUTED, &[values.registers[first], result], false);
            }
            Operation::Opaque { reads, writes, .. } if instruction.unit != Unit::Core => {
                let foreign = self.foreign();
                bits(reads).for_each(|from| self.note(Fact::Copy(foreign, values.registers[usize::from(from)])));
                bits(writes).for_each(|to| set(values, Some(to), Value::Variable(foreign, 0)));
            }
            // It is a doubt already, and most leave most registers alone.
            Operation::Unknown => {}
            // The register that holds the target may also take the return address.
            Operation::Jump { .. } => {}
            _ => forget(values, instruction.writes),
        }
    }

    fn unknown(&mut self) -> Value {
        let variable = self.made(COMPUTED);
        self.note(Fact::Unknown(variable));
        Value::Variable(variable, 0)
    }

    /// One variable stands for all floating-point and vector registers, through which compilers copy structures.
    fn foreign(&mut self) -> Variable {
        self.variable_at(usize::MAX, Purpose::Made(0))
    }

    fn constant(&self, value: u64) -> Value {
        let value = self.code.wrap(value);
        let least = if self.code.arch.machine == Machine::Arm { LEAST_ARM_ADDRESS } else { LEAST_RISCV_ADDRESS };
        let is_small = value < least || self.code.wrap(value.wrapping_neg()) <= least;
        if is_small { Value::Number(value) } else { Value::Address(value) }
    }

    fn operand(&self, operand: Operand, values: &Values) -> Value {
        let constant = operand.constant(self.nodes[self.at].address);
        match operand {
            Operand::Reg(register) | Operand::Shifted(register, Shift::Left, 0) => {
                values.registers[usize::from(register)]
            }
            Operand::Shifted(register, Shift::Left, by) => {
                product(values.registers[usize::from(register)], Value::Number(1 << by))
            }
            Operand::Shifted(..) => Value::Nothing,
            Operand::Imm(_) | Operand::Rotated(_) => constant.map_or(Value::Nothing, |value| self.constant(value)),
            Operand::Relative(_) | Operand::Aligned(_) => {
                constant.map_or(Value::Nothing, |value| Value::Address(self.code.wrap(value)))
            }
        }
    }

    /// A variable that may be any of some values, perhaps with an index added.
    fn mix(&mut self, which: u32, values: &[Value], is_indexed: bool) -> Value {
        let counts = |value: &&Value| value.may_point() && !(is_indexed && matches!(value, Value::Narrow(_)));
        if !values.iter().any(|value| counts(&value)) {
            return Value::Nothing;
        }
        let variable = self.made(which);
        let stride = values.iter().map(|&value| stride_of(value)).max().unwrap_or(1);
        for &value in values.iter().filter(|value| !is_indexed || counts(value)) {
            self.note(if is_indexed { Fact::Index(variable, value, stride) } else { Fact::Copy(variable, value) });
        }
        Value::Variable(variable, 0)
    }

    /// A variable that may be either of two values, or the pointer that one of them is a piece of.
    fn join(&mut self, which: u32, values: [Value; 2]) -> Value {
        if !values.iter().any(|value| value.may_point()) {
            return Value::Nothing;
        }
        let variable = self.made(which);
        values.into_iter().for_each(|value| self.note(Fact::Join(variable, value)));
        Value::Variable(variable, 0)
    }

    fn signed(&self, number: u64) -> i64 {
        if self.code.word == 4 { i64::from(number as i32) } else { number as i64 }
    }

    fn offset(&self, value: Value, by: i64) -> Value {
        match value {
            _ if by == 0 => value,
            Value::Number(number) => self.constant(number.wrapping_add_signed(by)),
            Value::Address(address) => Value::Address(self.code.wrap(address.wrapping_add_signed(by))),
            Value::Frame(offset) => Value::Frame(offset.wrapping_add(by)),
            Value::Variable(variable, offset) => Value::Variable(variable, offset.wrapping_add(by as i32)),
            Value::Multiple(stride) => Value::Multiple(common_stride(stride, by.unsigned_abs() as u32)),
            _ => Value::Nothing,
        }
    }

    fn add(&mut self, which: u32, left: Value, right: Value) -> Value {
        match (left, right) {
            (value, Value::Number(by)) | (Value::Number(by), value) => self.offset(value, self.signed(by)),
            (value @ (Value::Address(_) | Value::Frame(_)), Value::Address(by))
            | (Value::Address(by), value @ Value::Frame(_)) => self.offset(value, self.signed(by)),
            (Value::Multiple(one), Value::Multiple(other)) => Value::Multiple(common_stride(one, other)),
            (_, Value::Multiple(_)) | (Value::Multiple(_), _) => self.mix(which, &[left, right], true),
            // The other term of an address in the frame is an index, whatever it may have been mixed with.
            (frame @ Value::Frame(_), _) | (_, frame @ Value::Frame(_)) => self.mix(which, &[frame], true),
            _ => {
                let sum = self.mix(which, &[left, right], true);
                // An index that was scaled is no variable, and no compiler finds a slot of a vtable by one.
                if self.is_recording && left.variable().is_some() && right.variable().is_some() {
                    self.flow.displaced.extend(sum.variable());
                }
                sum
            }
        }
    }

    fn compute(&mut self, operator: Operator, left: Value, right: Value) -> Value {
        use Value::{Address, Narrow, Nothing, Number, Shrunk, Variable};
        let narrow = |value: Value| value.variable().map_or(Nothing, Narrow);
        match (operator, left, right) {
            (Operator::Move, ..) => right,
            (Operator::Add | Operator::AddWithCarry, ..) => self.add(COMPUTED, left, right),
            (Operator::ShiftAdd(by), ..) => self.add(COMPUTED, right, product(left, Number(1 << by))),
            (Operator::Multiply, ..) => product(left, right),
            (Operator::Subtract, Value::Multiple(_), Value::Multiple(_)) => self.add(COMPUTED, left, right),
            (Operator::Subtract, _, Number(by)) | (Operator::Subtract, Address(_) | Value::Frame(_), Address(by)) => {
                self.offset(left, self.signed(by).wrapping_neg())
            }
            (Operator::Subtract, Value::Frame(_), Value::Frame(_)) => Nothing,
            (Operator::Subtract | Operator::SubtractWithCarry, ..) => self.mix(COMPUTED, &[left], true),
            (Operator::ReverseSubtract, ..) => self.mix(COMPUTED, &[right], true),
            (Operator::Insert(16, 16), Number(low) | Address(low), Number(high)) => Address(low & 0xffff | high << 16),
            (Operator::Shift(Shift::Left), Number(number) | Address(number), Number(by)) => {
                self.constant(number << (by & 63))
            }
            (Operator::Shift(Shift::Right(_)), Variable(variable, _), Number(by @ 1..8)) => Shrunk(variable, by as u8),
            (Operator::Shift(Shift::Left), Shrunk(variable, by), Number(back)) if u64::from(by) == back => {
                self.mix(COMPUTED, &[Variable(variable, 0)], true)
            }
            (Operator::Shift(Shift::Left), _, Number(by @ ..16)) => product(left, Number(1 << by)),
            (Operator::Or, Number(one) | Address(one), Number(other)) if left.may_point() => Address(one | other),
            (Operator::And, _, Number(0xff | 0xffff)) => narrow(left),
            (Operator::And, _, Number(mask)) if self.signed(mask) >= 0 => Nothing,
            (Operator::Extract(_, 0, _), Number(0), _) => narrow(right),
            (Operator::Extract(..), ..) => self.mix(COMPUTED, &[left], true),
            // The low bits of a pointer are cleared to align it, and set or cleared as flags.
            (Operator::And | Operator::AndNot | Operator::Or | Operator::Xor | Operator::Insert(..), _, Number(_)) => {
                match left {
                    Narrow(_) => left,
                    _ => self.mix(COMPUTED, &[left], true),
                }
            }
            // These put a pointer together from its bytes.
            (Operator::Or | Operator::Insert(..), ..) => self.join(COMPUTED, [left, right]),
            // Like those, these also choose between pointers without a branch.
            (
                Operator::And
                | Operator::AndNot
                | Operator::Xor
                | Operator::Select(..)
                | Operator::Minimum(_)
                | Operator::Maximum(_),
                ..,
            ) => self.mix(COMPUTED, &[left, right], false),
            _ => Nothing,
        }
    }

    fn address(&mut self, address: Address, values: &Values) -> Value {
        let (base, offset) = (self.operand(address.base, values), self.operand(address.offset, values));
        match address.offset {
            Operand::Imm(offset) => self.offset(base, offset.into()),
            _ => self.add(INDEXED, base, offset),
        }
    }

    fn access(&mut self, is_load: bool, data: Data, address: Address, values: &mut Values) {
        let (start, word) = (self.address(address, values), self.code.word as u8);
        let before = values.registers;
        let mut transfer = |tracer: &mut Self, index: u32, register: Option<Register>, size| {
            let at = tracer.offset(start, i64::from(index) * i64::from(word));
            match register {
                Some(to) if is_load => values.registers[usize::from(to)] = tracer.load(index, at, size, values),
                None if is_load => {}
                _ => {
                    tracer.store(at, register.map_or(Value::Number(0), |from| before[usize::from(from)]), size, values)
                }
            }
        };
        match data {
            Data::One(register, size, _) => transfer(self, 0, register, size),
            Data::Pair(first, second) => {
                transfer(self, 0, Some(first), word);
                transfer(self, 1, Some(second), word);
            }
            Data::List(list) => {
                bits(list).zip(0..).for_each(|(register, index)| transfer(self, index, Some(register), word))
            }
            // These save and restore the caller's registers.
            Data::Foreign(_) if address.moves(self.code.registers.stack) => {}
            Data::Foreign(size) => {
                let foreign = self.foreign();
                for index in 0..u32::from(size.unwrap_or(0) / u16::from(word)).min(INDEXED) {
                    let at = self.offset(start, i64::from(index) * i64::from(word));
                    if is_load {
                        let loaded = self.load(index, at, word, values);
                        // A constant that is loaded there is a number.
                        self.note(Fact::Copy(
                            foreign,
                            if loaded.variable().is_some() { loaded } else { Value::Nothing },
                        ));
                    } else {
                        self.store(at, Value::Variable(foreign, 0), word, values);
                    }
                }
            }
        }
        if let (Operand::Reg(base), true) = (address.base, address.step != 0) {
            values.registers[usize::from(base)] = self.offset(before[usize::from(base)], address.step.into());
        }
    }

    fn load(&mut self, which: u32, address: Value, size: u8, values: &Values) -> Value {
        let (code, word) = (self.code, self.code.word as i64);
        let is_whole = i64::from(size) >= word;
        let sized =
            |value: Value| if is_whole { value } else { value.variable().map_or(Value::Nothing, Value::Narrow) };
        let mut own = Value::Nothing;
        let address = match address {
            Value::Nothing | Value::Multiple(_) | Value::Narrow(_) | Value::Shrunk(..) => return Value::Nothing,
            Value::Number(address) => Value::Address(address),
            _ => address,
        };
        match address {
            Value::Address(at)
                if is_whole && (code.is_constant(at) || code.function_at(at).is_some() && code.is_data(at)) =>
            {
                if let Some(constant) = code.read(at, code.word) {
                    return if constant == 0 { Value::Number(0) } else { Value::Address(constant) };
                }
            }
            Value::Frame(offset) => {
                let slot = offset - offset.rem_euclid(word);
                self.note_read(slot);
                own = values.slot(slot, word);
                if slot < self.exposed && (is_whole || !matches!(own, Value::Address(_) | Value::Frame(_))) {
                    return sized(own);
                }
            }
            _ => {}
        }
        let variable = self.made(which);
        if own.may_point() {
            self.note(Fact::Copy(variable, own));
        }
        self.note(Fact::Load(variable, address, size));
        sized(Value::Variable(variable, 0))
    }

    fn store(&mut self, address: Value, value: Value, size: u8, values: &mut Values) {
        let word = self.code.word as i64;
        if let Value::Frame(offset) = address {
            // Of a pointer that is stored in pieces, the first stands for all.
            let slot = offset - offset.rem_euclid(word);
            if slot == offset && i64::from(size) >= word {
                values.set_slot(slot, value);
            } else if value.may_point() || !values.slot(slot, word).may_point() {
                let rest = if slot == offset { Value::Nothing } else { values.slot(slot, word) };
                let both = self.join(COMPUTED, [rest, value]);
                values.set_slot(slot, both);
            }
        }
        self.note(Fact::Store(address, value, size));
    }
}

fn stride_of(value: Value) -> u32 {
    if let Value::Multiple(stride) = value { stride } else { 1 }
}

fn product(one: Value, other: Value) -> Value {
    let factor = |value| if let Value::Number(number @ 1..0x1_0000) = value { number as u32 } else { stride_of(value) };
    factor(one).checked_mul(factor(other)).map_or(Value::Nothing, Value::Multiple)
}

fn bits(mask: u32) -> impl Iterator<Item = Register> {
    (0..32).filter(move |bit| mask >> bit & 1 != 0)
}

fn forget(values: &mut Values, mask: u32) {
    bits(mask).for_each(|register| values.registers[usize::from(register)] = Value::Nothing);
}
