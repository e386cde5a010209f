//! How deep the stack can get. `docs/stack.md` is the manual.
//!
//! `routine` finds each function's frame and calls, and `flow` what it does with addresses. From that `pointers` finds
//! the targets of calls through pointers, `graph` narrows them by the calling context, and `search` finds the deepest
//! chain. `measure` and `handlers` make the figures.

mod code;
mod constants;
mod declarations;
mod declared;
mod flow;
mod graph;
mod handlers;
mod lending;
mod measure;
mod pointers;
mod roles;
mod roots;
mod routine;
mod search;
mod state;
mod summary;
mod supplied;
mod tasks;
mod walk;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::report::Report;
use anyhow::Result;
use firmld_isa::Machine;
use object::Object;
use serde::Serialize;

use self::code::Code;
pub use self::declarations::{Declarations, Task};
use self::declared::Source;
use self::graph::{Graph, Program};
use self::handlers::Handler;
use self::measure::Measure;
use self::pointers::Given;
use self::roles::Roles;
pub use self::roots::Room;
pub use self::routine::Doubt;
use self::routine::Walker;

pub use self::summary::{Fault, Need, Summary};

/// Eight registers, and a word that may align them.
const BASIC_EXCEPTION_FRAME: u64 = 36;
/// With s0 to s15, FPSCR and a reserved word.
const EXTENDED_EXCEPTION_FRAME: u64 = BASIC_EXCEPTION_FRAME + 72;

const POINTER_TARGETS_SHOWN: usize = 3;

/// The stack's use, which is also the JSON format.
#[derive(Serialize)]
pub struct Analysis {
    version: u32,
    /// Reset, then the handlers, the deepest first.
    pub roots: Vec<Root>,
    /// Reset and the deepest handler.
    pub unnested: u64,
    /// Reset and every handler, each interrupting the last. A budget limits this.
    pub total: u64,
    /// Whether the stack can get deeper than that.
    pub lower_bound: bool,
    /// What the figures rest on, beyond the code and the declarations.
    pub assumptions: Vec<Assumption>,
    /// The threads that have stacks of their own. No total has them.
    pub tasks: Vec<TaskUse>,
    /// The functions that create tasks whose entry or stack size is not known.
    pub unknown_tasks: Vec<String>,
    /// The addresses that the stack may take, if the image shows them.
    pub room: Option<Room>,
    /// If a call's targets are not known, the deepest functions that no call reaches. No total has them.
    pub pointer_targets: Vec<Root>,
}

/// Reset or a handler.
#[derive(Serialize)]
pub struct Root {
    /// The vectors that lead to it.
    pub vectors: Vec<String>,
    /// The worst depth, with the exception frame.
    pub depth: u64,
    /// The depth of the deepest chain whose calls all certainly exist: none has a choice of targets or closes a cycle.
    pub certain: u64,
    /// How much less the depth would be if nothing panicked.
    pub panics: u64,
    /// What the core pushes before the handler runs.
    pub exception_frame: u64,
    /// The chain of calls that goes deepest.
    pub path: Vec<Step>,
    /// What the depth leaves out.
    pub doubts: Vec<Place>,
}

/// A thread with a stack of its own.
#[derive(Serialize)]
pub struct TaskUse {
    /// Its name.
    pub name: String,
    /// The size of its stack, if it is known.
    pub stack: Option<u64>,
    /// What it needs. Its exception frame includes the registers that an RTOS saves.
    pub root: Root,
}

/// Something that the figures take for granted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Assumption {
    /// Its kind, by which a user accepts it.
    pub kind: Assumed,
    /// The functions that it is about.
    pub functions: Vec<String>,
    /// The assumption as a sentence.
    pub text: String,
}

/// A kind of [`Assumption`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assumed {
    /// A pointer on its way to a call goes only where the analysis follows it.
    PointerFlow,
    /// A cycle that only calls through pointers close is gone round a limited number of times.
    PointerCycle,
    /// A value is formatted only below the function that passes it to `core::fmt`.
    Formatting,
    /// An executor polls its tasks one at a time, and nothing else polls them.
    Executor,
    /// The panic handler does not panic.
    Panic,
    /// A function of the C library calls itself no more often than its source allows.
    Library,
}

/// A function in a chain of calls.
#[derive(Serialize)]
pub struct Step {
    /// Its name.
    pub function: String,
    /// Its entry.
    pub address: u64,
    /// What it holds while the next step runs.
    pub bytes: u64,
    source: Source,
}

/// Something that makes a depth a lower bound.
#[derive(Serialize)]
pub struct Place {
    /// What it is.
    pub kind: Doubt,
    /// The function in which it lies.
    pub function: String,
    address: u64,
}

/// Analyses an ELF. The report adds the vector table and the regions, if it has them.
pub fn analyse(elf: &[u8], report: &Report, declarations: &Declarations) -> Result<Analysis> {
    let code = Code::parse(elf)?;
    let (declarations, unknown_in) = declarations.completed(&code, report)?;
    let mut analysis = analyse_code(&code, report, &declarations, unknown_in)?;
    analysis.tasks.iter_mut().for_each(|task| tasks::add_saved_context(&code, &mut task.root));
    Ok(analysis)
}

/// `unknown_in` has the functions that are already known to create tasks which were not found.
fn analyse_code(
    code: &Code,
    report: &Report,
    declarations: &Declarations,
    mut unknown_in: BTreeSet<u64>,
) -> Result<Analysis> {
    let table = roots::vectors(code, report);
    let reset = table.reset.unwrap_or(code.file.entry() & !1);
    let recursion = by_address(code, &declarations.recursion, |&times| Ok(u64::from(times).max(1)))?;
    let frames = by_address(code, &declarations.frames, |&bytes| Ok(bytes))?;
    let addresses =
        |names: &Vec<String>| Ok(names.iter().map(|name| code.named(name)).collect::<Result<Vec<_>>>()?.concat());
    let declared_calls = by_address(code, &declarations.calls, addresses)?;
    let task_entries = addresses(&declarations.tasks.iter().map(|task| task.entry.clone()).collect())?;

    let entries = [reset].into_iter().chain(table.handlers.iter().map(|handler| handler.1));
    let entries = entries.chain(declared_calls.values().flatten().chain(frames.keys()).chain(&task_entries).copied());
    let routines = Walker::new(code, declared::frames(code)?).routines(entries, &frames);
    unknown_in.extend(tasks::inlined_creators(code, &routines));
    addresses(&declarations.task_creators)?.iter().for_each(|settled| _ = unknown_in.remove(settled));
    let roles = Roles::new(code);
    let supervisors = table.handlers.iter().filter(|handler| handler.0 == "SVCall").map(|handler| handler.1);
    let supervisors = supervisors.chain(roots::trap_returners(code)).collect();
    let given = Given {
        supervisors,
        calls: &declared_calls,
        has_hidden_callers: !task_entries.is_empty() || !unknown_in.is_empty(),
        vectors: table.range,
        reset,
    };
    let pointers = pointers::analyse(code, report, &routines, &roles, &given);
    let program =
        Program { code, routines: &routines, roles: &roles, pointers: &pointers, declared_calls: &declared_calls };

    let mut graph = Graph::new(&program);
    let reset = graph.add_root(reset);
    let start_up = graph.reach(reset, |edge| edge.depth == 0);
    let top = start_up.iter().rev().find_map(|&node| routines.get(&graph.nodes[node].entry)?.top);
    let handlers = handlers::find(&program, &mut graph, table.handlers);
    let task_nodes: Vec<_> = task_entries.iter().map(|&entry| graph.add_root(entry)).collect();

    // Any code at all may have left the floating-point registers in use.
    let exception_frame = match (code.arch.machine, routines.values().any(|routine| routine.floats)) {
        (Machine::RiscV, _) => 0,
        (Machine::Arm, false) => BASIC_EXCEPTION_FRAME,
        (Machine::Arm, true) => EXTENDED_EXCEPTION_FRAME,
    };
    let measure = Measure::new(&program, &graph, &recursion);
    let reset = measure.root(reset, vec!["reset".to_owned()], 0, &start_up);
    let root_of = |handler: &Handler| measure.root(handler.node, handler.vectors.clone(), exception_frame, &[]);
    let mut roots: Vec<_> = handlers.iter().map(root_of).collect();
    let halts = |handler| handlers::halts(&graph, &routines, handler);
    let nesting = handlers.iter().zip(&roots).map(|(handler, root)| (handler.entry, root, halts(handler)));
    let total = reset.depth.saturating_add(handlers::nested(code, declarations, nesting));
    roots.sort_by_key(|root| Reverse(root.depth));
    let unnested = reset.depth.saturating_add(roots.first().map_or(0, |root| root.depth));
    roots.insert(0, reset);

    let tasks = declarations.tasks.iter().zip(task_nodes).map(|(task, node)| TaskUse {
        name: task.name.clone(),
        stack: task.stack,
        root: measure.root(node, vec![task.name.clone()], exception_frame, &[]),
    });
    let (tasks, assumptions) = (tasks.collect(), measure.assumptions());
    drop(measure);
    let has_lost_calls = roots.iter().flat_map(|root| &root.doubts).any(|doubt| doubt.kind == Doubt::IndirectCall);
    Ok(Analysis {
        version: 1,
        unnested,
        total,
        lower_bound: roots.iter().any(|root| !root.doubts.is_empty()),
        assumptions,
        tasks,
        unknown_tasks: unknown_in.into_iter().map(|address| code.name(address)).collect(),
        room: roots::room(code, report, top.or(table.stack)),
        roots,
        pointer_targets: if has_lost_calls { unreached(&program, graph, &recursion) } else { Vec::new() },
    })
}

/// A table of declarations, by the address of each function that a key names.
fn by_address<T, U>(
    code: &Code,
    table: &BTreeMap<String, T>,
    read: impl Fn(&T) -> Result<U>,
) -> Result<BTreeMap<u64, U>> {
    let mut resolved = BTreeMap::new();
    for (name, value) in table {
        for address in code.named(name)? {
            resolved.insert(address, read(value)?);
        }
    }
    Ok(resolved)
}

/// The deepest functions that the graph does not reach, and that no other calls.
fn unreached<'a>(program: &'a Program<'a>, mut graph: Graph<'a>, recursion: &BTreeMap<u64, u64>) -> Vec<Root> {
    let called = program.routines.values().flat_map(|routine| &routine.calls).filter_map(|call| call.target);
    let known: BTreeSet<_> = graph.nodes.iter().map(|node| node.entry).chain(called).collect();
    let functions = program.code.functions.iter().filter(|(_, function)| function.is_sized && function.is_called());
    let entries = functions.map(|(&entry, _)| entry).filter(|entry| !known.contains(entry));
    let mut nodes: Vec<_> = entries.map(|entry| graph.add_root(entry)).collect();
    let measure = Measure::new(program, &graph, recursion);
    nodes.retain(|&node| measure.depth(node) != 0);
    nodes.sort_by_key(|&node| Reverse(measure.depth(node)));
    nodes.into_iter().take(POINTER_TARGETS_SHOWN).map(|node| measure.root(node, Vec::new(), 0, &[])).collect()
}
