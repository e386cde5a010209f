//! Follows every path from one entry point, to learn its frame and how deep the stack is at each call.
//!
//! Control flow, not the symbol table, decides what belongs to a routine. So a branch into another function's
//! epilogue and RISC-V's millicode count as its own code, and a tail call starts from whatever is left of its frame.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use firmld_isa::instruction::Register;

use super::code::{Code, Function};
use super::routine::Doubt;
use super::state::{State, Value};
use super::supplied;
use crate::effect::{Computation, Control, Effect, Input};

/// A register can lose precision only twice, so a state that changes more often is in a loop that allocates.
const MOST_CHANGES: u32 = 80;

/// An instruction, and how it was reached.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub address: u64,
    /// In millicode, where it returns to.
    resume: Option<u64>,
    /// What is left of an `IT` block, as in [`Control::If`].
    condition: u8,
}

impl Point {
    fn at(address: u64) -> Self {
        Self { address, resume: None, condition: 1 }
    }
}

/// What an instruction was found to do. Each visit knows less, and replaces the findings of the last.
#[derive(Default)]
pub struct Findings {
    pub callees: Vec<u64>,
    pub doubt: Option<Doubt>,
    pub depth: i64,
    pub trap: Option<u64>,
    /// It jumps through a table: for certain, or only because it still has a frame.
    pub table: Option<Certainty>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Certain,
    Guessed,
}

/// The paths from one entry point.
pub struct Walk<'w, 'a> {
    code: &'a Code<'a>,
    returns: &'w mut HashMap<u64, bool>,
    entry: u64,
    states: BTreeMap<Point, (State, u32)>,
    pending: BTreeSet<Point>,
    pub findings: BTreeMap<Point, Findings>,
    branch_targets: BTreeSet<u64>,
    pub growing: Option<u64>,
    pub deepest: i64,
    pub top: Option<u64>,
    pub floats: bool,
}

impl<'w, 'a> Walk<'w, 'a> {
    /// Also returns whether there is code that no branch leads to. `returns` remembers which functions may return.
    pub fn follow(entry: u64, code: &'a Code<'a>, returns: &'w mut HashMap<u64, bool>) -> (Self, bool) {
        let (states, pending, findings, branch_targets, growing, deepest, top, floats) = Default::default();
        let mut walk =
            Self { code, returns, entry, states, pending, findings, branch_targets, growing, deepest, top, floats };
        walk.reach(Point::at(entry), State::at_entry(code));
        walk.settle();
        let has_cases = walk.reach_the_rest();
        (walk, has_cases)
    }

    fn reach(&mut self, point: Point, state: State) {
        let (joined, changes) = match self.states.get(&point) {
            None => (state, 0),
            Some((known, _)) if known.join(&state) == *known => return,
            Some((known, MOST_CHANGES..)) => {
                self.growing = self.growing.or((state.depth > known.depth).then_some(point.address));
                return;
            }
            Some((known, changes)) => (known.join(&state), changes + 1),
        };
        self.states.insert(point, (joined, changes));
        self.pending.insert(point);
    }

    fn settle(&mut self) {
        while let Some(point) = self.pending.pop_first() {
            if let Some(effect) = self.code.decode(point.address) {
                let findings = self.step(point, effect, self.states[&point].0);
                self.findings.insert(point, findings);
            }
        }
    }

    /// Code that no branch leads to is a case of a jump table, or a landing pad for an exception from a call.
    /// Returns whether there was any.
    fn reach_the_rest(&mut self) -> bool {
        let Some(function) = self.code.function_at(self.entry) else { return false };
        let mut found_any = false;
        for (address, _) in self.code.instructions(self.entry..function.range.end) {
            if self
                .states
                .range(Point { condition: 0, ..Point::at(address) }..)
                .next()
                .is_some_and(|(seen, _)| seen.address == address)
            {
                continue;
            }
            let Some(state) = self.state_of_hidden_jumps(function, address) else { break };
            found_any = true;
            self.reach(Point::at(address), state);
            self.settle();
        }
        // A table may also lead where a branch does, with other constants in the registers.
        let tables = self.findings.iter().filter(|(_, found)| found.table.is_some());
        for state in tables.map(|(point, _)| self.states[point].0).collect::<Vec<_>>() {
            for point in self.branch_targets.clone().into_iter().map(Point::at) {
                if self.states.get(&point).is_some_and(|known| known.0.depth == state.depth) {
                    self.reach(point, state);
                }
            }
        }
        self.settle();
        found_any
    }

    fn state_of_hidden_jumps(&self, function: &Function, address: u64) -> Option<State> {
        let tables = self.findings.iter().filter(|(_, found)| found.table.is_some());
        if let Some((point, _)) = tables.min_by_key(|(point, _)| address.wrapping_sub(point.address)) {
            return Some(self.states[point].0);
        }
        let calls = self.findings.iter().filter(|(_, found)| !found.callees.is_empty() || found.doubt.is_some());
        let (point, _) = calls.max_by_key(|(_, found)| found.depth).filter(|_| function.is_sized)?;
        let mut state = self.states[point].0;
        state.update(!0, forget_constant);
        Some(state)
    }

    fn step(&mut self, point: Point, effect: Effect, mut state: State) -> Findings {
        let mut found = Findings::default();
        let address = point.address.wrapping_add(effect.size);
        let next = Point { address, condition: (point.condition >> 1).max(1), ..point };
        if point.condition & 1 == 0 {
            self.reach(next, state);
            return found;
        }
        self.execute(effect, &mut state, &mut found);
        found.depth = state.depth;
        match effect.control {
            Control::Stop | Control::Return | Control::ReturnFromTrap => {}
            Control::Next | Control::Pad => self.go(next, state, &mut found),
            Control::Unknown => {
                state.update(!0, forget_constant);
                self.go(next, state, &mut found);
            }
            Control::SetTrap(register) => {
                if let Value::Constant(trap) = state.value(self.code, Input::Register(register)) {
                    found.trap = Some(trap);
                }
                self.go(next, state, &mut found);
            }
            Control::If(runs) => {
                self.reach(Point { condition: runs, ..next }, state);
                self.reach(Point { condition: runs ^ ((1 << runs.ilog2()) - 1), ..next }, state);
            }
            Control::Table => found.table = Some(Certainty::Certain),
            Control::Branch(target) => {
                self.jump(point, target, state, &mut found);
                self.go(next, state, &mut found);
            }
            Control::Jump(base, offset) => match state.value(self.code, base) {
                Value::Constant(base) => self.jump(point, self.target(base, offset), state, &mut found),
                Value::ReturnAddress => {}
                Value::Entry(table) if self.is_jump_table(table, point.address) => {
                    found.table = Some(Certainty::Certain)
                }
                _ if state.depth > 0 => found.table = Some(Certainty::Guessed),
                value => self.call_indirectly(value, &mut found),
            },
            Control::Call(base, offset, link) => {
                let callee = match state.value(self.code, base) {
                    Value::Constant(base) => Value::Constant(self.target(base, offset)),
                    value => value,
                };
                self.call(point, next, callee, link, state, &mut found);
            }
        }
        found
    }

    fn target(&self, base: u64, offset: i64) -> u64 {
        self.code.wrap(base.wrapping_add_signed(offset)) & !1
    }

    fn execute(&mut self, effect: Effect, state: &mut State, found: &mut Findings) {
        let stack_pointer = self.code.registers.stack;
        let mut new_stack = (effect.clobbered >> stack_pointer & 1 != 0).then_some(Value::Unknown);
        let before = *state;
        if let Some((register, computation, left, right)) = effect.assignment {
            let value = state.compute(self.code, computation, left, right);
            state.registers[register as usize] = value;
            new_stack = new_stack.or((register == stack_pointer).then_some(value));
        }
        state.update(effect.clobbered, |_| Value::Unknown);
        if let Some((base, list)) = effect.loads_list {
            for (register, offset) in (0..16).filter(|register| list >> register & 1 != 0).zip((0..).step_by(4)) {
                let (base, offset) = (Input::Register(base), Input::Constant(offset));
                state.registers[register] = before.compute(self.code, Computation::Load, base, offset);
            }
        }
        state.update(effect.popped, |_| Value::ReturnAddress);
        // RISC-V loads an address in two steps, so what follows the first at once is no frame.
        let half_loaded = state.top.take();
        match (new_stack, half_loaded) {
            (None, _) => {}
            (Some(Value::Stack(depth)), Some(top)) => self.top = Some(self.target(top, -depth)),
            (Some(Value::Stack(depth)), _) => state.depth = depth,
            (Some(Value::Constant(top)), _) => {
                let is_upper_half = matches!(effect.assignment, Some((_, _, Input::Constant(_), _)));
                (state.depth, state.top, self.top) = (0, Some(top).filter(|_| is_upper_half), Some(top));
            }
            (Some(Value::Dynamic), _) => found.doubt = Some(Doubt::DynamicFrame),
            (Some(_), _) => found.doubt = Some(Doubt::StackSwitch),
        }
        self.deepest = self.deepest.max(state.depth);
        self.floats |= effect.floats;
    }

    /// Goes on at an address. To arrive at the start of another function is to call it last.
    fn go(&mut self, point: Point, state: State, found: &mut Findings) {
        let starts_function = self.code.functions.get(&point.address).is_some_and(Function::is_called);
        // A veneer on the way to millicode must keep its return address.
        if starts_function && point.address != self.entry && point.resume.is_none() {
            found.callees.push(point.address);
        } else {
            self.reach(point, state);
        }
    }

    fn jump(&mut self, from: Point, target: u64, state: State, found: &mut Findings) {
        if from.resume == Some(target) {
            return self.go(Point::at(target), state, found);
        }
        let returns_itself = |resume| !state.registers.contains(&Value::Constant(resume));
        if self.code.decode(target).is_none()
            || from.resume.is_some_and(returns_itself) && self.code.functions.contains_key(&target)
        {
            return self.add_callee(target, found);
        }
        self.branch_targets.insert(target);
        self.go(Point { resume: from.resume, ..Point::at(target) }, state, found);
    }

    fn add_callee(&self, target: u64, found: &mut Findings) {
        // An undefined weak function is at 0, and is not called.
        if target != 0 || self.code.functions.contains_key(&0) {
            found.callees.push(target);
        }
    }

    fn call(
        &mut self,
        from: Point,
        next: Point,
        callee: Value,
        link: Register,
        mut state: State,
        found: &mut Findings,
    ) {
        let code = self.code;
        let caller = code.function_at(from.address).filter(|caller| caller.is_sized);
        let mut clobbered = code.registers.caller_saved;
        match callee {
            // Millicode and outlined code work on their caller's frame and registers.
            Value::Constant(target)
                if link != code.registers.link && from.resume.is_none() && code.decode(target).is_some() =>
            {
                state.registers[link as usize] = Value::Constant(next.address);
                return self.reach(Point { resume: Some(next.address), ..Point::at(target) }, state);
            }
            // Armv6-M branches far with BL, and assembly has subroutines within a function.
            Value::Constant(target)
                if caller.is_some_and(|caller| caller.range.start < target && target < caller.range.end) =>
            {
                self.jump(from, target, state, found);
            }
            Value::Constant(target) => {
                self.add_callee(target, found);
                let name = code.functions.get(&target).map_or(&[][..], |function| function.name);
                if name.starts_with(b"__gnu_thumb1_case_") {
                    return found.table = Some(Certainty::Certain);
                }
                if !*self.returns.entry(target).or_insert_with(|| code.may_return(target)) {
                    return;
                }
                if name.starts_with(b"__outlined_") || name.starts_with(b"OUTLINED_FUNCTION_") {
                    clobbered = !0;
                }
            }
            value => self.call_indirectly(value, found),
        }
        state.update(clobbered, forget_constant);
        // A call that ends a function does not return.
        if caller.is_none_or(|caller| code.instructions(next.address..caller.range.end).next().is_some()) {
            self.go(next, state, found);
        }
    }

    /// A call through a constant array of functions may reach each of them.
    fn call_indirectly(&self, pointer: Value, found: &mut Findings) {
        let code = self.code;
        let functions = || {
            let Value::Entry(table) = pointer else { return None };
            let array = code.objects.iter().find(|object| object.contains(&table) && code.is_constant(table))?;
            let entries = array.clone().step_by(code.word as usize).map(|at| code.read(at, code.word));
            let entries = entries.filter(|&entry| entry != Some(0));
            entries.map(|entry| Some(entry? & !1).filter(|at| code.functions.contains_key(at))).collect()
        };
        match functions().or_else(|| supplied::reset_calls(code, self.entry)) {
            Some(functions) => found.callees = functions,
            None => found.doubt = Some(Doubt::IndirectCall),
        }
    }

    /// Whether the first entry, absolute or relative to the table, points into the function that jumps.
    fn is_jump_table(&self, table: u64, site: u64) -> bool {
        let (Some(function), Some(entry)) = (self.code.function_at(site), self.code.read(table, 4)) else {
            return false;
        };
        let is_inside = |target| function.range.start < target && target < function.range.end;
        is_inside(entry & !1) || is_inside(self.target(table, (entry as i32).into()))
    }
}

/// Pointers into the frame stay: code that uses one after a call knows that the callee keeps it.
fn forget_constant(value: Value) -> Value {
    if matches!(value, Value::Stack(_) | Value::ReturnAddress) { value } else { Value::Unknown }
}
