//! Which of Rust's formatters each routine makes, and which routines use those of their callers.
//!
//! All of `core::fmt` runs through a few calls by pointer, so by sets of pointers alone any formatter can call any
//! other, and itself. But a formatter is *lent*: its address is put in the frame that starts the formatting, and is
//! gone when that frame is. A call can reach only the formatters that frames above it have made.
//!
//! Most formatters do not even use those. A derived `Debug` hands on the formatters of its own fields and no others.
//! The few that do, such as that of `Arguments`, *borrow*. They are found by following each call of a formatter
//! backwards, from the pointer to where it came from: a constant ends the search, and a parameter carries it on to the
//! callers. A formatter whose address goes anywhere that this cannot see is *kept*, and can be reached from everywhere.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::code::Code;
use super::flow::{Fact, Flow, Origin, PARAMETERS, Transfer, Value, Variable};
use super::pointers::Pointers;
use super::roles::Roles;
use super::routine::Routines;

/// How often one routine may lend the same borrowing formatter to one call, as with nested `format_args!`.
const MOST_COPIES: usize = 2;

/// What one routine makes.
#[derive(Default)]
pub struct Made {
    /// Formatters, in order. One that borrows may be there more than once.
    pub formatters: Vec<u64>,
    /// The vtables of writers.
    pub writers: BTreeSet<u64>,
}

pub struct Lending<'a> {
    code: &'a Code<'a>,
    routines: &'a Routines,
    roles: &'a Roles,
    pointers: &'a Pointers,
    pub made: HashMap<u64, Made>,
    pub kept: BTreeSet<u64>,
    /// The vtable of each method of a writer.
    pub writers: HashMap<u64, u64>,
    /// Whether the image has formatters and no `core::fmt::write`, so that it is not known where that was inlined.
    is_driver_inlined: bool,
    /// The routines that may have a `Formatter`.
    formatting: HashSet<u64>,
    /// For each routine that borrows, a mask of the parameters through which it does.
    borrowed: HashMap<u64, u64>,
}

impl<'a> Lending<'a> {
    pub fn new(code: &'a Code<'a>, routines: &'a Routines, roles: &'a Roles, pointers: &'a Pointers) -> Self {
        let (made, kept, writers, formatting, borrowed) = Default::default();
        let is_driver_inlined = roles.any(|role| role.formats) && !roles.any(|role| role.drives);
        let mut lending =
            Self { code, routines, roles, pointers, made, kept, writers, is_driver_inlined, formatting, borrowed };
        for (&table, methods) in &pointers.vtables {
            if methods.iter().any(|&method| roles.of(method).writes) {
                // The destructor comes first, and may be any type's.
                let has_destructor = code.read(table, code.word) != Some(0);
                methods[usize::from(has_destructor)..]
                    .iter()
                    .for_each(|&method| _ = lending.writers.entry(method).or_insert(table));
            }
        }
        lending.find_formatting();
        lending.find_makers();
        if roles.any(|role| role.formats) {
            lending.find_borrowers();
        }
        lending
    }

    pub fn borrows(&self, routine: u64) -> bool {
        self.borrowed.contains_key(&routine)
    }

    /// Whether a call through a pointer may go to a formatter.
    pub fn may_format(&self, routine: u64, call: &Transfer) -> bool {
        let (role, flow) = (self.roles.of(routine), &self.routines[&routine].flow);
        let is_second_word =
            || matches!(flow.source_of(call.pointer), Some(Value::Variable(_, at)) if at as u64 == self.code.word);
        let is_driver = || self.is_driver_inlined && is_second_word();
        (self.formatting.contains(&routine) || is_driver()) && !role.prints && !self.calls_writer(routine, call)
    }

    /// Whether a call goes through the vtable that a `Formatter` holds, or that `core::fmt::write` is given.
    pub fn calls_writer(&self, routine: u64, call: &Transfer) -> bool {
        let (role, flow, first) = (self.roles.of(routine), &self.routines[&routine].flow, self.code.arguments().start);
        let formatter = if role.formats { Some(first + 1) } else { (role.builds && !role.drives).then_some(first) };
        let is_formatter = |variable| Some(variable) == formatter;
        let is_writer = |origin| match origin {
            Origin::Parameter(_) => role.drives,
            Origin::Load(base, offset) => {
                let is_own = |origin| matches!(origin, Origin::Parameter(variable) if is_formatter(variable));
                offset as u64 <= self.code.word && flow.origins(base).into_iter().all(is_own)
            }
            Origin::Other => false,
        };
        let is_method =
            |origin| matches!(origin, Origin::Load(table, _) if flow.origins(table).into_iter().all(is_writer));
        matches!(call.pointer, Value::Variable(pointer, 0) if flow.origins(pointer).into_iter().all(is_method))
    }

    /// The formatters that a call passes on, if they are only the constants among its arguments.
    pub fn only_lent(&self, call: &Transfer, callee: u64) -> Option<Vec<u64>> {
        let mut lent = Vec::new();
        for value in self.borrowed_arguments(call, callee) {
            match value {
                Value::Address(address) => lent.extend(self.formatters_at(address)),
                Value::Frame(_) | Value::Variable(..) => return None,
                _ => {}
            }
        }
        lent.sort_unstable();
        (!lent.iter().any(|&formatter| self.borrows(formatter))).then_some(lent)
    }

    fn borrowed_arguments(&self, call: &Transfer, callee: u64) -> Vec<Value> {
        let mask = self.borrowed.get(&callee).copied().unwrap_or(0);
        call.arguments.iter().filter(|argument| mask >> argument.0 & 1 != 0).map(|argument| argument.1).collect()
    }

    /// The formatters that a constant is, or is the vtable of.
    fn formatters_at(&self, address: u64) -> Vec<u64> {
        let own = [address & !1];
        let is_code = address & 1 == u64::from(self.code.arch.abi().has_thumb_bit);
        let functions = self.pointers.vtables.get(&address).map_or(&own[..usize::from(is_code)], Vec::as_slice);
        functions.iter().copied().filter(|&function| self.roles.of(function).formats).collect()
    }

    fn find_formatting(&mut self) {
        let has_formatter = |entry: &u64| self.roles.of(*entry).formats || self.roles.of(*entry).drives;
        let mut open: Vec<_> = self.routines.keys().copied().filter(has_formatter).collect();
        while let Some(entry) = open.pop() {
            let Some(routine) = self.routines.get(&entry) else { continue };
            let is_other = self.roles.of(entry).panic_stage.is_some() || self.writers.contains_key(&entry);
            if !is_other && self.formatting.insert(entry) {
                open.extend(routine.calls.iter().filter_map(|call| call.target));
            }
        }
    }

    fn find_makers(&mut self) {
        self.kept.extend(self.pointers.in_data.iter().flat_map(|&value| self.formatters_at(value)).collect::<Vec<_>>());
        let mut givers = BTreeSet::new();
        for (&entry, routine) in self.routines {
            let mut made = Made::default();
            for value in routine.flow.values() {
                let Value::Address(address) = value else { continue };
                made.formatters.extend(self.formatters_at(address));
                let methods = self.pointers.vtables.get(&address).into_iter().flatten();
                made.writers.extend(methods.filter_map(|method| self.writers.get(method)));
            }
            if made.formatters.is_empty() && made.writers.is_empty() {
                continue;
            }
            let given_away = self.given_away(entry, &routine.flow);
            if !self.roles.of(entry).is_library {
                self.kept
                    .extend(given_away.iter().flat_map(|&address| self.formatters_at(address)).collect::<Vec<_>>());
            } else if !given_away.is_empty() {
                givers.insert(entry);
            }
            // What a routine stores twice may be nested. Its other uses are the same ones again.
            made.formatters.sort_unstable();
            made.formatters.dedup();
            for fact in &routine.flow.facts {
                if let Fact::Store(_, Value::Address(address), _) = *fact {
                    made.formatters.extend(self.formatters_at(address));
                }
            }
            self.made.insert(entry, made);
        }
        // Unoptimised code has the library's constructors make them.
        let mut open: Vec<_> = givers.into_iter().collect();
        let mut done = HashSet::default();
        while let Some(giver) = open.pop() {
            let (formatters, writers) = (self.made[&giver].formatters.clone(), self.made[&giver].writers.clone());
            for (&entry, routine) in self.routines {
                if routine.calls.iter().any(|call| call.target == Some(giver)) && done.insert((entry, giver)) {
                    let made = self.made.entry(entry).or_default();
                    made.formatters.extend(&formatters);
                    made.writers.extend(&writers);
                    open.extend(
                        Some(entry)
                            .filter(|&entry| self.roles.of(entry).is_library && !self.formatting.contains(&entry)),
                    );
                }
            }
        }
    }

    /// The formatters and vtables that may outlive a routine's frame.
    fn given_away(&self, entry: u64, flow: &Flow) -> BTreeSet<u64> {
        // A `dyn Debug` is an ordinary value, which code that is not formatting may put anywhere.
        let is_free = !self.formatting.contains(&entry) && !self.roles.of(entry).is_library;
        let (mut lost, mut unseen) = (Vec::new(), Vec::new());
        for fact in &flow.facts {
            match *fact {
                Fact::Store(Value::Frame(_), value, _) => unseen.push(value),
                Fact::Store(_, value, _) | Fact::Escape(value) => lost.push(value),
                Fact::Return(values) => lost.extend(values),
                _ => {}
            }
        }
        let calls =
            flow.transfers.iter().filter(|call| !call.target.is_some_and(|target| self.roles.of(target).is_library));
        unseen.extend(calls.flat_map(|call| &call.arguments).map(|argument| argument.1));
        let is_vtable = |address: &u64| self.pointers.vtables.contains_key(address);
        let mut away = constants_among(flow, lost);
        away.extend(constants_among(flow, unseen).into_iter().filter(|address| is_free && is_vtable(address)));
        away.retain(|address| is_vtable(address) || !self.formatters_at(*address).is_empty());
        away
    }

    fn find_borrowers(&mut self) {
        let mut callers = BTreeMap::<u64, BTreeSet<u64>>::new();
        for (&entry, routine) in self.routines {
            let made = self.made.get(&entry).into_iter().flat_map(|made| made.formatters.iter().copied());
            let callees = routine.flow.transfers.iter().flat_map(|call| self.callees(entry, call));
            callees.chain(made).for_each(|callee| _ = callers.entry(callee).or_default().insert(entry));
        }
        let mut open: BTreeSet<_> = self.routines.keys().copied().collect();
        while let Some(entry) = open.pop_first() {
            let Some(mask) = self.borrowing(entry) else { continue };
            if self.borrowed.insert(entry, mask) != Some(mask) {
                open.extend(callers.get(&entry).into_iter().flatten());
            }
        }
        for made in self.made.values_mut() {
            made.formatters.sort_unstable();
            let copies = |same: &[u64]| {
                if self.borrowed.contains_key(&same[0]) { (same.len() - 1).clamp(1, MOST_COPIES) } else { 1 }
            };
            made.formatters = made.formatters.chunk_by(u64::eq).flat_map(|same| vec![same[0]; copies(same)]).collect();
        }
    }

    /// What a call may reach, other than formatters and writers by pointer.
    fn callees(&self, entry: u64, call: &Transfer) -> Vec<u64> {
        let role = self.roles.of(entry);
        let targets = self
            .pointers
            .targets
            .get(&(entry, call.site))
            .filter(|_| call.target.is_none() && !role.builds && !role.prints);
        let targets = targets.into_iter().flat_map(|targets| &targets.functions).copied();
        let is_other = |target: &u64| !self.roles.of(*target).formats && !self.roles.of(*target).polls_task;
        call.target.into_iter().chain(targets.filter(is_other)).collect()
    }

    /// The parameters through which a routine borrows, if it does so at all.
    fn borrowing(&self, entry: u64) -> Option<u64> {
        let flow = &self.routines[&entry].flow;
        let made = self.made.get(&entry).map_or(&[][..], |made| &made.formatters);
        let (mut sought, mut mask) = (Vec::new(), None);
        let is_frame_sought = made.iter().any(|&formatter| self.borrows(formatter));
        for call in &flow.transfers {
            if call.target.is_none() && self.may_format(entry, call) {
                sought.push(call.pointer);
            }
            for callee in self.callees(entry, call) {
                // What a routine hands to the library in its frame is what it has just made.
                let is_own = !made.is_empty() && self.roles.of(callee).is_library;
                let arguments = self.borrowed_arguments(call, callee).into_iter();
                sought.extend(arguments.filter(|value| !(is_own && matches!(value, Value::Frame(_)))));
            }
        }
        if sought.is_empty() && !is_frame_sought {
            return None;
        }
        let mut sources = HashMap::<Variable, Vec<Value>>::default();
        let mut in_frame = Vec::new();
        for fact in &flow.facts {
            match *fact {
                Fact::Copy(to, from) | Fact::Join(to, from) | Fact::Index(to, from, _) | Fact::Load(to, from, _) => {
                    sources.entry(to).or_default().push(from)
                }
                Fact::Store(Value::Frame(offset), value, _)
                    if flow.taken.first().is_some_and(|&lowest| offset >= lowest) =>
                {
                    in_frame.push(value)
                }
                _ => {}
            }
        }
        // A callee may return what it was given, or copy it to the frame.
        for call in &flow.transfers {
            let given = || call.arguments.iter().map(|argument| argument.1);
            call.results.iter().for_each(|&result| sources.entry(result).or_default().extend(given()));
            let is_library = call.target.is_some_and(|target| self.roles.of(target).is_library);
            if !is_library && given().any(|value| matches!(value, Value::Frame(_))) {
                in_frame.extend(given());
            }
        }
        sought.extend(is_frame_sought.then_some(Value::Frame(0)));
        while let Some(value) = sought.pop() {
            match value {
                Value::Variable(parameter, _) if parameter < PARAMETERS => {
                    mask = Some(mask.unwrap_or(0) | 1 << parameter)
                }
                Value::Variable(variable, _) => sought.extend(sources.remove(&variable).into_iter().flatten()),
                Value::Frame(_) => sought.append(&mut in_frame),
                // Only a formatter that is kept can be in a variable.
                Value::Address(address)
                    if !self.kept.is_empty()
                        && self.code.section_at(address).is_some_and(|section| section.is_writable) =>
                {
                    mask = mask.or(Some(0));
                }
                _ => {}
            }
        }
        // A formatter's other parameter is the `Formatter`, which holds none.
        let is_through_self = |mask: &u64| *mask == 0 || mask >> self.code.arguments().start & 1 != 0;
        mask.filter(|mask| !self.roles.of(entry).formats || is_through_self(mask))
    }
}

/// The constants that some values may be.
fn constants_among(flow: &Flow, mut values: Vec<Value>) -> BTreeSet<u64> {
    let mut copies = HashMap::<Variable, Vec<Value>>::default();
    for fact in &flow.facts {
        if let Fact::Copy(to, from) | Fact::Join(to, from) = *fact {
            copies.entry(to).or_default().push(from);
        }
    }
    let mut constants = BTreeSet::new();
    while let Some(value) = values.pop() {
        match value {
            Value::Address(address) => _ = constants.insert(address),
            Value::Variable(variable, 0) => values.extend(copies.remove(&variable).into_iter().flatten()),
            _ => {}
        }
    }
    constants
}
