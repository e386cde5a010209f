//! The linker.

fn main() {}
