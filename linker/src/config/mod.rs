//! Turns a command line, its scripts and its board into options and a plan.

pub mod board;
pub mod options;
pub mod script;
