//! One input of a merge: an ELF file, a file of records, or raw bytes.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use firmld_analysis::segments::load_address;
use firmld_boards::parse_size;
use object::elf::{ELFMAG, EM_ARM, EM_RISCV, ET_DYN, ET_EXEC, FileHeader32, FileHeader64, SHF_ALLOC};
use object::read::elf::{FileHeader, SectionHeader};
use object::{FileKind, LittleEndian as Le};

use super::{Result, Witness, error, records, unaliased};
use crate::base::names::{grouped, os_string};
use crate::base::store::FileStore;
use crate::emit::formats::{Flat, Format};
use crate::model::partition_table::{self, PartitionTable};

/// A file to merge.
#[derive(Clone)]
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// Where its raw bytes go: an address, or the name of a partition or reserved range.
    pub place: Option<String>,
}

impl Source {
    /// Reads `FILE` or `FILE@PLACE`. An `@` in the name of a file that exists is only a letter.
    pub fn parse(argument: &OsStr) -> Self {
        let bytes = argument.as_encoded_bytes();
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let at = bytes.iter().rposition(|byte| !is_plain(byte)).filter(|&at| bytes[at] == b'@');
        match at.filter(|_| !Path::new(argument).exists()) {
            Some(at) => Self {
                path: os_string(&bytes[..at]).into(),
                place: Some(String::from_utf8_lossy(&bytes[at + 1..]).into_owned()),
            },
            None => Self { path: argument.into(), place: None },
        }
    }
}

/// What a file puts in flash.
pub struct Part<'a> {
    pub(super) name: String,
    /// Addresses and bytes, in address order. There is at least one run, none is empty, and none wraps around.
    pub(super) runs: Vec<(u64, &'a [u8])>,
    /// The entry address, or 0.
    pub(super) entry: u64,
    /// The table that it was linked for.
    pub(super) table: Option<PartitionTable>,
}

impl<'a> Part<'a> {
    /// Reads a file. Raw bytes lie at 0 until they are placed.
    pub(super) fn read(source: &Source, store: &'a FileStore) -> Result<Self> {
        let name = source.path.display().to_string();
        let bytes = store.open(&source.path).map_err(|why| error(format!("cannot read {name}: {why}")))?.bytes();
        let (is_elf, format) = (bytes.starts_with(&ELFMAG), Format::of_file(&source.path).ok());
        let part = match (&source.place, format) {
            (None, _) if is_elf => Self::of_elf(name, bytes)?,
            (_, Some(Format::Uf2)) => {
                return Err(error(format!("{name} cannot be merged, since UF2 files are not read"))
                    .help("merge the ELF, hex or binary file that it was made from"));
            }
            (None, Some(format @ (Format::Ihex | Format::Srec))) => {
                let read =
                    records::read(bytes, format).map_err(|(line, why)| error(format!("{name}:{line}: {why}")))?;
                let runs = store.keep(read.runs).iter().map(|(address, bytes)| (*address, &bytes[..])).collect();
                Self::new(name, runs, read.entry)?
            }
            (None, _) => {
                return Err(error(format!("{name} has no address, since it is no ELF, .hex or .srec file"))
                    .help(format!("for raw bytes, write {name}@ADDRESS or {name}@PARTITION")));
            }
            // The loader of modules reads the ELF file itself.
            (Some(_), _) if is_module(bytes) => Self::new(name, vec![(0, bytes)], 0)?,
            (Some(place), _) if is_elf || matches!(format, Some(Format::Ihex | Format::Srec)) => {
                return Err(error(format!("{name} has addresses of its own")).help(format!("leave out `@{place}`")));
            }
            (Some(_), _) => Self::new(name, vec![(0, bytes)], 0)?,
        };
        if part.runs.is_empty() { Err(error(format!("{} has no bytes to flash", part.name))) } else { Ok(part) }
    }

    fn new(name: String, mut runs: Vec<(u64, &'a [u8])>, entry: u64) -> Result<Self> {
        runs.retain(|run| !run.1.is_empty());
        runs.sort_by_key(|run| run.0);
        if runs.iter().any(|(address, bytes)| address.checked_add(bytes.len() as u64).is_none()) {
            return Err(error(format!("{name} ends beyond the address space")));
        }
        Ok(Self { name, runs, entry, table: None })
    }

    /// The sections of an executable, at their load addresses.
    pub fn of_elf(name: String, bytes: &'a [u8]) -> Result<Self> {
        let read = match FileKind::parse(bytes) {
            Ok(FileKind::Elf64) => read_elf::<FileHeader64<Le>>(bytes),
            _ => read_elf::<FileHeader32<Le>>(bytes),
        };
        let (flat, table) = read.map_err(|why| error(format!("cannot read {name}: {why}")))?;
        Ok(Self { table, ..Self::new(name, flat.runs, flat.entry)? })
    }

    /// The part alone, with no gap fill or family yet.
    pub fn into_flat(self) -> Flat<'a> {
        Flat { runs: self.runs, entry: self.entry, ..Flat::default() }
    }

    /// Moves raw bytes to their place.
    pub(super) fn place(&mut self, source: &Source, tables: &[Witness]) -> Result<()> {
        let Some(place) = &source.place else { return Ok(()) };
        let (name, bytes) = (&self.name, self.runs[0].1);
        let areas = tables.iter().flat_map(|witness| witness.table.areas());
        let address = match (areas.clone().find(|area| area.name == *place), parse_size(place)) {
            (Some(area), _) if bytes.len() as u64 > area.range.end.saturating_sub(area.range.start) => {
                let size = grouped(bytes.len() as u64);
                return Err(error(format!("the {size} bytes of {name} do not fit in {area}")));
            }
            (Some(area), _) => area.range.start,
            // `@26000` is more likely a slip than a decimal address.
            (None, Ok(address)) if address == 0 || !place.bytes().all(|byte| byte.is_ascii_digit()) => address,
            (None, _) => {
                let mut names: Vec<_> = areas.map(|area| area.name.as_str()).collect();
                names.sort_unstable();
                names.dedup();
                let help = match names[..] {
                    [] => "write an address such as 0x26000, or name a board that has partitions".to_owned(),
                    _ => format!("write an address such as 0x26000, or one of {}", names.join(", ")),
                };
                return Err(error(format!("`{place}` is no place for {name}")).help(help));
            }
        };
        *self = Self::new(std::mem::take(&mut self.name), vec![(address, bytes)], 0)?;
        Ok(())
    }

    /// The addresses that it fills, without aliases, and with runs that touch joined.
    pub(super) fn ranges(&self, tables: &[Witness]) -> impl Iterator<Item = Range<u64>> {
        let end = |&(start, bytes): &(u64, &[u8])| start + bytes.len() as u64;
        self.runs.chunk_by(move |low, high| end(low) == high.0).map(move |runs| {
            let start = unaliased(tables, runs[0].0);
            start..start.saturating_add(end(&runs[runs.len() - 1]) - runs[0].0)
        })
    }

    /// Whether it has a byte at this address, or at its alias.
    pub(super) fn holds(&self, address: u64, tables: &[Witness]) -> bool {
        self.ranges(tables).any(|range| range.contains(&address))
    }
}

fn is_module(bytes: &[u8]) -> bool {
    FileHeader32::<Le>::parse(bytes).is_ok_and(|header| header.e_type(Le) == ET_DYN)
        || FileHeader64::<Le>::parse(bytes).is_ok_and(|header| header.e_type(Le) == ET_DYN)
}

/// It goes by sections, since whole segments would bring the file's padding in place of the gap fill.
fn read_elf<Elf: FileHeader<Endian = Le>>(
    bytes: &[u8],
) -> std::result::Result<(Flat<'_>, Option<PartitionTable>), Box<dyn std::error::Error>> {
    let header = Elf::parse(bytes)?;
    let (segments, sections) = (header.program_headers(header.endian()?, bytes)?, header.sections(Le, bytes)?);
    if ![EM_ARM, EM_RISCV].contains(&header.e_machine(Le)) {
        return Err("it is neither for Arm nor for RISC-V".into());
    }
    if segments.is_empty() && header.e_type(Le) != ET_EXEC {
        return Err("it has not been linked".into());
    }
    let mut runs = Vec::new();
    for section in sections.iter().filter(|section| section.sh_flags(Le).contains(SHF_ALLOC)) {
        let address = load_address::<Elf>(segments, section).unwrap_or(section.sh_addr(Le).into());
        runs.push((address, section.data(Le, bytes)?));
    }
    let table = match sections.section_by_name(Le, partition_table::SECTION.as_bytes()) {
        None => None,
        Some((_, section)) => serde_json::from_slice(section.data(Le, bytes)?)
            .map_err(|why| format!("its partition table is damaged: {why}"))?,
    };
    Ok((Flat { runs, entry: header.e_entry(Le).into(), ..Flat::default() }, table))
}
