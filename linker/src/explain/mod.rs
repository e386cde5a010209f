//! Finds the causes of errors, and words them. Nothing here runs in a link that has nothing to report.

mod dwarf;
mod excerpt;
mod known;
mod near;
mod render;
mod symbols;

pub(crate) use self::symbols::{Use, discarded, duplicates, owner_and_line, undefined};
use crate::base::ids::{IndexVec, ObjectId, SectionId};
use crate::model::input::{InputSection, Object};
use crate::model::options::Options;

/// The objects that are loaded so far.
#[derive(Clone, Copy)]
pub(crate) struct Loaded<'p> {
    pub options: &'p Options,
    pub objects: &'p IndexVec<ObjectId, Object<'p>>,
    pub sections: &'p IndexVec<SectionId, InputSection<'p>>,
}
