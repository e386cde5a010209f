//! Turns a command line, its scripts and its board into options and a plan.

pub(crate) mod board;
pub(crate) mod options;
pub(crate) mod script;
