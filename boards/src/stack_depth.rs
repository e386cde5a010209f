//! What only the user knows about the depth of the stack. A board, `Cargo.toml` and a file of its own share these keys.

use std::{io, path::Path};

use serde::Deserialize;

use crate::{Budget, Bytes, List, Mistake, Named, Source, chain};

/// Facts about the stack that the image does not show. A function is named by its symbol, its demangled name, or an
/// address that starts with `0x`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct StackDepth {
    /// How many times a function can be on the stack at once.
    pub recursion: Named<std::num::NonZeroU32>,
    /// All that the indirect calls in a function can reach.
    pub calls: Named<List<String>>,
    /// The bytes that a function takes. For one outside the image, they include all that it calls.
    pub frame: Named<Bytes>,
    /// The priority of a handler, by vector or by function. Equals do not interrupt each other.
    pub priority: Named<i32>,
    /// The threads that have stacks of their own.
    pub task: Named<TaskTable>,
    /// The kinds of assumption that a stack budget may rest on.
    pub accept: List<String>,
}

/// A thread of an RTOS.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
pub struct TaskTable {
    /// The function that it starts in.
    pub entry: String,
    /// The size of its stack.
    pub stack: Bytes,
    /// The function that creates it, and no task that is not declared.
    pub created_in: Option<String>,
}

/// The declarations and budgets of firmware that has no board.
#[derive(Clone, Debug)]
pub struct StackFile {
    /// The texts that origins refer to.
    pub sources: Vec<Source>,
    /// Its `[stack-depth]`.
    pub stack_depth: StackDepth,
    /// Its `[budget]`.
    pub budget: Budget,
}

impl StackFile {
    /// Reads a file in the format of a board, which need not describe any memory.
    pub fn load(path: &Path, mut read_file: impl FnMut(&Path) -> io::Result<Vec<u8>>) -> Result<Self, Mistake> {
        let mut sources = Vec::new();
        // With a folder, the name cannot be taken for a chip's.
        let path = if path.extension().is_some() { path.to_owned() } else { Path::new(".").join(path) };
        match chain::read(&path, &mut read_file, &mut sources).and_then(|()| chain::merge(&sources)) {
            Ok(file) => Ok(Self { sources, stack_depth: file.stack_depth, budget: file.budget }),
            Err(mistake) => Err(Mistake { sources, ..mistake }),
        }
    }
}
