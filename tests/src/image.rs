//! Reading a linked ELF file, and telling two apart.

use anyhow::{Context, Result};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// What a linker wrote.
pub struct Image {
    /// The family of processors.
    pub architecture: Architecture,
    /// The entry point.
    pub entry: u64,
    /// Whether a segment loads the ELF header.
    pub loads_header: bool,
    /// Every section, in file order.
    pub sections: Vec<Section>,
    /// Every defined symbol that has a name, but for those of files and sections.
    pub symbols: Vec<Symbol>,
}

/// A section of an [`Image`].
pub struct Section {
    /// Its name.
    pub name: String,
    /// Its address at run time.
    pub address: u64,
    /// Its size in memory.
    pub size: u64,
    /// Whether it takes up memory.
    pub is_allocated: bool,
    /// Where its bytes are loaded, if a segment loads them.
    pub load_address: Option<u64>,
    /// Its bytes in the file.
    pub bytes: Vec<u8>,
}

/// A symbol of an [`Image`].
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// Its value, with the Thumb bit.
    pub value: u64,
    /// Its size.
    pub size: u64,
    /// Whether it is a function.
    pub is_function: bool,
    /// Whether it is global or weak, and of default visibility.
    pub is_exported: bool,
}

/// One thing that is true of an image.
#[derive(PartialEq)]
enum Fact<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl Image {
    /// Reads a 32-bit or 64-bit ELF file.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || match object::File::parse(&*fs::read(path)?)? {
            object::File::Elf32(file) => Self::decode(&file),
            object::File::Elf64(file) => Self::decode(&file),
            _ => anyhow::bail!("not an ELF file"),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn decode<H: FileHeader<Endian = Endianness>>(file: &ElfFile<H>) -> Result<Self> {
        let endian = file.endian();
        let loads: Vec<(u64, u64, u64)> = (file.elf_program_headers().iter())
            .filter(|segment| segment.p_type(endian) == elf::PT_LOAD)
            .map(|segment| {
                let (offset, length) = segment.file_range(endian);
                (offset, length, segment.p_paddr(endian).into())
            })
            .collect();
        let load_address = |(offset, size): (u64, u64)| {
            let mut loads = loads.iter();
            let (start, _, physical) =
                loads.rfind(|(start, length, _)| *start <= offset && offset + size <= start + length)?;
            Some(physical + (offset - start))
        };

        let mut sections = Vec::new();
        for section in file.sections() {
            let is_allocated = section.elf_section_header().sh_flags(endian).contains(elf::SHF_ALLOC);
            sections.push(Section {
                name: String::from_utf8_lossy(section.name_bytes()?).into_owned(),
                address: section.address(),
                size: section.size(),
                is_allocated,
                load_address: section.file_range().filter(|_| is_allocated).and_then(load_address),
                bytes: section.data()?.to_vec(),
            });
        }
        let mut symbols = Vec::new();
        for symbol in file.symbols() {
            let (name, raw) = (symbol.name_bytes()?, symbol.elf_symbol());
            let is_label = !matches!(symbol.kind(), SymbolKind::File | SymbolKind::Section);
            if is_label && !name.is_empty() && !symbol.is_undefined() {
                use object::read::elf::Sym;
                symbols.push(Symbol {
                    name: String::from_utf8_lossy(name).into_owned(),
                    value: raw.st_value(endian).into(),
                    size: symbol.size(),
                    is_function: raw.st_type() == elf::STT_FUNC,
                    is_exported: !symbol.is_local() && raw.st_visibility() == elf::STV_DEFAULT,
                });
            }
        }
        Ok(Self {
            architecture: file.architecture(),
            entry: file.entry(),
            loads_header: loads.iter().any(|&(start, length, _)| start == 0 && length > 0),
            sections,
            symbols,
        })
    }

    /// The first section of that name.
    pub fn section(&self, name: &str) -> Result<&Section> {
        let found = self.sections.iter().find(|section| section.name == name);
        found.with_context(|| format!("there is no section {name}"))
    }

    /// The value of a symbol, be it local or global.
    pub fn symbol(&self, name: &str) -> Result<u64> {
        let found = self.symbols.iter().rfind(|symbol| symbol.name == name);
        Ok(found.with_context(|| format!("there is no symbol {name}"))?.value)
    }

    /// The sections that take up memory.
    pub fn allocated(&self) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(|section| section.is_allocated && section.size > 0)
    }

    /// The size of the allocated sections that carry bytes.
    pub fn flash_bytes(&self) -> usize {
        self.allocated().map(|section| section.bytes.len()).sum()
    }

    /// The bytes of its loaded sections, and the length of a raw image of them.
    pub fn flash_use(&self) -> [u64; 2] {
        let loaded = self.allocated().filter_map(|section| Some((section.load_address?, section.size)));
        let bounds = loaded.map(|(start, size)| (start, start + size)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        [self.flash_bytes() as u64, bounds.map_or(0, |(start, end)| end - start)]
    }

    fn facts(&self) -> BTreeMap<String, Fact<'_>> {
        let mut facts = BTreeMap::from([("entry".to_owned(), Fact::Number(self.entry))]);
        for symbol in self.symbols.iter().filter(|symbol| symbol.is_exported) {
            facts.insert(format!("symbol {}", symbol.name), Fact::Number(symbol.value));
        }
        for section in self.allocated() {
            let mut name = section.name.clone();
            while facts.contains_key(&format!("size {name}")) {
                name.push('\'');
            }
            facts.insert(format!("address {name}"), Fact::Number(section.address));
            facts.insert(format!("size {name}"), Fact::Number(section.size));
            if let Some(address) = section.load_address {
                facts.insert(format!("load {name}"), Fact::Number(address));
                facts.insert(format!("bytes {name}"), Fact::Bytes(&section.bytes));
            }
        }
        facts
    }

    /// One line for each fact that differs from `wanted`'s and matches none of the patterns.
    pub fn differences(&self, wanted: &Self, ignore: &[glob::Pattern]) -> Vec<String> {
        let (ours, theirs) = (self.facts(), wanted.facts());
        let keys: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
        let mut lines: Vec<_> = (keys.into_iter())
            .filter(|key| ours.get(*key) != theirs.get(*key))
            .filter(|key| !ignore.iter().any(|pattern| pattern.matches(key)))
            .map(|key| describe(key, ours.get(key), theirs.get(key)))
            .collect();
        if self.loads_header && !wanted.loads_header {
            lines.push("the ELF header is loaded".to_owned());
        }
        lines
    }
}

fn describe(key: &str, ours: Option<&Fact>, theirs: Option<&Fact>) -> String {
    let (key, start) = match (ours, theirs) {
        (Some(Fact::Bytes(ours)), Some(Fact::Bytes(theirs))) => {
            let same = ours.iter().zip(*theirs).take_while(|(a, b)| a == b).count();
            (format!("{key}+{:#x}", same & !3), same & !3)
        }
        _ => (key.to_owned(), 0),
    };
    let show = |fact: Option<&Fact>| match fact {
        None => "absent".to_owned(),
        Some(Fact::Number(number)) => format!("{number:#x}"),
        Some(Fact::Bytes(bytes)) => format!("[{}]", hex::encode(&bytes[start..bytes.len().min(start + 12)])),
    };
    format!("{key} is {}, not {}", show(ours), show(theirs))
}

/// Fails with the first of some differences, if there are any.
pub fn require_none(differences: &[String]) -> Result<()> {
    let shown = differences[..differences.len().min(30)].join("\n    ");
    anyhow::ensure!(differences.is_empty(), "{} differences\n    {shown}", differences.len());
    Ok(())
}
