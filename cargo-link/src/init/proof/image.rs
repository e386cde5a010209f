//! What the comparison knows of one image: the report of its link, and what only the ELF tells.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use firmld_analysis::names::demangle;
use firmld_analysis::report::{Part, RegionUse, Report, SectionUse};
use firmld_boards::conventions::STACK_TOP_SYMBOLS;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind, SymbolSection};

use super::start_up::StartUp;
use crate::build::Executable;

/// What names a part in both links: a symbol or else the input section, the owner, and a count among namesakes.
pub type Key = (String, String, usize);

/// A linked executable.
pub struct Image {
    /// The report of its link.
    pub report: Report,
    /// The bytes and the alignment of each of the report's sections.
    pub contents: Vec<(Vec<u8>, u64)>,
    /// The global symbols.
    pub globals: BTreeMap<String, Global>,
    /// The index of the part that each key names. A part with several symbols has several keys.
    pub parts: BTreeMap<Key, usize>,
    /// What happens before `main`.
    pub start_up: StartUp,
}

/// A global symbol.
pub struct Global {
    /// Its value.
    pub value: u64,
    /// Whether it is a function, or a script's other name for one.
    pub is_function: bool,
    /// Whether it lies in no section.
    pub is_absolute: bool,
}

impl Image {
    /// Reads an executable and its report.
    pub fn read(executable: &Executable) -> Result<Self> {
        let report = Report::from_json(&fs::read(&executable.record.report.path)?).map_err(|error| anyhow!(error))?;
        let bytes = fs::read(&executable.path)?;
        let file = object::File::parse(&*bytes)?;
        ensure!(file.symbols().next().is_some(), "it has no symbols\nhelp: choose a `--profile` that does not strip");
        let mut contents = Vec::new();
        for section in &report.sections {
            let found = file.sections().find(|own| own.name() == Ok(&section.name) && own.address() == section.address);
            contents.push(match found {
                Some(own) => (own.data()?.to_vec(), own.align().max(1)),
                None => (Vec::new(), 1),
            });
        }
        let mut globals = BTreeMap::new();
        for symbol in file.symbols().filter(|symbol| !symbol.is_local() && !symbol.is_undefined()) {
            let is_absolute = symbol.section() == SymbolSection::Absolute;
            let global =
                Global { value: symbol.address(), is_function: symbol.kind() == SymbolKind::Text, is_absolute };
            globals.insert(symbol.name()?.to_owned(), global);
        }
        let start_up = StartUp::rehearse(&bytes, &file, &report, &contents)?;
        Ok(Self { parts: keys(&report), report, contents, globals, start_up })
    }

    /// The output section of a part.
    pub fn section_of(&self, part: &Part) -> &SectionUse {
        &self.report.sections[part.section as usize]
    }

    /// Where a part is stored, if the image has bytes for it.
    pub fn stored_at(&self, part: &Part) -> Option<u64> {
        let section = self.section_of(part);
        Some(stored_range(section)?.start + (part.address - section.address))
    }

    /// The byte that is stored at an address.
    pub fn stored_byte(&self, address: u64) -> Option<u8> {
        let mut sections = self.report.sections.iter().zip(&self.contents);
        sections.find_map(|(section, (bytes, _))| {
            bytes.get(usize::try_from(address.checked_sub(stored_range(section)?.start)?).ok()?).copied()
        })
    }

    /// The region that holds an address.
    pub fn region_at(&self, address: u64) -> Option<&RegionUse> {
        self.report.regions.iter().find(|region| range_of(region).contains(&address))
    }

    /// The addresses that sections take, where they run and where they are stored.
    pub fn taken(&self) -> impl Iterator<Item = Range<u64>> {
        let ranges =
            |section: &SectionUse| [Some(section.address..section.address + section.size), stored_range(section)];
        self.report.sections.iter().flat_map(ranges).flatten().filter(|range| !range.is_empty())
    }

    /// The initial stack pointer.
    pub fn stack_top(&self) -> Option<u64> {
        let named = || STACK_TOP_SYMBOLS.iter().find_map(|name| Some(self.globals.get(*name)?.value));
        initial_stack_pointer(&self.report).or_else(named).or(self.start_up.stack_top)
    }

    /// What to call a part in a message.
    pub fn name_of(&self, part: usize) -> String {
        let symbol = self.report.symbols.iter().find(|symbol| symbol.part as usize == part);
        symbol.map_or_else(|| self.report.parts[part].name.clone(), |symbol| demangle(symbol.name.as_bytes()))
    }
}

/// The first word of a Cortex-M's vector table.
pub fn initial_stack_pointer(report: &Report) -> Option<u64> {
    report.vectors.iter().find(|vector| vector.index == 0).map(|vector| vector.address)
}

/// The addresses of a region.
pub fn range_of(region: &RegionUse) -> Range<u64> {
    region.origin..region.origin.saturating_add(region.length)
}

/// The addresses at which a section's bytes are stored, if it has any.
pub fn stored_range(section: &SectionUse) -> Option<Range<u64>> {
    let start = section.load_address.unwrap_or(section.address);
    section.loaded.then(|| start..start + section.size)
}

fn keys(report: &Report) -> BTreeMap<Key, usize> {
    let of_symbols = report.symbols.iter().map(|symbol| (&symbol.name, symbol.part as usize));
    let of_sections = report.parts.iter().map(|part| &part.name).zip(0..).filter(|(name, _)| !name.is_empty());
    let (mut keys, mut counts) = (BTreeMap::new(), BTreeMap::new());
    for (name, part) in of_symbols.chain(of_sections) {
        let owner = &report.owners[report.parts[part].owner as usize].name;
        let count = counts.entry((name, owner)).or_insert(0);
        keys.insert((name.clone(), owner.clone(), *count), part);
        *count += 1;
    }
    keys
}
