//! Refuses code for the cores that are not Cortex-M, which would link and then fault.

use super::attributes::{ARM_INSTRUCTIONS, PROFILE};
use crate::arch::Tags;
use crate::diagnostic::Diagnostic;
use crate::graph::Contents;
use crate::ids::SectionId;
use crate::input::Object;
use crate::resolve::Program;

const HELP: &str = "compile with -mthumb and an -mcpu of the M profile, and pass the same to the link so that it picks the right libraries";

/// The refusal of code for the A32 instruction set.
pub fn arm_state_error(place: &str) -> Diagnostic {
    Diagnostic::error("arm-state", format!("{place} holds Arm-state code, which Cortex-M cores cannot run")).help(HELP)
}

/// Fails if an object adds Arm-state code, or code for another profile, to the image.
pub fn check_state(program: &Program, contents: &Contents, object: &Object, tags: &Tags) -> Result<(), Diagnostic> {
    let profile = tags.number(PROFILE);
    // Nearly every object says that it has no such code, and its symbols need not be read.
    if profile == u64::from(b'M') && tags.number(ARM_INSTRUCTIONS) == 0 {
        return Ok(());
    }
    let has_code_at = |id: SectionId, offset: u64| {
        let section = &program.sections[id];
        contents.is_live(id) && section.shape.is_executable() && offset < section.size.into()
    };
    for symbol in object.locals().filter(|s| object.name_starts_with(s, b"$a\0") || object.name_starts_with(s, b"$a."))
    {
        if let Some(section) = object.section_of(&symbol).filter(|&id| has_code_at(id, symbol.value)) {
            return Err(arm_state_error(&program.describe(section)));
        }
    }
    let is_foreign = [b'A', b'R'].map(u64::from).contains(&profile) && !program.options.allow_mismatch;
    if is_foreign && object.section_ids().any(|id| has_code_at(id, 0)) {
        let message = format!("{} is for Arm's {} profile, not for Cortex-M", object.name, char::from(profile as u8));
        return Err(Diagnostic::error("arm-state", message).help(HELP));
    }
    Ok(())
}
