//! Moves the objects that link-time optimisation added to where GNU ld has them.
//!
//! Ids are the order of sections in the image, so moving an object means numbering everything again.

use std::ops::Range;

use super::Resolver;
use crate::base::ids::{IndexVec, ObjectId, SectionId, index_vec};
use crate::model::plan::Step;
use crate::model::symbols::Definition;

impl Resolver<'_, '_> {
    /// The compiled objects follow the first claimed file, or the last object before it if that is
    /// an archive member. Members that were loaded for them follow their archive's other members.
    /// `counts` holds the number of objects after each step.
    pub(super) fn place_compiled(&mut self, compiled: Range<usize>, steps: &[Step], counts: &[usize]) {
        let earlier = &self.objects.raw[..compiled.start];
        let first_claim = self.claims[0].0.index();
        let anchor = earlier[..=first_claim].iter().rposition(|object| object.name.member.is_none());
        let after_archive = |path: &str| {
            let last_member = earlier.iter().rposition(|object| object.name.path == path).map(|last| last + 1);
            let step = || steps.iter().position(|step| matches!(step, Step::Archive(file) if file.name == path));
            last_member.or_else(|| Some(counts[step()?])).unwrap_or(earlier.len())
        };
        let mut order: Vec<ObjectId> = self.objects.indices().collect();
        // An object's key is the number of earlier objects at or before its position. The sort is stable, so an added
        // object comes after the earlier one with the same key.
        order.sort_by_cached_key(|&id| match id.index() {
            index if index < compiled.start => index + 1,
            index if index < compiled.end => anchor.map_or(0, |anchor| anchor + 1),
            _ => after_archive(self.objects[id].name.path),
        });
        self.renumber(&order);
    }

    fn renumber(&mut self, order: &[ObjectId]) {
        let mut object_ids: IndexVec<ObjectId, ObjectId> = index_vec![ObjectId::new(0); order.len()];
        let mut section_ids: IndexVec<SectionId, SectionId> = index_vec![SectionId::new(0); self.sections.len()];
        let mut sections = IndexVec::with_capacity(self.sections.len());
        let mut objects: IndexVec<ObjectId, _> = std::mem::take(&mut self.objects).into_iter().map(Some).collect();
        for &old in order {
            let mut object = objects[old].take().expect("the order names each object once");
            let start = sections.next_idx();
            object.section_ids().for_each(|id| section_ids[id] = sections.push(self.sections[id]));
            object.sections = start..sections.next_idx();
            object_ids[old] = self.objects.push(object);
        }
        self.sections = sections;

        let move_object = |id: &mut ObjectId| *id = object_ids[*id];
        let move_section = |id: &mut SectionId| *id = section_ids[*id];
        for object in &mut self.objects {
            object.by_index.iter_mut().flatten().for_each(move_section);
            object.reason.iter_mut().flat_map(|(by, _)| by).for_each(move_object);
        }
        for section in &mut self.sections {
            move_object(&mut section.object);
            section.parent.iter_mut().chain(&mut section.next_in_group).for_each(move_section);
        }
        for symbol in self.symbols.iter_mut() {
            symbol.object.iter_mut().chain(&mut symbol.source).for_each(move_object);
            if let Definition::Section(section) = &mut symbol.definition {
                move_section(section);
            }
        }
        self.duplicates.iter_mut().chain(&mut self.thread_local_uses).for_each(|(_, object)| move_object(object));
        self.symbol_files.iter_mut().for_each(move_object);
    }
}
