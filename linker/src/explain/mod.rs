//! Finds the causes of errors, and words them. Nothing here runs in a link that has nothing to report.

mod dwarf;
mod excerpt;
mod known;
mod near;
mod render;
mod symbols;

pub use self::render::printable;
pub(crate) use self::symbols::{Use, discarded, duplicates, undefined};
use crate::ids::{IndexVec, ObjectId, SectionId};
use crate::input::{Object, Section};
use crate::options::Options;

/// The objects that are loaded so far.
#[derive(Clone, Copy)]
pub(crate) struct Loaded<'p> {
    pub options: &'p Options,
    pub objects: &'p IndexVec<ObjectId, Object<'p>>,
    pub sections: &'p IndexVec<SectionId, Section<'p>>,
}
