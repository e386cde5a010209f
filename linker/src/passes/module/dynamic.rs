//! `.dynamic`, from which the loader finds the other tables and the constructors.

use object::elf::{self, DynamicTag, SectionType};

use crate::base::ids::SectionId;
use crate::base::names::is_in_family;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::synthetic::ModuleSections;

/// Each array of functions: its inputs' type and names, and the tags of its address and size.
const ARRAYS: [(SectionType, &[&[u8]], DynamicTag, DynamicTag); 3] = [
    (elf::SHT_PREINIT_ARRAY, &[b".preinit_array"], elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
    (elf::SHT_INIT_ARRAY, &[b".init_array", b".ctors"], elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
    (elf::SHT_FINI_ARRAY, &[b".fini_array", b".dtors"], elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
];

/// The value of an entry of `.dynamic`.
pub(crate) enum Value {
    Number(u64),
    /// The lowest address of these sections.
    Start(Vec<SectionId>),
    /// The total size of these sections, which must be contiguous.
    Size(Vec<SectionId>),
}

pub(crate) fn entries(program: &Program, contents: &Contents, sections: ModuleSections) -> Vec<(DynamicTag, Value)> {
    let arch = program.arch;
    let mut entries = vec![
        (elf::DT_FLAGS_1, Value::Number(elf::DF_1_PIE.0)),
        (elf::DT_SYMTAB, Value::Start(vec![sections.symbols])),
        (elf::DT_SYMENT, Value::Number(arch.encoder().sym_size())),
    ];
    let mut add_table = |(start, size), parts: Vec<SectionId>| {
        if !parts.is_empty() {
            entries.extend([(start, Value::Start(parts.clone())), (size, Value::Size(parts))]);
        }
    };
    add_table((elf::DT_STRTAB, elf::DT_STRSZ), vec![sections.names]);
    for (kind, names, start, size) in ARRAYS {
        let is_part = |&id: &SectionId| {
            let section = &program.sections[id];
            section.size != 0 && (section.shape.kind == kind || is_in_family(section.name, names))
        };
        add_table((start, size), contents.live().filter(is_part).collect());
    }
    if contents.is_live(sections.relocations) {
        let (tags, entry_size) = if arch.has_explicit_addends() {
            ((elf::DT_RELA, elf::DT_RELASZ), elf::DT_RELAENT)
        } else {
            ((elf::DT_REL, elf::DT_RELSZ), elf::DT_RELENT)
        };
        add_table(tags, vec![sections.relocations]);
        entries.push((entry_size, Value::Number(arch.relocation_size())));
    }
    entries.extend(sections.changes_constants.then_some((elf::DT_TEXTREL, Value::Number(0))));
    entries.push((elf::DT_NULL, Value::Number(0)));
    entries
}

pub(super) fn size(program: &Program, contents: &Contents, sections: ModuleSections) -> usize {
    entries(program, contents, sections).len() * program.arch.encoder().dyn_size() as usize
}
