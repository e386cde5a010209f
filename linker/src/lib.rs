//! A linker for Cortex-M and RISC-V firmware.
//!
//! The modules are layers, listed from the bottom up, and each imports only from those before it.
//! `docs/architecture.md` describes them.

#![warn(unreachable_pub)]

mod base;

mod model;

mod explain;

mod config;

mod load;

mod passes;

mod layout;

mod emit;

mod verify;

mod stable;

mod driver;

pub mod ar;

pub mod merge;

pub use crate::base::output_file::write_whole;
pub use crate::base::{advice, diagnostic, names, store};
pub use crate::driver::link;
pub use crate::emit::formats;

/// Command lines.
pub mod options {
    pub use crate::config::options::{Request, parse, version};
    pub use crate::model::options::{Input, Options};
    pub use crate::model::techniques::Technique;
}

/// Boards as linker scripts.
pub mod board {
    pub use crate::config::board::{Board, ERASED, Runtime, fill_and_family, script};
}
