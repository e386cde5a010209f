//! Fills the sections that the linker makes, such as the GOT, and rewrites those that it edits, such as `.eh_frame`.

mod attributes;
mod constructors;
pub(crate) mod debug_strings;
pub(crate) mod eh_frame;
mod got;

pub(crate) use self::attributes::Attributes;
use super::place::RuleInputs;
use crate::base::diagnostic::{Log, Result};
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::plan::Plan;
use crate::model::program::Program;

/// What later stages need to know about those sections.
pub struct Synthesized {
    /// The merged build attributes.
    pub attributes: Attributes,
    /// The live FDEs, for `.eh_frame_hdr`.
    pub frames: Vec<eh_frame::Entry>,
}

/// Merges the build attributes, reverses `.ctors` where needed, trims `.eh_frame` and fills the GOT.
pub(crate) fn synthesize<'a>(
    plan: &Plan,
    program: &Program,
    inputs: &RuleInputs,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
    log: &Log,
) -> Result<Synthesized> {
    let attributes = Attributes::merge(program, contents, log)?;
    if contents.is_live(program.synthetic.attributes) {
        contents.rewrite(program.synthetic.attributes, store.keep(attributes.bytes.clone()), []);
    }
    constructors::reverse(plan, program, inputs, contents, store);
    let frames = eh_frame::trim(program, inputs, contents, store);
    got::fill(program, contents, store)?;
    contents.follow_moves();
    Ok(Synthesized { attributes, frames })
}
