//! Folds identical code and read-only data.
//!
//! Sections start in one class if they are equal but for their targets, a function's unwind entries
//! included. Classes then split until all members refer to the same classes, so that cycles fold too.

use firmld_isa::Usage;
use foldhash::HashMap;
use object::elf;

use super::{Freedom, significance};
use crate::base::diagnostic::Log;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::text;
use crate::model::contents::{Contents, Piece};
use crate::model::program::Program;
use crate::model::reference::{Reference, Referent, Target};

/// Some bytes that start at an offset in their section, and their references.
type Part<'c> = (&'c [u8], usize, &'c [Reference]);

struct Folder<'c> {
    program: &'c Program<'c>,
    contents: &'c Contents<'c>,
    is_significant: IndexVec<SectionId, bool>,
    /// The first member of each section's class.
    leaders: IndexVec<SectionId, SectionId>,
    /// The unwind entries of each function that has a rival.
    unwinding: HashMap<SectionId, Vec<Part<'c>>>,
}

/// What must be equal in sections of one class.
#[derive(Default, PartialEq, Eq, Hash)]
struct ClassKey {
    bytes: Vec<u8>,
    fields: Vec<(u32, u32, bool, i64, Target)>,
}

pub(super) fn fold(program: &Program, contents: &mut Contents, freedom: &Freedom, log: &Log) {
    let mut saved = [0; 2];
    let copies = find_copies(program, contents, freedom);
    if program.options.print_folded_sections {
        print(program, copies.clone(), log);
    }
    for (copy, host) in copies {
        saved[usize::from(program.sections[copy].shape.is_executable())] += u64::from(contents.bodies[copy].size);
        contents.record_move(copy, vec![Piece { from: 0, to: Some((host, 0)) }]);
        contents.bodies[host].is_root |= contents.bodies[copy].is_root;
        contents.remove(copy);
    }
    for (id, section) in program.sections.iter_enumerated().filter(|(_, section)| section.shape.is_unwind_index()) {
        if contents.is_live(id)
            && section.parent.is_some_and(|code| !contents.is_live(code) && contents.was_moved(code))
        {
            contents.remove(id);
        }
    }
    contents.record_saving("identical code", saved[1]);
    contents.record_saving("identical data", saved[0]);
}

/// Lists each section that stays with the copies that it replaces, in lld's words, which tools read.
fn print(program: &Program, mut copies: Vec<(SectionId, SectionId)>, log: &Log) {
    let describe = |id: SectionId| {
        let section = &program.sections[id];
        format!("{}:({})", program.objects[section.object].name, text(section.name))
    };
    copies.sort_unstable_by_key(|&(copy, host)| (host, copy));
    for class in copies.chunk_by(|one, other| one.1 == other.1) {
        log.trace(format!("selected section {}", describe(class[0].1)));
        class.iter().for_each(|&(copy, _)| log.trace(format!("  removing identical section {}", describe(copy))));
    }
}

/// Pairs of a section that can go and the one that takes its place.
fn find_copies(program: &Program, contents: &Contents, freedom: &Freedom) -> Vec<(SectionId, SectionId)> {
    let can_fold = |&id: &SectionId| {
        let is_constant = !program.sections[id].shape.is_writable();
        freedom.zone(id).is_some() && is_constant && contents.bodies[id].size != 0 && !contents.was_moved(id)
    };
    let mut rivals: Vec<_> = contents.live().filter(can_fold).collect();
    let mut folder = Folder {
        program,
        contents,
        is_significant: significance::find(program, contents, freedom),
        leaders: program.sections.indices().collect(),
        unwinding: HashMap::default(),
    };
    folder.split(&mut rivals, |_, id| {
        let (section, body) = (&program.sections[id], &contents.bodies[id]);
        let flags = (section.shape.with(elf::SHF_GROUP, false).flags, program.objects[section.object].flags);
        (freedom.zone(id), flags, section.align_log, body.size, body.references.len())
    });
    folder.find_unwinding(&rivals);
    folder.split(&mut rivals, Folder::class_key);
    while folder.split(&mut rivals, Folder::targets) {}

    // A class keeps each member whose address matters, or else its first.
    let mut hosts = HashMap::default();
    for &id in rivals.iter().filter(|&&id| folder.is_significant[id]) {
        hosts.entry(folder.leaders[id]).or_insert(id);
    }
    let copies = rivals.into_iter().filter(|&id| !folder.is_significant[id]);
    let pairs = copies.map(|id| (id, *hosts.get(&folder.leaders[id]).unwrap_or(&folder.leaders[id])));
    pairs.filter(|(copy, host)| copy != host).collect()
}

impl<'c> Folder<'c> {
    /// Groups the rivals by a key, and forgets those that are alone. Returns whether a class changed.
    fn split<Key: Eq + std::hash::Hash>(
        &mut self,
        rivals: &mut Vec<SectionId>,
        key: impl Fn(&Self, SectionId) -> Key,
    ) -> bool {
        let mut firsts = HashMap::default();
        let leaders: Vec<_> = rivals.iter().map(|&id| *firsts.entry(key(self, id)).or_insert(id)).collect();
        let mut has_company: IndexVec<SectionId, bool> = index_vec![false; self.leaders.len()];
        let mut changed = false;
        for (&id, leader) in rivals.iter().zip(leaders) {
            changed |= std::mem::replace(&mut self.leaders[id], leader) != leader;
            has_company[leader] |= leader != id;
        }
        rivals.retain(|&id| has_company[self.leaders[id]]);
        changed
    }

    fn find_unwinding(&mut self, rivals: &[SectionId]) {
        let contents = self.contents;
        self.unwinding = rivals.iter().map(|&id| (id, Vec::new())).collect();
        for id in contents.live().filter(|&id| self.program.sections[id].shape.is_unwind_index()) {
            let parts = self.program.sections[id].parent.and_then(|code| self.unwinding.get_mut(&code));
            parts.into_iter().for_each(|parts| parts.push((contents.bodies[id].bytes, 0, contents.references_of(id))));
        }
        for frames in &contents.frames {
            for record in &frames.records {
                let parts = record.function.and_then(|code| self.unwinding.get_mut(&code));
                let (Some(parts), Some(common)) = (parts, record.common) else { continue };
                parts.extend([record, &frames.records[common]].map(|record| {
                    // The first two words are its length and the distance to its CIE.
                    let start = record.bytes.start + 8;
                    let bytes = &contents.bodies[frames.section].bytes[start..record.bytes.end];
                    (bytes, start, &contents.references[record.references.clone()])
                }));
            }
        }
    }

    fn parts(&self, id: SectionId) -> impl Iterator<Item = Part<'c>> {
        let own = (self.contents.bodies[id].bytes, 0, self.contents.references_of(id));
        std::iter::once(own).chain(self.unwinding[&id].iter().copied())
    }

    fn class_key(&self, id: SectionId) -> (SectionId, ClassKey) {
        let (arch, mut class_key) = (self.program.arch, ClassKey::default());
        for (bytes, start, references) in self.parts(id) {
            class_key.bytes.extend(bytes.len().to_le_bytes());
            let base = class_key.bytes.len();
            class_key.bytes.extend_from_slice(bytes);
            for reference in references {
                let at = (base + reference.offset as usize).saturating_sub(start);
                if !arch.has_explicit_addends() && reference.kind == arch.address_relocation() {
                    // The word is an addend, which names a constant by its place before merging.
                    class_key.bytes.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0);
                }
                let target = match reference.target.referent {
                    Referent::Section(_) => Target::within(SectionId::new(0), reference.target.value),
                    _ => reference.target,
                };
                class_key.fields.push((at as u32, reference.kind.0, reference.is_relaxable, reference.addend, target));
            }
        }
        (self.leaders[id], class_key)
    }

    /// A section's class and its targets' classes, or the targets themselves where their addresses matter.
    fn targets(&self, id: SectionId) -> (SectionId, Vec<(u8, SectionId)>) {
        let targets = self.parts(id).flat_map(|part| part.2).filter_map(|reference| {
            let target = reference.target.section()?;
            let is_call = self.program.arch.usage_of(reference.kind) == Usage::Call;
            Some(match () {
                _ if target == id && !is_call => (0, self.leaders[id]),
                _ if self.is_significant[target] && !is_call => (1, target),
                _ => (2, self.leaders[target]),
            })
        });
        (self.leaders[id], targets.collect())
    }
}
