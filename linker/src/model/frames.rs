//! The records of `.eh_frame`. Each describes one function.

use crate::base::ids::SectionId;
use std::ops::Range;

/// An `.eh_frame` section.
#[derive(Clone)]
pub struct FrameSection {
    /// The section.
    pub section: SectionId,
    /// Its records, without the zero word that may end them.
    pub records: Vec<Record>,
}

/// A CIE, which holds what several functions share, or an FDE, which describes one.
#[derive(Clone)]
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
pub(crate) const FUNCTION_FIELD: usize = 8;
