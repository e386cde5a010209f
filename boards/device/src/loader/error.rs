//! Why a module cannot be loaded.

use core::ffi::CStr;
use core::fmt;

/// Why a module cannot be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error<'f> {
    /// The file is not a little-endian ELF file that was linked with `-pie`.
    NotAModule,
    /// It is for another architecture, word size or floating-point convention.
    OtherProcessor,
    /// This part of it makes no sense.
    Damaged(&'static str),
    /// It needs this, which the loader does not do.
    Unsupported(&'static str),
    /// The memory is too small.
    TooLarge {
        /// The module's size, with the padding that aligns it in this memory.
        needed: usize,
        /// The memory's size.
        available: usize,
    },
    /// The memory lies beyond the addresses that the module can hold.
    OutOfReach,
    /// The host exports nothing of this name.
    MissingImport(&'f CStr),
}

impl fmt::Display for Error<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotAModule => out.write_str("the file is not a module"),
            Self::OtherProcessor => out.write_str("the module is for another processor"),
            Self::Damaged(part) => write!(out, "{part} of the module is damaged"),
            Self::Unsupported(what) => write!(out, "the loader does not support {what}"),
            Self::TooLarge { needed, available } => write!(out, "the module needs {needed} bytes, and has {available}"),
            Self::OutOfReach => out.write_str("the memory lies beyond the module's addresses"),
            Self::MissingImport(name) => write!(out, "the host does not export `{}`", name.to_bytes().escape_ascii()),
        }
    }
}

impl core::error::Error for Error<'_> {}
