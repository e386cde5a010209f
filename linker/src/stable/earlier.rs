//! Reads the sections, symbols and loaded bytes of the earlier image.

use std::ops::Range;
use std::path::Path;

use firmld_isa::Arch;
use foldhash::HashMap;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};

use super::{LOG_STRINGS, jumps};
use crate::base::diagnostic::{Diagnostic, Log, Result};
use crate::base::store::{FileStore, is_same_file};
use crate::emit::mcuboot::HEADER_SECTION;
use crate::layout::Layout;
use crate::model::contents::Contents;
use crate::model::input::InputSection;
use crate::model::program::Program;

/// The image that `--stable-from` names.
pub(crate) struct Earlier<'a> {
    path: &'a Path,
    /// Its allocated sections, and the section of defmt's strings.
    pub(super) sections: Vec<EarlierSection<'a>>,
    /// The index of the first of them with each name.
    by_name: HashMap<&'a [u8], usize>,
    /// For each name, the address and size of every symbol that has it, sorted by address.
    pub(super) symbols: HashMap<&'a [u8], Vec<(u64, u64)>>,
    /// The address of each jump that a moved function left.
    pub(super) jumps: Vec<u64>,
    /// The load address and the bytes of each loadable segment, sorted by address.
    pub(super) runs: Vec<(u64, &'a [u8])>,
}

pub(super) struct EarlierSection<'a> {
    pub(super) name: &'a [u8],
    pub(super) range: Range<u64>,
    bytes: &'a [u8],
}

impl EarlierSection<'_> {
    /// Its bytes from an address on.
    pub(super) fn bytes_from(&self, address: u64) -> &[u8] {
        let offset = address.checked_sub(self.range.start).and_then(|offset| usize::try_from(offset).ok());
        offset.and_then(|offset| self.bytes.get(offset..)).unwrap_or_default()
    }
}

impl<'a> Earlier<'a> {
    /// Reads the image that `--stable-from` names. That may be the `output` itself, so if the output does not exist
    /// yet, this only warns and returns `None`.
    pub(crate) fn open(program: &Program<'a>, output: &Path, store: &'a FileStore, log: &Log) -> Result<Option<Self>> {
        let Some(path) = program.options.stable_from.as_deref() else { return Ok(None) };
        if program.options.relocatable {
            return Err(Diagnostic::error("option", "--stable-from keeps addresses, and -r gives none").into());
        }
        let (sections, by_name, symbols, jumps, runs) = Default::default();
        let mut earlier = Self { path, sections, by_name, symbols, jumps, runs };
        let is_output = path == output || is_same_file(path, output);

        // The output is copied, not opened as an input: it must not be listed as a dependency of itself, and some
        // systems cannot replace a file that is mapped.
        let bytes = if !is_output {
            store.require(path)?.bytes()
        } else if let Some(bytes) = store.peek(path) {
            store.keep(bytes)
        } else {
            log.warn(earlier.unstable("there is no such image yet"));
            return Ok(None);
        };
        let refuse = |why: String| {
            Diagnostic::error("bad-input", format!("{} {why}", path.display()))
                .note("--stable-from takes the ELF file of an earlier link")
        };
        let arch = Arch::of_elf(bytes).map_err(refuse)?;
        if arch != program.arch {
            return Err(refuse(format!("is for {arch}, and the objects are for {}", program.arch)).into());
        }
        if Arch::is_relocatable(bytes) {
            return Err(refuse("is an object, which has no addresses".into()).into());
        }
        let read = match arch.is_64 {
            true => earlier.read::<elf::FileHeader64<Le>>(bytes),
            false => earlier.read::<elf::FileHeader32<Le>>(bytes),
        };
        read.map_err(|error| refuse(format!("is damaged: {error}")))?;
        Ok(Some(earlier))
    }

    fn read<H: FileHeader<Endian = Le>>(&mut self, bytes: &'a [u8]) -> object::Result<()> {
        let file = ElfFile::<H>::parse(bytes)?;
        for section in file.sections() {
            let name = section.name_bytes()?;
            let matters = section.elf_section_header().sh_flags(Le).contains(elf::SHF_ALLOC) || name == LOG_STRINGS;
            // Sections at the very top of the address space are ignored, so that later sums cannot overflow.
            if let Some(end) = section.address().checked_add(section.size()).filter(|&end| matters && end < !0 << 40) {
                self.by_name.entry(name).or_insert(self.sections.len());
                self.sections.push(EarlierSection { name, range: section.address()..end, bytes: section.data()? });
            }
        }
        for symbol in file.symbols().filter(|symbol| symbol.section_index().is_some()) {
            let address = if symbol.kind() == SymbolKind::Text { symbol.address() & !1 } else { symbol.address() };
            if symbol.size() == jumps::SIZE && symbol.name_bytes()?.ends_with(jumps::SUFFIX.as_bytes()) {
                self.jumps.push(address);
            } else if symbol.kind() != SymbolKind::Tls {
                self.symbols.entry(symbol.name_bytes()?).or_default().push((address, symbol.size()));
            }
        }
        self.symbols.values_mut().for_each(|places| places.sort_unstable());
        for segment in file.elf_program_headers().iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD) {
            let bytes = segment.data(Le, bytes).ok().filter(|bytes| !bytes.is_empty());
            self.runs.extend(bytes.map(|bytes| (segment.p_paddr(Le).into(), bytes)));
        }
        self.runs.sort_by_key(|run| run.0);
        Ok(())
    }

    pub(super) fn section(&self, name: &[u8]) -> Option<&EarlierSection<'a>> {
        self.by_name.get(name).map(|&index| &self.sections[index])
    }

    /// The reason why this link cannot be stable at all, if there is one.
    pub(super) fn obstacle(&self, program: &Program, contents: &Contents) -> Option<&'static str> {
        let follows_code = |section: &InputSection| {
            section.parent.is_some()
                && section.shape.is_allocated()
                && section.shape.has(elf::SHF_LINK_ORDER)
                && !section.shape.is_unwind_index()
        };
        if program.options.optimize_size {
            Some("--optimize-size orders and shares code across the whole image")
        } else if program.options.pie {
            Some("a module is loaded whole, and has no place in flash to keep")
        } else if self.symbols.is_empty() {
            Some("it has no symbols")
        } else if contents.live().any(|id| follows_code(&program.sections[id])) {
            Some("a table with SHF_LINK_ORDER depends on the order of the code")
        } else {
            None
        }
    }

    /// Whether a layout's lowest load address is about the same as the earlier image's.
    pub(super) fn starts_like(&self, layout: &Layout) -> bool {
        let loaded = layout.outputs().filter(|&id| layout.shape_of(id).is_loaded());
        let placed = loaded.map(|id| layout.addresses.outputs[id]).filter(|placed| placed.size != 0);
        // MCUboot's header is not yet in the layout.
        let after_header = self.section(HEADER_SECTION.as_bytes()).map(|header| header.range.end);
        let own_start = after_header.or(self.runs.first().map(|run| run.0));
        // A first section that is more aligned than it was starts a little later.
        let is_near = |start: u64| own_start.is_some_and(|own| own.abs_diff(start) < 64);
        placed.map(|placed| placed.load_address).min().is_none_or(is_near)
    }

    pub(super) fn unstable(&self, reason: &str) -> Diagnostic {
        Diagnostic::warning("unstable", format!("the layout of {} is not kept: {reason}", self.path.display()))
    }
}
