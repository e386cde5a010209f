//! Which sections are live, and the references between them.

mod bounds;
mod frames;
mod live;
mod slots;
mod survey;
mod undefined;

pub(crate) use self::live::mark_live;
