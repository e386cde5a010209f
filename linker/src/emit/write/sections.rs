//! The section headers of any ELF file that the linker writes.

use std::borrow::Cow;
use std::ops::Range;

use firmld_isa::Arch;
use object::elf;
use object::write::elf::{FileHeader, FileHeaderLayout, SectionHeader};

use super::SymbolTable;
use crate::base::diagnostic::Diagnostic;
use crate::base::output_file::OutputFile;

/// The section headers so far, and the end of the file so far.
pub(crate) struct SectionTable<'t> {
    arch: Arch,
    headers: Vec<SectionHeader>,
    names: Vec<u8>,
    end: u64,
    /// Bytes that wait until the file's size is known, with their offsets.
    held: Vec<(u64, Cow<'t, [u8]>)>,
}

impl<'t> SectionTable<'t> {
    /// A table for a file whose first `end` bytes are taken.
    pub(crate) fn new(arch: Arch, end: u64) -> Self {
        Self { arch, headers: Vec::new(), names: vec![0], end, held: Vec::new() }
    }

    /// The size of the file so far.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// The index of the next header.
    pub(crate) fn next_index(&self) -> u32 {
        self.headers.len() as u32 + 1
    }

    /// Adds the header of a section whose offset and size are already set.
    pub(crate) fn add(&mut self, name: &[u8], header: SectionHeader) {
        self.headers.push(SectionHeader { sh_name: self.names.len() as u32, ..header });
        self.names.extend_from_slice(name);
        self.names.push(0);
    }

    /// Takes room at the end of the file, and returns its offset.
    pub(crate) fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let offset = self.end.next_multiple_of(align.clamp(1, 16));
        self.end = offset.saturating_add(size);
        offset
    }

    /// Adds a section at the end of the file, and returns its offset.
    pub(crate) fn append(&mut self, name: &[u8], header: SectionHeader, sh_size: u64) -> u64 {
        let sh_offset = self.reserve(if header.sh_type == elf::SHT_NOBITS { 0 } else { sh_size }, header.sh_addralign);
        self.add(name, SectionHeader { sh_offset, sh_size, ..header });
        sh_offset
    }

    /// Adds the header of a relocation section. `name` and `index` are those of the section that it applies to, `bytes`
    /// is its range in the file, and `symbols` is the index of the symbol table.
    pub(crate) fn add_relocations(
        &mut self,
        (name, index): (&[u8], u32),
        bytes: Range<u64>,
        symbols: u32,
        is_grouped: bool,
    ) {
        let is_explicit = self.arch.has_explicit_addends();
        let mut header = self.arch.encoder().relocation_section_header(is_explicit);
        header.sh_flags.0 |= if is_grouped { elf::SHF_GROUP.0 } else { 0 };
        (header.sh_offset, header.sh_size) = (bytes.start, bytes.end - bytes.start);
        (header.sh_link, header.sh_info) = (symbols, index);
        let prefix: &[u8] = if is_explicit { b".rela" } else { b".rel" };
        self.add(&[prefix, name].concat(), header);
    }

    /// Has `finish` write these bytes at this offset.
    pub(crate) fn hold(&mut self, offset: u64, bytes: impl Into<Cow<'t, [u8]>>) {
        self.held.push((offset, bytes.into()));
    }

    /// Adds `.symtab`, which takes the next index, and the tables that go with it.
    pub(crate) fn add_symbols(&mut self, symbols: &'t SymbolTable) {
        let (encoder, index) = (self.arch.encoder(), self.next_index());
        let mut add = |name: &[u8], header, bytes: Cow<'t, [u8]>| {
            let offset = self.append(name, header, bytes.len() as u64);
            self.hold(offset, bytes);
        };
        add(b".symtab", encoder.symtab_section_header(index + 1, symbols.first_global), (&symbols.entries).into());
        add(b".strtab", encoder.strtab_section_header(), (&symbols.names).into());
        if let Some(indices) = symbols.extended_indices() {
            add(b".symtab_shndx", encoder.symtab_shndx_section_header(index), indices.into());
        }
    }

    /// Writes the section names and headers. Returns the file's header, which `segments` program headers follow.
    pub(crate) fn finish(
        mut self,
        (e_type, e_entry, flags): (elf::FileType, u64, u32),
        segments: usize,
        file: &OutputFile,
    ) -> Result<Vec<u8>, Diagnostic> {
        const NAME: &[u8] = b".shstrtab";
        let (arch, encoder, shstrtab_index) = (self.arch, self.arch.encoder(), self.next_index());
        let start = self.append(NAME, encoder.strtab_section_header(), (self.names.len() + NAME.len() + 1) as u64);
        let section_num = self.next_index();
        let e_shoff = self.reserve(u64::from(section_num) * encoder.section_header_size(), arch.word_size());
        if self.end > arch.last_address() {
            return Err(Diagnostic::error("limit", "the output would be larger than 4 GiB"));
        }
        let e_phoff = if e_type == elf::ET_REL { 0 } else { encoder.file_header_size() };
        let layout = FileHeaderLayout { e_phoff, segment_num: segments as u32, e_shoff, section_num, shstrtab_index };
        let mut bytes = self.names;
        bytes.resize((e_shoff - start) as usize, 0);
        encoder.null_section_header(&mut bytes, &layout);
        self.headers.iter().for_each(|header| encoder.section_header(&mut bytes, header));
        file.reserve(0..self.end);
        self.held.iter().try_for_each(|(offset, bytes)| file.put(*offset, bytes))?;
        file.put(start, &bytes)?;

        let (e_machine, e_flags) = (arch.abi().elf_machine, elf::FileFlags(flags));
        let header = FileHeader { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_type, e_machine, e_entry, e_flags };
        let mut head = Vec::new();
        encoder.file_header(&mut head, &header, &layout).map_err(|why| Diagnostic::error("limit", why.to_string()))?;
        Ok(head)
    }

    /// As `finish`, for a relocatable object.
    pub(crate) fn finish_object(self, flags: u32, file: &OutputFile) -> Result<Vec<u8>, Diagnostic> {
        self.finish((elf::ET_REL, 0, flags), 0, file)
    }
}
