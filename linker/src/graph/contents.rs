//! What each live section holds, as the linker sees it after its own edits.

use std::ops::Range;

use super::frames::FrameSection;
use super::{Reference, Referent, Spot};
use crate::ids::{IndexVec, SectionId};

/// The bytes and references of the live sections.
pub struct Contents<'a> {
    /// Every section's state.
    pub bodies: IndexVec<SectionId, Body<'a>>,
    /// The references of all live sections but the debug ones, each section's sorted by offset.
    pub references: Vec<Reference>,
    /// The `.eh_frame` sections, split into records.
    pub frames: Vec<FrameSection>,
    /// The pieces of the sections that were rearranged.
    pub(super) moves: Vec<Vec<Piece>>,
}

/// One section's contents.
#[derive(Clone)]
pub struct Body<'a> {
    /// Its bytes before relocation.
    pub bytes: &'a [u8],
    /// Its size before relaxation.
    pub size: u32,
    /// Its range of the references.
    pub references: Range<u32>,
    /// Whether it is in the output.
    pub is_live: bool,
    /// Whether it is live for its own sake, and not only because something refers to it.
    pub is_root: bool,
    pub(super) moved: Option<MoveId>,
}

oxc_index::define_nonmax_u32_index_type! { pub(super) struct MoveId; }

/// A part of an input section that was moved or dropped. It ends where the next one starts.
#[derive(Clone, Copy)]
pub struct Piece {
    /// Its offset in the input.
    pub from: u32,
    /// The section and offset at which it now lies.
    pub to: Option<(SectionId, u32)>,
}

impl<'a> Contents<'a> {
    /// Whether a section is in the output.
    pub fn is_live(&self, section: SectionId) -> bool {
        self.bodies[section].is_live
    }

    /// The live sections, in load order.
    pub fn live(&self) -> impl Iterator<Item = SectionId> {
        self.bodies.iter_enumerated().filter(|(_, body)| body.is_live).map(|(id, _)| id)
    }

    /// The indices of a section's references.
    pub fn indices_of(&self, section: SectionId) -> Range<usize> {
        let range = &self.bodies[section].references;
        range.start as usize..range.end as usize
    }

    /// A section's references.
    pub fn references_of(&self, section: SectionId) -> &[Reference] {
        &self.references[self.indices_of(section)]
    }

    /// Replaces what a section holds. One that is left empty leaves the output.
    pub fn rewrite(&mut self, section: SectionId, bytes: &'a [u8], references: impl IntoIterator<Item = Reference>) {
        let start = self.references.len() as u32;
        self.references.extend(references);
        let body = &mut self.bodies[section];
        body.references = start..self.references.len() as u32;
        (body.bytes, body.size, body.is_live) = (bytes, bytes.len() as u32, !bytes.is_empty());
    }

    /// Records where the parts of an input section went. The first piece starts at 0.
    pub fn record_move(&mut self, section: SectionId, pieces: Vec<Piece>) {
        self.bodies[section].moved = Some(MoveId::new(self.moves.len()));
        self.moves.push(pieces);
    }

    /// Whether a section's bytes were rearranged.
    pub fn was_moved(&self, section: SectionId) -> bool {
        self.bodies[section].moved.is_some()
    }

    /// Where a byte of an input section lies now, unless it was dropped.
    #[inline]
    pub fn locate(&self, section: SectionId, offset: u64) -> Option<(SectionId, u64)> {
        let body = &self.bodies[section];
        let Some(moved) = body.moved else { return body.is_live.then_some((section, offset)) };
        let pieces = &self.moves[moved.index()];
        let piece = pieces[pieces.partition_point(|piece| u64::from(piece.from) <= offset) - 1];
        piece.to.map(|(section, start)| (section, u64::from(start).wrapping_add(offset - u64::from(piece.from))))
    }

    /// Points every reference at the place where its target lies now. It is done once, after all moves.
    pub fn follow_moves(&mut self) {
        for index in 0..self.references.len() {
            if let Spot { referent: Referent::Section(section), value } = self.references[index].spot {
                let found = self.locate(section, value);
                self.references[index].spot =
                    found.map_or(Spot::MISSING, |(section, value)| Spot::within(section, value));
            }
        }
    }
}
