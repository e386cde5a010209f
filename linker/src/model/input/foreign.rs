//! The refusals of code that is not meant for firmware.

use firmld_isa::Arch;
use object::elf;

use super::{InputSection, Object};
use crate::base::diagnostic::Diagnostic;
use crate::base::names::text;

/// How to avoid code that is not for Cortex-M.
pub(crate) const ARM_STATE_HELP: &str = "compile with -mthumb and an -mcpu of the M profile, and pass the same to the link so that it picks the right libraries";

/// The refusal of code for the A32 instruction set.
pub(crate) fn arm_state_error(place: &str) -> Diagnostic {
    Diagnostic::error("arm-state", format!("{place} holds Arm-state code, which Cortex-M cores cannot run"))
        .help(ARM_STATE_HELP)
}

/// The error for a relocation that firmld does not apply.
#[cold]
pub(crate) fn unsupported_relocation(
    arch: Arch,
    kind: elf::RelocationType,
    section: &InputSection,
    object: &Object,
) -> Diagnostic {
    let (name, place) = (arch.relocation_name(kind), format!("{} in {}", text(section.name), object.name));
    if arch.is_arm_state(kind) {
        return arm_state_error(&place).note(format!("it has the relocation {name}"));
    }
    Diagnostic::error("unsupported", format!("{place} has {name}, which has no meaning in firmware"))
}
