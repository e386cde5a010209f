//! What the sections held before code was rewritten.

use std::ops::Range;

use firmld_isa::{Arch, Use};

use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::layout::Layout;
use crate::model::contents::{Body, Contents};
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};

/// A copy of the contents, taken before the rewriter runs.
pub(crate) struct Snapshot<'a> {
    bodies: IndexVec<SectionId, Body<'a>>,
    references: Vec<Reference>,
    live: Vec<SectionId>,
}

/// The sections that the rewriter changed, and all that led into them.
pub(crate) struct Originals<'a> {
    /// Sorted by id.
    pub(super) sections: Vec<Original<'a>>,
    /// For each section that changed, its index in `sections`.
    pub(super) indices: IndexVec<SectionId, Option<u32>>,
    pub(super) incoming: Vec<Incoming>,
    pub(super) references: Vec<Reference>,
}

pub(super) struct Original<'a> {
    pub(super) id: SectionId,
    pub(super) bytes: &'a [u8],
    /// Its range of `Originals::references`.
    pub(super) references: Range<usize>,
}

/// A reference, as it was, to a section that changed.
pub(super) struct Incoming {
    pub(super) holder: SectionId,
    /// Its position among the holder's references.
    pub(super) position: usize,
    pub(super) reference: Reference,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn of(contents: &Contents<'a>) -> Self {
        Self {
            bodies: contents.bodies.clone(),
            references: contents.references.clone(),
            live: contents.live().collect(),
        }
    }

    /// Finds what has changed since, by comparison.
    pub(crate) fn originals(self, program: &Program, contents: &Contents) -> Originals<'a> {
        let references_of = |id: SectionId| {
            let range = &self.bodies[id].references;
            &self.references[range.start as usize..range.end as usize]
        };
        let (mut sections, mut indices) = (Vec::new(), index_vec![None; program.sections.len()]);
        for &id in self.live.iter().filter(|&&id| program.sections[id].shape.is_executable()) {
            let (before, after) = (&self.bodies[id], &contents.bodies[id]);
            if !std::ptr::eq(before.bytes, after.bytes) || before.references != after.references {
                let references = before.references.start as usize..before.references.end as usize;
                indices[id] = Some(sections.len() as u32);
                sections.push(Original { id, bytes: before.bytes, references });
            }
        }
        let mut incoming = Vec::new();
        // Unwind tables describe code, and pass no control to it.
        let is_description =
            |id: SectionId| program.sections[id].is_eh_frame() || program.sections[id].shape.is_unwind_index();
        for &holder in self.live.iter().filter(|&&id| !is_description(id)) {
            for (position, &reference) in references_of(holder).iter().enumerate() {
                // The walk itself follows a section's branches to its own labels.
                let is_followed = |to: SectionId| {
                    let is_branch = matches!(program.arch.use_of(reference.kind), Use::Branch(_));
                    to == holder && (is_branch || program.arch.use_of(reference.kind) == Use::Nothing)
                };
                if reference.target.section().is_some_and(|to| indices[to].is_some() && !is_followed(to)) {
                    incoming.push(Incoming { holder, position, reference });
                }
            }
        }
        Originals { sections, indices, incoming, references: self.references }
    }
}

impl Originals<'_> {
    /// The address that an old reference means in the image. For a rewritten section that is the rewriter's claim,
    /// which holds once the walk from that entry succeeds.
    pub(super) fn address_meant(&self, layout: &Layout, reference: &Reference) -> u64 {
        let arch = layout.program.arch;
        match reference.target.section().filter(|&to| self.indices[to].is_some()) {
            Some(section) => claimed_address(layout, section, offset_meant(arch, reference)),
            None => layout.target_address(reference).wrapping_add(bias(arch, reference)),
        }
    }
}

/// Where the symbol table puts an offset of a rewritten section.
pub(super) fn claimed_address(layout: &Layout, section: SectionId, offset: u64) -> u64 {
    layout.address_of_input(Target::within(section, offset)).unwrap_or(0)
}

/// The offset in its target that a reference leads to, with any Thumb bit.
pub(super) fn offset_meant(arch: Arch, reference: &Reference) -> u64 {
    reference.target.value.wrapping_add_signed(reference.addend).wrapping_add(bias(arch, reference))
}

/// What a branch's addend takes off because the program counter reads ahead.
pub(super) fn bias(arch: Arch, reference: &Reference) -> u64 {
    match arch.use_of(reference.kind) {
        Use::Branch(addend) => addend.unsigned_abs(),
        _ => 0,
    }
}
