//! What `firmld` and `cargo link` both do at a terminal. Nothing here knows of Cargo.

pub mod boards;
pub mod inspect;
pub mod table;
pub mod terminal;
