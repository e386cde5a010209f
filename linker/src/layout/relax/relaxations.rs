//! What relaxation has decided. Input bytes are never edited: offsets are translated through a
//! sorted list of each section's cuts.

use std::ops::Range;

use firmld_isa::Form;

use crate::base::ids::SectionId;

/// Bytes that are left out of a section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cut {
    pub start: u32,
    pub end: u32,
    /// The bytes left out by this and all earlier cuts.
    pub total: u32,
}

/// The forms and cuts of all sections.
#[derive(Default)]
pub struct Relaxations {
    /// The form of each reference. It is empty until the layout has settled, and stays so if nothing can be relaxed.
    pub forms: Vec<Form>,
    pub cuts: Vec<Cut>,
    /// Each section's range of the cuts; empty until something is relaxed.
    pub ranges: Vec<Range<u32>>,
    /// The value of `gp`, if instructions may count from it.
    pub global_pointer: Option<u64>,
}

impl Relaxations {
    #[inline]
    pub fn form(&self, reference: usize) -> Form {
        self.forms.get(reference).copied().unwrap_or_default()
    }

    #[inline]
    pub fn cuts_of(&self, section: SectionId) -> &[Cut] {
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
        let before = cuts[..cuts.partition_point(|cut| u64::from(cut.start) < offset)].last();
        before.map_or(offset, |cut| offset.max(cut.end.into()) - u64::from(cut.total))
    }

    /// The offsets of the bytes that a section lost.
    pub fn lost(&self, section: SectionId) -> impl Iterator<Item = usize> {
        self.cuts_of(section).iter().flat_map(|cut| cut.start as usize..cut.end as usize)
    }

    /// Appends the translation of each offset up to a section's `size`. This is quicker than many searches.
    pub fn tabulate(&self, section: SectionId, size: u32, table: &mut Vec<u32>) {
        let (mut next, mut removed) = (0, 0);
        for cut in self.cuts_of(section) {
            table.extend(next - removed..cut.start - removed);
            table.resize(table.len() + (cut.end - cut.start) as usize, cut.start - removed);
            (next, removed) = (cut.end, cut.total);
        }
        table.extend(next - removed..=size - removed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_agrees_with_a_search() {
        let cuts =
            [(0, 4, 4), (4, 6, 6), (10, 16, 12), (18, 20, 14)].map(|(start, end, total)| Cut { start, end, total });
        let relaxations = Relaxations { cuts: cuts.to_vec(), ranges: vec![0..0, 0..4], ..Relaxations::default() };
        for (section, size) in [(0, 9), (1, 20), (1, 31)].map(|(index, size)| (SectionId::new(index), size)) {
            let mut table = Vec::new();
            relaxations.tabulate(section, size, &mut table);
            let searched: Vec<_> =
                (0..=size).map(|offset| relaxations.translate(section, offset.into()) as u32).collect();
            assert_eq!(table, searched);
            let counted =
                |offset| offset - relaxations.lost(section).filter(|&lost| lost < offset as usize).count() as u32;
            assert_eq!(table, (0..=size).map(counted).collect::<Vec<_>>());
        }
    }
}
