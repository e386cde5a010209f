//! Expands the compressed sections that turn out to be needed.

use std::sync::OnceLock;

use super::Program;
use crate::diagnostic::Diagnostic;
use crate::ids::SectionId;
use crate::input::{EXPANSION_COST, Expander, Section, Status};
use crate::parallel;
use crate::store::Store;

impl<'a> Program<'a> {
    /// Gives the compressed ones among the wanted sections their contents.
    pub fn expand(&mut self, store: &'a Store, is_wanted: impl Fn(SectionId) -> bool) -> Result<(), Diagnostic> {
        let is_packed = |section: &Section| section.codec.is_some() && section.status != Status::Duplicate;
        let ids = self.objects.iter().filter(|object| object.is_compressed).flat_map(|object| object.section_ids());
        let ids: Vec<_> = ids.filter(|&id| is_packed(&self.sections[id]) && is_wanted(id)).collect();
        if ids.is_empty() { Ok(()) } else { self.expand_all(store, &ids) }
    }

    #[inline(never)]
    fn expand_all(&mut self, store: &'a Store, ids: &[SectionId]) -> Result<(), Diagnostic> {
        let weight = ids.iter().map(|&id| EXPANSION_COST * self.sections[id].size as usize).sum();
        let jobs: Vec<_> = ids.iter().map(|&id| (id, OnceLock::new())).collect();
        let (sections, objects) = (&self.sections, &self.objects);
        parallel::for_each(parallel::threads_for(self.options, weight), &jobs, |expander: &mut Expander, job| {
            let section = &sections[job.0];
            let bytes = expander.contents(section).ok_or_else(|| objects[section.object].cannot_expand(section));
            bytes.map(|bytes| _ = job.1.set(bytes.into_owned()))
        })?;
        for (id, bytes) in store.keep(jobs) {
            let bytes = bytes.get().expect("every job has run");
            self.sections[*id] = Section { bytes, codec: None, ..self.sections[*id] };
        }
        Ok(())
    }
}
