//! Several images in one flash: `firmld merge`, and the factory image of a workspace. `docs/products.md` is the manual.
//!
//! Merging copies bytes and computes none. Stamps and signatures are in each ELF file already, so every image is in the
//! product exactly as it is in its own flat file. The work is in refusing parts that do not belong together.

mod check;
mod part;
mod records;

use std::path::{Path, PathBuf};

pub use self::part::{Part, Source};
use crate::base::diagnostic::{Diagnostic, Log};
use crate::base::output_file::{OutputFile, destination};
use crate::base::store::FileStore;
use crate::config::board::{self, ERASED};
use crate::emit::formats::{Flat, Format};
use crate::model::options::Options;
use crate::model::partition_table::{FIRST_STAGE, PartitionTable};

/// The name by which `--allow` accepts images whose boards name different chips.
const OTHER_CHIP: &str = "other-chip";
/// The refusals that `--allow` can lift.
pub const ALLOWABLE: [&str; 2] = [FIRST_STAGE, OTHER_CHIP];

type Result<T> = std::result::Result<T, Diagnostic>;

fn error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error("merge", message)
}

/// What is said about a merge besides its parts.
#[derive(Default)]
pub struct Settings {
    /// The board, for parts that do not name one. Those that do must agree with it.
    pub board: Option<PathBuf>,
    /// The byte in gaps, in place of the boards'.
    pub gap_fill: Option<u8>,
    /// The UF2 family, in place of the boards'.
    pub uf2_family: Option<u32>,
    /// Those of [`ALLOWABLE`] that are no mistake in this product.
    pub allowed: Vec<&'static str>,
}

/// Parts that fit together.
pub struct Product<'a> {
    /// Every part's bytes, in address order.
    runs: Vec<(u64, &'a [u8])>,
    entry: u64,
    tables: Vec<Witness>,
    settings: &'a Settings,
    store: &'a FileStore,
}

/// A partition table, and the name of the file that it comes from.
struct Witness {
    name: String,
    table: PartitionTable,
}

/// The one address of a byte that TrustZone gives two, which is the secure one.
fn unaliased(tables: &[Witness], address: u64) -> u64 {
    let mut aliases = tables.iter().flat_map(|witness| &witness.table.aliases);
    let alias = aliases.find(|alias| alias.non_secure.contains(&address));
    alias.and_then(|alias| alias.secure.checked_add(address - alias.non_secure.start)).unwrap_or(address)
}

impl<'a> Product<'a> {
    /// Reads the parts, and checks them against one another.
    pub fn merge(sources: &[Source], settings: &'a Settings, store: &'a FileStore, log: &Log) -> Result<Self> {
        let mut parts: Vec<_> = sources.iter().map(|source| Part::read(source, store)).collect::<Result<_>>()?;
        let mut tables = Vec::new();
        if let Some(name) = &settings.board {
            let board = board::read(name, None, store)?;
            let table = PartitionTable::of(&board, board::fill_and_family(&Options::default(), Some(&board)), &[]);
            tables.push(Witness { name: name.display().to_string(), table });
        }
        let witness = |part: &Part| Some(Witness { name: part.name.clone(), table: part.table.clone()? });
        tables.extend(parts.iter().filter_map(witness));
        if !settings.allowed.contains(&OTHER_CHIP) {
            check::same_chip(&tables)?;
        }
        check::same_partitions(&tables)?;
        for (part, source) in parts.iter_mut().zip(sources) {
            part.place(source, &tables)?;
            check::is_within_bounds(part, &tables, log);
        }
        check::no_overlap(&parts, &tables)?;
        if !settings.allowed.contains(&FIRST_STAGE) {
            check::has_first_stage(&parts, &tables, log)?;
        }
        let boot_address = tables.iter().find_map(|witness| witness.table.boot_address);
        let starts_chip = |part: &&Part| boot_address.is_some_and(|address| part.holds(address, &tables));
        let first = parts.iter().find(starts_chip).or(parts.iter().min_by_key(|part| part.runs[0].0));
        let mut runs: Vec<_> = parts.iter().flat_map(|part| part.runs.iter().copied()).collect();
        runs.sort_by_key(|run| run.0);
        Ok(Self { runs, entry: first.map_or(0, |part| part.entry), tables, settings, store })
    }

    /// Every part's bytes as they lie in the memory, whichever of TrustZone's aliases it was linked for.
    pub fn unaliased_runs(&self) -> Vec<(u64, &'a [u8])> {
        let mut runs: Vec<_> =
            self.runs.iter().map(|&(start, bytes)| (unaliased(&self.tables, start), bytes)).collect();
        runs.sort_by_key(|run| run.0);
        runs
    }

    /// The product as a format needs it. A setting that the format does not use may differ between the parts.
    pub fn flat(&self, format: Format) -> Result<Flat<'a>> {
        let mut flat = Flat { runs: self.runs.clone(), entry: self.entry, gap_fill: ERASED, uf2_family: None };
        if matches!(format, Format::Binary | Format::Uf2) {
            flat.gap_fill = self.agreed(self.settings.gap_fill, "gap-fill", |table| table.gap_fill)?.unwrap_or(ERASED);
        }
        if format == Format::Binary {
            flat.runs = self.unaliased_runs();
        }
        if format == Format::Uf2 {
            flat.uf2_family = self.agreed(self.settings.uf2_family, "uf2-family", |table| table.uf2_family)?;
        }
        Ok(flat)
    }

    /// The value of an option if it is given, and else the one that all boards have.
    fn agreed<T>(&self, given: Option<T>, option: &str, of: fn(&PartitionTable) -> Option<T>) -> Result<Option<T>>
    where
        T: Copy + PartialEq + std::fmt::LowerHex,
    {
        let mut values = self.tables.iter().filter_map(|witness| Some((&witness.name, of(&witness.table)?)));
        let Some((name, value)) = values.next().filter(|_| given.is_none()) else { return Ok(given) };
        let Some((other_name, other)) = values.find(|other| other.1 != value) else { return Ok(Some(value)) };
        Err(error(format!("the {option} of {name} is {value:#x}, and that of {other_name} is {other:#x}"))
            .help(format!("make the boards agree, or choose with `firmld merge --{option}`")))
    }

    /// Writes every file, or leaves all as they were.
    pub fn write(&self, outputs: &[(&Path, Format)], log: &Log) -> Result<()> {
        self.store.refuse_to_overwrite_inputs(outputs.iter().map(|output| output.0))?;
        let mut files = Vec::new();
        for (index, &(path, format)) in outputs.iter().enumerate() {
            let mut earlier = outputs[..index].iter().filter_map(|other| destination(other.0));
            if earlier.any(|other| Some(other) == destination(path)) {
                return Err(Diagnostic::error("output", format!("{} is the name of two outputs", path.display())));
            }
            let flat = self.flat(format)?;
            flat.doubts(format, path).into_iter().for_each(|warning| log.warn(warning));
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            files.push(OutputFile::holding(path, &flat.encode(format, &name)?)?);
        }
        OutputFile::finish_all(files)
    }
}
