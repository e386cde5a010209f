//! An ELF's functions, bytes and instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::names::{demangle, unnumbered};
use anyhow::{Result, anyhow, ensure};
use firmld_boards::conventions::OUTLINED_PREFIXES;
use firmld_boards::routines::is_routine;
use firmld_isa::instruction::{Decoder, Instruction, Registers};
use firmld_isa::{Arch, Machine};
use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};

use crate::effect::{Control, Effect, Input, little_endian};

/// A section that takes addresses.
pub struct AllocatedSection<'a> {
    pub name: &'a str,
    pub range: Range<u64>,
    pub bytes: &'a [u8],
    pub is_writable: bool,
    pub is_executable: bool,
}

impl<'a> AllocatedSection<'a> {
    fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get((address - self.range.start) as usize..)
    }
}

/// A variable or constant, or a label among them, which has no size.
pub struct Datum<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
}

/// A function, or a label in assembly.
pub struct Function<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    /// Whether the symbol gives its end. Otherwise it runs up to the next one.
    pub is_sized: bool,
    /// Whether the symbol says that it is a function.
    pub is_typed: bool,
    /// Whether it is a local label, which a branch may reach without leaving its routine.
    pub is_label: bool,
    /// Whether it is a routine of a board, with its constants.
    pub is_supplied: bool,
}

impl Function<'_> {
    /// Whether it has a frame of its own, unlike a label or RISC-V's millicode.
    pub fn is_called(&self) -> bool {
        let is_millicode = self.name.starts_with(b"__riscv_save_") || self.name.starts_with(b"__riscv_restore_");
        !self.is_label && !is_millicode && !self.is_outlined()
    }

    /// Whether it was cut out of other functions.
    pub fn is_outlined(&self) -> bool {
        OUTLINED_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix.as_bytes()))
    }
}

/// A linked image.
pub struct Code<'a> {
    pub file: object::File<'a>,
    /// Sorted by address.
    pub sections: Vec<AllocatedSection<'a>>,
    /// The variables and constants.
    pub objects: Vec<Datum<'a>>,
    /// The symbols that mark an address and say no more, as a script's do.
    pub labels: Vec<Datum<'a>>,
    /// The addresses outside the image that have names, in order. Functions in ROM are among them.
    pub external: Vec<u64>,
    /// Where the thread-local variables start.
    pub thread_data: Option<u64>,
    /// The value of RISC-V's `gp`.
    pub global_pointer: Option<u64>,
    pub functions: BTreeMap<u64, Function<'a>>,
    /// Whether data starts at each mapping symbol.
    mapping: BTreeMap<u64, bool>,
    decoder: Decoder,
    pub arch: Arch,
    pub registers: Registers,
    /// The size of an address.
    pub word: u64,
}

impl<'a> Code<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let attributes = file.section_by_name(".riscv.attributes").and_then(|section| section.data().ok());
        let arch = Arch::of_elf(bytes).map_err(|reason| anyhow!("it {reason}"))?;
        let decoder = arch.decoder_for(attributes.unwrap_or_default());
        ensure!(file.kind() != ObjectKind::Relocatable, "it is an object file, not a linked image");
        let mut code = Self {
            sections: sections(&file)?,
            thread_data: file
                .sections()
                .find(|section| has_flag(section, elf::SHF_TLS))
                .map(|section| section.address()),
            word: arch.word_size(),
            file,
            objects: Vec::new(),
            labels: Vec::new(),
            external: Vec::new(),
            global_pointer: None,
            functions: BTreeMap::new(),
            mapping: BTreeMap::new(),
            decoder,
            arch,
            registers: arch.registers(),
        };
        code.read_labels()?;
        code.read_symbols()?;
        ensure!(!code.functions.is_empty(), "it has no function symbols\nhelp: do not strip it");
        Ok(code)
    }

    fn read_labels(&mut self) -> Result<()> {
        let thumb_bit = u64::from(self.arch.abi().has_thumb_bit);
        for symbol in self.file.symbols().filter(|symbol| !symbol.is_undefined() && symbol.size() == 0) {
            let (name, address) = (symbol.name_bytes()?, symbol.address());
            let section = symbol.section_index().and_then(|index| self.file.section_by_index(index).ok());
            match (symbol.kind(), name) {
                (SymbolKind::File | SymbolKind::Section, _) | (_, [] | [b'$', ..] | [b'.', b'L', ..]) => {}
                (_, b"__global_pointer$") => self.global_pointer = Some(address),
                _ if section.as_ref().is_some_and(|section| !has_flag(section, elf::SHF_ALLOC)) => {}
                (kind, _) => {
                    self.labels.extend((kind != SymbolKind::Text).then_some(Datum { name, range: address..address }));
                    let may_be_code = kind == SymbolKind::Text || kind != SymbolKind::Data && address & 1 == thumb_bit;
                    if may_be_code && section.is_none() && self.section_at(address).is_none() {
                        self.external.push(address);
                    }
                }
            }
        }
        self.external.sort_unstable();
        Ok(())
    }

    fn read_symbols(&mut self) -> Result<()> {
        let mut candidates = Vec::new();
        for symbol in self.file.symbols().filter(|symbol| symbol.section_index().is_some()) {
            let (name, address) = (symbol.name_bytes()?, symbol.address());
            let declared = self.file.section_by_index(symbol.section_index().unwrap_or(object::SectionIndex(0)))?;
            // Sections that take no addresses, such as defmt's, count from 0 too.
            let Some(section) = self.section_at(address).filter(|section| declared.name() == Ok(section.name)) else {
                continue;
            };
            let (is_executable, limit) = (section.is_executable, section.range.end);
            match (symbol.kind(), name) {
                (_, [b'$', kind @ (b'a' | b'd' | b't' | b'x'), ..]) => _ = self.mapping.insert(address, *kind == b'd'),
                (SymbolKind::Data, _) => {
                    self.objects.push(Datum { name, range: address..address.saturating_add(symbol.size()) })
                }
                (_, [] | [b'.', b'L', ..]) => {}
                (kind, _) if kind == SymbolKind::Text || is_executable || is_routine(name) => {
                    let (start, is_typed, is_sized) = (address & !1, kind == SymbolKind::Text, symbol.size() != 0);
                    let end = if is_sized { start.saturating_add(symbol.size()).min(limit) } else { limit };
                    let (is_label, is_supplied) = (!is_typed && symbol.is_local(), !is_typed && is_routine(name));
                    let function = Function { name, range: start..end, is_sized, is_typed, is_label, is_supplied };
                    self.mapping.extend(is_supplied.then_some((start, false)));
                    // Of a handler's names, its own is not weak, and has a size.
                    let rank = (start, !is_typed, !is_supplied, !is_sized, symbol.is_weak(), symbol.is_local());
                    candidates.push((rank, function));
                }
                _ => {}
            }
        }
        candidates.sort_by_key(|candidate| candidate.0);
        for ((start, is_untyped, ..), function) in candidates {
            if let Some(previous) = self.functions.values_mut().next_back() {
                if previous.range.start == start || is_untyped && previous.is_sized && start < previous.range.end {
                    continue;
                }
                previous.range.end = previous.range.end.min(start);
            }
            self.functions.insert(start, function);
        }
        Ok(())
    }

    /// Cuts a number to the width of an address.
    pub fn wrap(&self, value: u64) -> u64 {
        value & self.arch.last_address()
    }

    /// The registers in which the calling convention passes arguments. The first two also take results.
    pub fn arguments(&self) -> Range<u32> {
        match self.arch.machine {
            Machine::Arm => 0..4,
            Machine::RiscV => 10..18,
        }
    }

    pub fn section_at(&self, address: u64) -> Option<&AllocatedSection<'a>> {
        self.sections.iter().find(|section| section.range.contains(&address))
    }

    /// The little-endian number of `size` bytes that the image holds at an address.
    pub fn read(&self, address: u64, size: u64) -> Option<u64> {
        self.section_at(address)?.bytes_from(address)?.get(..size as usize).map(little_endian)
    }

    pub fn function_at(&self, address: u64) -> Option<&Function<'a>> {
        self.functions.range(..=address).next_back().map(|found| found.1).filter(|found| address < found.range.end)
    }

    /// Whether a symbol names this address, and it lies outside the image.
    pub fn is_external(&self, address: u64) -> bool {
        address != 0 && self.external.binary_search(&address).is_ok()
    }

    /// Whether the program cannot change what lies at an address.
    pub fn is_constant(&self, address: u64) -> bool {
        self.section_at(address).is_some_and(|section| !section.is_writable)
            || self.function_at(address).is_some_and(|function| function.is_supplied)
    }

    /// An address, as a function and an offset where it can be.
    pub fn name(&self, address: u64) -> String {
        match self.function_at(address) {
            Some(function) if function.range.start == address => demangle(function.name),
            Some(function) => format!("{}+{:#x}", demangle(function.name), address - function.range.start),
            None => format!("{address:#010x}"),
        }
    }

    /// The addresses of all that a user may mean by a name, of which there is at least one.
    pub fn named(&self, name: &str) -> Result<Vec<u64>> {
        if let Some(address) = name.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            return Ok(vec![address & !1]);
        }
        let is_meant = |symbol: &[u8]| {
            let plain = demangle(unnumbered(symbol, &["constprop", "isra", "part", "lto_priv"]));
            symbol == name.as_bytes() || plain == name || plain.split_once('(').is_some_and(|split| split.0 == name)
        };
        let symbols = self.file.symbols().filter(|symbol| !symbol.is_undefined() && symbol.kind() != SymbolKind::File);
        let symbols = symbols.filter(|symbol| symbol.name_bytes().is_ok_and(is_meant));
        let mut addresses: Vec<_> = symbols.map(|symbol| symbol.address() & !1).collect();
        addresses.retain(|&address| self.function_at(address).is_some() || self.section_at(address).is_none());
        addresses.sort_unstable();
        addresses.dedup();
        ensure!(!addresses.is_empty(), "a declaration names `{name}`, and the image has no such function");
        Ok(addresses)
    }

    /// The instruction at an address, unless that is data or outside the image.
    pub fn decode(&self, address: u64) -> Option<Effect> {
        self.instruction(address).map(|found| found.1)
    }

    /// The same in full.
    pub fn instruction(&self, address: u64) -> Option<(Instruction, Effect)> {
        let bytes = self.section_at(address).filter(|_| !self.is_data(address))?.bytes_from(address)?;
        let instruction = self.decoder.decode(bytes)?;
        Some((instruction, Effect::of_decoded(self.decoder, address, instruction, bytes)))
    }

    /// Whether a label may mark data: it follows a whole function, and no mapping symbol says that code goes on.
    pub fn follows_code(&self, label: u64) -> bool {
        let mapped = self.mapping.range(..=label).next_back().map_or(0, |found| *found.0);
        let previous = self.functions.range(..label).rev().find(|found| found.1.is_typed);
        previous.is_some_and(|(_, function)| function.is_sized && mapped < function.range.end)
    }

    /// Whether a mapping symbol says that an address holds data.
    pub fn is_data(&self, address: u64) -> bool {
        let start = self.section_at(address).map_or(address, |section| section.range.start);
        self.mapping.range(start..=address).next_back().is_some_and(|(_, &is_data)| is_data)
    }

    /// The instructions of a range in order, less literal pools, jump tables and padding.
    pub fn instructions(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Effect)> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            while next < range.end {
                let (address, effect) = (next, self.decode(next));
                next = next.saturating_add(effect.map_or(2, |effect| effect.size));
                if let Some(found) = effect.filter(|found| !matches!(found.control, Control::Pad)) {
                    return Some((address, found));
                }
            }
            None
        })
    }

    /// False only if the function at this address has no way out.
    pub fn may_return(&self, address: u64) -> bool {
        let Some(function) = self.functions.get(&address).filter(|function| function.is_sized) else { return true };
        let mut falls_off = true;
        for (_, effect) in self.instructions(function.range.clone()) {
            let leaves = match effect.control {
                Control::Jump(Input::Constant(base), offset) => {
                    !function.range.contains(&(base.wrapping_add(offset) as u64))
                }
                Control::Branch(target) => !function.range.contains(&target),
                flow => matches!(flow, Control::Return | Control::Jump(..)),
            };
            if leaves {
                return true;
            }
            falls_off = !matches!(effect.control, Control::Stop | Control::Jump(..) | Control::Call(..));
        }
        falls_off
    }
}

fn has_flag(section: &object::Section, flag: elf::SectionFlags) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(flag))
}

fn sections<'a>(file: &object::File<'a>) -> Result<Vec<AllocatedSection<'a>>> {
    let mut sections = Vec::new();
    for section in file.sections() {
        let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
        if sh_flags.contains(elf::SHF_ALLOC) && section.size() != 0 {
            sections.push(AllocatedSection {
                name: section.name()?,
                range: section.address()..section.address().saturating_add(section.size()),
                bytes: section.data()?,
                is_writable: sh_flags.contains(elf::SHF_WRITE),
                is_executable: sh_flags.contains(elf::SHF_EXECINSTR),
            });
        }
    }
    // Zero-initialised thread-local data shares its addresses with what follows.
    sections.sort_by_key(|section| (section.range.start, section.bytes.is_empty()));
    Ok(sections)
}
