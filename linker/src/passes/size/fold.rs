//! Identical code folding (`--icf`): keeps one copy of equal functions and read-only data.
//!
//! Two sections are interchangeable if their bytes and relocations are equal and their relocation targets are
//! interchangeable in turn. That definition is circular for recursive functions, so it is solved optimistically, by
//! partition refinement. Sections start in one class if they are equal in all but their targets. A class is then split
//! whenever its members refer to different classes, until no class changes. Classes only split, so this ends, and
//! cycles of equal functions stay together.
//!
//! A fold must not change what the program can observe:
//!
//! - A function's entries in `.ARM.exidx` and `.eh_frame` are compared along with its code.
//! - C and C++ give distinct functions and objects distinct addresses. Two sections whose addresses are *significant*
//!   (`significance.rs`) are never folded into each other, and taking the address of one differs from taking that of
//!   the other. `--icf=all` waives this for code.
//! - Sections fold only within one rule group (`eligibility.rs`), so code in RAM is never replaced by a copy in flash.
//!
//! No ABI describes folding. The options and the `.llvm_addrsig` section are lld's.

use firmld_isa::Usage;
use foldhash::HashMap;
use object::elf;

use super::{Eligibility, significance};
use crate::base::diagnostic::Log;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::model::contents::{Contents, Piece};
use crate::model::program::Program;
use crate::model::reference::{Reference, Referent, Target};

/// A piece of a section that is compared: its bytes, their offset in the section, and their references.
type Part<'c> = (&'c [u8], usize, &'c [Reference]);

struct Folder<'c> {
    program: &'c Program<'c>,
    contents: &'c Contents<'c>,
    is_significant: IndexVec<SectionId, bool>,
    /// The first member of each section's class.
    leaders: IndexVec<SectionId, SectionId>,
    /// The unwind entries of each function that may still be folded.
    unwinding: HashMap<SectionId, Vec<Part<'c>>>,
}

/// What must be equal in sections of one class.
#[derive(Default, PartialEq, Eq, Hash)]
struct ClassKey {
    bytes: Vec<u8>,
    fields: Vec<(u32, u32, bool, i64, Target)>,
}

/// What must be equal in the targets of two corresponding relocations.
#[derive(PartialEq, Eq, Hash)]
enum TargetKey {
    /// Any member of the class with this leader will do.
    Class(SectionId),
    /// The section takes its own address, as for a jump table.
    OwnAddress,
    /// It takes the address of this section, which is significant.
    Exactly(SectionId),
}

/// Removes the copies, and records where each now lies, so that references and symbols can follow.
pub(super) fn fold(program: &Program, contents: &mut Contents, eligibility: &Eligibility, log: &Log) {
    let mut saved = [0; 2];
    let copies = find_copies(program, contents, eligibility);
    if program.options.print_folded_sections {
        print(program, copies.clone(), log);
    }
    for (copy, kept) in copies {
        saved[usize::from(program.sections[copy].shape.is_executable())] += u64::from(contents.bodies[copy].size);
        contents.record_move(copy, vec![Piece { from: 0, to: Some((kept, 0)) }]);
        contents.bodies[kept].is_root |= contents.bodies[copy].is_root;
        contents.remove(copy);
    }
    for (id, section) in program.sections.iter_enumerated().filter(|(_, section)| section.shape.is_unwind_index()) {
        let is_folded = |code: SectionId| !contents.is_live(code) && contents.was_moved(code);
        if contents.is_live(id) && section.parent.is_some_and(is_folded) {
            contents.remove(id);
        }
    }
    contents.record_saving("identical code", saved[1]);
    contents.record_saving("identical data", saved[0]);
}

/// `--print-icf-sections`: lists each kept section and the copies that it replaces. The wording is lld's, because tools
/// parse it.
fn print(program: &Program, mut copies: Vec<(SectionId, SectionId)>, log: &Log) {
    let describe = |id| program.describe_as_lld(id);
    copies.sort_unstable_by_key(|&(copy, kept)| (kept, copy));
    for class in copies.chunk_by(|one, other| one.1 == other.1) {
        log.trace(format!("selected section {}", describe(class[0].1)));
        class.iter().for_each(|&(copy, _)| log.trace(format!("  removing identical section {}", describe(copy))));
    }
}

/// Pairs of a section that can be removed and the section that replaces it.
fn find_copies(program: &Program, contents: &Contents, eligibility: &Eligibility) -> Vec<(SectionId, SectionId)> {
    let can_fold = |&id: &SectionId| {
        let is_constant = !program.sections[id].shape.is_writable();
        eligibility.rule_group(id).is_some() && is_constant && contents.bodies[id].size != 0 && !contents.was_moved(id)
    };
    let mut candidates: Vec<_> = contents.live().filter(can_fold).collect();
    let mut folder = Folder {
        program,
        contents,
        is_significant: significance::find(program, contents, eligibility),
        leaders: program.sections.indices().collect(),
        unwinding: HashMap::default(),
    };
    // A cheap comparison comes first, and leaves few sections whose bytes must be read.
    folder.split(&mut candidates, |_, id| {
        let (section, body) = (&program.sections[id], &contents.bodies[id]);
        let flags = (section.shape.with(elf::SHF_GROUP, false).flags, program.objects[section.object].flags);
        (eligibility.rule_group(id), flags, section.align_log, body.size, body.references.len())
    });
    folder.find_unwinding(&candidates);
    folder.split(&mut candidates, Folder::class_key);
    while folder.split(&mut candidates, Folder::targets) {}

    // Every member whose address is significant is kept. The others fold into the first of those, or into the class's
    // first member if there is none.
    let mut kept_of_class = HashMap::default();
    for &id in candidates.iter().filter(|&&id| folder.is_significant[id]) {
        kept_of_class.entry(folder.leaders[id]).or_insert(id);
    }
    let copies = candidates.into_iter().filter(|&id| !folder.is_significant[id]);
    let pairs = copies.map(|id| (id, *kept_of_class.get(&folder.leaders[id]).unwrap_or(&folder.leaders[id])));
    pairs.filter(|(copy, kept)| copy != kept).collect()
}

impl<'c> Folder<'c> {
    /// Partitions the candidates by a key, and drops those that are alone in their class. Returns whether a class
    /// changed.
    fn split<Key: Eq + std::hash::Hash>(
        &mut self,
        candidates: &mut Vec<SectionId>,
        key: impl Fn(&Self, SectionId) -> Key,
    ) -> bool {
        let mut firsts = HashMap::default();
        let leaders: Vec<_> = candidates.iter().map(|&id| *firsts.entry(key(self, id)).or_insert(id)).collect();
        let mut has_other_members: IndexVec<SectionId, bool> = index_vec![false; self.leaders.len()];
        let mut changed = false;
        for (&id, leader) in candidates.iter().zip(leaders) {
            changed |= std::mem::replace(&mut self.leaders[id], leader) != leader;
            has_other_members[leader] |= leader != id;
        }
        candidates.retain(|&id| has_other_members[self.leaders[id]]);
        changed
    }

    fn find_unwinding(&mut self, candidates: &[SectionId]) {
        let contents = self.contents;
        self.unwinding = candidates.iter().map(|&id| (id, Vec::new())).collect();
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
                    // With `SHT_REL`, the word holds the addend, which is a constant's offset before merging. The
                    // decoded target and addend are compared instead.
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

    /// A section's class, and the key of each of its relocation targets.
    fn targets(&self, id: SectionId) -> (SectionId, Vec<TargetKey>) {
        let targets = self.parts(id).flat_map(|part| part.2).filter_map(|reference| {
            let target = reference.target.section()?;
            let is_call = self.program.arch.usage_of(reference.kind) == Usage::Call;
            if is_call || (target != id && !self.is_significant[target]) {
                return Some(TargetKey::Class(self.leaders[target]));
            }
            Some(if target == id { TargetKey::OwnAddress } else { TargetKey::Exactly(target) })
        });
        (self.leaders[id], targets.collect())
    }
}
