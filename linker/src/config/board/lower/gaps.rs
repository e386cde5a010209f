//! Fills the gaps that a checksum covers. A tool that flashes the ELF file, or makes a raw image of it, may put
//! anything between two sections, and the checksum would then be wrong.

use firmld_boards::{Expression, Stamp, StampKind};
use firmld_grammar::build::{advance_to, align_to, fill, hex, max, query};
use firmld_grammar::{Expr, Query, SectionItem, SectionKind};
use object::elf;

use super::stack::largest;
use super::{Lowering, Storage};
use crate::config::board::ERASED;

/// The address that no byte of a checksum lies above. Other stamps cover no gaps.
fn reach(stamp: &Stamp) -> Option<u64> {
    match (*stamp.kind, stamp.to.as_deref().or(stamp.at.as_deref())) {
        (StampKind::Length | StampKind::LpcVectors | StampKind::Rp2040Boot2, _) => None,
        (_, Some(Expression::Number(address))) => Some(*address),
        _ => Some(u64::MAX),
    }
}

impl Lowering<'_> {
    pub(super) fn close_gaps(&mut self) {
        let Some(reach) = self.board.stamps.iter().filter_map(|(_, stamp)| reach(stamp)).max() else { return };
        let byte = self.board.image.fill.as_deref().copied().unwrap_or(ERASED);
        // Each section grows up to the alignment of those that follow it, any of which may be empty.
        let mut later = vec![vec![Expr::from(self.word)]; self.memory.subregions.len()];
        for section in self.sections.iter_mut().rev() {
            if section.is_paddable && self.memory[section.subregion].is_flash() {
                let aligns = &mut later[section.subregion];
                section.syntax.body.push(align_to(largest(aligns)));
                aligns.push(query(Query::AlignOf, section.syntax.name.clone()));
            }
        }
        // An exported script has no stamps, and needs no sections that only fill.
        if self.is_export() {
            return;
        }
        for index in (0..self.sections.len()).rev() {
            let section = &self.sections[index];
            let is_copied =
                section.syntax.placement.load_region.is_some() && section.syntax.kind == SectionKind::Normal;
            let stored_in = if is_copied { self.memory.load } else { section.subregion };
            let follows_data = section.syntax.align_with_input;
            if self.memory[stored_in].is_flash() && !follows_data && section.syntax.placement.address.is_none() {
                let align = max(self.word, query(Query::AlignOf, section.syntax.name.clone()));
                self.gap(stored_in, byte, align_to(align));
                self.sections[index..].rotate_right(1);
            }
        }
        let image = self.memory[self.memory.head].range.start..self.memory[self.memory.tail].range.start;
        for subregion in 0..self.memory.subregions.len() {
            let own = &self.memory[subregion];
            if own.is_flash() && own.region == self.memory[self.memory.tail].region && image.contains(&own.range.start)
            {
                self.gap(subregion, byte, advance_to(hex(own.range.end.min(reach))));
            }
        }
    }

    /// Adds a section that holds the bytes which a statement skips.
    fn gap(&mut self, subregion: usize, byte: u8, skip: SectionItem) {
        let name = format!(".gap.{}", self.sections.len());
        let syntax = &mut self.section(&name, subregion, Storage::Constant, vec![skip]).syntax;
        syntax.kind = SectionKind::ReadOnly(Some(u64::from(elf::SHT_PROGBITS.0).into()));
        (syntax.align, syntax.placement.fill) = (None, Some(fill(byte)));
    }
}
