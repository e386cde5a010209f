//! Rebuilds `.eh_frame`: drops the FDEs of dead functions, keeps one copy of equal CIEs, and reserves room for
//! `.eh_frame_hdr`.

use foldhash::HashMap;

use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::model::contents::{Contents, Piece};
use crate::model::frames::{FrameSection, Record};
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::passes::place::RuleInputs;

const INDEX_HEADER_SIZE: usize = 12;

/// A live FDE.
pub struct Entry {
    /// The section that holds it now.
    pub section: SectionId,
    /// The index of its reference to its function.
    pub function: usize,
}

/// The records of one rule's `.eh_frame` sections, which all go into the first that has any.
#[derive(Default)]
struct Pool<'a> {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    cie_offsets: HashMap<(&'a [u8], Vec<Target>), usize>,
    /// For each FDE, the index of its first reference in the pool.
    functions: Vec<usize>,
}

pub(super) fn trim<'a>(
    program: &Program,
    inputs: &RuleInputs,
    contents: &mut Contents<'a>,
    store: &'a FileStore,
) -> Vec<Entry> {
    let frames = std::mem::take(&mut contents.frames);
    let by_section: HashMap<SectionId, &FrameSection> = frames.iter().map(|frame| (frame.section, frame)).collect();
    let mut entries = Vec::new();
    for inputs in inputs.iter().filter(|_| !frames.is_empty()) {
        let own: Vec<_> = inputs.iter().filter_map(|input| by_section.get(input).copied()).collect();
        // An input without records holds only the zero word that terminates the list, which would hide all later
        // records. So all but the last are emptied. They stay live because symbols such as `__EH_FRAME_BEGIN__` may lie
        // in them.
        for frame in own.iter().rev().skip(1).filter(|frame| frame.records.is_empty()) {
            contents.rewrite(frame.section, &[], []);
            contents.set_live(frame.section, true);
        }
        let with_records: Vec<_> = own.iter().filter(|frame| !frame.records.is_empty()).collect();
        let Some(destination) = with_records.first().map(|frame| frame.section) else { continue };
        let mut pool = Pool::default();
        for frame in &with_records {
            // Code refers only to the start of an `.eh_frame` input, so no other offset needs to be translated.
            let start = Piece { from: 0, to: Some((destination, pool.bytes.len() as u32)) };
            pool.add(frame, contents);
            contents.record_move(frame.section, vec![start]);
        }
        let last = own.last().expect("one has records");
        let had_terminator =
            last.records.last().is_some_and(|record| record.bytes.end < contents.bodies[last.section].bytes.len());
        let ends_later = last.records.is_empty() && contents.bodies[last.section].size != 0;
        if had_terminator || (program.options.dialect.terminates_frames() && !ends_later && !pool.bytes.is_empty()) {
            pool.bytes.extend([0; 4]);
        }
        with_records.iter().for_each(|frame| contents.remove(frame.section));

        let first = contents.references.len();
        contents.rewrite(destination, store.keep(pool.bytes), pool.references);
        contents.set_live(destination, true);
        entries.extend(pool.functions.iter().map(|index| Entry { section: destination, function: first + index }));
    }
    // If no FDE is left, the terminator is dropped too, unless it has `KEEP`, something refers to it, or an unwinder
    // reads the list.
    if entries.is_empty() && !frames.is_empty() && program.defined("__register_frame_info").is_none() {
        let named = contents.references.iter().filter_map(|reference| reference.target.section());
        let named: Vec<_> = named.filter(|section| by_section.contains_key(section)).collect();
        for frame in frames.iter().filter(|frame| !named.contains(&frame.section)) {
            contents.set_live(frame.section, contents.is_live(frame.section) && contents.bodies[frame.section].is_root);
        }
    }
    if let Some(index) = program.synthetic.frame_index.filter(|&index| contents.is_live(index)) {
        let size = if entries.is_empty() { 0 } else { INDEX_HEADER_SIZE + 8 * entries.len() };
        contents.rewrite(index, store.keep(vec![0; size]), []);
    }
    entries
}

impl<'a> Pool<'a> {
    fn add(&mut self, frame: &FrameSection, contents: &Contents<'a>) {
        let bytes = contents.bodies[frame.section].bytes;
        let mut placed_cies = vec![None; frame.records.len()];
        for record in &frame.records {
            let Some(common) = record.common.filter(|_| record.function.is_some_and(|f| contents.is_live(f))) else {
                continue;
            };
            let cie_offset = *placed_cies[common].get_or_insert_with(|| {
                let common = &frame.records[common];
                let references = &contents.references[common.references.clone()];
                let key = (&bytes[common.bytes.clone()], references.iter().map(|reference| reference.target).collect());
                let end = self.bytes.len();
                let at = *self.cie_offsets.entry(key).or_insert(end);
                if at == end {
                    self.append(common, bytes, contents);
                }
                at
            });
            let pointer = self.bytes.len() + 4;
            self.functions.push(self.references.len());
            self.append(record, bytes, contents);
            self.bytes[pointer..pointer + 4].copy_from_slice(&((pointer - cie_offset) as u32).to_le_bytes());
        }
    }

    /// Copies a record of the section that holds `bytes`.
    fn append(&mut self, record: &Record, bytes: &[u8], contents: &Contents) {
        for reference in &contents.references[record.references.clone()] {
            let offset = reference.offset as usize - record.bytes.start + self.bytes.len();
            self.references.push(Reference { offset: offset as u32, ..*reference });
        }
        self.bytes.extend_from_slice(&bytes[record.bytes.clone()]);
    }
}
