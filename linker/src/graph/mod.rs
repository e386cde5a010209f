//! Which sections are live, and the references between them.

mod bounds;
mod contents;
pub mod frames;
mod live;
mod reference;
mod slots;
mod survey;
mod undefined;

pub use self::contents::{Body, Contents, MadeSymbol, Piece};
pub use self::live::mark_live;
pub use self::reference::{Reference, Referent, Spot, bad_relocation};
