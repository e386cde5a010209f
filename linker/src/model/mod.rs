//! The types that the stages hand on: options, the plan, objects, symbols and references.

pub mod archives;
pub mod board;
pub mod contents;
pub mod frames;
pub mod input;
pub mod options;
pub mod plan;
pub mod program;
pub mod reference;
pub mod symbols;
pub mod syntax;
pub mod synthetic;
