//! What only the user knows about the stack.

use std::collections::BTreeMap;

/// Facts that the image does not show. A function is named by its symbol, by its demangled name, or by an address
/// that starts with `0x`. A name that fits nothing in the image is an error.
#[derive(Clone, Debug, Default, PartialEq)]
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
}

/// A thread of an RTOS.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    /// What to call it.
    pub name: String,
    /// The function that it starts in.
    pub entry: String,
    /// The size of its stack in bytes.
    pub stack: u64,
}
