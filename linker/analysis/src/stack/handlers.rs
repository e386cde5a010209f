//! The handlers of an image, and how many of them can be on the stack at once.

use std::collections::{BTreeMap, BTreeSet};

use super::code::Code;
use super::graph::{Graph, NodeId, Program};
use super::routine::Routines;
use super::{Declarations, Root, roots};

/// A function that vectors lead to.
pub struct Handler {
    pub entry: u64,
    pub vectors: Vec<String>,
    pub node: NodeId,
}

/// The handlers: those of the vector table, those that the code installs, and those that return from a trap.
/// The graph must hold what reset reaches, and nothing else.
pub fn find(program: &Program, graph: &mut Graph, mut vectors: Vec<(String, u64)>) -> Vec<Handler> {
    let reached = graph.nodes.iter().filter_map(|node| program.routines.get(&node.entry));
    let traps: BTreeSet<_> = reached.flat_map(|routine| routine.traps.iter().copied()).collect();
    vectors.extend(traps.into_iter().flat_map(|vector| roots::traps(program.code, vector)));
    let mut handlers = Vec::new();
    vectors.into_iter().for_each(|(vector, entry)| add(&mut handlers, graph, vector, entry));
    let reset = graph.nodes[0].entry;
    for &entry in program.pointers.installed_handlers.iter().filter(|&&entry| entry != reset) {
        if !handlers.iter().any(|handler| handler.entry == entry) {
            add(&mut handlers, graph, "installed".to_owned(), entry);
        }
    }
    for entry in roots::trap_returners(program.code) {
        if !graph.nodes.iter().any(|node| node.entry == entry) {
            add(&mut handlers, graph, "trap".to_owned(), entry);
        }
    }
    handlers
}

/// Adds a vector to its function's handler, which may be new.
fn add(handlers: &mut Vec<Handler>, graph: &mut Graph, vector: String, entry: u64) {
    match handlers.iter_mut().find(|known| known.entry == entry) {
        Some(known) => known.vectors.push(vector),
        None => handlers.push(Handler { entry, vectors: vec![vector], node: graph.add_root(entry) }),
    }
}

/// Whether a handler has no way back, so that the program has stopped once it runs.
pub fn halts(graph: &Graph, routines: &Routines, handler: &Handler) -> bool {
    graph.reach(handler.node, |edge| edge.is_tail).into_iter().all(|node| {
        let node = &graph.nodes[node];
        node.doubts.is_empty() && routines.get(&node.entry).is_some_and(|routine| !routine.returns)
    })
}

/// The bytes that the handlers take if each interrupts the last. Each comes with its root, and whether it halts.
///
/// Two vectors can nest even if they share a function, since each has its own priority. A function that halts counts
/// once all the same: it is where the unused vectors lead, and the first of them has already ended the program.
pub fn nested<'a>(
    code: &Code,
    declarations: &Declarations,
    handlers: impl Iterator<Item = (u64, &'a Root, bool)>,
) -> u64 {
    let mut by_function = BTreeMap::new();
    for (name, &priority) in &declarations.priorities {
        by_function.extend(code.named(name).into_iter().flatten().map(|entry| (entry, priority)));
    }
    let (mut levels, mut others) = (BTreeMap::<i32, u64>::new(), 0u64);
    for (entry, root, halts) in handlers {
        let priority = |vector| declarations.priorities.get(vector).or(by_function.get(&entry)).copied();
        let priorities: Vec<_> = root.vectors.iter().map(priority).collect();
        let undeclared = priorities.iter().filter(|priority| priority.is_none()).count() as u64;
        if halts && undeclared != 0 {
            others = others.saturating_add(root.depth);
            continue;
        }
        others = others.saturating_add(root.depth.saturating_mul(undeclared));
        for priority in priorities.into_iter().flatten().collect::<BTreeSet<_>>() {
            let deepest = levels.entry(priority).or_default();
            *deepest = root.depth.max(*deepest);
        }
    }
    levels.into_values().fold(others, u64::saturating_add)
}
