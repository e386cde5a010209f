//! The owner of the tables that have a row for each section.

use crate::base::ids::SectionId;
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::input::InputSection;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// The program, and what has been decided about its sections. Each field has a table indexed by `SectionId`, so a new
/// section must be made with [`Self::add`], which extends all three.
pub(crate) struct Sections<'a> {
    /// The objects, their sections and the symbols.
    pub program: Program<'a>,
    /// The rule that takes each section.
    pub matches: Matches,
    /// Which sections are live, and what they hold now.
    pub contents: Contents<'a>,
}

impl<'a> Sections<'a> {
    /// Adds a live section. It is matched by the same rule as `model`, or by none.
    pub(crate) fn add(
        &mut self,
        section: InputSection<'a>,
        references: impl IntoIterator<Item = Reference>,
        model: Option<SectionId>,
    ) -> SectionId {
        self.matches.sections.push(model.map(|model| self.matches.sections[model]).unwrap_or_default());
        self.contents.add(section.bytes, references);
        self.program.sections.push(section)
    }
}
