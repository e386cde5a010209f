//! Views of an object's symbols and relocations that hide the ELF class.

use firmld_isa::Arch;
use object::LittleEndian as Le;
use object::elf::{self, SymbolBind, SymbolInfo, SymbolOther, SymbolType};
use object::pod::bytes_of_slice;
use object::read::elf::Sym;

use crate::model::options::Options;

/// An object's symbol table.
#[derive(Clone, Copy)]
pub enum Symbols<'a> {
    /// ELF32.
    Narrow(&'a [elf::Sym32<Le>]),
    /// ELF64.
    Wide(&'a [elf::Sym64<Le>]),
}

/// One entry of a symbol table.
#[derive(Clone, Copy)]
pub struct RawSymbol {
    /// The offset of its name in the string table.
    pub name: u32,
    /// Its binding and type.
    pub info: SymbolInfo,
    /// Its visibility.
    pub other: SymbolOther,
    /// Where it is defined.
    pub section: SymbolSection,
    /// Its offset, address or, if it is common, its alignment.
    pub value: u64,
    /// Its size.
    pub size: u64,
}

/// Where a symbol is defined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SymbolSection {
    /// Elsewhere.
    Undefined,
    /// At a fixed address.
    Absolute,
    /// In space that the linker allocates.
    Common,
    /// In the section of this index.
    Section(u32),
}

impl RawSymbol {
    /// A symbol that is in no symbol table, and has neither a name nor a type.
    pub fn synthetic(binding: SymbolBind, value: u64, size: u64) -> Self {
        let (info, other) = (SymbolInfo::new(binding, elf::STT_NOTYPE), SymbolOther::default());
        Self { name: 0, info, other, section: SymbolSection::Absolute, value, size }
    }
    /// Its ELF type.
    pub fn kind(&self) -> SymbolType {
        self.info.st_type()
    }

    /// Its ELF binding.
    pub fn binding(&self) -> SymbolBind {
        self.info.st_bind()
    }

    /// Why a symbol in the global part of a table cannot be linked, if it cannot, as the end of a sentence.
    #[inline]
    pub fn unsupported_as_global(&self) -> Option<String> {
        match self.binding() {
            elf::STB_GLOBAL | elf::STB_WEAK | elf::STB_GNU_UNIQUE => unsupported_type(self.kind()),
            elf::STB_LOCAL => Some("is local, but lies among the global ones".to_owned()),
            other => Some(format!("has the unknown binding {}", other.0)),
        }
    }

    #[inline]
    fn decode<S: Sym<Endian = Le>>(symbol: &S, extended: impl FnOnce() -> u32) -> Self {
        let section = match symbol.st_shndx(Le) {
            elf::SHN_UNDEF => SymbolSection::Undefined,
            elf::SHN_ABS => SymbolSection::Absolute,
            elf::SHN_COMMON => SymbolSection::Common,
            elf::SHN_XINDEX => SymbolSection::Section(extended()),
            index => SymbolSection::Section(index.0.into()),
        };
        Self {
            name: symbol.st_name(Le),
            info: symbol.st_info(),
            other: symbol.st_other(),
            section,
            value: symbol.st_value(Le).into(),
            size: symbol.st_size(Le).into(),
        }
    }
}

/// Why a symbol of this type cannot be used as a plain address, as the end of a sentence.
#[inline]
pub(crate) fn unsupported_type(kind: SymbolType) -> Option<String> {
    match kind {
        _ if kind.0 <= elf::STT_TLS.0 => None,
        elf::STT_GNU_IFUNC => Some("is an indirect function (ifunc), which needs a loader to resolve it".to_owned()),
        other => Some(format!("has the unknown type {}", other.0)),
    }
}

impl<'a> Symbols<'a> {
    /// The part of the file that holds them.
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Narrow(symbols) => bytes_of_slice(symbols),
            Self::Wide(symbols) => bytes_of_slice(symbols),
        }
    }

    /// How many there are, counting the null symbol.
    pub fn count(&self) -> u32 {
        match self {
            Self::Narrow(symbols) => symbols.len() as u32,
            Self::Wide(symbols) => symbols.len() as u32,
        }
    }

    /// The entry at `index`. `extended` gives a section index that does not fit the entry.
    #[inline]
    pub(super) fn get(&self, index: u32, extended: impl FnOnce() -> u32) -> Option<RawSymbol> {
        Some(match self {
            Self::Narrow(symbols) => RawSymbol::decode(symbols.get(index as usize)?, extended),
            Self::Wide(symbols) => RawSymbol::decode(symbols.get(index as usize)?, extended),
        })
    }
}

/// The relocations of one section.
#[derive(Clone, Copy)]
pub enum Relocations<'a> {
    /// ELF32, with addends in the section's bytes.
    Implicit(&'a [elf::Rel32<Le>]),
    /// ELF32.
    Narrow(&'a [elf::Rela32<Le>]),
    /// ELF64.
    Wide(&'a [elf::Rela64<Le>]),
}

/// One relocation, as the object has it.
#[derive(Clone, Copy)]
pub struct Relocation {
    /// Where it applies in its section.
    pub offset: u64,
    /// The index of its symbol.
    pub symbol: u32,
    /// Its type.
    pub kind: elf::RelocationType,
    /// Its addend, unless the section's bytes hold it.
    pub addend: Option<i64>,
}

impl<'a> Relocations<'a> {
    /// The part of the file that holds them.
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Implicit(entries) => bytes_of_slice(entries),
            Self::Narrow(entries) => bytes_of_slice(entries),
            Self::Wide(entries) => bytes_of_slice(entries),
        }
    }

    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::Implicit(entries) => entries.len(),
            Self::Narrow(entries) => entries.len(),
            Self::Wide(entries) => entries.len(),
        }
    }

    /// Splits off the first `count` relocations, or all if there are fewer.
    #[inline]
    pub fn split_at(self, count: usize) -> (Self, Self) {
        fn split<'e, T, R>(entries: &'e [T], count: usize, wrap: fn(&'e [T]) -> R) -> (R, R) {
            let (first, others) = entries.split_at(count.min(entries.len()));
            (wrap(first), wrap(others))
        }
        match self {
            Self::Implicit(entries) => split(entries, count, Self::Implicit),
            Self::Narrow(entries) => split(entries, count, Self::Narrow),
            Self::Wide(entries) => split(entries, count, Self::Wide),
        }
    }

    /// How many lie before an offset, if they are sorted.
    pub fn count_before(self, offset: u64) -> usize {
        match self {
            Self::Implicit(entries) => entries.partition_point(|entry| u64::from(entry.r_offset.get(Le)) < offset),
            Self::Narrow(entries) => entries.partition_point(|entry| u64::from(entry.r_offset.get(Le)) < offset),
            Self::Wide(entries) => entries.partition_point(|entry| entry.r_offset.get(Le) < offset),
        }
    }

    /// The first of them.
    pub fn first(self) -> Option<Relocation> {
        self.try_for_each(Err).err()
    }

    /// Calls `each` on every relocation, in a loop of its own for each format.
    #[inline(always)]
    pub fn try_for_each<E>(self, mut each: impl FnMut(Relocation) -> Result<(), E>) -> Result<(), E> {
        match self {
            Self::Implicit(entries) => entries.iter().try_for_each(|entry| {
                let offset = entry.r_offset.get(Le).into();
                each(Relocation { offset, symbol: entry.r_sym(Le), kind: entry.r_type(Le), addend: None })
            }),
            Self::Narrow(entries) => entries.iter().try_for_each(|entry| {
                let (offset, addend) = (entry.r_offset.get(Le).into(), Some(entry.r_addend.get(Le).into()));
                each(Relocation { offset, symbol: entry.r_sym(Le), kind: entry.r_type(Le), addend })
            }),
            Self::Wide(entries) => entries.iter().try_for_each(|entry| {
                let (offset, addend) = (entry.r_offset.get(Le), Some(entry.r_addend.get(Le)));
                let (symbol, kind) = (entry.r_sym(Le, false), entry.r_type(Le, false));
                each(Relocation { offset, symbol, kind, addend })
            }),
        }
    }
}

/// A symbol without a size, in the section of this index or else absolute.
pub(crate) fn plain_symbol(
    binding: elf::SymbolBind,
    kind: elf::SymbolType,
    section: Option<u32>,
    st_value: u64,
) -> object::write::elf::Sym {
    let (st_info, st_other) = (elf::SymbolInfo::new(binding, kind), elf::SymbolOther::default());
    object::write::elf::Sym { section, st_name: 0, st_info, st_other, st_shndx: elf::SHN_ABS, st_value, st_size: 0 }
}

impl Relocation {
    /// Its addend, given its section's bytes, unless it is unsupported or lies outside them.
    #[inline]
    pub fn addend_in(self, bytes: &[u8], arch: Arch, options: &Options) -> Option<i64> {
        let field = bytes.get(self.offset.try_into().ok()?..)?;
        self.addend.or_else(|| arch.addend_in(field, self.kind, options.aliases()))
    }
}
