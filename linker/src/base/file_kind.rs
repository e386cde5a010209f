//! Tells the kinds of input file apart.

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
