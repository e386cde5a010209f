//! Decodes an ELF object's section headers.

use std::fmt;
use std::ops::Range;

use firmld_isa::Arch;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, U32, elf, pod};

use super::compressed::{ALLOWANCE, DAMAGED, Expander, Packed};
use super::{InputSection, RawSymbol, Relocations, Shape, Status, SymbolSection, Symbols, known, string_at};
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, ObjectId, SectionId, SymbolId};
use crate::base::names::text;
use crate::base::store::FileStore;

const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);
const SHT_LLVM_DEPENDENT_LIBRARIES: elf::SectionType = elf::SectionType(0x6fff_4c04);
/// Arm and RISC-V give their attributes the same section type.
const SHT_ATTRIBUTES: elf::SectionType = elf::SHT_ARM_ATTRIBUTES;

/// A file, or a member of an archive.
#[derive(Clone, Copy, Debug)]
pub struct ObjectName<'a> {
    /// The path of the file or archive.
    pub path: &'a str,
    /// The member's name.
    pub member: Option<&'a [u8]>,
}

impl fmt::Display for ObjectName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.member {
            Some(member) => write!(out, "{}({})", self.path, text(member)),
            None => out.write_str(self.path),
        }
    }
}

impl ObjectName<'_> {
    /// The error for a file that breaks its format.
    pub fn damaged(&self, how: impl fmt::Display) -> Diagnostic {
        Diagnostic::error("bad-input", format!("{self} is damaged: {how}"))
    }

    /// The error for a part of a file that firmld does not understand, and so cannot link faithfully.
    #[cold]
    pub fn unsupported(&self, what: impl fmt::Display) -> Diagnostic {
        Diagnostic::error("unsupported", format!("cannot link {self}: {what}"))
    }
}

/// A loaded object.
pub struct Object<'a> {
    /// Where it comes from.
    pub name: ObjectName<'a>,
    /// The whole file.
    pub bytes: &'a [u8],
    /// Its `e_flags`.
    pub flags: u32,
    /// Its sections, which have consecutive ids.
    pub sections: Range<SectionId>,
    /// Those sections by ELF index. Tables that only a linker reads have no id.
    pub by_index: Vec<Option<SectionId>>,
    /// Its symbol table.
    pub symbols: Symbols<'a>,
    /// The index of its first global symbol.
    pub first_global: u32,
    /// What its global symbols resolve to.
    pub globals: Vec<SymbolId>,
    /// Its section groups.
    pub groups: Vec<Group<'a>>,
    /// Its build attributes.
    pub attributes: &'a [u8],
    /// The symbols whose addresses matter, if the compiler listed them.
    pub significant_addresses: Option<&'a [u8]>,
    /// Its `.note.gnu.property`, which is merged with the other objects' rather than copied.
    pub properties: &'a [u8],
    /// The names of the libraries that it asks for, each ended by a zero.
    pub dependent_libraries: &'a [u8],
    /// Whether it holds GCC's intermediate code.
    pub has_intermediate_code: bool,
    /// Whether any of its sections came compressed.
    pub is_compressed: bool,
    /// For an archive member, the symbol that it was extracted for, and the object that referred to it, if one did.
    pub reason: Option<(Option<ObjectId>, SymbolId)>,
    /// Whether it was extracted only when the archives were searched once more, as GNU ld would not do.
    pub is_back_reference: bool,
    strings: &'a [u8],
    extended_indices: &'a [U32<Le>],
    headers: Headers<'a>,
}

#[derive(Clone, Copy)]
enum Headers<'a> {
    Narrow(&'a [elf::SectionHeader32<Le>]),
    Wide(&'a [elf::SectionHeader64<Le>]),
}

/// Sections that are kept or dropped together.
pub struct Group<'a> {
    /// The index of the symbol that names it.
    pub signature: u32,
    /// Whether only the first group of this name is used.
    pub is_comdat: bool,
    /// The ELF indices of its members.
    pub members: &'a [U32<Le>],
}

/// Why an object is refused.
enum Unreadable {
    Damaged(String),
    Unsupported(String),
}

impl<T: fmt::Display> From<T> for Unreadable {
    fn from(how: T) -> Self {
        Self::Damaged(how.to_string())
    }
}

type Sections<'a> = IndexVec<SectionId, InputSection<'a>>;

impl<'a> Object<'a> {
    /// An object with nothing in it, to own what the linker makes.
    pub fn empty(name: ObjectName<'a>, next_section: SectionId) -> Self {
        Self {
            name,
            bytes: &[],
            flags: 0,
            sections: next_section..next_section,
            by_index: Vec::new(),
            symbols: Symbols::Narrow(&[]),
            first_global: 0,
            globals: Vec::new(),
            groups: Vec::new(),
            attributes: &[],
            significant_addresses: None,
            properties: &[],
            dependent_libraries: &[],
            has_intermediate_code: false,
            is_compressed: false,
            reason: None,
            is_back_reference: false,
            strings: &[],
            extended_indices: &[],
            headers: Headers::Narrow(&[]),
        }
    }

    /// Reads an object's symbols only.
    pub fn parse_symbols(name: ObjectName<'a>, bytes: &'a [u8], arch: Arch) -> Result<Self, Diagnostic> {
        Self::parse(name, bytes, arch, None, &mut Sections::new())
    }

    /// Reads an object. If `owner` gives its id, and a store for decompressed bytes, its sections are appended to
    /// `sections`. Otherwise only its symbols are read.
    pub fn parse(
        name: ObjectName<'a>,
        bytes: &'a [u8],
        arch: Arch,
        owner: Option<(ObjectId, &'a FileStore)>,
        sections: &mut Sections<'a>,
    ) -> Result<Self, Diagnostic> {
        let mut object = Self { bytes, ..Self::empty(name, sections.next_idx()) };
        let result = if arch.is_64 {
            object.read::<elf::FileHeader64<Le>>(Headers::Wide, Symbols::Wide, owner, sections)
        } else {
            object.read::<elf::FileHeader32<Le>>(Headers::Narrow, Symbols::Narrow, owner, sections)
        };
        match result {
            Ok(()) => Ok(object),
            Err(Unreadable::Damaged(how)) => Err(name.damaged(how)),
            Err(Unreadable::Unsupported(what)) => Err(name.unsupported(what)),
        }
    }

    fn read<Elf: FileHeader<Endian = Le>>(
        &mut self,
        wrap_headers: fn(&'a [Elf::SectionHeader]) -> Headers<'a>,
        wrap_symbols: fn(&'a [Elf::Sym]) -> Symbols<'a>,
        owner: Option<(ObjectId, &'a FileStore)>,
        sections: &mut Sections<'a>,
    ) -> Result<(), Unreadable> {
        let file = self.bytes;
        let header = Elf::parse(file)?;
        let headers = header.section_headers(Le, file)?;
        let contents = |index: u32| -> Result<&'a [u8], Unreadable> {
            Ok(headers.get(index as usize).ok_or("a section index is out of range")?.data(Le, file)?)
        };
        self.flags = header.e_flags(Le).0;
        self.headers = wrap_headers(headers);
        if headers.is_empty() {
            return Ok(());
        }
        let names = contents(header.shstrndx(Le, file)?)?;
        let mut allowance = ALLOWANCE;
        self.by_index.reserve_exact(headers.len());
        sections.reserve(headers.len());
        for raw in headers {
            let mut added = None;
            match raw.sh_type(Le) {
                elf::SHT_NULL | elf::SHT_REL | elf::SHT_RELA => {}
                elf::SHT_STRTAB if raw.sh_flags(Le).0 & elf::SHF_ALLOC.0 == 0 => {}
                elf::SHT_SYMTAB => {
                    self.symbols = wrap_symbols(raw.data_as_array(Le, file)?);
                    self.strings = contents(raw.sh_link(Le))?;
                    self.first_global = raw.sh_info(Le).max(1).min(self.symbols.count());
                }
                elf::SHT_SYMTAB_SHNDX => self.extended_indices = raw.data_as_array(Le, file)?,
                elf::SHT_GROUP => {
                    let words: &[U32<Le>] = raw.data_as_array(Le, file)?;
                    let (flags, members) = words.split_first().ok_or("a group is empty")?;
                    let is_comdat = flags.get(Le) & elf::GRP_COMDAT.0 != 0;
                    self.groups.push(Group { signature: raw.sh_info(Le), is_comdat, members });
                }
                SHT_ATTRIBUTES => self.attributes = raw.data(Le, file)?,
                SHT_LLVM_ADDRSIG if raw.sh_link(Le) != 0 => self.significant_addresses = Some(raw.data(Le, file)?),
                kind => {
                    let name = string_at(names, raw.sh_name(Le) as usize);
                    let name = name.ok_or("a section's name is out of range")?;
                    self.has_intermediate_code |= name.starts_with(b".gnu.lto_");
                    if let Some(why) = owner.and_then(|_| known::objection(kind, raw.sh_flags(Le))) {
                        return Err(Unreadable::Unsupported(format!("the section {} {why}", text(name))));
                    }
                    if kind == SHT_LLVM_DEPENDENT_LIBRARIES {
                        self.dependent_libraries = raw.data(Le, file)?;
                    }
                    if kind == elf::SHT_NOTE && name == b".note.gnu.property" {
                        self.properties = raw.data(Le, file)?;
                    } else if let Some((id, store)) = owner.filter(|_| is_content(name, raw.sh_flags(Le))) {
                        added = Some(add_section::<Elf>(raw, name, (file, id), sections, store, &mut allowance)?);
                    }
                }
            }
            self.by_index.push(added);
        }
        (self.sections.end, self.is_compressed) = (sections.next_idx(), allowance != ALLOWANCE);

        for (index, raw) in headers.iter().enumerate() {
            if matches!(raw.sh_type(Le), elf::SHT_REL | elf::SHT_RELA) {
                if owner.is_some() && !(1..headers.len()).contains(&(raw.sh_info(Le) as usize)) {
                    return Err("a table of relocations applies to no section".into());
                }
                if let Some(patched) = self.section(raw.sh_info(Le)).map(|id| &mut sections[id])
                    && std::mem::replace(&mut patched.relocation_index, index as u32) != 0
                {
                    let what = format!("the section {} has two tables of relocations", text(patched.name));
                    return Err(Unreadable::Unsupported(what));
                }
            } else if let Some(section) = self.by_index[index].map(|id| &mut sections[id])
                && (section.shape.has(elf::SHF_LINK_ORDER) || section.shape.is_unwind_index())
            {
                section.parent = self.section(raw.sh_link(Le));
            }
        }
        Ok(())
    }

    /// The ids of its sections.
    pub fn section_ids(&self) -> impl DoubleEndedIterator<Item = SectionId> + use<> {
        (self.sections.start.index()..self.sections.end.index()).map(SectionId::new)
    }

    /// The section of this ELF index.
    #[inline]
    pub fn section(&self, index: u32) -> Option<SectionId> {
        *self.by_index.get(index as usize)?
    }

    /// The symbol of this index.
    #[inline]
    pub fn symbol(&self, index: u32) -> Option<RawSymbol> {
        let extended = || self.extended_indices.get(index as usize).map_or(0, |word| word.get(Le));
        self.symbols.get(index, extended)
    }

    /// The global symbol that this index refers to.
    #[inline]
    pub fn global(&self, index: u32) -> Option<SymbolId> {
        self.globals.get(index.checked_sub(self.first_global)? as usize).copied()
    }

    /// Its local symbols, without the null one.
    pub fn locals(&self) -> impl Iterator<Item = RawSymbol> {
        (1..self.first_global).filter_map(|index| self.symbol(index))
    }

    /// Its symbols that are not local, as the file has them.
    pub fn global_symbols(&self) -> impl Iterator<Item = RawSymbol> {
        (self.first_global..self.symbols.count()).filter_map(|index| self.symbol(index))
    }

    /// A symbol's name, or nothing if the string table is damaged.
    #[inline]
    pub fn symbol_name(&self, symbol: &RawSymbol) -> Option<&'a [u8]> {
        string_at(self.strings, symbol.name as usize)
    }

    /// Whether a symbol's name starts with `prefix`, without a search for its end.
    #[inline]
    pub fn name_starts_with(&self, symbol: &RawSymbol, prefix: &[u8]) -> bool {
        self.strings.get(symbol.name as usize..).is_some_and(|name| name.starts_with(prefix))
    }

    /// The section in which a symbol is defined.
    #[inline]
    pub fn section_of(&self, symbol: &RawSymbol) -> Option<SectionId> {
        match symbol.section {
            SymbolSection::Section(index) => self.section(index),
            _ => None,
        }
    }

    /// The relocations of one of its sections.
    pub fn relocations(&self, section: &InputSection) -> Result<Relocations<'a>, Diagnostic> {
        let index = section.relocation_index as usize;
        let table = match self.headers {
            _ if index == 0 => Some(Relocations::Narrow(&[])),
            Headers::Narrow(headers) if headers[index].sh_type(Le) == elf::SHT_REL => {
                self.entries(&headers[index]).map(Relocations::Implicit)
            }
            Headers::Narrow(headers) => self.entries(&headers[index]).map(Relocations::Narrow),
            Headers::Wide(headers) if headers[index].sh_type(Le) == elf::SHT_REL => None,
            Headers::Wide(headers) => self.entries(&headers[index]).map(Relocations::Wide),
        };
        table.ok_or_else(|| self.name.damaged(format!("the relocations of {} are unreadable", text(section.name))))
    }

    /// The error for one of its sections that does not decompress.
    pub fn cannot_expand(&self, section: &InputSection) -> Diagnostic {
        self.name.damaged(format!("the section {} {DAMAGED}", text(section.name)))
    }

    fn entries<T: pod::Pod>(&self, header: &impl SectionHeader<Endian = Le>) -> Option<&'a [T]> {
        header.data_as_array(Le, self.bytes).ok()
    }
}

/// Whether a section is meant for the output, rather than for the linker or the compiler.
fn is_content(name: &[u8], flags: elf::SectionFlags) -> bool {
    flags.0 & elf::SHF_EXCLUDE.0 == 0 && name != b".note.GNU-stack" && !name.starts_with(b".gnu.warning")
}

#[inline(always)]
fn add_section<'a, Elf: FileHeader<Endian = Le>>(
    raw: &Elf::SectionHeader,
    name: &'a [u8],
    (file, object): (&'a [u8], ObjectId),
    sections: &mut Sections<'a>,
    store: &'a FileStore,
    allowance: &mut u64,
) -> Result<SectionId, String> {
    let fault = |what: &str| format!("the section {} {what}", text(name));
    let entry_size = u32::try_from(raw.sh_entsize(Le).into()).unwrap_or(0);
    let shape = Shape { kind: raw.sh_type(Le), flags: raw.sh_flags(Le).0 as u32, entry_size };
    let bytes = raw.data(Le, file).map_err(|_| fault("lies outside the file"))?;
    let size = if shape.has_bytes() { bytes.len() as u64 } else { raw.sh_size(Le).into() };
    let describe = |name: &'a [u8], bytes, size: u64, align: u64| {
        if !align.max(1).is_power_of_two() || align > 1 << 31 {
            return Err(fault("has an impossible alignment"));
        }
        let is_debug = !shape.is_allocated() && (name.starts_with(b".debug") || name.starts_with(b".stab"));
        Ok(InputSection {
            bytes,
            size: size.try_into().map_err(|_| fault("is larger than 4 GiB"))?,
            status: if is_debug && shape.has_bytes() { Status::Debug } else { Status::Ordinary },
            ..InputSection::synthetic(object, name, shape.with(elf::SHF_COMPRESSED, false), align)
        })
    };
    let (mut name, align) = (name, raw.sh_addralign(Le).into());
    let packed = if shape.has(elf::SHF_COMPRESSED) {
        Packed::read::<Elf>(bytes)
    } else if let Some(rest) = name.strip_prefix(b".zdebug") {
        name = store.keep([b".debug", rest].concat());
        Packed::read_zdebug(bytes, align)
    } else {
        return Ok(sections.push(describe(name, bytes, size, align)?));
    };
    let Packed { codec, stream, size, align } = packed.ok_or_else(|| fault(DAMAGED))?;
    let too_large = || fault("takes the object past 1 GiB once it is decompressed");
    *allowance = allowance.checked_sub(size).ok_or_else(too_large)?;
    let mut section = InputSection { codec: Some(codec), ..describe(name, stream, size, align)? };
    if section.status != Status::Debug || size == 0 {
        let bytes = Expander::default().contents(&section).ok_or_else(|| fault(DAMAGED))?;
        (section.bytes, section.codec) = (store.keep(bytes.into_owned()), None);
    }
    Ok(sections.push(section))
}
