//! The call graph, in which a routine has a node for each context that changes what it can call.
//!
//! Sets of pointers say what a call can reach at some time. What it can reach with certain frames above it is often
//! far less, and that is what decides whether there is a cycle. So a context records the few things about those
//! frames that matter: the formatters that they have lent, the writers that they are in, and whether a task is being
//! polled or a panic handled. A routine that none of this matters to has one node.

use std::collections::{BTreeMap, BTreeSet};

use firmld_boards::conventions::FIXED_TABLE_SUFFIXES;
use foldhash::{HashMap, HashSet};

use super::Assumed;
use super::code::{Code, Datum};
use super::flow::{Fact, Transfer, Value};
use super::lending::Lending;
use super::pointers::{Pointers, Targets};
use super::roles::Roles;
use super::routine::{Call, Doubt, Routines};

/// With more nodes than this, new ones have no context, and may call all that the sets of pointers allow.
const MOST_NODES: usize = 40_000;
/// Only recursion lends the same formatter, or the same writer, more often than this.
const MOST_LOANS: usize = 4;
const MOST_WRITERS: usize = 12;

/// An index into the nodes.
pub type NodeId = usize;

/// What the frames above a routine mean for its calls.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Context {
    /// The formatters that are lent and not in use, in order.
    formatters: Vec<u64>,
    /// The vtables of the writers that have been made, and of those that are in use, in order.
    writers_made: Vec<u64>,
    writers_open: Vec<u64>,
    is_formatting: bool,
    is_in_task: bool,
    is_panicking: bool,
    /// Nothing is known, since there were too many contexts.
    is_unknown: bool,
}

/// How a call finds its target.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Direct,
    /// Through a pointer that may be the same each time round a cycle.
    Pointer,
    /// Through one that the context has accounted for.
    Lent,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: NodeId,
    pub site: u64,
    /// The caller's bytes on the stack.
    pub depth: u64,
    pub way: Way,
    /// Whether the call can have no other target, or else takes each in turn.
    pub is_certain: bool,
    pub is_tail: bool,
}

pub struct Node {
    pub entry: u64,
    pub frame: u64,
    pub edges: Vec<Edge>,
    /// Those that its routine does not have by itself.
    pub doubts: Vec<(Doubt, u64)>,
    context: Context,
}

/// All that is known of the image's routines.
pub struct Program<'a> {
    pub code: &'a Code<'a>,
    pub routines: &'a Routines,
    pub roles: &'a Roles,
    pub pointers: &'a Pointers,
    /// The targets that the user has declared for the calls in a function.
    pub declared_calls: &'a BTreeMap<u64, Vec<u64>>,
}

/// What a call through a pointer can reach in some context.
#[derive(Default)]
struct Site {
    others: Vec<u64>,
    formatters: Vec<u64>,
    writers: Vec<u64>,
    tasks: Vec<u64>,
    is_certain: bool,
    is_doubtful: bool,
    /// Whether the targets rest on the points-to analysis, and not on a declaration or a constant table.
    is_inferred: bool,
}

pub struct Graph<'a> {
    program: &'a Program<'a>,
    lending: Lending<'a>,
    sites: HashMap<(u64, u64), Site>,
    /// The routines from which a call through a pointer or a panic can be reached.
    sensitive: HashSet<u64>,
    pub nodes: Vec<Node>,
    ids: HashMap<(u64, Context), NodeId>,
    /// What has been taken for granted, each with the functions that it is about.
    pub assumed: BTreeMap<Assumed, BTreeSet<u64>>,
}

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let lending = Lending::new(program.code, program.routines, program.roles, program.pointers);
        let (sites, sensitive, nodes, ids, assumed) = Default::default();
        let mut graph = Self { program, lending, sites, sensitive, nodes, ids, assumed };
        graph.sort_targets();
        graph.find_sensitive();
        graph
    }

    /// The node of a function that nothing calls. All that it reaches is added too.
    pub fn add_root(&mut self, entry: u64) -> NodeId {
        let mut next = self.nodes.len();
        let root = self.node(entry, Context::default());
        while next < self.nodes.len() {
            self.expand(next);
            next += 1;
        }
        root
    }

    /// The nodes that can be reached from one by the edges that pass a test, the nearest first.
    pub fn reach(&self, root: NodeId, follows: impl Fn(&Edge) -> bool) -> Vec<NodeId> {
        let (mut reached, mut seen, mut next) = (vec![root], HashSet::from_iter([root]), 0);
        while let Some(&node) = reached.get(next) {
            let edges = self.nodes[node].edges.iter().filter(|edge| follows(edge));
            reached.extend(edges.map(|edge| edge.to).filter(|&to| seen.insert(to)));
            next += 1;
        }
        reached
    }

    fn indirect_calls(&self) -> impl Iterator<Item = (u64, &'a Transfer)> + use<'a> {
        let routines = self.program.routines.iter();
        let calls = routines.flat_map(|(&entry, routine)| routine.flow.transfers.iter().map(move |call| (entry, call)));
        calls.filter(|call| call.1.target.is_none())
    }

    /// An executor loads the function from the task, and passes it that task.
    fn may_poll(&self, entry: u64, call: &Transfer) -> bool {
        let task = call.argument(self.program.code.arguments().start);
        let source = self.program.routines[&entry].flow.source_of(call.pointer);
        let is_own_field =
            matches!((source, task), (Some(Value::Variable(base, _)), Value::Variable(task, _)) if base == task);
        self.program.roles.of(entry).is_executor || is_own_field
    }

    /// Whether a call's pointer can only be a constant, or an entry of a table that the routine names and nothing changes.
    fn is_from_fixed_table(&self, entry: u64, call: &Transfer) -> bool {
        let (code, flow) = (self.program.code, &self.program.routines[&entry].flow);
        let is_bound =
            |label: &Datum| FIXED_TABLE_SUFFIXES.iter().any(|suffix| label.name.ends_with(suffix.as_bytes()));
        let is_fixed = |address| {
            code.is_constant(address) || code.labels.iter().any(|label| label.range.start == address && is_bound(label))
        };
        // Each value comes with whether it is the address of the pointer, and not the pointer.
        let (mut open, mut seen) = (vec![(call.pointer, false)], HashSet::default());
        while let Some((value, is_address)) = open.pop() {
            match value {
                Value::Address(address) if !is_address || is_fixed(address) => {}
                Value::Variable(variable, _) if !seen.insert((variable, is_address)) => {}
                Value::Variable(variable, _) if !flow.computed.contains(&variable) => {
                    let known = open.len();
                    for fact in &flow.facts {
                        match *fact {
                            Fact::Index(to, ..) if to == variable && !is_address => return false,
                            Fact::Copy(to, from) | Fact::Join(to, from) | Fact::Index(to, from, _)
                                if to == variable =>
                            {
                                open.push((from, is_address))
                            }
                            Fact::Load(to, ..) if to == variable && is_address => return false,
                            Fact::Load(to, from, _) if to == variable => open.push((from, true)),
                            _ => {}
                        }
                    }
                    if open.len() == known {
                        return false;
                    }
                }
                _ => return false,
            }
        }
        true
    }

    fn sort_targets(&mut self) {
        let Program { roles, pointers, routines, declared_calls, .. } = *self.program;
        let none = Targets::default();
        let targets_of = |entry, call: &Transfer| pointers.targets.get(&(entry, call.site)).unwrap_or(&none);
        let has_task =
            |entry, call| targets_of(entry, call).functions.iter().any(|&target| roles.of(target).polls_task);
        let pollers: Vec<_> = self
            .indirect_calls()
            .filter(|&(entry, call)| self.may_poll(entry, call) && has_task(entry, call))
            .collect();
        // LTO may inline the only writer into the library, with its own calls through pointers.
        let writers: BTreeSet<_> = self.lending.writers.values().collect();
        let has_sites = |entry: &u64| routines[entry].calls.iter().any(|call| call.target.is_none());
        let is_library_pure = writers.len() != 1 || !self.lending.writers.keys().any(has_sites);
        for (entry, call) in self.indirect_calls() {
            let (targets, role) = (targets_of(entry, call), roles.of(entry));
            let is_inferred = !self.is_from_fixed_table(entry, call);
            let mut site = Site { is_doubtful: targets.is_outside, is_inferred, ..Site::default() };
            let may_format = self.lending.may_format(entry, call);
            let is_formatting = is_library_pure && (role.builds || role.prints)
                || role.formats && self.lending.calls_writer(entry, call);
            let may_poll = pollers.iter().any(|poller| poller.0 == entry && poller.1.site == call.site);
            for &target in &targets.functions {
                let role = roles.of(target);
                match () {
                    _ if role.formats => site.formatters.extend(may_format.then_some(target)),
                    // The library does not call `write_fmt` through a pointer.
                    _ if self.lending.writers.contains_key(&target) => {
                        site.writers.extend((!is_formatting || !role.hands_on).then_some(target));
                    }
                    _ if role.polls_task && !pollers.is_empty() => site.tasks.extend(may_poll.then_some(target)),
                    _ => site.others.extend((!is_formatting).then_some(target)),
                }
            }
            let count = site.others.len() + site.formatters.len() + site.writers.len() + site.tasks.len();
            if count == 0 && !targets.is_escaped && !is_formatting {
                // The names have misled, as when a function was merged with an equal one.
                site.others.extend(&targets.functions);
            }
            site.is_certain = targets.functions.len() == 1 && !targets.is_escaped;
            site.is_doubtful |= count == 0 && site.others.is_empty() && !targets.may_be_absent && !is_formatting;
            if let Some(declared) = declared_calls.get(&entry) {
                site = Site { others: declared.clone(), is_certain: declared.len() == 1, ..Site::default() };
            }
            self.sites.insert((entry, call.site), site);
        }
    }

    fn find_sensitive(&mut self) {
        let mut callers = HashMap::<u64, Vec<u64>>::default();
        let mut open = Vec::new();
        for (&entry, routine) in self.program.routines {
            routine
                .calls
                .iter()
                .filter_map(|call| call.target)
                .for_each(|callee| callers.entry(callee).or_default().push(entry));
            if self.program.roles.of(entry).panic_stage.is_some()
                || routine.calls.iter().any(|call| call.target.is_none())
            {
                open.push(entry);
            }
        }
        while let Some(entry) = open.pop() {
            if self.sensitive.insert(entry) {
                open.extend(callers.remove(&entry).unwrap_or_default());
            }
        }
    }

    fn node(&mut self, entry: u64, mut context: Context) -> NodeId {
        if !self.sensitive.contains(&entry) {
            context = Context::default();
        } else if context.is_unknown || self.nodes.len() > MOST_NODES {
            context = Context {
                is_unknown: true,
                is_panicking: context.is_panicking,
                is_in_task: context.is_in_task,
                ..Context::default()
            };
        }
        *self.ids.entry((entry, context)).or_insert_with_key(|(_, context)| {
            let routine = self.program.routines.get(&entry);
            let doubts = routine.is_none().then_some((Doubt::UnknownFrame, entry)).into_iter().collect();
            let frame = routine.map_or(0, |routine| routine.frame);
            self.nodes.push(Node { entry, frame, edges: Vec::new(), doubts, context: context.clone() });
            self.nodes.len() - 1
        })
    }

    fn assume(&mut self, kind: Assumed, function: Option<u64>) {
        self.assumed.entry(kind).or_default().extend(function);
    }

    fn expand(&mut self, id: NodeId) {
        let (entry, mut context) = (self.nodes[id].entry, self.nodes[id].context.clone());
        let Some(routine) = self.program.routines.get(&entry) else { return };
        if let Some(made) = self.lending.made.get(&entry) {
            add_sorted(&mut context.formatters, made.formatters.iter().copied(), |&formatter| {
                if self.lending.borrows(formatter) { MOST_LOANS } else { 1 }
            });
            // It matters only for a writer that may call another.
            let passes_on =
                |table: &u64| self.program.pointers.vtables[table].iter().any(|method| self.calls_writers(*method));
            add_sorted(&mut context.writers_made, made.writers.iter().copied().filter(passes_on), |_| MOST_WRITERS);
        }
        for call in &routine.calls {
            let transfer =
                routine.flow.transfers.iter().find(|found| found.site == call.site && found.target == call.target);
            match call.target {
                Some(target) => self.call(id, call, transfer, target, &context, (Way::Direct, true)),
                None => self.call_indirectly(id, call, transfer, &context),
            }
        }
    }

    /// Whether a writer's own code calls through a pointer that may be a writer's.
    fn calls_writers(&self, method: u64) -> bool {
        let calls = self.program.routines.get(&method).into_iter().flat_map(|routine| &routine.calls);
        calls.filter_map(|call| self.sites.get(&(method, call.site))).any(|site| !site.writers.is_empty())
    }

    fn call_indirectly(&mut self, id: NodeId, call: &Call, transfer: Option<&Transfer>, context: &Context) {
        let entry = self.nodes[id].entry;
        let Some(site) = self.sites.remove(&(entry, call.site)) else {
            return self.nodes[id].doubts.push((Doubt::IndirectCall, call.site));
        };
        if site.is_doubtful && !call.may_be_switch {
            self.nodes[id].doubts.push((Doubt::IndirectCall, call.site));
        } else if site.is_inferred {
            self.assume(Assumed::PointerFlow, Some(entry));
        }
        for &target in &site.others {
            self.call(id, call, transfer, target, context, (Way::Pointer, site.is_certain));
        }
        for &task in site.tasks.iter().filter(|_| !context.is_in_task) {
            self.assume(Assumed::Executor, Some(task));
            let inner = Context { is_in_task: true, is_panicking: context.is_panicking, ..Context::default() };
            self.add_edge(id, call, task, inner, (Way::Lent, true));
        }
        let lent = (if context.is_unknown { Way::Pointer } else { Way::Lent }, false);
        for &formatter in &site.formatters {
            self.assume(Assumed::Formatting, None);
            let mut inner = Context { is_formatting: true, ..context.clone() };
            if !context.is_formatting {
                let kept = self.lending.kept.iter().copied().filter(|kept| !context.formatters.contains(kept));
                add_sorted(&mut inner.formatters, kept, |_| MOST_LOANS);
            }
            match inner.formatters.binary_search(&formatter) {
                Ok(index) if self.lending.borrows(formatter) => _ = inner.formatters.remove(index),
                Ok(_) => inner.formatters.clear(),
                Err(_) if context.is_unknown => {}
                Err(_) => continue,
            }
            self.add_edge(id, call, formatter, inner, lent);
        }
        for &method in &site.writers {
            self.assume(Assumed::Formatting, None);
            let table = self.lending.writers[&method];
            let count = |tables: &[u64]| tables.iter().filter(|&&other| other == table).count();
            // The user's writers may be anywhere, even in a static, but each of the library's lives in one frame.
            let is_indenter =
                self.program.pointers.vtables[&table].iter().any(|&method| self.program.roles.of(method).indents);
            if context.is_unknown
                || count(&context.writers_open) < count(&context.writers_made).max(usize::from(!is_indenter))
            {
                let mut inner = context.clone();
                if self.program.roles.of(method).hands_on {
                    // It makes a `dyn Write` of the writer that it is called on, which is no new one.
                    let own = inner.writers_made.iter().position(|&made| made == table);
                    own.into_iter().for_each(|index| _ = inner.writers_made.remove(index));
                    self.call(id, call, transfer, method, &inner, (Way::Pointer, false));
                    continue;
                }
                inner.formatters.clear();
                add_sorted(&mut inner.writers_open, [table].into_iter(), |_| MOST_WRITERS);
                self.add_edge(id, call, method, inner, lent);
            }
        }
        self.sites.insert((entry, call.site), site);
    }

    /// Adds a call of a function that is no formatter, writer or task, or that is called directly.
    fn call(
        &mut self,
        id: NodeId,
        call: &Call,
        transfer: Option<&Transfer>,
        target: u64,
        context: &Context,
        how: (Way, bool),
    ) {
        let roles = self.program.roles;
        let mut inner = context.clone();
        if !self.lending.borrows(target) {
            inner.formatters.clear();
        } else if let Some(lent) = transfer.and_then(|transfer| self.lending.only_lent(transfer, target)) {
            inner.formatters = lent;
        }
        let (own, stage) = (roles.of(self.nodes[id].entry).panic_stage, roles.of(target).panic_stage);
        if stage.is_some() && own.is_none_or(|own| Some(own) >= stage) {
            if context.is_panicking {
                return self.assume(Assumed::Panic, None);
            }
            inner = Context {
                formatters: inner.formatters,
                is_unknown: context.is_unknown,
                is_in_task: true,
                is_panicking: true,
                ..Context::default()
            };
        }
        self.add_edge(id, call, target, inner, how);
    }

    fn add_edge(&mut self, from: NodeId, call: &Call, target: u64, context: Context, (way, is_certain): (Way, bool)) {
        let to = self.node(target, context);
        self.nodes[from].edges.push(Edge {
            to,
            site: call.site,
            depth: call.depth,
            way,
            is_certain,
            is_tail: call.is_tail,
        });
    }
}

/// Adds to a sorted list, in which each item may be only so many times.
fn add_sorted(list: &mut Vec<u64>, items: impl Iterator<Item = u64>, most: impl Fn(&u64) -> usize) {
    for item in items {
        let (first, end) = (list.partition_point(|&other| other < item), list.partition_point(|&other| other <= item));
        if end - first < most(&item) {
            list.insert(end, item);
        }
    }
}
