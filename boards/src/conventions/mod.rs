//! The names that runtimes and vendors use, for the places where a name is the only evidence.
//!
//! This is data, which boards, the image checks and the reports read. A new runtime is a row of [`Runtime::ALL`], and
//! a vendor's name for a section or symbol is one more word in a list. Where the order of a list shows in an image,
//! the list is shared by the runtimes rather than put together from their rows.

mod calls;
mod files;
mod libraries;
mod runtimes;
mod sections;
mod start_up;
mod symbols;
mod tasks;

pub use calls::*;
pub use files::*;
pub use libraries::*;
pub use runtimes::*;
pub use sections::*;
pub use start_up::*;
pub use symbols::*;
pub use tasks::*;

/// Names, with one space between them.
pub type Names = &'static str;
