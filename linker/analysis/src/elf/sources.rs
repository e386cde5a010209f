//! The source file or crate that each address was compiled from.

use std::collections::BTreeMap;

use crate::debug::{Bytes, Sections};
use crate::names::text;
use crate::report::owners::{LINK_TIME_CODE, crate_of_unit, file_name};
use gimli::{Dwarf, Operation, Unit};
use object::Object;

/// Owners by address.
#[derive(Default)]
pub struct Sources {
    names: Vec<String>,
    /// From the debug information: the end and the name of each range, by its start.
    ranges: BTreeMap<u64, (u64, usize)>,
    /// From the symbol table, which groups local symbols by file.
    locals: BTreeMap<u64, String>,
}

impl Sources {
    /// Reads the compile units. One that cannot be read leaves its addresses without an owner.
    pub fn from_debug_information<'a>(file: &impl Object<'a>) -> anyhow::Result<Self> {
        let sections = Sections::of(file)?;
        let dwarf = sections.dwarf();
        let (mut sources, mut headers) = (Self::default(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            dwarf.unit(header).and_then(|unit| sources.add_unit(&dwarf, &unit)).ok();
        }
        Ok(sources)
    }

    fn add_unit(&mut self, dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>) -> gimli::Result<()> {
        let Some(path) = unit.name.map(|name| text(name.slice())) else { return Ok(()) };
        let name = self.names.len();
        self.names.push(owner_of_source(&path).to_owned());
        // Linkers move what they drop to address 0 or 1.
        let mut add = |start, end| self.ranges.extend((1 < start && start < end).then_some((start, (end, name))));
        let mut ranges = dwarf.unit_ranges(unit)?;
        while let Some(range) = ranges.next()? {
            add(range.begin, range.end);
        }
        // A Rust variable's name tells its crate, which spares a walk through megabytes.
        let mut entries = unit.entries();
        while let Some(entry) = if path.contains("/@/") { None } else { entries.next_dfs()? } {
            if entry.tag() == gimli::DW_TAG_variable
                && let Some(mut location) = entry.attr(gimli::DW_AT_location).and_then(|found| found.exprloc_value())
            {
                let address = match Operation::parse(&mut location.0, unit.encoding()) {
                    Ok(Operation::Address { address }) => address,
                    Ok(Operation::AddressIndex { index }) => dwarf.address(unit, index)?,
                    _ => continue,
                };
                // More operations make it a pointer's value, and not the variable's place.
                add(address, address.saturating_add(location.0.is_empty().into()));
            }
        }
        Ok(())
    }

    /// Records the file of a local symbol.
    pub fn add_local(&mut self, address: u64, source: &str) {
        self.locals.extend((!source.is_empty()).then(|| (address, owner_of_source(source).to_owned())));
    }

    /// The owner of what starts at an address.
    pub fn owner_at(&self, address: u64) -> Option<&str> {
        let range = self.ranges.range(..=address).next_back().filter(|(_, (end, _))| address < *end);
        range.map(|(_, (_, name))| &self.names[*name]).or_else(|| self.locals.get(&address)).map(String::as_str)
    }
}

fn owner_of_source(path: &str) -> &str {
    match file_name(path) {
        "<artificial>" => LINK_TIME_CODE,
        unit if path.contains("/@/") || unit.contains("-cgu.") => crate_of_unit(unit),
        file => file,
    }
}
