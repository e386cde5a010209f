//! Applies the edits of one section.

use firmld_isa::arm::NOP;
use firmld_isa::instruction::Flow;

use super::draft::Edit;
use super::listing::Listing;
use crate::base::store::FileStore;
use crate::model::contents::{Contents, Piece};
use crate::model::reference::Reference;

/// Makes the bytes removed before each anchor a multiple of four, without making any part of
/// the section longer: by dropping the no-op that aligned it, or else by giving back two bytes.
pub(super) fn keep_anchors_aligned(listing: &Listing, edits: &mut Vec<Edit>) {
    let mut counted = 0;
    for &anchor in &listing.anchors {
        let before = edits.partition_point(|edit| edit.range.start < anchor);
        let removed: u32 = edits[counted..before].iter().map(Edit::removed).sum();
        counted = before;
        if removed.is_multiple_of(4) {
            continue;
        }
        let last = listing.line_at(anchor - 2).map(|index| &listing.lines[index]);
        if last.is_some_and(|line| line.instruction.flow == Flow::Nop && !line.is_label && !line.is_conditional) {
            edits.insert(before, Edit::new(anchor - 2..anchor, 2, edits[before - 1].technique, None));
            counted += 1;
        } else {
            let shorter = edits[..before].iter_mut().rfind(|edit| edit.removed() != 0);
            shorter.expect("an edit has removed bytes").is_padded = true;
        }
    }
}

/// Gives a section its new bytes and references, corrects its branch tables, and records where its bytes went.
pub(super) fn apply<'a>(contents: &mut Contents<'a>, listing: &Listing<'a>, edits: &[Edit], store: &'a FileStore) {
    if edits.is_empty() && !listing.has_unmarked_calls {
        return;
    }
    let section = listing.section;
    let (mut bytes, mut references) = (Vec::with_capacity(listing.bytes.len()), Vec::new());
    let mut pieces = vec![Piece { from: 0, to: Some((section, 0)) }];
    let (mut old, mut copied) = (listing.references.iter().peekable(), 0);
    for edit in edits.iter().map(Some).chain([None]) {
        let end = edit.map_or(listing.bytes.len() as u32, |edit| edit.range.start);
        let shift = copied - bytes.len() as u32;
        while let Some(reference) = old.next_if(|reference| reference.offset < end || edit.is_none()) {
            references.push(Reference { offset: reference.offset - shift, ..*reference });
        }
        bytes.extend_from_slice(&listing.bytes[copied as usize..end as usize]);
        let Some(edit) = edit else { break };
        while old.next_if(|reference| reference.offset < edit.range.end).is_some() {}
        if let Some(patch) = edit.patch {
            references.push(Reference { offset: bytes.len() as u32, ..patch.reference });
            bytes.extend(patch.encoding.bytes());
        }
        if edit.range.len() > 2 {
            // An address within the old sequence must not be translated to the middle of an instruction.
            pieces.push(Piece { from: edit.range.start + 2, to: None });
        }
        bytes.extend(NOP.iter().filter(|_| edit.is_padded));
        copied = edit.range.end;
        pieces.push(Piece { from: copied, to: Some((section, bytes.len() as u32)) });
    }
    let moved =
        |offset: u32| offset - edits.iter().take_while(|edit| edit.range.end <= offset).map(Edit::removed).sum::<u32>();
    for table in listing.tables.iter().filter(|_| !edits.is_empty()) {
        let (start, size) = (moved(table.0.start), usize::from(table.1));
        for (entry, to) in listing.table_entries(table) {
            bytes[(start + entry - table.0.start) as usize..][..size]
                .copy_from_slice(&((moved(to) - start) / 2).to_le_bytes()[..size]);
        }
    }
    contents.rewrite(section, if edits.is_empty() { listing.bytes } else { store.keep(bytes) }, references);
    contents.record_shrinkage(section, pieces);
}
