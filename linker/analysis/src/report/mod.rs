//! The report that `--report=FILE` writes as JSON. `docs/reports.md` describes the format.
//!
//! A field may be added, with a default, without a new version. Anything else needs one, and a
//! migration in `Report::from_json`.

pub mod budget;
mod cost;
mod ledger;
pub mod logs;
pub mod owners;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::cost::Cost;
pub use self::ledger::Ledger;
use crate::names::{demangle, grouped};

/// The version of the report's format.
pub const VERSION: u32 = 1;

/// The name of the parts in which `--optimize-size` pools literals.
pub const LITERAL_POOL: &str = ".text.literals";

/// An index into one of the report's lists.
pub type Index = u32;

/// What one link did.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Report {
    /// The format's version, [`VERSION`].
    pub version: u32,
    /// The file that was linked.
    pub image: PathBuf,
    /// `Arm`, `RV32` or `RV64`.
    pub target: String,
    /// The entry address.
    pub entry: u64,
    /// The memory regions, in the order of their declaration.
    pub regions: Vec<RegionUse>,
    /// The crates and libraries, and the linker's own parts, the largest in flash first.
    pub owners: Vec<Owner>,
    /// The output sections that take addresses.
    pub sections: Vec<SectionUse>,
    /// The room in the regions that nothing takes.
    pub gaps: Vec<Gap>,
    /// The nodes of the section graph.
    pub parts: Vec<Part>,
    /// Its edges, sorted: the part that refers, the part referred to, and the relocation that does it.
    pub edges: Vec<[Index; 3]>,
    /// The names of those relocations.
    pub relocations: Vec<String>,
    /// The functions and variables.
    pub symbols: Vec<Symbol>,
    /// The entries of a Cortex-M vector table that name something.
    pub vectors: Vec<Vector>,
    /// defmt's log statements.
    pub log_statements: Vec<LogStatements>,
    /// What each way of saving flash gained.
    pub savings: Vec<Saving>,
    /// Flash by source code, which `report --by source` works out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceUse>,
    /// The generic functions that have several copies, likewise.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub generics: Vec<Generic>,
    /// How the image differs from the one that `--stable-from` names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<Update>,
    /// How far the start-up code could be followed, if the image has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<RehearsalOutcome>,
    /// The catalogue's chip that the memory comes from, if only one source describes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconfirmed_chip: Option<String>,
    /// Every linker script and board file that was read.
    pub scripts: Vec<PathBuf>,
    /// The file that `--out-implib` names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import_library: Option<PathBuf>,
    /// The link's warnings, rendered for a terminal.
    pub warnings: Vec<String>,
    /// What a report that was worked out from an ELF cannot tell. The linker's own has none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
}

impl Report {
    /// Reads a report that this or an earlier release wrote.
    pub fn from_json(json: &[u8]) -> Result<Self, String> {
        let report: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        match report.version {
            0 => Err("it is not a report of firmld's".into()),
            1..=VERSION => match report.dangling_list() {
                Some(list) => Err(format!("an entry of its `{list}` refers to something that it does not have")),
                None => Ok(report),
            },
            later => Err(format!("it has version {later}, and this release reads up to {VERSION}")),
        }
    }

    /// The symbols without their aliases, by part and address. Of equals the last counts, as globals come last.
    pub fn distinct_symbols(&self) -> Vec<&Symbol> {
        let mut symbols: Vec<_> = self.symbols.iter().rev().collect();
        symbols.sort_by_key(|symbol| (symbol.part, symbol.address, !symbol.size));
        symbols.dedup_by_key(|symbol| (symbol.part, symbol.address));
        symbols
    }

    /// The first list that holds an index with nothing behind it.
    fn dangling_list(&self) -> Option<&'static str> {
        fn within<T>(list: &[T], mut indices: impl Iterator<Item = Index>) -> bool {
            indices.all(|index| (index as usize) < list.len())
        }
        let regions = self.sections.iter().flat_map(|section| [section.region, section.load_region]).flatten();
        let checks = [
            ("sections", within(&self.regions, regions)),
            ("gaps", within(&self.regions, self.gaps.iter().map(|gap| gap.region))),
            ("parts", within(&self.sections, self.parts.iter().map(|part| part.section))),
            ("parts", within(&self.owners, self.parts.iter().map(|part| part.owner))),
            ("edges", within(&self.parts, self.edges.iter().flat_map(|edge| [edge[0], edge[1]]))),
            ("edges", within(&self.relocations, self.edges.iter().map(|edge| edge[2]))),
            ("symbols", within(&self.parts, self.symbols.iter().map(|symbol| symbol.part))),
            ("vectors", within(&self.symbols, self.vectors.iter().filter_map(|vector| vector.handler))),
        ];
        checks.into_iter().find(|check| !check.1).map(|check| check.0)
    }
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    /// It keeps its contents without power.
    #[default]
    Flash,
    /// It does not.
    Ram,
}

/// A memory region and how much of it the image takes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RegionUse {
    /// The region's name.
    pub name: String,
    /// The region's first address.
    pub origin: u64,
    /// The region's size in bytes.
    pub length: u64,
    /// The bytes taken, with padding and without the `filler`.
    pub used: u64,
    /// Whether its bytes count as flash or as RAM.
    pub kind: Memory,
    /// The size of a stack or heap that merely takes the rest.
    pub filler: u64,
    /// Whether no script declares it: it only spans sections that lie in no region.
    pub implied: bool,
    /// If it overflows, what `used` would be with `--optimize-size`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_if_optimized: Option<u64>,
}

impl RegionUse {
    /// By how much it is too small.
    pub fn excess(&self) -> u64 {
        self.used.saturating_sub(self.length)
    }

    /// What is left of it, apart from the filler.
    pub fn free(&self) -> u64 {
        self.length.saturating_sub(self.used).saturating_sub(self.filler)
    }

    /// Says whether `--optimize-size` would make it fit, if that was tried.
    pub fn verdict_on_optimizing(&self) -> Option<String> {
        let used = self.used_if_optimized?;
        Some(match self.length.checked_sub(used) {
            Some(spare) => format!("--optimize-size would make it fit, with {} bytes to spare", grouped(spare)),
            None if used >= self.used => "--optimize-size would not help".to_owned(),
            None => format!("with --optimize-size, it would still be {} bytes too small", grouped(used - self.length)),
        })
    }
}

/// What some bytes belong to.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Owner {
    /// A crate, library or object. The linker's own parts have names in parentheses.
    pub name: String,
    /// Its bytes in flash regions.
    pub flash: u64,
    /// Its bytes in RAM regions.
    pub ram: u64,
    /// How many of all those bytes it was given by a guess.
    pub approximate: u64,
    /// A crate's version, which only `cargo link` knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Owner {
    /// Whether a user means this owner, for whom a package's hyphens are a crate's underscores.
    pub fn is_named(&self, name: &str) -> bool {
        self.name == name || self.name == name.replace('-', "_")
    }
}

/// An output section, and the memory that it takes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SectionUse {
    /// Its name.
    pub name: String,
    /// Where it runs.
    pub address: u64,
    /// Its size.
    pub size: u64,
    /// The region in which it runs. Zero-initialised thread-local data takes no room, and has none.
    pub region: Option<Index>,
    /// Where it is stored, if it is copied from there.
    pub load_address: Option<u64>,
    /// The region of that address.
    pub load_region: Option<Index>,
    /// Whether the image holds bytes for it.
    pub loaded: bool,
    /// Whether it is writable.
    pub writable: bool,
    /// Whether it holds code.
    pub executable: bool,
    /// Whether it is its region's filler.
    pub filler: bool,
}

impl SectionUse {
    /// What it holds.
    pub fn holds(&self) -> &'static str {
        match self {
            Self { filler: true, .. } => "the rest",
            Self { loaded: false, .. } => "not loaded",
            Self { executable: true, .. } => "code",
            Self { writable: true, .. } => "data",
            _ => "constants",
        }
    }
}

/// Room that nothing takes.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Gap {
    /// Its region.
    pub region: Index,
    /// Its address.
    pub address: u64,
    /// Its size.
    pub size: u64,
}

/// What is kept or dropped as a whole: an input section, a merged constant or a veneer.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Part {
    /// Its input section's name, if it has no symbol.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its output section.
    pub section: Index,
    /// Its address.
    pub address: u64,
    /// Its size.
    pub size: u64,
    /// Its owner.
    pub owner: Index,
    /// Whether the owner is a guess.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approximate: bool,
    /// Whether it is kept for its own sake: by `KEEP`, as the entry, or for a script.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub root: bool,
}

/// A function or variable.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Symbol {
    /// Its name, as the object has it.
    pub name: String,
    /// Its address, without the Thumb bit.
    pub address: u64,
    /// Its size.
    pub size: u64,
    /// The part that holds it.
    pub part: Index,
    /// Whether it is a function.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub function: bool,
    /// The name of a task, or of a generic function with its arguments, where debug information adds to `name`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub instance: String,
    /// What tells it from others of the same name. It changes from build to build, and is not stored.
    #[serde(skip)]
    pub mark: String,
}

impl Symbol {
    /// Its name as every command shows it.
    pub fn shown(&self) -> String {
        (if self.instance.is_empty() { demangle(self.name.as_bytes()) } else { self.instance.clone() }) + &self.mark
    }
}

/// The flash that was compiled from one function or variable, in one file.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SourceUse {
    /// The crate, library or object.
    pub owner: String,
    /// The file's path as the compiler saw it, or nothing where there is no debug information.
    pub file: String,
    /// The function or variable.
    pub function: String,
    /// Its bytes, wherever they were inlined.
    pub flash: u64,
}

/// A generic function or a template.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Generic {
    /// Its name, without arguments.
    pub name: String,
    /// How many instances have a symbol of their own.
    pub copies: u64,
    /// What those take together.
    pub flash: u64,
}

/// An entry of the vector table.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Vector {
    /// Its position: 0 is the stack pointer, 1 is reset, and interrupts start at 16.
    pub index: u32,
    /// The symbol that the table names.
    pub name: String,
    /// Its value.
    pub address: u64,
    /// The function that lies there.
    pub handler: Option<Index>,
}

/// What an update from an earlier image has to write.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Update {
    /// The bytes that are flashed.
    pub bytes: u64,
    /// Those that the earlier image does not have at the same address.
    pub changed_bytes: u64,
    /// The erase pages that the image touches.
    pub pages: u64,
    /// Those that hold a changed byte.
    pub changed_pages: u64,
    /// The bytes of flash that are left unused so that others stay in place.
    pub flash_holes: u64,
    /// The same in RAM.
    pub ram_holes: u64,
}

/// How far the rehearsal of start-up came.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RehearsalOutcome {
    /// Whether it came to `main`.
    pub reached_main: bool,
    /// The last instruction that it followed.
    pub address: u64,
    /// Why it went no further, in words.
    pub reason: String,
    /// The instructions on the way there, without the rounds of loops that it skipped.
    pub instructions: u64,
    /// The branches on that way that depend on something unknown.
    pub guesses: u64,
}

/// What one way of saving flash gained.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Saving {
    /// Its name.
    pub technique: String,
    /// The bytes.
    pub bytes: u64,
}

/// The defmt statements of one crate at one level.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct LogStatements {
    /// The crate.
    pub owner: String,
    /// `trace`, `debug`, `info`, `warn`, `error` or `println`.
    pub level: String,
    /// How many there are.
    pub count: u32,
}
