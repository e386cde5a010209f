//! Reads a finished image, or the report of its link. It knows nothing of how a link proceeds, and prints nothing.

pub mod commands;
pub mod compression;
pub mod cuts;
pub mod debug;
pub mod diff;
pub mod dominators;
mod effect;
pub mod elf;
pub mod instances;
pub mod names;
mod reach;
pub mod rehearsal;
pub mod report;
pub mod segments;
pub mod sources;
pub mod stack;
pub mod vector_table;
pub mod why;
