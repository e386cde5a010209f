//! The types that the stages hand on: options, the plan, objects, symbols and references.

pub(crate) mod archives;
pub(crate) mod board;
pub(crate) mod contents;
pub(crate) mod frames;
pub(crate) mod input;
pub(crate) mod options;
pub(crate) mod partition_table;
pub(crate) mod plan;
pub(crate) mod program;
pub(crate) mod reference;
pub(crate) mod symbols;
pub(crate) mod syntax;
pub(crate) mod synthetic;
pub(crate) mod techniques;
