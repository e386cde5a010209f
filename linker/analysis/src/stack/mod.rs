//! How deep the stack can get. `docs/stack.md` is the manual.

mod code;
mod constants;
mod declarations;
mod declared;
mod roots;
mod routine;
mod search;
mod state;
mod summary;
mod supplied;
mod tasks;
mod walk;

use crate::names::demangle;
use crate::report::Report;
use anyhow::Result;
use firmld_isa::Machine;
use object::Object;
use serde::Serialize;

use self::code::Code;
pub use self::declarations::{Declarations, Task};
use self::declared::Source;
pub use self::roots::Room;
pub use self::routine::Doubt;
use self::routine::Walker;
use self::search::{Graph, Reach};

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
    /// If there are indirect calls, the deepest functions that no direct call reaches. No total has them.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assumed {
    /// A cycle that only calls through pointers close is gone round a limited number of times.
    PointerCycle,
    /// A value that is being formatted holds no other of its own type.
    Formatting,
    /// An executor polls its tasks one at a time, and nothing else polls them.
    Executor,
    /// The panic handler does not panic.
    Panic,
    /// A function is called only through pointers of its own type.
    Types,
}

/// A function in a chain of calls.
#[derive(Serialize)]
pub struct Step {
    /// Its name.
    pub function: String,
    address: u64,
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
    let (declarations, unknown_tasks) = declarations.completed(&code, report)?;
    let mut analysis = analyse_code(&code, report, &declarations)?;
    analysis.tasks.iter_mut().for_each(|task| tasks::add_saved_context(&code, &mut task.root));
    Ok(Analysis { unknown_tasks, ..analysis })
}

fn analyse_code(code: &Code, report: &Report, declarations: &Declarations) -> Result<Analysis> {
    let mut graph = Graph::new(Walker::new(code, declared::frames(code)?));
    let table = roots::vectors(code, report);
    let reset = graph.search(table.reset.unwrap_or(code.file.entry() & !1), true);
    let room = roots::room(code, report, reset.top.or(table.stack));

    let mut handlers: Vec<(u64, Vec<String>, Reach)> = Vec::new();
    let mut add = |graph: &mut Graph, vector, address| match handlers.iter_mut().find(|known| known.0 == address) {
        Some(known) => known.1.push(vector),
        None => handlers.push((address, vec![vector], graph.search(address, false))),
    };
    let traps = reset.traps.iter().flat_map(|&vector| roots::traps(code, vector));
    for (vector, address) in table.handlers.into_iter().chain(traps) {
        add(&mut graph, vector, address);
    }
    for address in roots::trap_returners(code) {
        if !graph.routines.contains_key(&address) {
            add(&mut graph, "trap".to_owned(), address);
        }
    }

    let exception_frame = match (code.arch.machine, graph.routines.values().any(|routine| routine.floats)) {
        (Machine::RiscV, _) => 0,
        (Machine::Arm, false) => BASIC_EXCEPTION_FRAME,
        (Machine::Arm, true) => EXTENDED_EXCEPTION_FRAME,
    };
    let mut roots = vec![root(code, &graph, vec!["reset".to_owned()], &reset, 0)];
    roots.extend(handlers.into_iter().map(|(_, vectors, reach)| root(code, &graph, vectors, &reach, exception_frame)));
    roots[1..].sort_by_key(|root| std::cmp::Reverse(root.depth));
    let sum = |count| roots.iter().take(count).map(|root| root.depth).fold(0, u64::saturating_add);
    let lower_bound = roots.iter().any(|root| !root.doubts.is_empty());
    let mut pointer_targets = Vec::new();
    if roots.iter().flat_map(|root| &root.doubts).any(|doubt| doubt.kind == Doubt::IndirectCall) {
        let functions = code
            .functions
            .values()
            .filter(|function| function.is_sized && function.is_called())
            .map(|function| function.range.start);
        for entry in graph.uncalled(functions).into_iter().take(POINTER_TARGETS_SHOWN) {
            let reach = graph.search(entry, false);
            pointer_targets.push(root(code, &graph, Vec::new(), &reach, 0));
        }
    }
    let mut tasks = Vec::new();
    for task in &declarations.tasks {
        let reach = graph.search(code.named(&task.entry)?[0], false);
        let root = root(code, &graph, vec![task.name.clone()], &reach, exception_frame);
        tasks.push(TaskUse { name: task.name.clone(), stack: task.stack, root });
    }
    Ok(Analysis {
        version: 1,
        unknown_tasks: Vec::new(),
        assumptions: Vec::new(),
        tasks,
        unnested: sum(2),
        total: sum(roots.len()),
        lower_bound,
        room,
        roots,
        pointer_targets,
    })
}

fn root(code: &Code, graph: &Graph, vectors: Vec<String>, reach: &Reach, exception_frame: u64) -> Root {
    let step = |&(address, bytes)| Step {
        function: code.name(address),
        address,
        bytes,
        source: graph.routines[&address].source,
    };
    let place = |&(kind, address)| {
        let function = code.function_at(address).map_or_else(|| code.name(address), |function| demangle(function.name));
        Place { kind, function, address }
    };
    Root {
        vectors,
        depth: reach.depth().saturating_add(exception_frame),
        certain: reach.depth().saturating_add(exception_frame),
        panics: 0,
        exception_frame,
        path: reach.path.iter().map(step).collect(),
        doubts: reach.doubts.iter().map(place).collect(),
    }
}
