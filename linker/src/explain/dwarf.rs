//! Source lines, from the debug information of an object that is not linked.
//!
//! Every section of such an object starts at 0. So each gets an address of its own here, and a copy of the debug
//! sections is relocated to match. Debug information that is damaged gives no line, and no further error.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, AttributeValue, DebuggingInformationEntry, Dwarf, LittleEndian, Operation, UnitRef};
use firmld_isa::Arch;
use foldhash::HashMap;

use super::Loaded;
use crate::base::diagnostic::SourceLine;
use crate::base::ids::{ObjectId, SectionId};
use crate::model::input::{Expander, InputSection, Object};

type Reader<'d> = gimli::EndianSlice<'d, LittleEndian>;

/// The sections that lines and declarations are read from.
const NEEDED: [&str; 10] = [
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

/// The first address given to a section. `addr2line` takes the lowest addresses to mean discarded code.
const FIRST_ADDRESS: u64 = 0x1000;

/// Finds the source lines of places in input sections. It relocates each object's debug information only once.
pub(super) struct Sources<'p> {
    loaded: Loaded<'p>,
    prepared: HashMap<ObjectId, DebugInfo>,
}

struct DebugInfo {
    addresses: HashMap<SectionId, u64>,
    sections: HashMap<&'static str, Vec<u8>>,
}

impl<'p> Sources<'p> {
    pub(super) fn new(loaded: Loaded<'p>) -> Self {
        Self { loaded, prepared: HashMap::default() }
    }

    /// The line that gave this instruction and, if it was inlined, the symbol of the function that has the line.
    pub(super) fn instruction(&mut self, section: SectionId, offset: u64) -> Option<(SourceLine, Option<Vec<u8>>)> {
        let (dwarf, address) = self.open(section, offset)?;
        let context = Context::from_arc_dwarf(Arc::new(dwarf)).ok()?;
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        let mut found = Vec::new();
        while let Ok(Some(frame)) = frames.next() {
            let line = frame
                .location
                .and_then(|at| source_line(Path::new(at.file?), at.line?.into(), at.column.map(Into::into)));
            found.push((line, frame.function.map(|function| function.name.to_vec())));
        }
        // The outermost function is the one that the symbol table names.
        found.last_mut()?.1 = None;
        // The user's own line says more than one of Rust's library that was inlined into it.
        let found = found.into_iter().filter_map(|(line, function)| Some((line?, function)));
        found.min_by_key(|(line, _)| line.path.starts_with("/rustc/"))
    }

    /// Where the function or variable that starts here is defined.
    pub(super) fn definition(&mut self, section: SectionId, offset: u64) -> Option<SourceLine> {
        let (dwarf, address) = self.open(section, offset)?;
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let Ok(unit) = dwarf.unit(header) else { continue };
            let unit = unit.unit_ref(&dwarf);
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                if start_of(unit, entry) == Some(address)
                    && let Some(line) = declared_at(unit, entry)
                {
                    return Some(line);
                }
            }
        }
        // Assembly has only a table of lines.
        self.instruction(section, offset).map(|(line, _)| line)
    }

    fn open(&mut self, section: SectionId, offset: u64) -> Option<(Dwarf<Reader<'_>>, u64)> {
        let (loaded, object) = (self.loaded, self.loaded.sections[section].object);
        let info = &*self.prepared.entry(object).or_insert_with(|| DebugInfo::new(loaded, &loaded.objects[object]));
        let bytes = |id: gimli::SectionId| info.sections.get(id.name()).map_or(&[][..], Vec::as_slice);
        let dwarf = Dwarf::load(|id| Ok::<_, ()>(Reader::new(bytes(id), LittleEndian))).ok()?;
        let offset = Some(offset).filter(|&offset| offset <= loaded.sections[section].size.into())?;
        Some((dwarf, info.addresses.get(&section)? + offset))
    }
}

impl DebugInfo {
    fn new(loaded: Loaded, object: &Object) -> Self {
        let mut info = Self { addresses: HashMap::default(), sections: HashMap::default() };
        let mut next = FIRST_ADDRESS;
        for id in object.section_ids().filter(|&id| loaded.sections[id].shape.is_allocated()) {
            info.addresses.insert(id, next);
            next += u64::from(loaded.sections[id].size).next_multiple_of(4) + 4;
        }
        for name in NEEDED {
            // Debug sections in COMDAT groups hold only types.
            let mut sections = object.section_ids().map(|id| &loaded.sections[id]);
            let section = sections.find(|section| section.name == name.as_bytes() && section.next_in_group.is_none());
            let bytes = section.and_then(|section| info.relocated(loaded, object, section));
            info.sections.extend(bytes.map(|bytes| (name, bytes)));
        }
        info
    }

    fn relocated(&self, loaded: Loaded, object: &Object, section: &InputSection) -> Option<Vec<u8>> {
        let arch = Arch::of_elf(object.bytes).ok()?;
        let mut bytes = Expander::default().contents(section)?.into_owned();
        let mut apply = |raw: crate::model::input::Relocation| {
            let kind = arch.meaning_of(raw.kind, loaded.options.aliases());
            let width = arch.debug_use(kind).and(arch.width_of(kind))?;
            let field = bytes.get_mut(raw.offset.try_into().ok()?..).filter(|field| field.len() >= width)?;
            let symbol = object.symbol(raw.symbol)?;
            let start = object.section_of(&symbol).and_then(|id| self.addresses.get(&id)).unwrap_or(&0);
            let addend = raw.addend.unwrap_or_else(|| arch.implicit_addend(kind, field));
            arch.write_debug(kind, field, start.wrapping_add(symbol.value).wrapping_add_signed(addend));
            Some(())
        };
        object.relocations(section).ok()?.try_for_each(|raw| apply(raw).ok_or(())).ok()?;
        Some(bytes)
    }
}

/// The address of a function or of a static variable.
fn start_of<'d>(unit: UnitRef<Reader<'d>>, entry: &DebuggingInformationEntry<Reader<'d>>) -> Option<u64> {
    match entry.tag() {
        gimli::DW_TAG_subprogram => unit.attr_address(entry.attr_value(gimli::DW_AT_low_pc)?).ok()?,
        gimli::DW_TAG_variable => {
            let mut steps = entry.attr_value(gimli::DW_AT_location)?.exprloc_value()?.operations(unit.encoding());
            let start = match steps.next().ok()?? {
                Operation::Address { address } => address,
                Operation::AddressIndex { index } => unit.address(index).ok()?,
                _ => return None,
            };
            match steps.next().ok()? {
                Some(Operation::PlusConstant { value }) => start.checked_add(value),
                Some(_) => None,
                None => Some(start),
            }
        }
        _ => None,
    }
}

fn declared_at<'d>(unit: UnitRef<Reader<'d>>, entry: &DebuggingInformationEntry<Reader<'d>>) -> Option<SourceLine> {
    // A definition states only what differs from its declaration.
    let declaration = [gimli::DW_AT_specification, gimli::DW_AT_abstract_origin].into_iter().find_map(|link| {
        let AttributeValue::UnitRef(offset) = entry.attr_value(link)? else { return None };
        unit.entry(offset).ok()
    });
    let value = |name| entry.attr_value(name).or_else(|| declaration.as_ref()?.attr_value(name));
    let AttributeValue::FileIndex(index) = value(gimli::DW_AT_decl_file)? else { return None };
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let written = [file.directory(header).filter(|_| file.directory_index() != 0), Some(file.path_name())];
    let parts = unit.comp_dir.into_iter().chain(written.into_iter().filter_map(|part| unit.attr_string(part?).ok()));
    let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
    let number = |name| value(name)?.udata_value();
    source_line(&path, number(gimli::DW_AT_decl_line)?, number(gimli::DW_AT_decl_column))
}

fn source_line(path: &Path, line: u64, column: Option<u64>) -> Option<SourceLine> {
    let path = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path);
    // 0 stands for unknown.
    let known = |number: u64| u32::try_from(number).ok().filter(|&number| number != 0).map(|number| number as usize);
    Some(SourceLine { path: path.display().to_string(), line: known(line)?, column: column.and_then(known) })
}
