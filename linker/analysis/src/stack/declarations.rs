//! What only the user knows about the stack.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use firmld_boards::StackDepth;
use serde::{Deserialize, Serialize};

use super::code::Code;
use super::{Assumed, roots, tasks};
use crate::report::Report;

/// Facts that the image does not show. A function is named by its symbol, by its demangled name, or by an address
/// that starts with `0x`. A name that fits nothing in the image is an error.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Declarations {
    /// How many times a function can be on the stack at once.
    pub recursion: BTreeMap<String, u32>,
    /// All that the indirect calls in a function can reach.
    pub calls: BTreeMap<String, Vec<String>>,
    /// The bytes that a function takes. For one outside the image, as in ROM, they include all that it calls. For one
    /// inside, they bound a frame that cannot be worked out, as with `alloca`.
    pub frames: BTreeMap<String, u64>,
    /// The priorities of handlers, by vector (`SysTick`, `IRQ 5`) or by function. Equals do not interrupt each other.
    pub priorities: BTreeMap<String, i32>,
    /// The threads that have stacks of their own.
    pub tasks: Vec<Task>,
    /// The functions that create no tasks but those.
    pub task_creators: Vec<String>,
    /// The kinds of assumption that a budget may rest on.
    pub accepted: Vec<String>,
}

/// A thread of an RTOS.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Task {
    /// What to call it.
    pub name: String,
    /// The function that it starts in.
    pub entry: String,
    /// The size of its stack in bytes, unless that is known only at run time.
    pub stack: Option<u64>,
}

impl Declarations {
    /// Merges tables in order.
    pub fn of<'a>(tables: impl IntoIterator<Item = &'a StackDepth>) -> Self {
        let mut all = Self::default();
        tables.into_iter().for_each(|table| all.add(table));
        all
    }

    /// Adds a table, whose entries replace those of the same name.
    pub fn add(&mut self, table: &StackDepth) {
        self.recursion.extend(table.recursion.iter().map(|(name, count)| (name.to_string(), count.get())));
        for (name, targets) in table.calls.iter() {
            self.calls.insert(name.to_string(), targets.iter().map(ToString::to_string).collect());
        }
        self.frames.extend(table.frame.iter().map(|(name, bytes)| (name.to_string(), bytes.0)));
        self.priorities.extend(table.priority.iter().map(|(name, priority)| (name.to_string(), *priority)));
        self.accepted.extend(table.accept.iter().map(ToString::to_string));
        for (name, task) in table.task.iter() {
            self.tasks.retain(|earlier| earlier.name != name.value);
            self.tasks.push(Task { name: name.to_string(), entry: task.entry.clone(), stack: Some(task.stack.0) });
            self.task_creators.extend(task.created_in.clone());
        }
    }

    /// Checks the names, and adds the tasks and priorities that the image shows. Also gives the functions that create
    /// tasks which are not found.
    pub(super) fn completed(&self, code: &Code, report: &Report) -> Result<(Self, BTreeSet<u64>)> {
        let (mut all, mut created) = (self.clone(), tasks::created(code));
        for kind in &self.accepted {
            serde_json::from_value::<Assumed>(kind.as_str().into()).context("`accept` takes kinds of assumption")?;
        }
        // Only a frame, and a call that leads to one, can lie outside the image.
        for name in self.recursion.keys().chain(self.calls.keys()).chain(&self.task_creators) {
            inside(code, name)?;
        }
        for name in self.frames.keys().chain(self.calls.values().flatten()) {
            code.named(name)?;
        }
        for task in &self.tasks {
            let entries = inside(code, &task.entry)?;
            ensure!(
                entries.len() == 1,
                "the task `{}` starts in `{}`, and several functions have that name",
                task.name,
                task.entry
            );
            created.tasks.retain(|found| found.entry != format!("{:#x}", entries[0]));
        }
        all.tasks.extend(created.tasks);

        // The user's priorities need not be on the scale of the registers, so the two are never mixed.
        if self.priorities.is_empty() {
            all.priorities = tasks::priorities(code);
        }
        if !all.priorities.is_empty() {
            let handlers = roots::vectors(code, report).handlers;
            // RISC-V's handlers are known only once start-up code has been followed.
            let is_vector = |name: &String| handlers.iter().any(|handler| handler.0 == *name);
            let is_trap = |name: &String| !code.arch.abi().has_vector_table && name.split(' ').next() == Some("trap");
            for name in self.priorities.keys().filter(|name| !is_vector(name) && !is_trap(name)) {
                let is_handler = |address: &u64| handlers.is_empty() || handlers.iter().any(|own| own.1 == *address);
                let is_known = code.named(name).is_ok_and(|addresses| addresses.iter().any(is_handler));
                ensure!(is_known, "a priority is declared for `{name}`, and the image has no such vector or handler");
            }
            all.priorities.retain(|name, _| is_vector(name) || self.priorities.contains_key(name));
        }
        Ok((all, created.unknown_in))
    }
}

/// The functions of the image that a name means.
fn inside(code: &Code, name: &str) -> Result<Vec<u64>> {
    let mut addresses = code.named(name)?;
    addresses.retain(|&address| code.function_at(address).is_some());
    ensure!(!addresses.is_empty(), "a declaration names `{name}`, and the image has no such function");
    Ok(addresses)
}
