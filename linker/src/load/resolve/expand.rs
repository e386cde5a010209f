//! Decompresses the sections that turn out to be needed.

use std::borrow::Cow;

use crate::base::diagnostic::Diagnostic;
use crate::base::ids::SectionId;
use crate::base::parallel;
use crate::base::store::FileStore;
use crate::model::input::{EXPANSION_COST, Expander, InputSection, Status};
use crate::model::program::Program;

impl<'a> Program<'a> {
    /// Decompresses those of the wanted sections that are still compressed, on several threads if that pays.
    pub fn expand(&mut self, store: &'a FileStore, is_wanted: impl Fn(SectionId) -> bool) -> Result<(), Diagnostic> {
        let is_compressed = |section: &InputSection| section.codec.is_some() && section.status != Status::Duplicate;
        let ids = self.objects.iter().filter(|object| object.is_compressed).flat_map(|object| object.section_ids());
        let ids: Vec<_> = ids.filter(|&id| is_compressed(&self.sections[id]) && is_wanted(id)).collect();
        let weight = ids.iter().map(|&id| EXPANSION_COST * self.sections[id].size as usize).sum();
        let (sections, objects) = (&self.sections, &self.objects);
        let expand = |expander: &mut Expander, &id: &SectionId| {
            let section = &sections[id];
            expander
                .contents(section)
                .map(Cow::into_owned)
                .ok_or_else(|| objects[section.object].cannot_expand(section))
        };
        let expanded = parallel::map_unequal(parallel::threads_for(self.options.threads, weight), &ids, expand)?;
        for (&id, bytes) in ids.iter().zip(store.keep(expanded)) {
            self.sections[id] = InputSection { bytes, codec: None, ..self.sections[id] };
        }
        Ok(())
    }
}
