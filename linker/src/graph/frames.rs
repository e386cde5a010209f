//! The records of `.eh_frame`. Each describes one function, and lives only if that does.

use std::ops::Range;

use super::Reference;
use crate::ids::SectionId;

/// An `.eh_frame` section.
pub struct FrameSection {
    /// The section.
    pub section: SectionId,
    /// Its records, without the zero word that may end them.
    pub records: Vec<Record>,
}

/// A CIE, which holds what several functions share, or an FDE, which describes one.
pub struct Record {
    /// Its bytes in the section.
    pub bytes: Range<usize>,
    /// The indices of its references.
    pub references: Range<usize>,
    /// The index of an FDE's CIE.
    pub common: Option<usize>,
    /// The section of an FDE's function.
    pub function: Option<SectionId>,
}

/// The offset of the function's address in an FDE.
pub const FUNCTION_FIELD: usize = 8;

/// Splits a section whose references start at index `first`. Nothing is returned if it is damaged.
pub(super) fn split(bytes: &[u8], references: &[Reference], first: usize) -> Option<Vec<Record>> {
    let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let index_at = |at: usize| references.partition_point(|reference| (reference.offset as usize) < at);
    let mut records: Vec<Record> = Vec::new();
    let mut start = 0;
    while start < bytes.len() && word(start)? != 0 {
        let end = (start + 4).checked_add(word(start)?).filter(|end| (start + 8..=bytes.len()).contains(end))?;
        let common = match word(start + 4)? {
            0 => None,
            distance => {
                let at = (start + 4).checked_sub(distance)?;
                let found = records.binary_search_by_key(&at, |record| record.bytes.start).ok();
                Some(found.filter(|&index| records[index].common.is_none())?)
            }
        };
        let own = index_at(start)..index_at(end);
        let names_function = |r: &&Reference| common.is_some() && r.offset as usize == start + FUNCTION_FIELD;
        let function = references[own.clone()].first().filter(names_function).and_then(|r| r.spot.section());
        records.push(Record { bytes: start..end, references: first + own.start..first + own.end, common, function });
        start = end;
    }
    Some(records)
}
