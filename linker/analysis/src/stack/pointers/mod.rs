//! Finds what each call through a pointer can reach.
//!
//! This is a points-to analysis by inclusion, after Andersen. Every variable of every routine, and every word of
//! memory, has a set of the pointers that it may hold. The facts of `flow` become rules between the sets: a copy
//! includes one set in another, a load includes the sets of all words that its address may point to, and so on. The
//! rules are applied until nothing changes. Neither the order of instructions nor the caller is told apart, but the
//! fields of a structure are, which keeps a driver's `read` from being taken for its `write`.
//!
//! Such an analysis can take cubic time, and on some programs, such as those with an async executor, nearly every
//! pointer ends up in nearly every set. So a set has a largest size, and the whole has a budget. What does not fit
//! *escapes*: it joins one pool, along with all that can be reached from it, and the set gets a single member that
//! stands for the whole pool. A load through that member gives it again, a store through it makes more escape, and a
//! call through it may reach any function in the pool. Precision is lost only where the sets were useless anyway, and
//! no target is. Even in the pool, a vtable's method is reached only by a load from its own slot.

mod memory;
mod solver;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use firmld_isa::Machine;
use foldhash::{HashMap, HashSet};

use self::memory::{Kind, Memory};
use self::solver::{ANY_SLOT, Event, Pointer, Rule, SetId, Solver, Width};
use super::code::Code;
use super::flow::{
    FIRST_STACK_PARAMETER, Fact, Flow, PARAMETERS, SAVED_REGISTERS, SAVED_RESULT, Transfer, Value, Variable,
};
use super::roles::{Memory as Service, Roles};
use super::routine::{Doubt, Routine, Routines};
use crate::report::Report;

/// A longer copy is not followed word by word.
const LONGEST_EXACT_COPY: u64 = 256;
/// The register through which a Cortex-M's vector table is moved.
const VTOR: u64 = 0xe000_ed08;

/// What the calls through pointers at one address can reach.
#[derive(Clone, Default)]
pub struct Targets {
    pub functions: BTreeSet<u64>,
    /// Whether the pointer was lost among those that escaped.
    pub is_escaped: bool,
    /// Whether it may come from outside the image.
    pub is_outside: bool,
    /// Whether it is read from a constant table that has no such entry, so that it is right to find no target.
    pub may_be_absent: bool,
}

/// The results.
#[derive(Default)]
pub struct Pointers {
    /// By routine and site.
    pub targets: HashMap<(u64, u64), Targets>,
    /// The methods of each vtable, by its address.
    pub vtables: BTreeMap<u64, Vec<u64>>,
    /// The addresses that constants and variables hold at first, other than in vtables.
    pub in_data: HashSet<u64>,
    /// For each function, the addresses of the words that may hold it, or point to a constant table that does.
    pub holders: HashMap<u64, BTreeSet<u64>>,
    /// For each function that polls a task, the variables that it is stored in.
    pub task_pools: HashMap<u64, Vec<u64>>,
    /// The functions in a vector table that is set up at run time.
    pub installed_handlers: BTreeSet<u64>,
}

/// What is known from elsewhere.
pub struct Given<'a> {
    /// The targets that the user has declared for the calls in a function.
    pub calls: &'a BTreeMap<u64, Vec<u64>>,
    /// Whether functions may be started by something other than a call, as an RTOS starts its threads.
    pub has_hidden_callers: bool,
    /// The addresses of the vector table.
    pub vectors: Range<u64>,
    pub reset: u64,
    /// The handlers that a supervisor call may lead to.
    pub supervisors: Vec<u64>,
}

/// A routine's sets and frame.
#[derive(Clone, Copy)]
struct Placed {
    variables: SetId,
    results: SetId,
    frame: u64,
    /// A mask of the parameters that it uses.
    used: u64,
}

struct Builder<'a> {
    code: &'a Code<'a>,
    routines: &'a Routines,
    roles: &'a Roles,
    solver: Solver<'a>,
    placed: HashMap<u64, Placed>,
    values: HashMap<(SetId, Value), SetId>,
    /// The calls through pointers, each with its routine and the set of the pointer.
    sites: Vec<(u64, &'a Transfer, SetId)>,
    called: HashSet<u64>,
    opened: HashSet<u64>,
    vector_tables: Vec<SetId>,
}

pub fn analyse(code: &Code, report: &Report, routines: &Routines, roles: &Roles, given: &Given) -> Pointers {
    let constants = routines.values().flat_map(|routine| routine.flow.values());
    let named: BTreeSet<_> =
        constants.filter_map(|value| if let Value::Address(address) = value { Some(address) } else { None }).collect();
    let solver = Solver::new(code, Memory::new(code, report, given, named));
    let (placed, values, sites, called, opened, vector_tables) = Default::default();
    let mut builder = Builder { code, routines, roles, solver, placed, values, sites, called, opened, vector_tables };
    routines.keys().for_each(|&entry| builder.place(entry));
    routines.keys().for_each(|&entry| builder.add_routine(entry, given));
    given.supervisors.iter().for_each(|&handler| builder.receive_saved_registers(handler));
    // Arm's code gets the thread pointer from a function, and that points to a copy.
    for section in code.sections.iter().filter(|section| section.name == ".tdata" && code.registers.thread.is_none()) {
        section.range.clone().for_each(|address| builder.solver.escape(Pointer::Named(address)));
    }
    builder.settle();
    let loads_stack_pointer = |routine: &Routine| routine.doubts.iter().any(|doubt| doubt.0 == Doubt::StackSwitch);
    if given.has_hidden_callers || routines.values().any(loads_stack_pointer) {
        builder.open_uncalled();
        builder.settle();
    }
    builder.results()
}

impl<'a> Builder<'a> {
    fn place(&mut self, entry: u64) {
        let flow = &self.routines[&entry].flow;
        let parameters = flow.values().filter_map(Value::variable).filter(|&variable| variable < PARAMETERS);
        let placed = Placed {
            variables: self.solver.add_sets(flow.variables),
            results: self.solver.add_sets(2),
            frame: self.solver.memory.add_frame(&flow.taken),
            used: parameters.fold(0, |mask, parameter| mask | 1 << parameter),
        };
        self.placed.insert(entry, placed);
    }

    /// The pointer that a value is, if it is a constant.
    fn pointer(&self, routine: Placed, value: Value) -> Option<Pointer> {
        match value {
            Value::Address(address) => Some(self.solver.constant(address)),
            Value::Frame(offset) => Some(Pointer::Named(routine.frame.wrapping_add_signed(offset))),
            _ => None,
        }
    }

    /// The set of what a value may be.
    fn set(&mut self, routine: Placed, value: Value) -> SetId {
        if let Value::Variable(variable, 0) | Value::Narrow(variable) = value {
            return routine.variables + variable;
        }
        let key = (if matches!(value, Value::Address(_)) { 0 } else { routine.variables }, value);
        if let Some(&set) = self.values.get(&key) {
            return set;
        }
        let set = self.solver.add_sets(1);
        self.values.insert(key, set);
        self.with_offset(routine, value, |offset| Rule::Offset(set, offset));
        set
    }

    /// Makes a rule hold for a value.
    fn add(&mut self, routine: Placed, value: Value, rule: Rule) {
        if let Some(pointer) = self.pointer(routine, value) {
            self.solver.apply(rule, pointer);
        } else if value.may_point() {
            let set = self.set(routine, value);
            self.solver.add_rule(set, rule);
        }
    }

    /// The same, for a rule that adds the value's offset itself.
    fn with_offset(&mut self, routine: Placed, value: Value, rule: impl Fn(i64) -> Rule) {
        match value {
            Value::Variable(variable, offset) => {
                self.solver.add_rule(routine.variables + variable, rule(offset.into()))
            }
            Value::Narrow(_) => {}
            _ => self.add(routine, value, rule(0)),
        }
    }

    fn add_routine(&mut self, entry: u64, given: &Given) {
        let (flow, routine) = (&self.routines[&entry].flow, self.placed[&entry]);
        let moves_text = self.roles.of(entry).moves_text;
        let set_of = |variable: Variable| routine.variables + variable;
        for &fact in &flow.facts {
            match fact {
                Fact::Load(.., size) | Fact::Store(.., size) if moves_text && u64::from(size) < self.code.word => {}
                Fact::Copy(to, from) => self.add(routine, from, Rule::Copy(set_of(to))),
                Fact::Join(to, from) => {
                    self.add(routine, from, Rule::Copy(set_of(to)));
                    self.add(routine, from, Rule::Join(set_of(to)));
                }
                // The index comes first, so that the pointer keeps the extent that it started in.
                Fact::Index(to, Value::Variable(from, offset), stride) if offset != 0 => {
                    let indexed = self.solver.add_sets(1);
                    self.solver.add_rule(set_of(from), Rule::Index(indexed, stride));
                    self.solver.add_rule(indexed, Rule::Offset(set_of(to), offset.into()));
                }
                Fact::Index(to, from, stride) => self.add(routine, from, Rule::Index(set_of(to), stride)),
                Fact::Load(to, address, size) => {
                    let width = match address.variable() {
                        _ if u64::from(size) < self.code.word => Width::Bytes,
                        Some(base) if flow.displaced.contains(&base) => Width::AnySlot,
                        _ => Width::Word,
                    };
                    if width != Width::Bytes && self.reads_outside(flow, to, address) {
                        self.solver.insert(set_of(to), Pointer::Outside);
                    }
                    self.with_offset(routine, address, |offset| Rule::Load(set_of(to), offset, width));
                }
                Fact::Store(address, value, size) => {
                    let width = if u64::from(size) < self.code.word { Width::Bytes } else { Width::Word };
                    let from = self.set(routine, value);
                    if address == Value::Address(VTOR) && self.code.arch.machine == Machine::Arm {
                        self.vector_tables.push(from);
                    }
                    self.with_offset(routine, address, |offset| Rule::Store(from, offset, width));
                }
                Fact::Escape(value) => self.add(routine, value, Rule::Escape),
                Fact::Unknown(to) => self.solver.insert(set_of(to), Pointer::Escaped),
                Fact::Return(values) => {
                    values
                        .into_iter()
                        .zip(routine.results..)
                        .for_each(|(value, to)| self.add(routine, value, Rule::Pass(to)));
                }
            }
        }
        for call in &flow.transfers {
            if let Some(target) = call.target {
                self.connect(entry, call, target);
            } else if let Some(targets) = given.calls.get(&entry) {
                targets.iter().for_each(|&target| self.connect(entry, call, target));
            } else {
                let set = self.set(routine, call.pointer);
                self.solver.add_rule(set, Rule::Call(self.sites.len() as u32));
                self.sites.push((entry, call, set));
            }
        }
    }

    /// Arm's core puts the arguments of a supervisor call on the stack, and RISC-V's leaves them where they are.
    fn receive_saved_registers(&mut self, handler: u64) {
        let Some(&routine) = self.placed.get(&handler) else { return };
        for (index, register) in self.code.arguments().enumerate() {
            let saved = self.solver.word(SAVED_REGISTERS + index as u64 * self.code.word);
            for parameter in [register, FIRST_STACK_PARAMETER + index as Variable] {
                self.solver.add_rule(saved, Rule::Copy(routine.variables + parameter));
            }
        }
        if self.code.arch.machine == Machine::RiscV {
            let result = self.solver.word(SAVED_RESULT);
            self.solver.add_rule(routine.results, Rule::Keep(result));
        }
    }

    /// Whether a routine names the place outside the image that it reads, or a table there whose entry it calls.
    fn reads_outside(&self, flow: &Flow, loaded: Variable, address: Value) -> bool {
        let is_outside = |value| matches!(value, Value::Address(at) if self.solver.kind_of(Pointer::Named(at)) == Some(Kind::Outside));
        let indexes = |fact: &Fact| matches!(*fact, Fact::Index(to, from, _) if address.variable() == Some(to) && is_outside(from));
        let is_called =
            || flow.transfers.iter().any(|call| call.target.is_none() && call.pointer == Value::Variable(loaded, 0));
        is_outside(address) || is_called() && flow.facts.iter().any(indexes)
    }

    fn settle(&mut self) {
        loop {
            self.solver.settle();
            if self.solver.events.is_empty() {
                return;
            }
            for event in std::mem::take(&mut self.solver.events) {
                match event {
                    Event::Call(site, pointer) => {
                        let (caller, call, _) = self.sites[site as usize];
                        match pointer {
                            Pointer::Function(target) | Pointer::Method(target) => self.connect(caller, call, target),
                            Pointer::Escaped | Pointer::Outside => self.call_unknown(caller, call),
                            _ => {}
                        }
                    }
                    Event::Escaped(function) => self.open(function),
                }
            }
        }
    }

    /// Passes a call's arguments to one of its targets, and the results back.
    fn connect(&mut self, entry: u64, call: &Transfer, target: u64) {
        self.called.insert(target);
        let caller = self.placed[&entry];
        let Some(&callee) = self.placed.get(&target).filter(|_| self.code.section_at(target).is_some()) else {
            return self.call_unknown(entry, call);
        };
        if let Some(service) = self.roles.of(target).memory {
            let length = call.argument(self.code.arguments().start + 2);
            let is_text = self.roles.of(entry).moves_text && !matches!(length, Value::Number(_));
            return self.serve(
                caller,
                call,
                if is_text && matches!(service, Service::Copy) { Service::Fill } else { service },
            );
        }
        for &(parameter, value) in call.arguments.iter().filter(|argument| callee.used >> argument.0 & 1 != 0) {
            self.add(caller, value, Rule::Pass(callee.variables + parameter));
        }
        // A structure that is passed by value may have been put on the stack by other code.
        let exposed = self.routines[&entry].flow.taken.first().copied().unwrap_or(i64::MAX);
        if exposed <= call.stack + 4 * self.code.word as i64 && !self.routines[&target].flow.is_variadic {
            let words = (FIRST_STACK_PARAMETER..PARAMETERS).zip((call.stack..0).step_by(self.code.word as usize));
            for (parameter, offset) in
                words.filter(|&(parameter, offset)| callee.used >> parameter & 1 != 0 && offset >= exposed)
            {
                self.add(caller, Value::Frame(offset), Rule::Load(callee.variables + parameter, 0, Width::Word));
            }
        }
        for (result, from) in call.results.into_iter().zip(callee.results..) {
            self.solver.add_rule(from, Rule::Copy(caller.variables + result));
        }
    }

    /// Every caller of `memcpy` or `malloc` would be mixed with every other, so these are taken at their word.
    fn serve(&mut self, caller: Placed, call: &Transfer, service: Service) {
        let argument = |position: u32| call.argument(self.code.arguments().start + position);
        let (first, second, third) = (argument(0), argument(1), argument(2));
        let result = caller.variables + call.results[0];
        match service {
            Service::Copy => self.copy(caller, first, second, third),
            Service::Fill | Service::Leave => {}
            Service::Allocate => {
                let address = self.solver.memory.add_allocation();
                self.solver.insert(result, Pointer::Named(address));
            }
            Service::Resize(position) => {
                let (old, address) = (argument(position.into()), self.solver.memory.add_allocation());
                self.solver.insert(result, Pointer::Named(address));
                self.add(caller, old, Rule::Copy(result));
            }
        }
        if matches!(service, Service::Copy | Service::Fill) {
            self.add(caller, first, Rule::Copy(result));
        }
    }

    fn copy(&mut self, caller: Placed, to: Value, from: Value, length: Value) {
        let word = self.code.word;
        if let Value::Number(length @ ..=LONGEST_EXACT_COPY) = length {
            for at in (0..length as i64).step_by(word as usize) {
                let carried = self.solver.add_sets(1);
                let width = if length % word == 0 { Width::Word } else { Width::Bytes };
                self.with_offset(caller, from, |offset| Rule::Load(carried, offset + at, width));
                self.with_offset(caller, to, |offset| Rule::Store(carried, offset + at, width));
            }
            return;
        }
        let sets = self.solver.add_sets(3);
        let (source, destination, carried) = (sets, sets + 1, sets + 2);
        let width = if matches!(length, Value::Number(_) | Value::Address(_)) { Width::Word } else { Width::Bytes };
        self.add(caller, from, Rule::Index(source, 1));
        self.add(caller, to, Rule::Index(destination, 1));
        self.solver.add_rule(source, Rule::Load(carried, 0, width));
        self.solver.add_rule(destination, Rule::Store(carried, 0, width));
    }

    fn call_unknown(&mut self, entry: u64, call: &Transfer) {
        let (caller, registers) = (self.placed[&entry], self.code.arguments());
        for &(parameter, value) in &call.arguments {
            if registers.contains(&parameter) || parameter >= FIRST_STACK_PARAMETER {
                self.add(caller, value, Rule::Escape);
            }
        }
        call.results.into_iter().for_each(|result| self.solver.insert(caller.variables + result, Pointer::Escaped));
    }

    /// Lets a function be called with anything that has escaped.
    fn open(&mut self, function: u64) {
        let Some(&routine) = self.placed.get(&function).filter(|_| self.opened.insert(function)) else { return };
        for parameter in self.code.arguments().chain(FIRST_STACK_PARAMETER..PARAMETERS) {
            if routine.used >> parameter & 1 != 0 {
                self.solver.insert(routine.variables + parameter, Pointer::Escaped);
            }
        }
        (routine.results..routine.results + 2).for_each(|result| self.solver.add_rule(result, Rule::Escape));
    }

    /// A function that is handed over and never called is a thread, and its argument is handed over beside it.
    fn open_uncalled(&mut self) {
        let uncalled = |builder: &Self, value| {
            builder.solver.memory.function(value).filter(|found| !builder.called.contains(found))
        };
        for (&entry, routine) in self.routines {
            for call in &routine.flow.transfers {
                for &(_, value) in &call.arguments {
                    let Value::Address(value) = value else { continue };
                    let Some(function) = uncalled(self, value) else { continue };
                    self.open(function);
                    call.arguments.iter().for_each(|other| self.add_unless_function(entry, other.1));
                }
            }
        }
        let blocks = self.solver.memory.blocks.iter().filter(|block| block.kind != Kind::Vtable);
        let tables: Vec<_> = blocks.map(|block| block.pointers.clone()).collect();
        for pointers in tables {
            let threads: Vec<_> = pointers.iter().filter_map(|pointer| uncalled(self, pointer.1)).collect();
            if !threads.is_empty() {
                threads.into_iter().for_each(|thread| self.open(thread));
                let data = pointers.iter().filter(|pointer| self.solver.memory.function(pointer.1).is_none());
                data.map(|pointer| pointer.1)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|value| self.solver.escape(Pointer::Named(value)));
            }
        }
    }

    fn add_unless_function(&mut self, entry: u64, value: Value) {
        let routine = self.placed[&entry];
        if !matches!(self.pointer(routine, value), Some(Pointer::Function(_))) {
            self.add(routine, value, Rule::Escape);
        }
    }

    /// The functions among some pointers.
    fn targets(&self, set: SetId) -> Targets {
        let (mut targets, mut nameless) = (Targets::default(), Vec::new());
        for &pointer in self.solver.members(set) {
            match pointer {
                Pointer::Function(function) | Pointer::Method(function) => _ = targets.functions.insert(function),
                Pointer::Escaped => {
                    targets.is_escaped = true;
                    targets.functions.extend(&self.solver.escaped_functions);
                }
                Pointer::Slot(slot) => {
                    let methods =
                        self.solver.escaped_methods.iter().filter(|method| slot == ANY_SLOT || method.0 == slot);
                    targets.functions.extend(methods.map(|method| method.1));
                }
                Pointer::Outside => targets.is_outside = true,
                Pointer::Absent => targets.may_be_absent = true,
                Pointer::Named(address) if self.code.is_external(address) => _ = targets.functions.insert(address & !1),
                Pointer::Named(address)
                    if self.solver.memory.block(self.solver.memory.block_at(address)).kind == Kind::Outside =>
                {
                    nameless.push(address);
                }
                _ => {}
            }
        }
        // Among pointers to data, an address outside the image is one more of those, or a number.
        let is_data = |&pointer: &Pointer| self.solver.kind_of(pointer).is_some_and(|kind| kind != Kind::Outside);
        let is_clean = !targets.is_escaped && !self.solver.members(set).iter().any(is_data);
        targets.is_outside |=
            is_clean && nameless.iter().any(|address| address & 1 == u64::from(self.code.arch.abi().has_thumb_bit));
        targets
    }

    fn results(mut self) -> Pointers {
        let mut pointers = Pointers::default();
        let tables = self.vector_tables.iter().flat_map(|&set| self.solver.members(set));
        for block in tables.filter_map(|&pointer| self.solver.block_of(pointer)).collect::<Vec<_>>() {
            if self.solver.memory.block(block).kind == Kind::Writable {
                let all = self.solver.extent(block, false);
                self.settle();
                pointers.installed_handlers.extend(self.targets(all).functions);
            }
        }
        for &(entry, call, set) in &self.sites {
            let (found, known) = (self.targets(set), pointers.targets.entry((entry, call.site)).or_default());
            known.functions.extend(found.functions);
            known.is_escaped |= found.is_escaped;
            known.is_outside |= found.is_outside;
            known.may_be_absent |= found.may_be_absent;
        }
        // Its routine is the only one to name it, and stores it straight into the task.
        for (&entry, routine) in self.routines {
            for fact in &routine.flow.facts {
                let Fact::Store(address, Value::Address(value), _) = *fact else { continue };
                let Some(poll) = self.solver.memory.function(value).filter(|&poll| self.roles.of(poll).polls_task)
                else {
                    continue;
                };
                let members = address
                    .variable()
                    .map_or(&[][..], |base| self.solver.members(self.placed[&entry].variables + base));
                let pointers_to_task = members.iter().copied().chain(self.pointer(self.placed[&entry], address));
                let blocks = pointers_to_task.filter_map(|pointer| self.solver.block_of(pointer));
                pointers
                    .task_pools
                    .entry(poll)
                    .or_default()
                    .extend(blocks.map(|block| self.solver.memory.block(block).range.start));
            }
        }
        let memory = &self.solver.memory;
        let functions_in = |block| memory.block(block).pointers.iter().filter_map(|pointer| memory.function(pointer.1));
        let mut hold = |at: u64, pointer| match (pointer, self.solver.block_of(pointer)) {
            (Pointer::Function(function), _) => _ = pointers.holders.entry(function).or_default().insert(at),
            (_, Some(table)) if memory.block(table).kind != Kind::Writable => {
                functions_in(table).for_each(|function| _ = pointers.holders.entry(function).or_default().insert(at));
            }
            _ => {}
        };
        for (&at, &set) in &self.solver.words {
            // A word that seems to hold anything at all is no evidence.
            let members = self.solver.members(set);
            if !members
                .iter()
                .any(|&pointer| pointer == Pointer::Escaped || self.solver.kind_of(pointer) == Some(Kind::Writable))
            {
                members.iter().for_each(|&pointer| hold(at, pointer));
            }
        }
        for (block, id) in memory.blocks.iter().zip(0..) {
            if block.kind == Kind::Vtable {
                pointers.vtables.insert(block.range.start, functions_in(id).collect());
            } else {
                pointers.in_data.extend(block.pointers.iter().map(|pointer| pointer.1));
                block.pointers.iter().for_each(|&(at, value)| hold(at, self.solver.constant(value)));
            }
        }
        pointers
    }
}
