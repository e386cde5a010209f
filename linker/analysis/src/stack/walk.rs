//! Follows every path from one entry point, to learn its frame and how deep the stack is at each call.
//!
//! Control flow, not the symbol table, decides what belongs to a routine. So a branch into another function's
//! epilogue, outlined code and RISC-V's millicode count as its own code, and a tail call starts from whatever is left of its frame.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use firmld_boards::conventions::SWITCH_HELPER_PREFIX;
use firmld_isa::instruction::{Flow, Instruction, Register};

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
    /// Whether it gets there by an ordinary return, as outlined code does.
    is_linked: bool,
    /// What is left of an `IT` block, as in [`Control::If`].
    condition: u8,
}

impl Point {
    fn at(address: u64) -> Self {
        Self { address, resume: None, is_linked: false, condition: 1 }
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
    /// The table's cases could be read.
    has_listed_cases: bool,
    /// It calls or jumps through a pointer.
    pub is_indirect: bool,
    /// What it calls comes back to this routine.
    pub resumes: bool,
    pub returns: bool,
    /// It calls code that does not keep to the calling convention.
    is_opaque: bool,
    successors: Vec<Point>,
}

/// An instruction in the routine's graph.
pub struct Node {
    pub address: u64,
    /// The instruction, unless it is skipped on this path.
    pub runs: Option<(Instruction, Effect)>,
    /// The depth before and after it.
    pub depths: [i64; 2],
    pub successors: Vec<usize>,
    pub callees: Vec<u64>,
    pub is_indirect: bool,
    /// Whether what it calls returns to the routine's caller.
    pub is_tail: bool,
    pub returns: bool,
    pub is_opaque: bool,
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
    /// Where the instruction at hand has led.
    reached: Vec<Point>,
    /// The ways from one point to another that no instruction states.
    hidden_edges: Vec<(Point, Point)>,
    pub growing: Option<u64>,
    pub deepest: i64,
    pub top: Option<u64>,
    pub floats: bool,
}

impl<'w, 'a> Walk<'w, 'a> {
    /// Also returns whether there is code that no branch leads to. `returns` remembers which functions may return.
    pub fn follow(entry: u64, code: &'a Code<'a>, returns: &'w mut HashMap<u64, bool>) -> (Self, bool) {
        let (states, pending, findings, branch_targets, growing, deepest, top, floats) = Default::default();
        let (reached, hidden_edges) = Default::default();
        let mut walk = Self {
            code,
            returns,
            entry,
            reached,
            hidden_edges,
            states,
            pending,
            findings,
            branch_targets,
            growing,
            deepest,
            top,
            floats,
        };
        walk.reach(Point::at(entry), State::at_entry(code));
        walk.settle();
        let has_cases = walk.reach_the_rest();
        (walk, has_cases)
    }

    /// The graph of the instructions, and the index of the entry, unless that holds none.
    pub fn nodes(&self) -> Option<(Vec<Node>, usize)> {
        let points: Vec<_> = self.findings.keys().copied().collect();
        let index = |point: &Point| points.binary_search(point).ok();
        let node = |(point, found): (&Point, &Findings)| Node {
            address: point.address,
            runs: self.code.instruction(point.address).filter(|_| point.condition & 1 != 0),
            depths: [self.states[point].0.depth, found.depth],
            successors: found.successors.iter().filter_map(index).collect(),
            callees: found.callees.clone(),
            is_indirect: found.is_indirect,
            is_tail: !found.resumes,
            returns: found.returns,
            is_opaque: found.is_opaque,
        };
        let mut nodes: Vec<_> = self.findings.iter().map(node).collect();
        for (from, to) in self.hidden_edges.iter().filter_map(|(from, to)| index(from).zip(index(to))) {
            nodes[from].successors.push(to);
        }
        Some((nodes, index(&Point::at(self.entry))?))
    }

    fn reach(&mut self, point: Point, state: State) {
        self.reached.push(point);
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
                self.reached.clear();
                let mut findings = self.step(point, effect, self.states[&point].0);
                findings.successors = std::mem::take(&mut self.reached);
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
            let Some((from, state)) = self.hidden_jump(function, address) else { break };
            self.hidden_edges.push((from, Point::at(address)));
            self.branch_targets.insert(address);
            found_any = true;
            self.reach(Point::at(address), state);
            self.settle();
        }
        // A table may also lead where a branch does, with other constants in the registers.
        let tables = self.findings.iter().filter(|(_, found)| found.table.is_some() && !found.has_listed_cases);
        for (from, state) in tables.map(|(point, _)| (*point, self.states[point].0)).collect::<Vec<_>>() {
            for point in self.branch_targets.clone().into_iter().map(Point::at) {
                if self.states.get(&point).is_some_and(|known| known.0.depth == state.depth) {
                    self.hidden_edges.push((from, point));
                    self.reach(point, state);
                }
            }
        }
        self.settle();
        found_any
    }

    /// The point from which code that no branch leads to is most likely reached, and the state that it brings.
    fn hidden_jump(&self, function: &Function, address: u64) -> Option<(Point, State)> {
        let tables = self.findings.iter().filter(|(_, found)| found.table.is_some());
        if let Some((point, _)) = tables.min_by_key(|(point, _)| address.wrapping_sub(point.address)) {
            return Some((*point, self.states[point].0));
        }
        let calls = self
            .findings
            .iter()
            .filter(|(_, found)| !found.callees.is_empty() || found.is_indirect || found.doubt.is_some());
        let (point, _) = calls.max_by_key(|(_, found)| found.depth).filter(|_| function.is_sized)?;
        let mut state = self.states[point].0;
        state.update(!0, forget_constant);
        Some((*point, state))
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
            Control::Stop => {}
            Control::Return | Control::ReturnFromTrap => self.leave(point, state, &mut found),
            Control::Next | Control::Pad => self.go(next, state, &mut found),
            Control::Unknown => {
                found.doubt = Some(Doubt::UnknownInstruction);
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
            Control::Table => {
                let cases = match self.code.instruction(point.address).map(|found| found.0.flow) {
                    Some(Flow::Table(size)) => self.inline_cases(address, size.into(), false),
                    _ => Vec::new(),
                };
                self.switch(point, cases, state, &mut found);
            }
            Control::Branch(target) => {
                self.jump(point, target, state, &mut found);
                self.go(next, state, &mut found);
            }
            Control::Jump(base, offset) => match state.value(self.code, base) {
                Value::Constant(base) => self.jump(point, self.target(base, offset), state, &mut found),
                Value::ReturnAddress => self.leave(point, state, &mut found),
                value => {
                    let cases = if let Value::Entry(table) = value { self.cases(table, point.address) } else { vec![] };
                    if cases.is_empty() {
                        self.call_indirectly(&mut found);
                        found.table = (state.depth > 0 && !point.is_linked).then_some(Certainty::Guessed);
                        self.resume_after_tail_call(point, state, &mut found);
                    } else {
                        self.switch(point, cases, state, &mut found);
                    }
                }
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

    /// Returns from the routine, or from outlined code to the routine.
    fn leave(&mut self, from: Point, state: State, found: &mut Findings) {
        match from.resume.filter(|_| from.is_linked) {
            Some(resume) => self.go(Point::at(resume), state, found),
            None => found.returns = true,
        }
    }

    /// What outlined code calls last returns to the routine.
    fn resume_after_tail_call(&mut self, from: Point, mut state: State, found: &mut Findings) {
        let Some(resume) = from.resume.filter(|_| from.is_linked) else { return };
        found.resumes = true;
        let may_return = |callee: &u64| *self.returns.entry(*callee).or_insert_with(|| self.code.may_return(*callee));
        let comes_back = found.is_indirect || found.callees.iter().any(may_return);
        if comes_back && !self.ends_function(resume - 1, resume) {
            state.update(self.code.registers.caller_saved, forget_constant);
            self.go(Point::at(resume), state, found);
        }
    }

    /// Whether nothing follows a call in its function, so that it cannot return.
    fn ends_function(&self, site: u64, next: u64) -> bool {
        let caller = self.code.function_at(site).filter(|caller| caller.is_sized && !caller.is_outlined());
        caller.is_some_and(|caller| self.code.instructions(next..caller.range.end).next().is_none())
    }

    fn switch(&mut self, from: Point, cases: Vec<u64>, state: State, found: &mut Findings) {
        (found.table, found.has_listed_cases) = (Some(Certainty::Certain), !cases.is_empty());
        for address in cases.into_iter().collect::<BTreeSet<_>>() {
            self.reach(Point { address, condition: 1, ..from }, state);
        }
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
        let function = self.code.functions.get(&target);
        let is_call = match from.resume {
            Some(_) if from.is_linked => function.is_some_and(Function::is_called),
            resume => resume.is_some_and(returns_itself) && function.is_some(),
        };
        if is_call || self.code.decode(target).is_none() {
            self.add_callee(target, found);
            return self.resume_after_tail_call(from, state, found);
        }
        self.branch_targets.insert(target);
        self.go(Point { address: target, condition: 1, ..from }, state, found);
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
        let is_outlined = |target| code.functions.get(&target).is_some_and(Function::is_outlined);
        found.resumes = true;
        match callee {
            // Millicode and outlined code work on their caller's frame and registers.
            Value::Constant(target)
                if (link != code.registers.link || is_outlined(target))
                    && from.resume.is_none()
                    && code.decode(target).is_some() =>
            {
                let is_linked = link == code.registers.link;
                state.registers[link as usize] =
                    if is_linked { Value::ReturnAddress } else { Value::Constant(next.address) };
                return self.reach(Point { resume: Some(next.address), is_linked, ..Point::at(target) }, state);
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
                if let Some(entries) = name.strip_prefix(SWITCH_HELPER_PREFIX.as_bytes()) {
                    let cases = match entries {
                        [sign, b'q', b'i'] => self.inline_cases(next.address, 1, *sign == b's'),
                        [sign, b'h', b'i'] => self.inline_cases(next.address, 2, *sign == b's'),
                        _ => Vec::new(),
                    };
                    return self.switch(from, cases, state, found);
                }
                if !*self.returns.entry(target).or_insert_with(|| code.may_return(target)) {
                    return;
                }
                if is_outlined(target) {
                    (clobbered, found.is_opaque) = (!0, true);
                }
            }
            _ => self.call_indirectly(found),
        }
        state.update(clobbered, forget_constant);
        if !self.ends_function(from.address, next.address) {
            self.go(next, state, found);
        }
    }

    fn call_indirectly(&self, found: &mut Findings) {
        match supplied::reset_calls(self.code, self.entry) {
            Some(functions) => found.callees = functions,
            None => found.is_indirect = true,
        }
    }

    /// The entries of a table of words, absolute or relative to it, for as long as they point into the function that
    /// jumps. There are none if the table leads to other functions.
    fn cases(&self, table: u64, site: u64) -> Vec<u64> {
        let Some(function) = self.code.function_at(site) else { return Vec::new() };
        let is_inside = |target: &u64| function.range.start < *target && *target < function.range.end;
        let read = |size: u64, base| {
            let entries = (table..).step_by(size as usize).map_while(|at| self.code.read(at, size));
            let targets =
                entries.map(|entry| if base == 0 { entry & !1 } else { self.target(base, (entry as i32).into()) });
            targets.take_while(|target| is_inside(target) && self.code.decode(*target).is_some()).collect::<Vec<_>>()
        };
        let readings = [read(4, 0), read(self.code.word, 0), read(4, table)];
        readings.into_iter().max_by_key(Vec::len).unwrap_or_default()
    }

    /// The cases of a table of distances in halfwords, which lies among the code and which a mapping symbol ends.
    fn inline_cases(&self, table: u64, size: u64, is_signed: bool) -> Vec<u64> {
        let unused = 64 - 8 * size;
        let distance = |entry: u64| if is_signed { (entry << unused) as i64 >> unused } else { entry as i64 };
        let places = (table..).step_by(size as usize).take_while(|&at| self.code.is_data(at));
        let targets =
            places.map_while(|at| self.code.read(at, size)).map(|entry| self.target(table, 2 * distance(entry)));
        // Padding may follow the table.
        let function = self.code.function_at(table).map_or(0..0, |function| function.range.clone());
        targets.filter(|target| function.contains(target) && self.code.decode(*target).is_some()).collect()
    }
}

/// Pointers into the frame stay: code that uses one after a call knows that the callee keeps it.
fn forget_constant(value: Value) -> Value {
    if matches!(value, Value::Stack(_) | Value::ReturnAddress) { value } else { Value::Unknown }
}
