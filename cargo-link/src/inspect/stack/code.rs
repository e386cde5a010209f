//! An ELF's functions, bytes and instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use firmld_linker::names::demangle;
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};

use super::instruction::{Flow, Instruction, Operand, Register};
use super::{riscv, thumb};

/// A section that takes addresses.
pub struct Section<'a> {
    pub name: &'a str,
    pub range: Range<u64>,
    pub bytes: &'a [u8],
    pub is_writable: bool,
    pub is_executable: bool,
}

/// A function, or a label in assembly.
pub struct Function<'a> {
    pub name: &'a [u8],
    pub range: Range<u64>,
    /// Whether the symbol gives its end. Otherwise it runs up to the next one.
    pub is_sized: bool,
    /// Whether it is a local label, which a branch may reach without leaving its routine.
    pub is_label: bool,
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
    pub sections: Vec<Section<'a>>,
    /// The variables and constants.
    pub objects: Vec<Range<u64>>,
    pub functions: BTreeMap<u64, Function<'a>>,
    /// Whether data starts at each mapping symbol.
    mapping: BTreeMap<u64, bool>,
    riscv: Option<riscv::Variant>,
    pub stack_pointer: Register,
    pub link_register: Register,
    pub caller_saved: u32,
    /// The size of an address.
    pub word: u64,
}

impl<'a> Code<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let attributes = file.section_by_name(".riscv.attributes").and_then(|section| section.data().ok());
        let has_push = attributes.is_some_and(|text| text.windows(5).any(|name| name == b"_zcmp" || name == b"_zcmt"));
        let riscv = match file.architecture() {
            Architecture::Arm if file.is_little_endian() => None,
            Architecture::Riscv32 | Architecture::Riscv64 => Some(riscv::Variant { is_64: file.is_64(), has_push }),
            _ => bail!("it is not for Cortex-M or RISC-V"),
        };
        ensure!(file.kind() != ObjectKind::Relocatable, "it is an object file, not a linked image");
        let (stack_pointer, link_register, caller_saved) = match riscv {
            Some(_) => (riscv::SP, riscv::RA, riscv::CALLER_SAVED),
            None => (thumb::SP, thumb::LR, thumb::CALLER_SAVED),
        };
        let mut code = Self {
            sections: sections(&file)?,
            word: if file.is_64() { 8 } else { 4 },
            file,
            objects: Vec::new(),
            functions: BTreeMap::new(),
            mapping: BTreeMap::new(),
            riscv,
            stack_pointer,
            link_register,
            caller_saved,
        };
        code.read_symbols()?;
        ensure!(!code.functions.is_empty(), "it has no function symbols\nhelp: do not strip it");
        Ok(code)
    }

    fn read_symbols(&mut self) -> Result<()> {
        let mut candidates = Vec::new();
        for symbol in self.file.symbols().filter(|symbol| symbol.section_index().is_some()) {
            let (name, address) = (symbol.name_bytes()?, symbol.address());
            let home = self.file.section_by_index(symbol.section_index().unwrap_or(object::SectionIndex(0)))?;
            // Sections that take no addresses, such as defmt's, count from 0 too.
            let Some(section) = self.section_at(address).filter(|section| home.name() == Ok(section.name)) else {
                continue;
            };
            let (is_executable, limit) = (section.is_executable, section.range.end);
            match (symbol.kind(), name) {
                (_, [b'$', kind @ (b'a' | b'd' | b't' | b'x'), ..]) => _ = self.mapping.insert(address, *kind == b'd'),
                (SymbolKind::Data, _) => self.objects.push(address..address.saturating_add(symbol.size())),
                (_, [] | [b'.', b'L', ..]) => {}
                (kind, _) if kind == SymbolKind::Text || is_executable => {
                    let (start, is_typed, is_sized) = (address & !1, kind == SymbolKind::Text, symbol.size() != 0);
                    let end = if is_sized { start.saturating_add(symbol.size()).min(limit) } else { limit };
                    let function =
                        Function { name, range: start..end, is_sized, is_label: !is_typed && symbol.is_local() };
                    // Of a handler's names, its own is not weak, and has a size.
                    candidates.push(((start, !is_typed, !is_sized, symbol.is_weak(), symbol.is_local()), function));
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

    pub fn is_arm(&self) -> bool {
        self.riscv.is_none()
    }

    /// Cuts a number to the width of an address.
    pub fn wrap(&self, value: u64) -> u64 {
        value & u64::MAX >> (64 - 8 * self.word)
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.range.contains(&address))
    }

    /// The little-endian number of `size` bytes that the image holds at an address.
    pub fn read(&self, address: u64, size: u64) -> Option<u64> {
        let section = self.section_at(address)?;
        let bytes = section.bytes.get((address - section.range.start) as usize..)?.get(..size as usize)?;
        Some(bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn function_at(&self, address: u64) -> Option<&Function<'a>> {
        self.functions.range(..=address).next_back().map(|found| found.1).filter(|found| address < found.range.end)
    }

    /// An address, as a function and an offset where it can be.
    pub fn name(&self, address: u64) -> String {
        match self.function_at(address) {
            Some(function) if function.range.start == address => demangle(function.name),
            Some(function) => format!("{}+{:#x}", demangle(function.name), address - function.range.start),
            None => format!("{address:#010x}"),
        }
    }

    /// The instruction at an address, unless that is data or outside the image.
    pub fn decode(&self, address: u64) -> Option<Instruction> {
        let section = self.section_at(address)?;
        if self.mapping.range(section.range.start..=address).next_back().is_some_and(|(_, &is_data)| is_data) {
            return None;
        }
        let (first, second) = (self.read(address, 2)? as u32, self.read(address + 2, 2).unwrap_or(0) as u32);
        Some(match self.riscv {
            Some(variant) => riscv::decode(address, second << 16 | first, variant),
            None => thumb::decode(address, first, second),
        })
    }

    /// The instructions of a range in order, less literal pools, jump tables and padding.
    pub fn instructions(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Instruction)> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            while next < range.end {
                let (address, instruction) = (next, self.decode(next));
                next = next.saturating_add(instruction.map_or(2, |instruction| instruction.size));
                if let Some(found) = instruction.filter(|found| !matches!(found.flow, Flow::Pad)) {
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
        for (_, instruction) in self.instructions(function.range.clone()) {
            let leaves = match instruction.flow {
                Flow::Jump(Operand::Imm(base), offset) => !function.range.contains(&(base.wrapping_add(offset) as u64)),
                Flow::Branch(target) => !function.range.contains(&target),
                flow => matches!(flow, Flow::Return | Flow::Jump(..)),
            };
            if leaves {
                return true;
            }
            falls_off = !matches!(instruction.flow, Flow::Stop | Flow::Jump(..) | Flow::Call(..));
        }
        falls_off
    }
}

fn sections<'a>(file: &object::File<'a>) -> Result<Vec<Section<'a>>> {
    let mut sections = Vec::new();
    for section in file.sections() {
        let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
        if sh_flags.contains(elf::SHF_ALLOC) && section.size() != 0 {
            sections.push(Section {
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
