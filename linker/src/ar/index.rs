//! Finds the symbols that an archive's index lists for a member.

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::format::Member;
use super::{Result, error};
use crate::base::file_kind::FileKind;
use crate::base::names::text;
use crate::model::input::{ObjectName, string_at};

/// The sections in which GCC lists the symbols of its intermediate code.
const GCC_SYMBOLS: &[u8] = b".gnu.lto_.symtab";

type Found<'f> = &'f mut dyn FnMut(&[u8]);

/// Reports each global, weak or common symbol that a member defines. Returns whether it is an object.
pub(super) fn for_each_symbol(member: &Member, found: Found) -> Result<bool> {
    let read = match FileKind::of(member.bytes) {
        FileKind::Elf if member.bytes.get(4) == Some(&2) => elf_symbols::<FileHeader64<Endianness>>,
        FileKind::Elf => elf_symbols::<FileHeader32<Endianness>>,
        FileKind::Bitcode => {
            let message = format!("{} is LLVM bitcode, which cannot be indexed", text(member.name));
            return Err(error(message).help("make this archive with llvm-ar, or build without -flto"));
        }
        FileKind::Archive | FileKind::Other => return Ok(false),
    };
    let damaged = || ObjectName { path: &text(member.name), member: None }.damaged("its symbols are unreadable");
    read(member.bytes, found).map(|()| true).ok_or_else(damaged)
}

fn elf_symbols<Header: FileHeader<Endian = Endianness>>(bytes: &[u8], found: Found) -> Option<()> {
    let header = Header::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, bytes).ok()?;
    let mut is_intermediate = false;
    for section in sections.iter().filter(|section| section.sh_flags(endian).0 & elf::SHF_EXCLUDE.0 != 0) {
        if sections.section_name(endian, section).ok()?.starts_with(GCC_SYMBOLS) {
            is_intermediate = true;
            gcc_symbols(section.data(endian, bytes).ok()?, found)?;
        }
    }
    if !is_intermediate {
        let symbols = sections.symbols(endian, bytes, elf::SHT_SYMTAB).ok()?;
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local() && !symbol.is_undefined(endian)) {
            found(symbols.symbol_name(endian, symbol).ok()?);
        }
    }
    Some(())
}

/// Reads GCC's LTO symbol table. Each entry is a name, the name of a COMDAT group, and 14 bytes that start with the
/// symbol's kind. Kinds 2 and 3 are undefined symbols.
fn gcc_symbols(mut table: &[u8], found: Found) -> Option<()> {
    const REFERENCES: [u8; 2] = [2, 3];
    while !table.is_empty() {
        let name = string_at(table, 0)?;
        let group = string_at(table, name.len() + 1)?;
        let ([kind, ..], rest) = table[name.len() + group.len() + 2..].split_first_chunk::<14>()?;
        if !REFERENCES.contains(kind) {
            found(name);
        }
        table = rest;
    }
    Some(())
}
