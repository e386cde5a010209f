//! Turns the graph into figures: each root's depth, path and doubts, and the assumptions behind them.

use std::collections::{BTreeMap, BTreeSet};

use firmld_boards::conventions::{LibraryRecursion, TASK_POOL_SUFFIX};

use super::declared::Source;
use super::graph::{Edge, Graph, NodeId, Program, Way};
use super::routine::Doubt;
use super::search::{Depths, Rules};
use super::{Assumed, Assumption, Place, Root, Step};
use crate::names::{demangle, unnumbered};

/// A path that goes round cycles is cut after so many steps.
const LONGEST_PATH: usize = 500;

/// The depths of all nodes, under three sets of rules.
pub struct Measure<'a> {
    program: &'a Program<'a>,
    graph: &'a Graph<'a>,
    /// How often the user says that a function can be on the stack.
    declared: &'a BTreeMap<u64, u64>,
    worst: Depths<'a>,
    certain: Depths<'a>,
    without_panics: Depths<'a>,
}

impl<'a> Measure<'a> {
    pub fn new(program: &'a Program<'a>, graph: &'a Graph<'a>, declared: &'a BTreeMap<u64, u64>) -> Self {
        let target = |edge: &Edge| graph.nodes[edge.to].entry;
        // A function that calls itself through data needs a pointer to itself for each time.
        let holders = |entry| program.pointers.holders.get(&entry).map_or(1, |words| words.len() as u64);
        let limit = move |edge: &Edge| {
            let stated = declared.get(&target(edge)).copied();
            let stated = stated.or_else(|| library_recursion(program, target(edge)).map(|known| known.times));
            stated.or_else(|| (edge.way == Way::Pointer).then(|| holders(target(edge))))
        };
        let is_calm = move |edge: &Edge| program.roles.of(target(edge)).panic_stage.is_none();
        let depths = |rules| Depths::new(&graph.nodes, rules);
        Self {
            program,
            graph,
            declared,
            worst: depths(Rules { follows: Box::new(|_| true), limit: Box::new(limit) }),
            certain: depths(Rules { follows: Box::new(|edge| edge.is_certain), limit: Box::new(|_| None) }),
            without_panics: depths(Rules { follows: Box::new(is_calm), limit: Box::new(limit) }),
        }
    }

    pub fn depth(&self, node: NodeId) -> u64 {
        self.worst.depth(node, self.is_counted(node))
    }

    fn is_counted(&self, node: NodeId) -> bool {
        self.declared.contains_key(&self.graph.nodes[node].entry)
    }

    /// `start_up` has the nodes that run before anything is on the stack.
    pub fn root(&self, node: NodeId, vectors: Vec<String>, exception_frame: u64, start_up: &[NodeId]) -> Root {
        let (Program { code, routines, .. }, depth) = (self.program, self.depth(node));
        let step = |(node, bytes): (NodeId, u64)| {
            let address = self.graph.nodes[node].entry;
            let source = routines.get(&address).map_or(Source::Code, |routine| routine.source);
            Step { function: self.name(address), address, bytes, source }
        };
        let place = |(kind, address)| {
            let function =
                code.function_at(address).map_or_else(|| code.name(address), |function| demangle(function.name));
            Place { kind, function, address }
        };
        Root {
            vectors,
            depth: depth.saturating_add(exception_frame),
            certain: self.certain.depth(node, false).min(depth).saturating_add(exception_frame),
            panics: depth.saturating_sub(self.without_panics.depth(node, self.is_counted(node))),
            exception_frame,
            path: self.worst.path(node, self.is_counted(node), LONGEST_PATH).into_iter().map(step).collect(),
            doubts: self.doubts(node, start_up).into_iter().map(place).collect(),
        }
    }

    fn doubts(&self, root: NodeId, start_up: &[NodeId]) -> BTreeSet<(Doubt, u64)> {
        let reached: BTreeSet<_> = self.graph.reach(root, |_| true).into_iter().collect();
        let recursion = self.worst.recursion.iter().filter(|call| reached.contains(&call.0));
        let mut doubts: BTreeSet<_> = recursion.map(|call| (Doubt::Recursion, call.1)).collect();
        for id in reached {
            let node = &self.graph.nodes[id];
            doubts.extend(&node.doubts);
            let Some(routine) = self.program.routines.get(&node.entry) else { continue };
            // Before anything is on the stack, to move the stack pointer is to set it up.
            let is_start_up = start_up.contains(&id);
            let sets_up =
                |doubt, depth| is_start_up && depth == 0 && matches!(doubt, Doubt::DynamicFrame | Doubt::StackSwitch);
            let own = routine.doubts.iter().filter(|&&(doubt, _, depth)| !sets_up(doubt, depth));
            doubts.extend(own.map(|&(doubt, site, _)| (doubt, site)));
            if routine.top.is_some() && !is_start_up && routine.source != Source::Declared {
                doubts.insert((Doubt::StackSwitch, node.entry));
            }
        }
        doubts
    }

    /// A function's name. The function that polls a task is named after the variable that holds it, and the task.
    fn name(&self, entry: u64) -> String {
        let Program { code, pointers, .. } = self.program;
        let holders = pointers.task_pools.get(&entry).into_iter().flatten();
        let pools = holders.filter_map(|word| code.objects.iter().find(|object| object.range.contains(word)));
        let names = pools.map(|pool| demangle(unnumbered(pool.name, &[])));
        let tasks: BTreeSet<_> =
            names.filter_map(|name| name.strip_suffix(TASK_POOL_SUFFIX).map(str::to_owned)).collect();
        match tasks.first().filter(|_| tasks.len() == 1) {
            Some(task) => format!("task {task}"),
            None => code.name(entry),
        }
    }

    pub fn assumptions(&self) -> Vec<Assumption> {
        let mut assumptions = BTreeSet::new();
        for (&kind, functions) in &self.graph.assumed {
            let text = match kind {
                Assumed::Executor => "only an executor polls tasks, and never from within a task",
                Assumed::Panic => "the panic handler does not panic",
                Assumed::PointerFlow => {
                    "no pointer on its way to a call is scrambled, or passes through a peripheral, DMA, \
                     a function for text or memory outside the image"
                }
                _ => {
                    "a value is formatted only below the function that passes it to `core::fmt`, \
                     and a writer wraps others of its type only as often as the callers make one"
                }
            };
            let functions = functions.iter().map(|&function| self.name(function)).collect();
            assumptions.insert(Assumption { kind, functions, text: text.to_owned() });
        }
        for (function, limit) in self.worst.limited().filter(|limited| !self.declared.contains_key(&limited.0)) {
            let (name, times) =
                (self.name(function), if limit == 1 { "once".to_owned() } else { format!("{limit} times") });
            let (kind, text) = match library_recursion(self.program, function) {
                Some(known) => {
                    (Assumed::Library, format!("`{name}` is on the stack at most {times}, {}", known.reason))
                }
                None => (
                    Assumed::PointerCycle,
                    format!("`{name}`, which may reach itself through a pointer, is on the stack at most {times}"),
                ),
            };
            assumptions.insert(Assumption { kind, functions: vec![name], text });
        }
        assumptions.into_iter().collect()
    }
}

/// What is known of a function's recursion, if it is the C library's.
fn library_recursion(program: &Program, entry: u64) -> Option<&'static LibraryRecursion> {
    let known = program.roles.of(entry).recursion?;
    (program.routines.get(&entry)?.frame >= known.least_words * program.code.word).then_some(known)
}
