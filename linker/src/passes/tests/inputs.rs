//! Builds small objects, and runs only the first stages of a link on them.

use std::ffi::OsString;
use std::fs;

use object::elf::{self, RelocationType, SectionFlags, SectionType};
use object::write::{Comdat, Object, Relocation, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, ComdatKind, Endianness, FileFlags, RelocationFlags, SectionKind};
use object::{SymbolFlags, SymbolKind, SymbolScope};

use crate::base::diagnostic::{Failure, Log, Result};
use crate::base::dialect::Dialect;
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::config::board::Packing;
use crate::config::options::{Request, parse};
use crate::load;
use crate::model::plan::Plan;
use crate::model::program::Program;

pub(crate) const DIALECTS: [Dialect; 2] = [Dialect::Gnu, Dialect::Lld];

/// An input section. One named `.text.f` defines the global symbol `f` at its start.
#[derive(Clone)]
pub(crate) struct TestSection {
    pub name: String,
    pub kind: SectionType,
    pub flags: SectionFlags,
    pub align: u64,
    pub bytes: Vec<u8>,
    /// The offset, type, symbol and addend of each relocation.
    pub relocations: Vec<(usize, RelocationType, String, i64)>,
    /// The sections of an object that have the same number form a COMDAT group.
    pub group: Option<usize>,
}

impl TestSection {
    /// A section of zeros, with the type and flags that are usual for its name.
    pub(crate) fn new(name: &str, size: usize, align: u64) -> Self {
        let (kind, flags) = match name.split('.').nth(1) {
            Some("text") => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
            Some("rodata") => (elf::SHT_PROGBITS, elf::SHF_ALLOC),
            Some("data") => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
            Some("bss") => (elf::SHT_NOBITS, elf::SHF_ALLOC | elf::SHF_WRITE),
            _ => panic!("{name} is not a usual name"),
        };
        Self { name: name.to_owned(), kind, flags, align, bytes: vec![0; size], relocations: Vec::new(), group: None }
    }

    pub(crate) fn symbol(&self) -> &str {
        self.name.rsplit('.').next().unwrap()
    }

    /// Appends bytes that have a relocation at their start.
    pub(crate) fn push_relocated(&mut self, bytes: &[u8], kind: RelocationType, symbol: &str, addend: i64) {
        self.relocations.push((self.bytes.len(), kind, symbol.to_owned(), addend));
        self.bytes.extend(bytes);
    }
}

/// The objects, script and options of a link.
pub(crate) struct TestLink {
    /// `Arm` for Thumb code, or `Riscv32` with compressed instructions.
    pub architecture: Architecture,
    pub dialect: Dialect,
    pub objects: Vec<Vec<TestSection>>,
    pub script: String,
    pub options: Vec<String>,
}

impl TestLink {
    /// A link of one object.
    pub(crate) fn new(architecture: Architecture, dialect: Dialect, sections: Vec<TestSection>, script: &str) -> Self {
        Self { architecture, dialect, objects: vec![sections], script: script.to_owned(), options: Vec::new() }
    }

    /// Reads the script and resolves the symbols, and hands the result to `stages`.
    pub(crate) fn load<T>(
        &self,
        stages: impl for<'a> FnOnce(Plan<'a>, Program<'a>, &'a FileStore, &Log) -> Result<T>,
    ) -> Result<T> {
        // The loader takes its inputs only from files.
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| {
            fs::write(folder.path().join(name), bytes).unwrap();
            folder.path().join(name).into_os_string()
        };
        let mut arguments: Vec<OsString> = match self.dialect {
            Dialect::Gnu => Vec::new(),
            Dialect::Lld => vec!["-flavor".into(), "gnu".into()],
        };
        arguments.extend(["-T".into(), write("link.ld", self.script.as_bytes())]);
        arguments.extend(self.options.iter().map(OsString::from));
        for (index, sections) in self.objects.iter().enumerate() {
            arguments.push(write(&format!("{index}.o"), &self.encode(sections)));
        }
        let Request::Link(options) = parse(arguments).unwrap() else { panic!("the arguments ask for no link") };
        assert_eq!(options.dialect, self.dialect);
        let (store, log) = (FileStore::default(), Log::default());
        let (plan, program, _) = load::load(&options, &store, &log, false, Packing::Never)?;
        stages(plan, program, &store, &log)
    }

    fn encode(&self, sections: &[TestSection]) -> Vec<u8> {
        let is_arm = self.architecture == Architecture::Arm;
        let mut object = Object::new(BinaryFormat::Elf, self.architecture, Endianness::Little);
        let e_flags = if is_arm { elf::EF_ARM_EABI_VER5 } else { elf::EF_RISCV_RVC };
        object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
        let global = |name: &str, kind, section, value| Symbol {
            name: name.into(),
            value,
            size: 0,
            kind,
            scope: SymbolScope::Dynamic,
            weak: false,
            section,
            flags: SymbolFlags::None,
        };
        let mut ids = Vec::new();
        for section in sections {
            let has_bytes = section.kind != elf::SHT_NOBITS;
            let kind = if has_bytes { SectionKind::Data } else { SectionKind::UninitializedData };
            let id = object.add_section(Vec::new(), section.name.clone().into(), kind);
            let sh_flags = if section.group.is_some() { section.flags | elf::SHF_GROUP } else { section.flags };
            object.section_mut(id).flags = object::SectionFlags::Elf { sh_type: section.kind, sh_flags };
            if has_bytes {
                object.set_section_data(id, &section.bytes, section.align);
            } else {
                object.append_section_bss(id, section.bytes.len() as u64, section.align);
            }
            let is_code = section.name.starts_with(".text");
            let kind = if is_code { SymbolKind::Text } else { SymbolKind::Data };
            let thumb_bit = u64::from(is_code && is_arm);
            ids.push((id, object.add_symbol(global(section.symbol(), kind, SymbolSection::Section(id), thumb_bit))));
        }
        let mut groups = std::collections::BTreeMap::new();
        for (section, &(id, own_symbol)) in sections.iter().zip(&ids) {
            for (offset, r_type, name, addend) in section.relocations.iter().cloned() {
                let undefined = global(&name, SymbolKind::Unknown, SymbolSection::Undefined, 0);
                let symbol = object.symbol_id(name.as_bytes()).unwrap_or_else(|| object.add_symbol(undefined));
                let flags = RelocationFlags::Elf { r_type };
                object.add_relocation(id, Relocation { offset: offset as u64, symbol, addend, flags }).unwrap();
            }
            if let Some(group) = section.group {
                let empty = Comdat { kind: ComdatKind::Any, symbol: own_symbol, sections: Vec::new() };
                groups.entry(group).or_insert(empty).sections.push(id);
            }
        }
        for group in groups.into_values() {
            object.add_comdat(group);
        }
        object.write().unwrap()
    }
}

/// The id that the linker gave to a section.
pub(crate) fn id_of(program: &Program, section: &TestSection) -> SectionId {
    program.sections.position(|other| other.name == section.name.as_bytes()).unwrap()
}

/// The messages of a failure, one on each line.
pub(crate) fn messages(failure: Failure) -> String {
    failure.0.iter().map(|error| format!("{}\n", error.message)).collect()
}
