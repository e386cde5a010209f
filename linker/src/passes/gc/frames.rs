//! Splits `.eh_frame` into its records: CIEs, and FDEs that each describe one function. An FDE is live only if its
//! function is.

use crate::model::contents::Contents;
use crate::model::frames::{FUNCTION_FIELD, FrameSection, Record};
use crate::model::program::Program;
use crate::model::reference::Reference;

/// Splits a section whose references start at index `first` of the link's. Returns `None` if it is damaged.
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
        let function = references[own.clone()].first().filter(names_function).and_then(|r| r.target.section());
        records.push(Record { bytes: start..end, references: first + own.start..first + own.end, common, function });
        start = end;
    }
    Some(records)
}

/// Drops the `.eh_frame` sections that have no `KEEP`, unless something refers to one or the image has an unwinder.
/// GNU ld drops them even if there is an unwinder, which then fails at run time.
pub(super) fn collect_unread(program: &Program, contents: &mut Contents) {
    let options = program.options;
    let is_collectable = |frame: &FrameSection| !contents.bodies[frame.section].is_root;
    let may_go = options.dialect.collects_frames() && !options.relocatable && program.synthetic.frame_index.is_none();
    if !may_go || !contents.frames.iter().any(is_collectable) {
        return;
    }
    let unwinder = program.section_defining("_Unwind_RaiseException");
    let mut named = contents.references.iter().filter_map(|reference| reference.target.section());
    if unwinder.is_some_and(|id| contents.is_live(id)) || named.any(|id| program.sections[id].is_eh_frame()) {
        return;
    }
    let loose: Vec<_> = contents.frames.extract_if(.., |frame| !contents.bodies[frame.section].is_root).collect();
    loose.iter().for_each(|frame| contents.remove(frame.section));
}
