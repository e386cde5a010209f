//! Carries values along a routine's paths until they settle, and makes a variable wherever two differ.

use std::collections::BTreeSet;

use firmld_isa::instruction::{Condition, Operand, Operation};
use foldhash::{HashMap, HashSet};

use super::{FIRST_STACK_PARAMETER, Fact, Flow, PARAMETERS, Value, Variable};
use crate::stack::code::Code;
use crate::stack::walk::Node;

/// Conditions, in Arm's numbering.
const EQUAL: u8 = 0;
const UNEQUAL: u8 = 1;

/// What a variable stands for, at one instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    /// The paths that meet there, in a register.
    Register(u8),
    /// The same, in a word of the frame.
    Slot(i64),
    /// One of the things that the instruction makes.
    Made(u32),
}

/// The registers and the frame.
#[derive(Clone)]
pub(super) struct Values {
    pub registers: [Value; 32],
    /// Sorted by offset.
    slots: Vec<(i64, Value)>,
}

impl Values {
    pub fn written(&self, offset: i64) -> Option<Value> {
        self.slots.binary_search_by_key(&offset, |slot| slot.0).ok().map(|index| self.slots[index].1)
    }

    /// What the routine last put in a word of the frame, or else what its caller did.
    pub fn slot(&self, offset: i64, word: i64) -> Value {
        let parameter = i64::from(FIRST_STACK_PARAMETER) + offset / word;
        let is_parameter = offset >= 0 && parameter < i64::from(PARAMETERS);
        self.written(offset).unwrap_or(if is_parameter {
            Value::Variable(parameter as Variable, 0)
        } else {
            Value::Nothing
        })
    }

    pub fn set_slot(&mut self, offset: i64, value: Value) {
        match self.slots.binary_search_by_key(&offset, |slot| slot.0) {
            Ok(index) => self.slots[index].1 = value,
            Err(index) => self.slots.insert(index, (offset, value)),
        }
    }
}

/// The work on one routine.
pub(super) struct Tracer<'a> {
    pub code: &'a Code<'a>,
    pub nodes: &'a [Node],
    /// The node at hand.
    pub at: usize,
    pub flow: Flow,
    /// Facts are noted only in the last pass, when the values have settled.
    pub is_recording: bool,
    /// Other code may write to the frame from this offset up.
    pub exposed: i64,
    /// The offsets of the words of the frame that the routine reads.
    read: HashSet<i64>,
    variables: HashMap<(usize, Purpose), Variable>,
    /// The values at each node where paths meet.
    joins: Vec<Option<Box<Values>>>,
    is_join: Vec<bool>,
    pending: BTreeSet<usize>,
}

/// The facts of the routine that starts at node `entry`.
pub fn trace(code: &Code, nodes: &[Node], entry: usize) -> Flow {
    // Which words other code may change is known only afterwards, and most routines read none of them.
    let mut exposed = i64::MAX;
    loop {
        let mut tracer = Tracer::new(code, nodes, entry, exposed);
        tracer.run();
        let lowest = tracer.flow.taken.first().copied().unwrap_or(i64::MAX);
        if !tracer.read.iter().any(|offset| (lowest..exposed).contains(offset)) {
            return tracer.finish();
        }
        exposed = lowest;
    }
}

impl<'a> Tracer<'a> {
    fn new(code: &'a Code<'a>, nodes: &'a [Node], entry: usize, exposed: i64) -> Self {
        let mut arrivals = vec![0u32; nodes.len()];
        nodes.iter().flat_map(|node| &node.successors).for_each(|&next| arrivals[next] += 1);
        arrivals[entry] += 2;
        let mut tracer = Self {
            code,
            nodes,
            at: entry,
            flow: Flow { variables: PARAMETERS, ..Flow::default() },
            is_recording: false,
            exposed,
            read: HashSet::default(),
            variables: HashMap::default(),
            joins: vec![None; nodes.len()],
            is_join: arrivals.iter().map(|&count| count > 1).collect(),
            pending: BTreeSet::new(),
        };
        let values = tracer.at_entry();
        tracer.merge(entry, &values);
        tracer.at = entry;
        tracer
    }

    fn at_entry(&mut self) -> Values {
        let registers = self.code.registers;
        let mut values = Values { registers: [Value::Nothing; 32], slots: Vec::new() };
        // A compiler may pass arguments to a local function in any register that a call may change.
        for register in (0..32).filter(|&bit| registers.caller_saved >> bit & 1 != 0 && bit != registers.link) {
            values.registers[usize::from(register)] = Value::Variable(register.into(), 0);
        }
        if let (Some(register), Some(address)) = (registers.global, self.code.global_pointer) {
            values.registers[usize::from(register)] = Value::Address(address);
        }
        if let Some(register) = registers.thread {
            // Every thread's variables are taken to be those from which they are all copied.
            let variable = self.variable_at(usize::MAX, Purpose::Register(register));
            self.note(
                self.code
                    .thread_data
                    .map_or(Fact::Unknown(variable), |start| Fact::Copy(variable, Value::Address(start))),
            );
            values.registers[usize::from(register)] = Value::Variable(variable, 0);
        }
        values
    }

    fn run(&mut self) {
        let entry = self.at;
        while let Some(join) = self.pending.pop_first() {
            self.follow(join);
        }
        self.is_recording = true;
        let values = self.at_entry();
        self.merge(entry, &values);
        (0..self.nodes.len()).for_each(|join| self.follow(join));
        // An address in the frame is taken if it is used for anything but to reach that very word.
        let is_access = |fact: &Fact| matches!(fact, Fact::Load(..) | Fact::Store(..));
        let (accesses, others) = std::mem::take(&mut self.flow.facts).into_iter().partition::<Vec<_>, _>(is_access);
        self.flow.facts = others;
        let stored =
            accesses.iter().filter_map(|fact| if let Fact::Store(_, value, _) = fact { Some(*value) } else { None });
        let used = self.flow.values().chain(stored);
        let taken: BTreeSet<_> =
            used.filter_map(|value| if let Value::Frame(offset) = value { Some(offset) } else { None }).collect();
        self.flow.taken = taken.into_iter().collect();
        self.flow.facts.extend(accesses);
    }

    fn finish(mut self) -> Flow {
        let word = self.code.word as i64;
        let last = self.code.arguments().end - 1;
        let saves_last = |fact: &Fact| matches!(*fact, Fact::Store(Value::Frame(offset), Value::Variable(from, 0), _) if offset == -word && from == last);
        // Where a loop's pointer starts is then of no more use than where it may get to.
        let steps = |fact: &Fact| match *fact {
            Fact::Index(to, Value::Variable(from, _), stride) if from == to => Some((to, stride)),
            _ => None,
        };
        let stepped: HashMap<_, _> = self.flow.facts.iter().filter_map(steps).collect();
        for fact in &mut self.flow.facts {
            if let Fact::Copy(to, from) = *fact
                && let Some(&stride) = stepped.get(&to)
            {
                *fact = Fact::Index(to, from, stride);
            }
        }
        let Some(&highest) = self.flow.taken.last() else {
            self.flow.facts.retain(|fact| !matches!(fact, Fact::Store(Value::Frame(_), _, _)));
            return self.flow;
        };
        self.flow.is_variadic = self.flow.facts.iter().any(saves_last);
        if self.flow.is_variadic || highest >= 0 {
            for (parameter, offset) in (FIRST_STACK_PARAMETER..PARAMETERS).zip((0..).step_by(word as usize)) {
                self.flow.facts.push(Fact::Store(Value::Frame(offset), Value::Variable(parameter, 0), word as u8));
            }
        }
        self.flow
    }

    /// Runs from a join to the next ones.
    fn follow(&mut self, join: usize) {
        let Some(values) = self.joins[join].as_deref().cloned() else { return };
        let mut open = vec![(join, values)];
        while let Some((mut at, mut values)) = open.pop() {
            loop {
                self.at = at;
                self.step(&mut values);
                let mut next = None;
                for &successor in &self.nodes[at].successors {
                    if let Some(refined) = self.with_null(&values, successor) {
                        if self.is_join[successor] {
                            self.merge(successor, &refined)
                        } else {
                            open.push((successor, refined))
                        }
                    } else if self.is_join[successor] {
                        self.merge(successor, &values);
                    } else if let Some(other) = next.replace(successor) {
                        open.push((other, values.clone()));
                    }
                }
                let Some(next) = next else { break };
                at = next;
            }
        }
    }

    /// The values on the side of a branch where a pointer is null. Code goes on to use that register as its zero.
    fn with_null(&self, values: &Values, successor: usize) -> Option<Values> {
        let node = &self.nodes[self.at];
        let Operation::Branch {
            condition: Condition(condition @ (EQUAL | UNEQUAL)),
            compared: Some(compared),
            distance,
        } = node.runs?.0.operation
        else {
            return None;
        };
        let [Operand::Reg(register), Operand::Imm(0)] = compared else { return None };
        let (tested, is_taken) = (
            values.registers[usize::from(register)],
            self.nodes[successor].address == node.address.wrapping_add_signed(distance.into()),
        );
        if !matches!(tested, Value::Variable(_, 0)) || is_taken != (condition == EQUAL) || node.successors.len() != 2 {
            return None;
        }
        let mut refined = values.clone();
        refined.registers.iter_mut().filter(|value| **value == tested).for_each(|value| *value = Value::Number(0));
        Some(refined)
    }

    fn merge(&mut self, join: usize, arriving: &Values) {
        let Some(mut known) = self.joins[join].take() else {
            self.joins[join] = Some(Box::new(arriving.clone()));
            self.pending.insert(join);
            return;
        };
        for register in (0..32u8).filter(|&register| register != self.code.registers.stack) {
            let index = usize::from(register);
            known.registers[index] =
                self.meet(join, Purpose::Register(register), known.registers[index], arriving.registers[index]);
        }
        if known.slots != arriving.slots {
            let word = self.code.word as i64;
            let mut offsets: Vec<_> = known.slots.iter().chain(&arriving.slots).map(|slot| slot.0).collect();
            offsets.sort();
            offsets.dedup();
            let meet = |offset| {
                (offset, self.meet(join, Purpose::Slot(offset), known.slot(offset, word), arriving.slot(offset, word)))
            };
            known.slots = offsets.into_iter().map(meet).collect();
        }
        self.joins[join] = Some(known);
    }

    /// What a place holds at a join, given what it held and what one more path brings.
    fn meet(&mut self, join: usize, purpose: Purpose, known: Value, arriving: Value) -> Value {
        if known == arriving {
            return known;
        }
        // A choice between numbers is a variable too, since it may be a choice between slots of a vtable.
        let are_numbers = matches!((known, arriving), (Value::Number(_), Value::Number(_)));
        let met = if known.may_point() || arriving.may_point() || are_numbers {
            let variable = self.variable_at(join, purpose);
            match arriving {
                // A pointer that a loop steps.
                Value::Variable(from, step) if from == variable => {
                    self.note(Fact::Index(variable, arriving, step.max(1) as u32))
                }
                _ => self.note(Fact::Copy(variable, arriving)),
            }
            if self.is_recording && matches!(arriving, Value::Variable(from, offset) if offset > 0 && from != variable)
            {
                self.flow.displaced.push(variable);
            }
            Value::Variable(variable, 0)
        } else {
            Value::Nothing
        };
        if met != known {
            self.pending.insert(join);
        }
        met
    }

    pub fn variable_at(&mut self, node: usize, purpose: Purpose) -> Variable {
        *self.variables.entry((node, purpose)).or_insert_with(|| {
            self.flow.variables += 1;
            self.flow.variables - 1
        })
    }

    /// A variable for one of the things that the instruction at hand makes.
    pub fn made(&mut self, which: u32) -> Variable {
        self.variable_at(self.at, Purpose::Made(which))
    }

    pub fn note(&mut self, fact: Fact) {
        let is_idle = match fact {
            Fact::Copy(_, value)
            | Fact::Join(_, value)
            | Fact::Index(_, value, _)
            | Fact::Store(_, value, _)
            | Fact::Escape(value) => !value.may_point(),
            _ => false,
        };
        match fact {
            _ if !self.is_recording => {}
            _ if !is_idle => self.flow.facts.push(fact),
            Fact::Copy(_, Value::Number(0)) => {}
            Fact::Copy(to, _) | Fact::Join(to, _) => self.flow.computed.push(to),
            _ => {}
        }
    }

    pub fn note_read(&mut self, offset: i64) {
        self.read.insert(offset);
    }
}
