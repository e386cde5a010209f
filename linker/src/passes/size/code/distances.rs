//! Upper bounds on the distances within a window, for instructions of short reach.
//!
//! Nothing has an address yet. But the members of a rule stay in order, and from now on they only shrink. So a distance
//! is at most the sum of the sizes between its ends, with the most padding that each alignment can need.

use firmld_isa::relaxation::Part;
use foldhash::HashMap;

use super::draft::Draft;
use super::{literals, outlined};
use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// The size assumed for a section whose size may still change. No short instruction reaches across it.
const UNKNOWN_SIZE: u64 = 1 << 16;

/// Positions, whose differences are the bounds.
pub(super) struct Distances {
    sections: HashMap<SectionId, Span>,
}

/// Where one section lies.
pub(super) struct Span {
    start: u64,
    size: u32,
    /// The ends of the parts that shrink, each with the bytes that are certain to go up to there.
    cuts: Vec<(u32, u32)>,
}

impl Span {
    /// The position of an offset in the section as it is before the edits.
    pub(super) fn position(&self, offset: u32) -> u64 {
        let cuts = &self.cuts[..self.cuts.partition_point(|cut| cut.0 <= offset)];
        self.start + u64::from(offset - cuts.last().map_or(0, |cut| cut.1))
    }

    pub(super) fn end(&self) -> u64 {
        self.position(self.size)
    }
}

impl Distances {
    /// The draft's edits must be sorted.
    pub(super) fn new(program: &Program, contents: &Contents, members: &[SectionId], draft: &Draft) -> Self {
        let empty = |id: SectionId| (id, Span { start: 0, size: contents.bodies[id].size, cuts: Vec::new() });
        let mut sections: HashMap<_, _> = members.iter().copied().map(empty).collect();
        for (listing, edits) in draft.listings.iter().zip(&draft.edits) {
            let mut cuts: Vec<_> = edits.iter().map(|edit| (edit.range.end, edit.removed())).collect();
            // The last edit before an anchor may have to give two bytes back.
            let mut previous = 0;
            for &anchor in &listing.anchors {
                let before = cuts.partition_point(|cut| cut.0 <= anchor);
                cuts[previous..before].iter_mut().rfind(|cut| cut.1 != 0).into_iter().for_each(|cut| cut.1 -= 2);
                previous = before;
            }
            // A RISC-V call that stays within the window is sure to relax from eight bytes to four.
            let relaxes = |call: &&Reference| {
                let edit = || edits.get(edits.partition_point(|edit| edit.range.end <= call.offset));
                program.arch.part_of(call.kind) == Some(Part::Call)
                    && call.is_relaxable
                    && !program.options.no_relax
                    && call.target.section().is_some_and(|callee| sections.contains_key(&callee))
                    && edit().is_none_or(|edit| call.offset < edit.range.start)
            };
            cuts.extend(listing.references.iter().filter(relaxes).map(|call| (call.offset + 8, 4)));
            cuts.sort();
            (1..cuts.len()).for_each(|index| cuts[index].1 += cuts[index - 1].1);
            sections.get_mut(&listing.section).expect("a listing is of a member").cuts = cuts;
        }
        let mut end = 0;
        for id in members {
            let (section, span) = (&program.sections[*id], sections.get_mut(id).expect("each member has a span"));
            // Data may differ in size between the two links of a build, and the linker's tables grow during layout.
            let is_settled = match section.object == program.synthetic.object {
                true => [outlined::NAME, literals::NAME].contains(&section.name),
                false => section.shape.is_executable(),
            };
            span.start = end + section.align() - 1;
            end = if is_settled { span.end() } else { span.start + u64::from(span.size) + UNKNOWN_SIZE };
        }
        Self { sections }
    }

    /// Where a member lies.
    pub(super) fn of(&self, member: SectionId) -> &Span {
        &self.sections[&member]
    }

    /// The position that a branch leads to, if that is in the window.
    pub(super) fn of_target(&self, program: &Program, branch: &Reference) -> Option<u64> {
        let span = self.sections.get(&branch.target.section()?)?;
        let offset = branch.target.value.wrapping_add_signed(branch.addend + program.arch.abi().pc_bias) & !1;
        (offset < span.size.into()).then(|| span.position(offset as u32))
    }
}
