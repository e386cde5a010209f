//! Removes the unused parts of split sections, and makes references, symbols and unwind entries follow.

use firmld_isa::arm::NOP;

use super::Splits;
use super::split::{ENTRY_SIZE, Split, offset_meant, within};
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::model::contents::{Contents, Piece, SyntheticSymbol};
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

/// Returns the bytes of code that were removed.
pub(super) fn apply<'a>(program: &Program, contents: &mut Contents<'a>, splits: &Splits, store: &'a FileStore) -> u32 {
    // Only a reference's target follows the code when it moves, so the offset has to be there and not in the addend.
    for reference in &mut contents.references {
        if reference.target.section().is_some_and(|id| splits.contains_key(&id))
            && let Some(bias) =
                program.arch.bias_of(reference.kind).filter(|_| offset_meant(program, reference).is_some())
        {
            reference.target.value = reference.target.value.wrapping_add_signed(reference.addend + bias);
            reference.addend = -bias;
        }
    }
    let mut in_order: Vec<_> = splits.iter().collect();
    in_order.sort_unstable_by_key(|(id, _)| **id);
    let mut saved = 0;
    for (&id, split) in in_order {
        cut_code(program, contents, id, split, store);
        split.unwind_index.into_iter().for_each(|index| cut_unwind_index(contents, index, split, store));
        saved += program.sections[id].size - contents.bodies[id].size;
    }
    contents.follow_moves();
    saved
}

fn cut_code<'a>(program: &Program, contents: &mut Contents<'a>, id: SectionId, split: &Split, store: &'a FileStore) {
    let (old, align) = (contents.bodies[id].bytes, program.sections[id].align() as usize);
    let (mut bytes, mut references, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
    for run in split.parts.chunk_by(|one, next| one.is_used == next.is_used) {
        let range = run[0].bytes.start..run[run.len() - 1].bytes.end;
        if !run[0].is_used {
            pieces.push(Piece { from: range.start, to: None });
            contents.dead_code.push((id, range));
            continue;
        }
        while bytes.len() % align != range.start as usize % align {
            bytes.extend(NOP);
        }
        let shift = range.start - bytes.len() as u32;
        pieces.push(Piece { from: range.start, to: Some((id, bytes.len() as u32)) });
        bytes.extend(&old[range.start as usize..range.end as usize]);
        let own = within(contents.references_of(id), &range).iter();
        references.extend(own.map(|reference| Reference { offset: reference.offset - shift, ..*reference }));
        if range.start != 0 {
            // The mapping symbol that covered this function may have gone with the one before.
            let target = Target::within(id, range.start.into());
            contents
                .synthetic_symbols
                .push(SyntheticSymbol { target, ..SyntheticSymbol::start_of_code(program.arch, id) });
        }
    }
    pieces.push(Piece { from: old.len() as u32, to: Some((id, bytes.len() as u32)) });
    // This clears the old references, which would otherwise keep constants in use.
    contents.remove(id);
    contents.rewrite(id, store.keep(bytes), references);
    contents.record_shrinkage(id, pieces);
}

fn cut_unwind_index<'a>(contents: &mut Contents<'a>, index: SectionId, split: &Split, store: &'a FileStore) {
    let (mut bytes, mut references) = (Vec::new(), Vec::new());
    for (start, _) in (0..).step_by(ENTRY_SIZE as usize).zip(&split.parts).filter(|(_, part)| part.is_used) {
        let shift = start - bytes.len() as u32;
        let own = within(contents.references_of(index), &(start..start + ENTRY_SIZE)).iter();
        references.extend(own.map(|reference| Reference { offset: reference.offset - shift, ..*reference }));
        bytes.extend(&contents.bodies[index].bytes[start as usize..][..ENTRY_SIZE as usize]);
    }
    contents.remove(index);
    contents.rewrite(index, store.keep(bytes), references);
}
