//! Keeps what the correction of `.eh_frame` needs once code has been rewritten.

use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::Target;

/// Notes where the references of `.eh_frame` led before rewriting. Its instructions count from those old offsets.
pub(super) fn remember_frames(program: &Program, contents: &mut Contents) {
    let sources = contents.live().filter(|&id| program.sections[id].is_eh_frame()).map(|id| {
        let places = contents
            .references_of(id)
            .iter()
            .map(|reference| (reference.offset, place_of(program, reference.target, reference.addend)));
        (id, places.collect())
    });
    contents.frames_before_shrinking = sources.collect();
}

pub(crate) fn place_of(program: &Program, target: Target, addend: i64) -> Option<Place> {
    let (section, offset) = (target.section()?, target.value.wrapping_add_signed(addend));
    Some((section, if program.sections[section].shape.is_executable() { offset & !1 } else { offset }))
}

/// An offset in an input section.
pub(crate) type Place = (SectionId, u64);
