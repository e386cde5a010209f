//! Arm's M profile, which runs Thumb code only.

mod attributes;
mod encoding;
mod relocate;
mod veneers;

pub use self::attributes::Core;
pub(super) use self::attributes::merge_attributes;
pub use self::encoding::write_prel31;
pub(super) use self::relocate::{
    debug_use, implicit_addend, is_arm_state, meaning_of, width_of, write_debug, write_section,
};
pub use self::veneers::{Veneer, Veneers, add_veneers};
use crate::diagnostic::Diagnostic;

/// `SHF_ARM_PURECODE`: code that must not be read as data.
pub const EXECUTE_ONLY: object::elf::SectionFlags = object::elf::SectionFlags(0x2000_0000);

/// The refusal of code for the A32 instruction set.
pub fn arm_state_error(place: &str) -> Diagnostic {
    Diagnostic::error("arm-state", format!("{place} holds Arm-state code, which Cortex-M cores cannot run"))
        .help("compile with -mthumb and an -mcpu of the M profile, and pass the same to the link so that it picks the right libraries")
}
