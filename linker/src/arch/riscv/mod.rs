//! RISC-V.

mod attributes;
mod relax;
mod relocate;
mod shrinkage;

pub(super) use self::attributes::{merge_attributes, merge_flags};
pub use self::relax::Relaxer;
pub(super) use self::relocate::{debug_use, width_of, write_data, write_section};
pub use self::shrinkage::Shrinkage;
