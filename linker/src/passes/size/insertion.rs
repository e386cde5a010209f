//! Gives the sections that the size passes make their places in the rules.

use super::code::describe_frames;
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// Gives a new section the place after an old one, in whichever rule has that.
pub(super) fn insert_after(inputs: &mut RuleInputs, old: SectionId, new: SectionId) {
    for members in inputs {
        if let Some(position) = members.iter().position(|&member| member == old) {
            return members.insert(position + 1, new);
        }
    }
}

/// Adds call frame information for code that has no frame, if the image has any such information.
pub(super) fn describe_leaves<'a>(
    code: &[SectionId],
    sections: &mut Sections<'a>,
    inputs: &mut RuleInputs,
    store: &'a FileStore,
) {
    let is_frames = |&id: &SectionId| sections.program.sections[id].name == b".debug_frame";
    if let Some(members) = inputs.iter_mut().rfind(|members| members.last().is_some_and(is_frames)) {
        members.extend(describe_frames(code, sections, store));
    }
}
