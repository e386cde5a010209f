//! Turns a layout into bytes and files.

pub mod dynamic;
pub mod formats;
pub mod frame_index;
pub mod map;
pub mod output;
pub mod packing;
pub mod partial;
pub mod relocate;
pub mod shrunk_debug;
pub mod stamps;
pub mod write;
