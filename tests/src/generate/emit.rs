//! The two forms of a generated object: ELF, which is quick to make, and assembly, for a case file.

use super::inputs::{Binding, Item, Kind, Section, UNDEFINED_WEAK, Unit};
use crate::arch::Arch;
use anyhow::Result;
use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, FileFlags, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope, elf,
};

/// Build attributes that say Armv7, M profile, Thumb-2.
const ARM_ATTRIBUTES: &[u8] = b"A\x15\0\0\0aeabi\0\x01\x0b\0\0\0\x06\x0a\x07M\x09\x02";
/// BL with an addend of -4.
const THUMB_CALL: &[u8] = &[0xff, 0xf7, 0xfe, 0xff];
/// AUIPC and JALR on `ra`.
const RISCV_CALL: &[u8] = &[0x97, 0, 0, 0, 0xe7, 0x80, 0, 0];

/// Source that the GNU assembler turns into the equivalent of [`object`].
pub fn assembly(unit: &Unit, arch: Arch) -> String {
    let mut lines = vec![if arch.is_arm() { ".syntax unified" } else { ".option norelax" }.to_owned()];
    let mut items = unit.sections.iter().flat_map(|section| &section.items);
    if items.any(|item| matches!(item, Item::Address(name, _) if name == UNDEFINED_WEAK)) {
        lines.push(format!(".weak {UNDEFINED_WEAK}"));
    }
    for Section { name, kind, alignment, symbol, binding, items } in &unit.sections {
        let flags = match kind {
            Kind::Code => "\"ax\"",
            Kind::Constant => "\"a\"",
            Kind::Data => "\"aw\"",
            Kind::Zeroed => "\"aw\",%nobits",
            Kind::WritableCode => "\"awx\"",
            Kind::Note => "\"a\",%note",
            Kind::ThreadData => "\"awT\"",
            Kind::ThreadZeroed => "\"awT\",%nobits",
        };
        let mut line = vec![format!(".section {name},{flags}"), format!(".balign {alignment}")];
        line.extend(match binding {
            Binding::Local => None,
            Binding::Global => Some(format!(".globl {symbol}")),
            Binding::Weak => Some(format!(".weak {symbol}")),
        });
        line.extend((*kind == Kind::Code).then(|| format!(".type {symbol}, %function")));
        line.push(format!("{symbol}:"));
        line.extend(items.iter().map(|item| match item {
            Item::Bytes(byte, count) => format!(".space {count}, {byte:#x}"),
            Item::Address(name, addend) => format!(".4byte {name} + {addend}"),
            Item::Call(name) => format!("{} {name}", if arch.is_arm() { "bl" } else { "call" }),
        }));
        lines.push(line.join("; ").replace(":;", ":"));
    }
    lines.extend(
        unit.commons.iter().map(|common| format!(".comm {}, {}, {}", common.name, common.size, common.alignment)),
    );
    lines.join("\n") + "\n"
}

/// The bytes of an ELF object.
pub fn object(unit: &Unit, arch: Arch) -> Result<Vec<u8>> {
    let mut file = empty_object(arch);
    // The assembler always starts with these three, which affects order and orphans.
    let standard = [(".text", Kind::Code), (".data", Kind::Data), (".bss", Kind::Zeroed)];
    let standard = standard.map(|(name, kind)| (name, add_section(&mut file, name, kind, arch)));

    let mut ids = Vec::new();
    for section in &unit.sections {
        let existing = standard.iter().find(|(name, _)| *name == section.name).map(|(_, id)| *id);
        let id = existing.unwrap_or_else(|| add_section(&mut file, &section.name, section.kind, arch));
        let is_code = section.kind == Kind::Code;
        file.add_symbol(Symbol {
            value: (is_code && arch.is_arm()).into(),
            kind: match section.kind {
                Kind::Code => SymbolKind::Text,
                kind if kind.is_thread_local() => SymbolKind::Tls,
                _ => SymbolKind::Data,
            },
            section: SymbolSection::Section(id),
            ..symbol(&section.symbol, section.binding)
        });
        ids.push(id);
    }
    for common in &unit.commons {
        file.add_common_symbol(symbol(&common.name, Binding::Global), common.size, common.alignment);
    }
    for (section, id) in unit.sections.iter().zip(ids) {
        fill(&mut file, id, section, arch)?;
    }
    Ok(file.write()?)
}

fn empty_object(arch: Arch) -> Object<'static> {
    let (architecture, e_flags) = match arch {
        Arch::Rv32 => (Architecture::Riscv32, elf::EF_RISCV_RVC),
        Arch::Rv64 => (Architecture::Riscv64, elf::EF_RISCV_RVC),
        _ => (Architecture::Arm, elf::EF_ARM_EABI_VER5),
    };
    let mut file = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    file.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };
    if arch.is_arm() {
        let id = file.add_section(Vec::new(), b".ARM.attributes".into(), SectionKind::Other);
        *file.section_flags_mut(id) =
            object::SectionFlags::Elf { sh_type: elf::SHT_ARM_ATTRIBUTES, sh_flags: Default::default() };
        file.append_section_data(id, ARM_ATTRIBUTES, 1);
    }
    file
}

fn add_section(file: &mut Object, name: &str, kind: Kind, arch: Arch) -> SectionId {
    let section_kind = match kind {
        Kind::Code => SectionKind::Text,
        Kind::Constant => SectionKind::ReadOnlyData,
        Kind::Data | Kind::WritableCode | Kind::Note => SectionKind::Data,
        Kind::ThreadData => SectionKind::Tls,
        Kind::ThreadZeroed => SectionKind::UninitializedTls,
        Kind::Zeroed => SectionKind::UninitializedData,
    };
    let id = file.add_section(Vec::new(), name.into(), section_kind);
    let (sh_type, sh_flags) = match kind {
        Kind::Note => (elf::SHT_NOTE, elf::SHF_ALLOC),
        _ => (elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR),
    };
    if matches!(kind, Kind::Note | Kind::WritableCode) {
        *file.section_flags_mut(id) = object::SectionFlags::Elf { sh_type, sh_flags };
    }
    if name == ".text" {
        file.append_section_data(id, &[], if arch.is_arm() { 2 } else { 1 });
    }
    id
}

fn symbol(name: &str, binding: Binding) -> Symbol {
    Symbol {
        name: name.into(),
        value: 0,
        size: 0,
        kind: SymbolKind::Data,
        scope: if binding == Binding::Local { SymbolScope::Compilation } else { SymbolScope::Dynamic },
        weak: binding == Binding::Weak,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::None,
    }
}

fn reference(file: &mut Object, name: &str) -> SymbolId {
    let binding = if name == UNDEFINED_WEAK { Binding::Weak } else { Binding::Global };
    file.symbol_id(name.as_bytes()).unwrap_or_else(|| file.add_symbol(symbol(name, binding)))
}

fn fill(file: &mut Object, id: SectionId, section: &Section, arch: Arch) -> Result<()> {
    let mut bytes = Vec::new();
    for item in &section.items {
        // Arm keeps the addend in the contents, and RISC-V in the relocation.
        let (name, r_type, addend, contents) = match (item, arch.is_arm()) {
            (Item::Bytes(byte, count), _) => {
                bytes.extend((0..*count).map(|_| byte));
                continue;
            }
            (Item::Address(name, addend), true) => (name, elf::R_ARM_ABS32, 0, &(*addend as i32).to_le_bytes()[..]),
            (Item::Address(name, addend), false) => (name, elf::R_RISCV_32, *addend, &[0; 4][..]),
            (Item::Call(name), true) => (name, elf::R_ARM_THM_PC22, 0, THUMB_CALL),
            (Item::Call(name), false) => (name, elf::R_RISCV_CALL_PLT, 0, RISCV_CALL),
        };
        let (offset, symbol) = (bytes.len() as u64, reference(file, name));
        file.add_relocation(id, Relocation { offset, symbol, addend, flags: RelocationFlags::Elf { r_type } })?;
        bytes.extend(contents);
    }
    if section.kind.is_zeroed() {
        file.append_section_bss(id, bytes.len() as u64, section.alignment);
    } else {
        file.append_section_data(id, &bytes, section.alignment);
    }
    Ok(())
}
