//! Input sections and their shapes.

use firmld_boards::conventions::{KnownTo, vector_sections};
use object::elf::{self, SectionFlags, SectionType};

use super::Codec;
use crate::base::ids::{ObjectId, SectionId};
use crate::base::names::is_in_family;

/// The name under which lld gathers Arm's unwind indices.
pub(crate) const UNWIND_INDEX: &[u8] = b".ARM.exidx";

/// A section of an object, or one that the linker makes.
#[derive(Clone, Copy)]
pub struct InputSection<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its contents; empty if it only reserves space.
    pub bytes: &'a [u8],
    /// How those bytes are still compressed. Only a debug section's can be.
    pub codec: Option<Codec>,
    /// The object that it comes from.
    pub object: ObjectId,
    /// Its size in memory.
    pub size: u32,
    /// Its type, flags and entry size.
    pub shape: Shape,
    /// The logarithm of its alignment.
    pub align_log: u8,
    /// How it takes part in the link.
    pub status: Status,
    /// What its name says of it.
    pub named: Named,
    /// If rules match it under a name other than its own, the position of that name in `Plan::stand_ins`, from 1.
    pub stand_in: Option<std::num::NonZero<u16>>,
    /// The index of its relocation section in the object, or 0.
    pub relocation_index: u32,
    /// For an unwind index or another `SHF_LINK_ORDER` section, the section that it describes. For a section of a
    /// discarded COMDAT group, the copy that is kept.
    pub parent: Option<SectionId>,
    /// The next member of its section group. The members form a circular list.
    pub next_in_group: Option<SectionId>,
}

impl<'a> InputSection<'a> {
    /// A section that the linker makes.
    #[inline(always)]
    pub fn synthetic(object: ObjectId, name: &'a [u8], shape: Shape, align: u64) -> Self {
        Self {
            name,
            bytes: &[],
            codec: None,
            object,
            size: 0,
            shape,
            align_log: align.max(1).ilog2() as u8,
            status: Status::Ordinary,
            named: Named::of(name),
            stand_in: None,
            relocation_index: 0,
            parent: None,
            next_in_group: None,
        }
    }

    /// The same section, holding these bytes.
    pub fn with_bytes(self, bytes: &'a [u8]) -> Self {
        Self { bytes, size: bytes.len() as u32, ..self }
    }

    /// Its alignment in bytes.
    pub fn align(&self) -> u64 {
        1 << self.align_log
    }

    /// Whether it holds call frame records.
    pub fn is_eh_frame(&self) -> bool {
        self.named == Named::Frames && self.shape.has_bytes()
    }
}

/// The special names that several passes test every section for. Names are scattered over the inputs, and each read
/// misses the cache, so a name is classified once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    /// None of them.
    Otherwise,
    /// `.eh_frame`
    Frames,
    /// `.gnu.linkonce.*`, of which the link keeps the first section of each name.
    LinkOnce,
    /// Code or a table that runs around `main`.
    StartUp,
    /// A part of a vector table.
    Vectors,
}

impl Named {
    /// Classifies a name.
    #[inline]
    pub fn of(name: &[u8]) -> Self {
        let is_common = matches!(name.first_chunk(), Some(b".tex" | b".rod" | b".ARM" | b".deb" | b".bss" | b".dat"));
        if is_common { Self::Otherwise } else { Self::of_rare(name) }
    }

    fn of_rare(name: &[u8]) -> Self {
        match name {
            b".eh_frame" => Self::Frames,
            b".init" | b".fini" | b".jcr" => Self::StartUp,
            _ if [&b".init_array"[..], b".ctors", b".dtors"].iter().any(|start| name.starts_with(start)) => {
                Self::StartUp
            }
            _ if name.starts_with(b".gnu.linkonce.") => Self::LinkOnce,
            _ if vector_sections(KnownTo::Checks).any(|family| is_in_family(name, &[family.as_bytes()])) => {
                Self::Vectors
            }
            _ => Self::Otherwise,
        }
    }
}

/// How a section takes part in the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is kept if something needs it.
    Ordinary,
    /// It is debug information, which keeps nothing alive and is relocated as it is written.
    Debug,
    /// Another object's copy of its COMDAT group is used.
    Duplicate,
}

/// A section's type, flags and entry size, which together say what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The ELF section type.
    pub kind: SectionType,
    /// The ELF section flags.
    pub flags: u32,
    /// The size of one entry, or of one character.
    pub entry_size: u32,
}

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident: $flag:ident,)*) => {
        $($(#[$doc])* pub fn $name(self) -> bool { self.has(elf::$flag) })*
    };
}

impl Shape {
    /// Ordinary code.
    pub const CODE: Self = Self::allocated(elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0);
    /// Read-only data.
    pub const CONSTANTS: Self = Self::allocated(elf::SHT_PROGBITS, 0);
    /// Variables with initial values.
    pub const DATA: Self = Self::allocated(elf::SHT_PROGBITS, elf::SHF_WRITE.0);
    /// Variables that start as zeros.
    pub const ZEROS: Self = Self::allocated(elf::SHT_NOBITS, elf::SHF_WRITE.0);

    const fn allocated(kind: SectionType, flags: u64) -> Self {
        Self { kind, flags: (elf::SHF_ALLOC.0 | flags) as u32, entry_size: 0 }
    }

    /// A shape with these flags.
    pub fn new(kind: SectionType, flags: &[SectionFlags]) -> Self {
        flags.iter().fold(Self { kind, flags: 0, entry_size: 0 }, |shape, &flag| shape.with(flag, true))
    }

    /// Whether a flag is set.
    pub fn has(self, flag: SectionFlags) -> bool {
        u64::from(self.flags) & flag.0 != 0
    }

    /// The same shape with a flag set or cleared.
    pub fn with(self, flag: SectionFlags, set: bool) -> Self {
        let flag = flag.0 as u32;
        Self { flags: if set { self.flags | flag } else { self.flags & !flag }, ..self }
    }

    facts! {
        /// Whether it takes addresses on the device.
        is_allocated: SHF_ALLOC,
        /// Whether the program may write to it.
        is_writable: SHF_WRITE,
        /// Whether it holds code.
        is_executable: SHF_EXECINSTR,
        /// Whether each thread has a copy.
        is_thread_local: SHF_TLS,
        /// Whether its entries end in a zero character.
        is_strings: SHF_STRINGS,
    }

    /// Whether it has contents, rather than only reserving space.
    pub fn has_bytes(self) -> bool {
        self.kind != elf::SHT_NOBITS
    }

    /// Whether its bytes are part of the flashed image.
    pub fn is_loaded(self) -> bool {
        self.is_allocated() && self.has_bytes()
    }

    /// Whether it is zero-initialised thread-local data, which takes no addresses of its own.
    pub fn is_thread_zeros(self) -> bool {
        self.is_thread_local() && !self.has_bytes()
    }

    /// Whether equal entries may share an address.
    pub fn is_mergeable(self) -> bool {
        self.has(elf::SHF_MERGE) && self.entry_size != 0 && !self.is_writable() && self.has_bytes()
    }

    /// Whether it is a table of constructors or destructors.
    pub fn is_function_array(self) -> bool {
        [elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY, elf::SHT_PREINIT_ARRAY].contains(&self.kind)
    }

    /// Whether it is Arm's unwind index.
    pub fn is_unwind_index(self) -> bool {
        self.kind == elf::SHT_ARM_EXIDX
    }
}
