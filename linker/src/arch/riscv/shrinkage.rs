//! What relaxation has decided. Input bytes are never edited: offsets are translated through a
//! sorted list of each section's cuts.

use std::ops::Range;

use crate::ids::SectionId;

/// The form in which a reference's instruction is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// As the object has it.
    #[default]
    Full,
    /// A call as `jal`.
    Jump,
    /// A call as `c.j` or `c.jal`, or `lui` as `c.lui`.
    Compressed,
    /// The upper half is dropped, and the lower one counts from `gp`, or from `tp` for thread data.
    FromPointer,
    /// The upper half is dropped, and the lower one counts from zero.
    FromZero,
}

/// Bytes that are left out of a section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub(super) start: u32,
    pub(super) end: u32,
    /// The bytes left out by this and all earlier cuts.
    pub(super) total: u32,
}

/// The forms and cuts of all sections.
#[derive(Default)]
pub struct Shrinkage {
    /// By reference; empty until something is relaxed.
    pub(super) forms: Vec<Form>,
    pub(super) cuts: Vec<Cut>,
    /// Each section's range of the cuts; empty until something is relaxed.
    pub(super) ranges: Vec<Range<u32>>,
    /// The value of `gp`.
    pub(super) global_pointer: u64,
}

impl Shrinkage {
    /// Whether anything was shortened by choice.
    pub fn has_relaxed(&self) -> bool {
        self.forms.iter().any(|&form| form != Form::Full)
    }

    #[inline]
    pub(super) fn form(&self, reference: usize) -> Form {
        self.forms.get(reference).copied().unwrap_or_default()
    }

    #[inline]
    pub(super) fn cuts_of(&self, section: SectionId) -> &[Cut] {
        self.ranges.get(section.index()).map_or(&[], |range| &self.cuts[range.start as usize..range.end as usize])
    }

    /// Whether a section lost bytes.
    #[inline]
    pub fn affects(&self, section: SectionId) -> bool {
        !self.cuts_of(section).is_empty()
    }

    /// Where an offset in a section's input lies in its output.
    #[inline]
    pub fn translate(&self, section: SectionId, offset: u64) -> u64 {
        if offset == 0 {
            return 0;
        }
        let cuts = self.cuts_of(section);
        after(cuts, cuts.partition_point(|cut| u64::from(cut.start) < offset), offset)
    }

    /// A section's cuts, for translating many of its offsets.
    pub fn cuts(&self, section: SectionId) -> Cuts<'_> {
        Cuts { cuts: self.cuts_of(section), passed: 0 }
    }
}

/// Where an offset lies, given how many cuts start before it.
#[inline]
fn after(cuts: &[Cut], passed: usize, offset: u64) -> u64 {
    passed.checked_sub(1).map_or(offset, |last| offset.max(cuts[last].end.into()) - u64::from(cuts[last].total))
}

/// Translates one section's offsets. It is fastest if each lies a little after the last.
#[derive(Clone, Copy, Default)]
pub struct Cuts<'s> {
    cuts: &'s [Cut],
    passed: usize,
}

impl Cuts<'_> {
    /// Whether the section lost nothing.
    pub fn is_empty(&self) -> bool {
        self.cuts.is_empty()
    }

    /// Where an offset in the input lies in the output.
    #[inline]
    pub fn translate(&mut self, offset: u64) -> u64 {
        let is_before = |cut: &Cut| u64::from(cut.start) < offset;
        self.passed += usize::from(self.cuts.get(self.passed).is_some_and(is_before));
        if self.cuts.get(self.passed).is_some_and(is_before) || !self.cuts[..self.passed].last().is_none_or(is_before) {
            self.passed = self.cuts.partition_point(is_before);
        }
        after(self.cuts, self.passed, offset)
    }
}
