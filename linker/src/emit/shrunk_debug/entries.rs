//! Corrects `DW_AT_high_pc` in `.debug_info`, and the lists that its entries refer to.

use std::ops::Range;

use gimli::{
    AttributeSpecification, DebugAbbrev, DebugAbbrevOffset, DebugInfo, EntriesRaw, LittleEndian, Reader, UnitOffset,
    constants as dw,
};

use super::lists::{List, Unit};
use super::{Field, Number, Patcher, Source};
use crate::passes::size::code::frames::Place;

pub(super) fn correct(patcher: &mut Patcher, info: &Source, sources: &[Source]) -> Option<()> {
    let mut headers = DebugInfo::new(info.bytes, LittleEndian).units();
    while let Some(header) = headers.next().ok()? {
        let (start, version) = (header.offset().0, header.version());
        let (table, offset) = info.relocation(start + if version >= 5 { 8 } else { 6 })??;
        let table = DebugAbbrev::new(patcher.layout.program.sections[table].bytes, LittleEndian);
        let abbreviations = table.abbreviations(DebugAbbrevOffset(offset as usize)).ok()?;
        let mut rest = header.range_from(header.root_offset()..).ok()?;
        let end = header.root_offset().0 + rest.len();
        // Most entries describe types, and hold nothing to correct. `skip_sizes` has the size of such an entry for each
        // abbreviation code of one byte, and 0 where the entry has to be parsed.
        let (mut skip_sizes, mut is_measured) = ([0; 256], [false; 256]);
        skip_sizes[0] = 1;
        let mut unit = Unit { sources, base: None, addresses: None, ranges: None, locations: None };
        let (mut is_first, mut found) = (true, Vec::new());
        while rest.skip(skippable_length(&rest, &skip_sizes)).is_ok() && !rest.is_empty() {
            let code @ 1.. = rest.read_uleb128().ok()? else { continue };
            let (abbreviation, is_unit) = (abbreviations.get(code)?, std::mem::take(&mut is_first));
            let matters = |spec: &AttributeSpecification| {
                matches!(spec.name(), dw::DW_AT_low_pc | dw::DW_AT_high_pc | dw::DW_AT_sibling)
                    || matches!(spec.form(), dw::DW_FORM_sec_offset | dw::DW_FORM_loclistx | dw::DW_FORM_rnglistx)
                    || (version < 4 && spec.form() == dw::DW_FORM_data4)
            };
            if code < 0x80 && !std::mem::replace(&mut is_measured[code as usize], true) {
                let sizes = abbreviation.attributes().iter().map(|spec| spec.size(&header).filter(|_| !matters(spec)));
                skip_sizes[code as usize] =
                    sizes.sum::<Option<usize>>().and_then(|size| u8::try_from(1 + size).ok()).unwrap_or(0);
            }
            let offset = UnitOffset(end - rest.len());
            let mut entries = EntriesRaw::new(rest, header.encoding(), &abbreviations, offset);
            found.clear();
            for specs in abbreviation.attributes().split_inclusive(matters) {
                let wanted = specs.last().copied().filter(matters);
                entries.skip_attributes(&specs[..specs.len() - usize::from(wanted.is_some())]).ok()?;
                if let Some(spec) = wanted {
                    let at = entries.next_offset().0;
                    let value = raw_number(entries.read_attribute(spec).ok()?.raw_value());
                    let size = entries.next_offset().0 - at;
                    let field = if spec.form() == dw::DW_FORM_udata { Field::Leb(size) } else { Field::Fixed(size) };
                    found.push((spec, Number { at: start + at, field, value }));
                }
            }
            rest.skip(entries.next_offset().0 - offset.0).ok()?;
            let sibling = found
                .pop_if(|found| found.0.name() == dw::DW_AT_sibling)
                .filter(|found| found.0.form() == dw::DW_FORM_ref4);
            if !found.is_empty() {
                correct_entry(patcher, info, &mut unit, &found, is_unit);
            }
            if let Some((_, Number { value: sibling, .. })) = sibling {
                let children = start + entries.next_offset().0..start + sibling as usize;
                let low_pc = found.iter().find(|found| found.0.name() == dw::DW_AT_low_pc).map(|found| found.1);
                let function = low_pc.filter(|_| abbreviation.tag() == dw::DW_TAG_subprogram);
                if !unit.has_tables() && are_unaffected(patcher, info, children.clone(), function) {
                    rest.skip(children.len()).ok()?;
                }
            }
        }
    }
    Some(())
}

/// The total length of the leading entries that can be skipped without parsing.
fn skippable_length(entries: &[u8], sizes: &[u8; 256]) -> usize {
    let mut length = 0;
    while let Some(size @ 1..) = entries.get(length).map(|&code| sizes[usize::from(code)]) {
        length += usize::from(size);
    }
    length
}

/// Whether an entry's children can be skipped: they have no relocations, or they belong to a function that has not
/// shrunk and refer to no code that has. `function` is the entry's `DW_AT_low_pc`, if it is a subprogram.
fn are_unaffected(patcher: &Patcher, info: &Source, children: Range<usize>, function: Option<Number>) -> bool {
    let is_shrunk = |place| patcher.in_shrunk_code(place).is_some();
    let stayed = function.and_then(|start| info.relocation(start.at)).is_some_and(|start| !is_shrunk(start));
    let mut own = info.relocations_from(children.start).iter().take_while(|found| (found.0 as usize) < children.end);
    own.all(|found| stayed && !is_shrunk(found.1))
}

fn raw_number(value: gimli::AttributeValue<super::Cursor>) -> u64 {
    use gimli::AttributeValue::{DebugAddrIndex, DebugLocListsIndex, DebugRngListsIndex, UnitRef};
    match value {
        DebugAddrIndex(index) => index.0 as u64,
        DebugLocListsIndex(index) => index.0 as u64,
        DebugRngListsIndex(index) => index.0 as u64,
        UnitRef(offset) => offset.0 as u64,
        other => other.udata_value().unwrap_or(0),
    }
}

/// Corrects one entry, given those of its attributes that can hold an address, a length or a list.
fn correct_entry(
    patcher: &mut Patcher,
    info: &Source,
    unit: &mut Unit,
    found: &[(AttributeSpecification, Number)],
    is_unit: bool,
) {
    let attribute = |name| found.iter().find(|found| found.0.name() == name).copied();
    let relocated = |number: Number| info.relocation(number.at).flatten();
    if is_unit {
        let bases = [dw::DW_AT_addr_base, dw::DW_AT_rnglists_base, dw::DW_AT_loclists_base];
        [unit.addresses, unit.ranges, unit.locations] = bases.map(|name| relocated(attribute(name)?.1));
    }
    let start: Option<Place> = attribute(dw::DW_AT_low_pc).and_then(|(spec, number)| match spec.form() {
        dw::DW_FORM_addr => relocated(number),
        _ => unit.indexed_address(number.value, patcher.word_size()),
    });
    if is_unit {
        unit.base = start;
    }
    for &(spec, number) in found {
        let list = match (spec.name(), spec.form()) {
            (
                dw::DW_AT_high_pc,
                dw::DW_FORM_data1 | dw::DW_FORM_data2 | dw::DW_FORM_data4 | dw::DW_FORM_data8 | dw::DW_FORM_udata,
            ) => {
                patcher.correct(info, number, start);
                None
            }
            (dw::DW_AT_GNU_locviews | dw::DW_AT_rnglists_base | dw::DW_AT_loclists_base, _) => None,
            (_, dw::DW_FORM_rnglistx) => unit.indexed_list(unit.ranges, number.value),
            (_, dw::DW_FORM_loclistx) => unit.indexed_list(unit.locations, number.value),
            _ => relocated(number),
        };
        if let Some((section, offset)) = list
            && let Some(kind) = List::held_by(patcher.layout.program.sections[section].name)
        {
            unit.correct_list(patcher, kind, (section, offset));
        }
    }
}
