//! Works a report out from an ELF alone, whichever linker made it.
//!
//! Symbols stand in for input sections, debug information for file names, and decoded addresses
//! for relocations.

mod edges;
mod references;
mod sources;

use std::collections::BTreeMap;
use std::ops::Range;

use crate::names::text;
use crate::report::owners::{Owners, crate_of_symbol, is_made_up};
use crate::report::{Index, Ledger, Part, Report, SectionUse, Symbol, VERSION, Vector, logs};
use anyhow::{Result, anyhow, ensure};
use firmld_isa::Arch;
use object::read::elf::{ElfFile, FileHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind, elf};

use self::sources::Sources;
use crate::segments::load_address;
use crate::vector_table;

const UNKNOWN: &str = "(unknown)";

/// The account of an executable, without its path.
pub fn report(bytes: &[u8]) -> Result<Report> {
    let arch = Arch::of_elf(bytes).map_err(|reason| anyhow!("it {reason}"))?;
    if arch.is_64 { read::<elf::FileHeader64<Le>>(bytes, arch) } else { read::<elf::FileHeader32<Le>>(bytes, arch) }
}

fn read<Elf: FileHeader<Endian = Le>>(bytes: &[u8], arch: Arch) -> Result<Report> {
    let file = ElfFile::<Elf>::parse(bytes)?;
    ensure!(file.kind() == ObjectKind::Executable, "it is not a linked executable");
    let report = Report { version: VERSION, target: arch.to_string(), entry: file.entry(), ..Report::default() };
    let mut draft = Draft { report, ..Draft::empty(arch) };
    let mut ledger = Ledger::default();
    let indices = draft.add_sections(&file, &mut ledger)?;
    let mut sources = Sources::from_debug_information(&file)?;
    draft.add_symbols(&file, &indices, &mut sources);
    draft.add_parts();
    draft.add_vectors();
    draft.add_edges();
    draft.assign_owners(&sources);

    let mut report = draft.report;
    if let Some(strings) = file.section_by_name(".defmt") {
        let statements = file.symbols().filter(|symbol| symbol.section_index() == Some(strings.index()));
        report.log_statements = logs::count(statements.filter_map(|symbol| symbol.name_bytes().ok()));
    }
    ledger.settle(&mut report);
    let has_unknown = report.owners.iter().any(|owner| owner.name == UNKNOWN);
    let caveats = [
        (true, "It has no memory regions. Their names and lengths are unknown, and a stack or heap counts as used."),
        (true, "It has no input sections. References are decoded from the bytes, so some are missed or mistaken."),
        (has_unknown, "It names no input files. What no symbol or debug information places is (unknown)."),
        (report.symbols.is_empty(), "It has no symbols."),
    ];
    report.caveats = caveats.iter().filter(|caveat| caveat.0).map(|caveat| caveat.1.to_owned()).collect();
    Ok(report)
}

/// A report in the making.
struct Draft<'a> {
    arch: Arch,
    report: Report,
    /// The bytes of each of the report's sections.
    contents: Vec<&'a [u8]>,
    /// The section of each of its symbols.
    symbol_sections: Vec<Index>,
    /// Whether data starts at an address, or else code, by the mapping symbols.
    data_starts: BTreeMap<u64, bool>,
    global_pointer: Option<u64>,
}

impl<'a> Draft<'a> {
    fn empty(arch: Arch) -> Self {
        let (report, contents, symbol_sections, data_starts, global_pointer) = Default::default();
        Self { arch, report, contents, symbol_sections, data_starts, global_pointer }
    }

    fn add_sections<Elf: FileHeader<Endian = Le>>(
        &mut self,
        file: &ElfFile<'a, Elf>,
        ledger: &mut Ledger,
    ) -> Result<Vec<SectionIndex>> {
        let mut sections: Vec<_> = file.sections().collect();
        sections.sort_by_key(|section| section.address());
        let mut indices = Vec::new();
        for section in sections {
            let header = section.elf_section_header();
            let has = |flag| header.sh_flags(Le).contains(flag);
            let (address, size, loaded) = (section.address(), section.size(), header.sh_type(Le) != elf::SHT_NOBITS);
            if !has(elf::SHF_ALLOC) || size == 0 || has(elf::SHF_TLS) && !loaded {
                continue;
            }
            let name = text(section.name_bytes()?).into_owned();
            ensure!(address.checked_add(size).is_some(), "its section {name:?} runs past the end of memory");
            let stored = load_address::<Elf>(file.elf_program_headers(), header);
            ledger.alignments.insert(indices.len() as Index, section.align());
            indices.push(section.index());
            self.contents.push(section.data()?);
            self.report.sections.push(SectionUse {
                name,
                address,
                size,
                load_address: stored.filter(|&stored| loaded && stored != address),
                loaded,
                writable: has(elf::SHF_WRITE),
                executable: has(elf::SHF_EXECINSTR),
                ..SectionUse::default()
            });
        }
        Ok(indices)
    }

    fn add_symbols<Elf: FileHeader>(
        &mut self,
        file: &ElfFile<'a, Elf>,
        indices: &[SectionIndex],
        sources: &mut Sources,
    ) {
        let (mut found, mut source) = (Vec::new(), None);
        for symbol in file.symbols() {
            let name = text(symbol.name_bytes().unwrap_or_default());
            let function = symbol.kind() == SymbolKind::Text;
            let address = symbol.address() & !u64::from(function);
            let section = indices.iter().position(|&index| Some(index) == symbol.section_index());
            match section {
                _ if symbol.kind() == SymbolKind::File => source = Some(name),
                _ if name == "__global_pointer$" => self.global_pointer = Some(address),
                Some(_) if name.starts_with('$') => drop(self.data_starts.insert(address, name.starts_with("$d"))),
                Some(section) if (function || symbol.size() != 0) && self.extent(section).contains(&address) => {
                    let size = symbol.size().min(self.extent(section).end - address);
                    // Hidden globals become locals, and land under whichever file comes last.
                    let was_local = symbol.is_local() && symbol.elf_symbol().st_visibility() == elf::STV_DEFAULT;
                    if let Some(source) = source.as_ref().filter(|_| was_local && !is_made_up(name.as_bytes())) {
                        sources.add_local(address, source);
                    }
                    let rank = (section, address, size, symbol.is_local(), !symbol.is_weak());
                    found
                        .push((rank, Symbol { name: name.into_owned(), address, size, function, ..Symbol::default() }));
                }
                _ => {}
            }
        }
        // Of the names for one thing, the last is the one to show.
        found.sort_by_key(|&((section, address, size, is_local, is_strong), _)| {
            (section, address, size, is_strong, !is_local)
        });
        (self.symbol_sections, self.report.symbols) =
            found.into_iter().map(|(rank, symbol)| (rank.0 as Index, symbol)).unzip();
    }

    fn extent(&self, section: usize) -> Range<u64> {
        let section = &self.report.sections[section];
        section.address..section.address + section.size
    }

    /// Makes a part of each run of overlapping symbols, and of each stretch of bytes between them.
    fn add_parts(&mut self) {
        let mut next = 0;
        for (section, index) in self.report.sections.iter().zip(0..) {
            let (symbols, parts) = (&mut self.report.symbols, &mut self.report.parts);
            let (mut cursor, end) = (section.address, section.address + section.size);
            let unnamed = |Range { start, end }: Range<u64>| {
                let name = section.name.clone();
                (section.loaded && start < end).then(|| Part {
                    name,
                    section: index,
                    address: start,
                    size: end - start,
                    ..Part::default()
                })
            };
            let count = self.symbol_sections[next..].partition_point(|&section| section == index);
            let own = &mut symbols[next..next + count];
            next += count;
            for at in 0..own.len() {
                let Symbol { address, size, .. } = own[at];
                if address >= cursor {
                    parts.extend(unnamed(cursor..address));
                    parts.push(Part { section: index, address, ..Part::default() });
                }
                // A function in assembly may have no size, and then lasts until the next symbol.
                let following = own.get(at + 1).map_or(end, |next| next.address.max(address + 1));
                cursor = cursor.max(if size == 0 { following } else { address + size });
                own[at].part = parts.len() as Index - 1;
                let part = &mut parts[own[at].part as usize];
                part.size = cursor - part.address;
            }
            parts.extend(unnamed(cursor..end));
        }
    }

    fn add_vectors(&mut self) {
        let functions = (self.report.symbols.iter().zip(0..)).filter(|found| found.0.function);
        let functions: BTreeMap<_, Index> = functions.map(|(symbol, index)| (symbol.address | 1, index)).collect();
        let sections = self.contents.iter().enumerate().map(|(section, bytes)| {
            let start = self.extent(section).start;
            let room = functions.range(start..).next().map_or(usize::MAX, |(code, _)| (code - start) as usize);
            (start, &bytes[..bytes.len().min(room)])
        });
        let sections = sections.filter(|_| self.arch.abi().has_vector_table);
        let table = vector_table::guess(sections, self.report.entry, |word| functions.contains_key(&word));
        let Some((section, slots)) = table else { return };
        for (index, address) in slots.into_iter().filter(|slot| slot.1 != 0) {
            let handler = functions.get(&address).copied();
            let name = handler.map(|symbol| self.report.symbols[symbol as usize].name.clone()).unwrap_or_default();
            self.report.vectors.push(Vector { index: index as u32, name, address, handler });
        }
        let end = self.extent(section).start + 4 * self.report.vectors.last().map_or(0, |last| u64::from(last.index));
        let parts = self.report.parts.iter_mut();
        parts.filter(|part| part.section as usize == section && part.address <= end).for_each(|part| part.root = true);
    }

    fn assign_owners(&mut self, sources: &Sources) {
        let (report, mut owners) = (&mut self.report, Owners::default());
        let unknown = owners.intern(UNKNOWN);
        let mut known = vec![None; report.parts.len()];
        for (part, owner) in report.parts.iter().zip(&mut known) {
            let section = &report.sections[part.section as usize].name;
            let is_unwinding = [".ARM.exidx", ".eh_frame"].iter().any(|name| section.starts_with(name));
            let name = if is_unwinding { Some("(unwind tables)") } else { sources.owner_at(part.address) };
            *owner = name.map(|name| (owners.intern(name), false));
        }
        for symbol in &report.symbols {
            let owner = &mut known[symbol.part as usize];
            match crate_of_symbol(symbol.name.as_bytes()) {
                Some((krate, is_guess)) => *owner = Some((owners.intern(krate), is_guess)),
                None if symbol.function => *owner = owner.or(Some((unknown, true))),
                None => {}
            }
        }
        let edges: Vec<_> = report.edges.iter().map(|edge| (edge[0], edge[1])).collect();
        owners.spread(&mut known, &edges);
        for (part, owner) in report.parts.iter_mut().zip(known) {
            (part.owner, part.approximate) = owner.filter(|owner| owner.0 != unknown).unwrap_or((unknown, false));
        }
        report.owners = owners.list();
    }
}
