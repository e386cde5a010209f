//! Turns a layout into bytes and files.

pub(crate) mod additions;
pub(crate) mod dynamic;
pub(crate) mod extent;
pub mod formats;
pub(crate) mod frame_index;
pub(crate) mod map;
pub(crate) mod mcuboot;
pub(crate) mod output;
pub(crate) mod packing;
pub(crate) mod partial;
pub(crate) mod relocate;
pub(crate) mod shrunk_debug;
pub(crate) mod stamps;
pub(crate) mod write;
