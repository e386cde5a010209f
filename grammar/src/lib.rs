//! The linker script language: the union of GNU ld's and lld's grammars.

mod tree;

pub use tree::*;
