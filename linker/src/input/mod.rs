//! Decodes objects and archives. Symbols and relocations stay in their files until they are needed.

mod compressed;
mod known;
mod object;
mod records;
mod section;
pub mod zeros;

pub use self::compressed::{Codec, EXPANSION_COST, Expander};
pub use self::object::{Group, Object, ObjectName};
pub use self::records::{RawSymbol, Relocation, Relocations, SymbolHome, Symbols, unsupported_type};
pub use self::section::{Named, Section, Shape, Status, UNWIND_INDEX};

/// What a file's first bytes say it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// An ELF file.
    Elf,
    /// An archive, thin or not.
    Archive,
    /// LLVM's intermediate code.
    Bitcode,
    /// Anything else.
    Other,
}

impl FileKind {
    /// Classifies a file.
    pub fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0x7f, b'E', b'L', b'F', ..] => Self::Elf,
            [b'B', b'C', 0xc0, 0xde, ..] => Self::Bitcode,
            _ if bytes.starts_with(b"!<arch>\n") || bytes.starts_with(b"!<thin>\n") => Self::Archive,
            _ => Self::Other,
        }
    }
}

/// Brings bytes into the cache. Reads that do not depend on each other overlap, while a parser
/// would wait for each in turn.
pub fn warm<'a>(bytes: impl Iterator<Item = &'a u8>) {
    std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
}

/// The string that starts at `offset` in a string table.
#[inline]
pub fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    let tail = table.get(offset..)?;
    Some(&tail[..zeros::first(tail)?])
}
