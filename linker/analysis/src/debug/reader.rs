//! The pass over the compile units that fills a [`DebugInfo`].

use foldhash::HashMap;
use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, Operation, UnitRef};

use super::{Bytes, DebugInfo, Declaration, EntryId, FileId, Frame};
use crate::names::text;

type Entry<'a> = DebuggingInformationEntry<Bytes<'a>>;

pub fn read<'a>(dwarf: &Dwarf<Bytes<'a>>) -> DebugInfo<'a> {
    let (mut info, mut file_ids, mut headers) = (DebugInfo::default(), HashMap::default(), dwarf.units());
    while let Some(header) = headers.next().transpose() {
        let outcome = header.and_then(|header| {
            let unit = dwarf.unit(header)?;
            let mut reader = Reader { unit: unit.unit_ref(dwarf), info: &mut info, files: Vec::new() };
            reader.read_files(&mut file_ids)?;
            reader.read_lines()?;
            reader.read_entries()
        });
        info.unreadable_units += usize::from(outcome.is_err());
    }
    info
}

/// Linkers move what they drop to address 0 or 1.
fn is_dropped(address: u64) -> bool {
    address <= 1
}

struct Reader<'r, 'a> {
    unit: UnitRef<'r, Bytes<'a>>,
    info: &'r mut DebugInfo<'a>,
    /// The unit's files, by their numbers.
    files: Vec<Option<FileId>>,
}

impl<'a> Reader<'_, 'a> {
    fn read_files(&mut self, ids: &mut HashMap<String, FileId>) -> gimli::Result<()> {
        let Some(header) = self.unit.line_program.as_ref().map(|program| program.header()) else { return Ok(()) };
        // Files count from 1 before DWARF 5, and from 0 since.
        for number in 0..=header.file_names().len() as u64 {
            let Some(file) = header.file(number) else {
                self.files.push(None);
                continue;
            };
            let mut path = self.unit.comp_dir.map(|folder| text(folder.slice()).into_owned()).unwrap_or_default();
            let folder = file.directory(header).filter(|_| file.directory_index() != 0);
            for step in folder.into_iter().chain([file.path_name()]) {
                append(&mut path, &text(self.unit.attr_string(step)?.slice()));
            }
            self.files.push(Some(*ids.entry(path).or_insert_with_key(|path| {
                self.info.files.push(path.clone());
                self.info.files.len() - 1
            })));
        }
        Ok(())
    }

    fn file(&self, number: u64) -> Option<FileId> {
        *self.files.get(usize::try_from(number).ok()?)?
    }

    fn read_lines(&mut self) -> gimli::Result<()> {
        let Some(mut rows) = self.unit.line_program.clone().map(|program| program.rows()) else { return Ok(()) };
        // Where the sequence starts, and the address since which its rows have named the same file.
        let mut open = None;
        while let Some((_, row)) = rows.next_row()? {
            let (address, number) = (row.address(), row.file_index());
            let (first, since, current) = *open.get_or_insert((address, address, number));
            if row.end_sequence() || number != current {
                if let Some(file) = self.file(current).filter(|_| !is_dropped(first)) {
                    self.info.line_files.set(since..address, file);
                }
                open = (!row.end_sequence()).then_some((first, address, number));
            }
        }
        Ok(())
    }

    fn read_entries(&mut self) -> gimli::Result<()> {
        let unit = self.unit.unit;
        let mut entries = unit.entries();
        let language = entries.next_dfs()?.and_then(|root| root.attr_value(gimli::DW_AT_language));
        let is_rust = language == Some(AttributeValue::Language(gimli::DW_LANG_Rust));
        let mut scope = Declaration { unit: unit.name.map_or(&[], |name| name.slice()), is_rust, ..Default::default() };
        // The functions around the entry, with their depths. One that has no code has no frame.
        let mut callers: Vec<(isize, Option<usize>)> = Vec::new();
        while let Some(entry) = entries.next_dfs()? {
            callers.truncate(callers.partition_point(|caller| caller.0 < entry.depth()));
            if entry.depth() == 1 {
                let is_crate = is_rust && entry.tag() == gimli::DW_TAG_namespace;
                scope.krate = self.string(entry, gimli::DW_AT_name).filter(|_| is_crate);
            }
            match entry.tag() {
                gimli::DW_TAG_subprogram => {
                    let function = self.declare(entry, scope);
                    callers.push((entry.depth(), self.add_frame(entry, Frame { function, caller: None })?));
                }
                gimli::DW_TAG_inlined_subroutine => {
                    let caller = callers.last().and_then(|caller| caller.1);
                    let Some((caller, function)) = caller.zip(self.origin(entry)) else { continue };
                    let caller = Some((caller, self.named_file(entry, gimli::DW_AT_call_file)));
                    callers.push((entry.depth(), self.add_frame(entry, Frame { function, caller })?));
                }
                gimli::DW_TAG_variable => {
                    let address = self.fixed_address(entry);
                    // Local variables are many. Only C's statics are named among them, as the origins of others.
                    if address.is_some() || callers.is_empty() || !is_rust {
                        let variable = self.declare(entry, scope);
                        self.info.variables.extend(address.map(|address| (address, variable)));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn declare(&mut self, entry: &Entry<'a>, scope: Declaration<'a>) -> EntryId {
        let declaration = Declaration {
            name: self.string(entry, gimli::DW_AT_name),
            linkage_name: self.string(entry, gimli::DW_AT_linkage_name),
            file: self.named_file(entry, gimli::DW_AT_decl_file),
            origin: self.origin(entry),
            ..scope
        };
        let id = entry.offset().to_unit_section_offset(&self.unit.header).0;
        self.info.declarations.insert(id, declaration);
        id
    }

    fn add_frame(&mut self, entry: &Entry<'a>, frame: Frame) -> gimli::Result<Option<usize>> {
        let (mut ranges, index, mut has_code) = (self.unit.die_ranges(entry)?, self.info.frames.len(), false);
        while let Some(range) = ranges.next()? {
            if !is_dropped(range.begin) {
                self.info.innermost_frames.set(range.begin..range.end, index);
                has_code = true;
            }
        }
        self.info.frames.extend(has_code.then_some(frame));
        Ok(has_code.then_some(index))
    }

    fn string(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<&'a [u8]> {
        Some(self.unit.attr_string(entry.attr_value(name)?).ok()?.slice())
    }

    fn named_file(&self, entry: &Entry<'a>, name: gimli::DwAt) -> Option<FileId> {
        let AttributeValue::FileIndex(number) = entry.attr_value(name)? else { return None };
        self.file(number)
    }

    /// After link-time optimisation, the origin is often in another unit.
    fn origin(&self, entry: &Entry<'a>) -> Option<EntryId> {
        match entry.attr_value(gimli::DW_AT_abstract_origin).or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
            AttributeValue::UnitRef(offset) => Some(offset.to_unit_section_offset(&self.unit.header).0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    fn fixed_address(&self, entry: &Entry<'a>) -> Option<u64> {
        let mut location = entry.attr(gimli::DW_AT_location)?.exprloc_value()?.0;
        let address = match Operation::parse(&mut location, self.unit.encoding()).ok()? {
            Operation::Address { address } => address,
            Operation::AddressIndex { index } => self.unit.address(index).ok()?,
            _ => return None,
        };
        // More operations make it a pointer's value, and not the variable's place.
        (location.is_empty() && !is_dropped(address)).then_some(address)
    }
}

/// Joins paths of whichever system the compiler ran on.
fn append(path: &mut String, step: &str) {
    if step.starts_with(['/', '\\']) || step.get(1..2) == Some(":") {
        path.clear();
    } else if !path.is_empty() && !path.ends_with(['/', '\\']) {
        path.push('/');
    }
    path.push_str(step);
}
