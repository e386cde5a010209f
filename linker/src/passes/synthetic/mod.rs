//! The contents that the linker makes or edits.

mod attributes;
mod constructors;
pub mod debug_strings;
pub mod eh_frame;
mod got;

pub use self::attributes::Attributes;
use super::place::Members;
use crate::base::diagnostic::{Log, Result};
use crate::base::store::Store;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;

/// What is learnt while the linker's own contents are made.
pub struct Assembled {
    /// The merged build attributes.
    pub attributes: Attributes,
    /// The frame records, for their index.
    pub frames: Vec<eh_frame::Entry>,
}

/// Trims frame records, turns old constructor tables round, and fills the GOT and the attributes.
pub fn assemble<'a>(
    plan: &Plan,
    program: &Program,
    members: &Members,
    contents: &mut Contents<'a>,
    store: &'a Store,
    log: &Log,
) -> Result<Assembled> {
    let attributes = Attributes::merge(program, contents, log)?;
    if contents.is_live(program.made.attributes) {
        contents.rewrite(program.made.attributes, store.keep(attributes.bytes.clone()), []);
    }
    constructors::reverse(plan, program, members, contents, store);
    let frames = eh_frame::trim(program, members, contents, store);
    got::fill(program, contents, store)?;
    contents.follow_moves();
    Ok(Assembled { attributes, frames })
}
