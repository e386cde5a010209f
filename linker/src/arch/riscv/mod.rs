//! RISC-V.

mod attributes;
mod decode;
mod emit;
mod relax;
mod relocate;
mod shrinkage;
mod sites;

pub(super) use self::attributes::{COMPRESSED, conflict, merge_attributes, merge_flags};
pub(super) use self::decode::{decode, is_absolute_half, transfer};
pub use self::decode::{is_alignment, is_long_call};
pub(super) use self::emit::as_written;
pub use self::emit::{may_shrink, padding_for, write_padding};
pub use self::relax::Relaxer;
pub use self::relocate::add_side;
pub(super) use self::relocate::{
    debug_use, destination_register, names_upper_half, width_of, write_data, write_section,
};
pub use self::shrinkage::Shrinkage;
