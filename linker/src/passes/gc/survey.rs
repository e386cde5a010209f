//! Finds the roots of garbage collection, and sets up its tables. It does all this in one pass, because the section
//! headers of a large link do not fit in the cache.

use foldhash::HashSet;
use object::elf;

use crate::base::ids::{IndexVec, SectionId};
use crate::load::rules::Matches;
use crate::model::contents::Body;
use crate::model::input::{InputSection, Named, Status};
use crate::model::options::Orphans;
use crate::model::plan::Plan;
use crate::model::program::Program;

/// How far the collector has come with a section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Unseen,
    Waiting,
    Visited,
    Discarded,
}

/// What is known before any reference is followed. The lists leave out what is discarded.
#[derive(Default)]
pub(super) struct Survey<'a> {
    pub bodies: IndexVec<SectionId, Body<'a>>,
    pub marks: IndexVec<SectionId, Mark>,
    /// Pairs of a section and an `SHF_LINK_ORDER` section that describes it, sorted.
    pub children: Vec<(SectionId, SectionId)>,
    /// The roots, and the `.eh_frame` sections. A root that describes a discarded section is dropped later.
    pub roots: Vec<SectionId>,
    /// The sections without `SHF_ALLOC`.
    pub unallocated: Vec<SectionId>,
    /// The sections that would be roots if they were not discarded.
    pub discarded_roots: Vec<SectionId>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(program: &Program<'a>, matches: &Matches) -> Self {
        let (options, count) = (program.options, program.sections.len());
        let mut survey =
            Self { bodies: IndexVec::with_capacity(count), marks: IndexVec::with_capacity(count), ..Self::default() };
        for (section, found) in program.sections.iter().zip(&matches.sections) {
            let is_dropped_orphan = found.rule.is_none() && options.orphans == Orphans::Discard;
            let is_stale_build_id = section.shape.kind == elf::SHT_NOTE
                && (options.dialect.drops_build_ids_of_inputs() || options.build_id.is_some())
                && section.name == b".note.gnu.build-id"
                && section.object != program.synthetic.object;
            let is_discarded =
                found.discard || section.status == Status::Duplicate || is_dropped_orphan || is_stale_build_id;
            let id = survey.marks.push(if is_discarded { Mark::Discarded } else { Mark::Unseen });
            survey.bodies.push(Body { bytes: section.bytes, size: section.size, references: 0..0, is_root: false });
            if !is_discarded && !section.shape.is_allocated() {
                survey.unallocated.push(id);
            }
            let is_kept = found.keep || is_always_kept(program, section);
            let is_root = match section.parent {
                _ if section.status != Status::Ordinary => false,
                _ if is_discarded => {
                    survey.discarded_roots.extend(is_kept.then_some(id));
                    false
                }
                _ if section.is_eh_frame() => true,
                Some(parent) => {
                    survey.children.push((parent, id));
                    let is_kept_by_script = found.keep && options.dialect.keep_covers_link_order_sections();
                    options.gc_sections && (is_kept_by_script || section.shape.has(elf::SHF_GNU_RETAIN))
                }
                None => !options.gc_sections || is_kept,
            };
            if is_root {
                survey.roots.push(id);
            }
        }
        survey.children.sort_unstable();
        survey
    }

    /// The sections that have relocations and lack `SHF_ALLOC`, but are loaded anyway because another input of their
    /// output section has the flag. Start-up files in assembly often declare their vector table without it.
    pub(super) fn loaded_without_flag(&self, plan: &Plan, program: &Program, matches: &Matches) -> HashSet<SectionId> {
        let output_of = |id: SectionId| Some(plan.rules[matches.sections[id].rule?].output);
        let has_references = |&id: &SectionId| {
            let section = &program.sections[id];
            section.status == Status::Ordinary && section.relocation_index != 0 && section.parent.is_none()
        };
        let placed = |id| Some((id, output_of(id)?));
        let candidates: Vec<_> = self.unallocated.iter().copied().filter(has_references).filter_map(placed).collect();
        if candidates.is_empty() {
            return HashSet::default();
        }
        let allocated = program.sections.indices().filter(|&id| program.sections[id].shape.is_allocated());
        let mut loaded: HashSet<_> = allocated.filter_map(output_of).collect();
        loaded.retain(|&output| *plan.outputs[output].kind != firmld_grammar::SectionKind::NotAllocated);
        candidates.into_iter().filter(|(_, output)| loaded.contains(output)).map(|(id, _)| id).collect()
    }
}

/// Whether a section is a root even without `KEEP`.
fn is_always_kept(program: &Program, section: &InputSection) -> bool {
    let (shape, options) = (section.shape, program.options);
    let is_start_up = shape.is_function_array() || section.named == Named::StartUp;
    shape.has(elf::SHF_GNU_RETAIN)
        || section.object == program.synthetic.object
        || (shape.kind == elf::SHT_NOTE && section.next_in_group.is_none())
        // A partial link usually has no script, and so no `KEEP` for constructors.
        || (is_start_up && (options.dialect.keeps_start_up_sections() || options.relocatable))
}
