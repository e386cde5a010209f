//! Arm's M profile, which runs Thumb code only.

mod attributes;
mod decode;
mod encoding;
pub mod gateways;
mod relocate;
mod state;
mod veneers;

pub use self::attributes::Core;
pub(super) use self::attributes::{conflict, merge_attributes};
pub use self::decode::NOP;
pub(super) use self::decode::{bias_of, decode, is_absolute_half, transfer};
pub use self::encoding::{read_prel31, write_prel31};
pub use self::relocate::add_to_addend;
pub(super) use self::relocate::{
    current_name, debug_use, implicit_addend, is_arm_state, meaning_of, takes_any_addend, use_of, width_of,
    write_debug, write_section,
};
pub use self::state::arm_state_error;
pub(super) use self::state::check_state;
pub use self::veneers::{Veneer, Veneers, add_veneers};

/// `SHF_ARM_PURECODE`: code that must not be read as data.
pub const EXECUTE_ONLY: object::elf::SectionFlags = object::elf::SectionFlags(0x2000_0000);
