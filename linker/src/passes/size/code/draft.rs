//! The edits that have been chosen for one window of code, and what they have used up.

use std::ops::Range;

use firmld_isa::Arch;
use firmld_isa::rewriting::{Encoding, Transfer};

use super::listing::Listing;
use super::tokens::Token;
use crate::model::reference::{Reference, Target};
use crate::model::techniques::Technique;

/// The plan for a window. Each technique adds to it in turn.
pub(super) struct Draft<'l> {
    pub(super) listings: &'l [Listing<'l>],
    pub(super) tokens: &'l [Token],
    /// What becomes of each token.
    pub(super) fates: Vec<Fate>,
    /// The edits of each listing. They are sorted between techniques.
    pub(super) edits: Vec<Vec<Edit>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// Nothing so far.
    Free,
    /// It starts a tail that other code jumps to.
    Entered,
    /// It lies later in such a tail.
    Shared,
    /// An edit covers it.
    Replaced,
}

/// Instructions that are replaced by one that is no longer, or by none.
pub(super) struct Edit {
    pub(super) range: Range<u32>,
    /// The size that they would have had once relaxed.
    pub(super) size: i64,
    pub(super) technique: Technique,
    pub(super) patch: Option<Patch>,
    /// Whether a no-op follows the patch.
    pub(super) is_padded: bool,
}

/// A new instruction, and the reference that completes it.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    pub(super) encoding: Encoding,
    pub(super) reference: Reference,
}

impl Patch {
    /// An instruction that holds the distance to a target.
    pub(super) fn new(arch: Arch, encoding: Encoding, target: Target) -> Self {
        let reference = Reference { addend: -arch.abi().pc_bias, ..Reference::synthetic(0, encoding.kind, target) };
        Self { encoding, reference }
    }

    /// A call or jump of four bytes.
    pub(super) fn transfer(arch: Arch, transfer: Transfer, target: Target) -> Self {
        let (bytes, kind, _) = arch.transfer(transfer);
        Self::new(arch, Encoding::new(bytes, kind, arch.abi().jump_reach as u32), target)
    }
}

impl Edit {
    pub(super) fn new(range: Range<u32>, size: i64, technique: Technique, patch: Option<Patch>) -> Self {
        Self { range, size, technique, patch, is_padded: false }
    }

    fn new_size(&self) -> u32 {
        self.patch.map_or(0, |patch| patch.encoding.bytes().len() as u32) + 2 * u32::from(self.is_padded)
    }

    /// The bytes that it takes out of its section.
    pub(super) fn removed(&self) -> u32 {
        self.range.len() as u32 - self.new_size()
    }

    /// The bytes that it takes out of the image.
    pub(super) fn gain(&self) -> i64 {
        self.size - i64::from(self.new_size())
    }
}

impl<'l> Draft<'l> {
    pub(super) fn new(listings: &'l [Listing<'l>], tokens: &'l [Token]) -> Self {
        Self {
            listings,
            tokens,
            fates: vec![Fate::Free; tokens.len()],
            edits: listings.iter().map(|_| Vec::new()).collect(),
        }
    }

    /// Replaces a run of tokens.
    pub(super) fn replace(&mut self, run: Range<usize>, technique: Technique, patch: Option<Patch>) {
        let tokens = &self.tokens[run.clone()];
        let (head, last) = (&tokens[0], &tokens[tokens.len() - 1]);
        let size = tokens.iter().map(|token| i64::from(token.size)).sum();
        self.edits[head.listing as usize].push(Edit::new(head.start..last.end, size, technique, patch));
        self.fates[run].fill(Fate::Replaced);
    }

    /// Keeps a run of tokens for other code to jump to. Returns its start.
    pub(super) fn share(&mut self, run: Range<usize>) -> Target {
        let head = &self.tokens[run.start];
        self.fates[run.start] = Fate::Entered;
        self.fates[run].iter_mut().filter(|fate| **fate == Fate::Free).for_each(|fate| *fate = Fate::Shared);
        Target::within(self.listings[head.listing as usize].section, head.start.into())
    }

    pub(super) fn sort(&mut self) {
        self.edits.iter_mut().for_each(|edits| edits.sort_by_key(|edit| edit.range.start));
    }

    /// The bytes that the edits of a technique save, before the cost of any new section.
    pub(super) fn gain(&self, technique: Technique) -> i64 {
        self.edits.iter().flatten().filter(|edit| edit.technique == technique).map(Edit::gain).sum()
    }
}
