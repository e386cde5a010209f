//! GNU ld's and lld's command lines.

mod model;

pub use model::*;
