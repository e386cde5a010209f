//! An ELF's functions, bytes and instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::names::{demangle, unnumbered};
use anyhow::{Result, anyhow, ensure};
use firmld_boards::routines::is_routine;
use firmld_isa::Arch;
use firmld_isa::instruction::{Decoder, Registers};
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

/// A function, or a label in assembly.
pub struct Function<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    /// Whether the symbol gives its end. Otherwise it runs up to the next one.
    pub is_sized: bool,
    /// Whether it is a local label, which a branch may reach without leaving its routine.
    pub is_label: bool,
    /// Whether it is a routine of a board, with its constants.
    pub is_supplied: bool,
}

impl Function<'_> {
    /// Whether it has a frame of its own, unlike a label or RISC-V's millicode.
    pub fn is_called(&self) -> bool {
        !self.is_label && !self.name.starts_with(b"__riscv_save_") && !self.name.starts_with(b"__riscv_restore_")
    }
}

/// A linked image.
pub struct Code<'a> {
    pub file: object::File<'a>,
    /// Sorted by address.
    pub sections: Vec<AllocatedSection<'a>>,
    /// The variables and constants.
    pub objects: Vec<Range<u64>>,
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
            word: arch.word_size(),
            file,
            objects: Vec::new(),
            functions: BTreeMap::new(),
            mapping: BTreeMap::new(),
            decoder,
            arch,
            registers: arch.registers(),
        };
        code.read_symbols()?;
        ensure!(!code.functions.is_empty(), "it has no function symbols\nhelp: do not strip it");
        Ok(code)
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
                (SymbolKind::Data, _) => self.objects.push(address..address.saturating_add(symbol.size())),
                (_, [] | [b'.', b'L', ..]) => {}
                (kind, _) if kind == SymbolKind::Text || is_executable || is_routine(name) => {
                    let (start, is_typed, is_sized) = (address & !1, kind == SymbolKind::Text, symbol.size() != 0);
                    let end = if is_sized { start.saturating_add(symbol.size()).min(limit) } else { limit };
                    let (is_label, is_supplied) = (!is_typed && symbol.is_local(), !is_typed && is_routine(name));
                    let function = Function { name, range: start..end, is_sized, is_label, is_supplied };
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
        let section = self.section_at(address)?;
        if self.mapping.range(section.range.start..=address).next_back().is_some_and(|(_, &is_data)| is_data) {
            return None;
        }
        Effect::of(self.decoder, address, section.bytes_from(address)?)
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
