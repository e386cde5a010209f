//! The one pass over all sections that garbage collection needs. In a large link they do not fit the cache.

use object::elf;

use super::Body;
use crate::ids::{IndexVec, SectionId};
use crate::input::{Named, Section, Status};
use crate::options::Orphans;
use crate::place::Matches;
use crate::resolve::Program;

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
    /// Pairs of a section and one that describes it, sorted.
    pub children: Vec<(SectionId, SectionId)>,
    /// Frame records, and sections that are kept for their own sake unless they describe a discarded one.
    pub starts: Vec<SectionId>,
    /// The sections that take no addresses.
    pub unloaded: Vec<SectionId>,
}

impl<'a> Survey<'a> {
    pub fn of(program: &Program<'a>, matches: &Matches) -> Self {
        let (options, count) = (program.options, program.sections.len());
        let mut survey =
            Self { bodies: IndexVec::with_capacity(count), marks: IndexVec::with_capacity(count), ..Self::default() };
        for (section, found) in program.sections.iter().zip(&matches.sections) {
            let is_dropped_orphan = found.rule.is_none() && options.orphans == Orphans::Discard;
            let is_discarded = found.discard || section.status == Status::Duplicate || is_dropped_orphan;
            let id = survey.marks.push(if is_discarded { Mark::Discarded } else { Mark::Unseen });
            survey.bodies.push(Body { bytes: section.bytes, size: section.size, references: 0..0, is_root: false });
            if !is_discarded && !section.shape.is_allocated() {
                survey.unloaded.push(id);
            }
            let is_start = match section.parent {
                _ if is_discarded || section.status != Status::Ordinary => false,
                _ if section.is_eh_frame() => true,
                Some(parent) => {
                    survey.children.push((parent, id));
                    options.gc_sections && found.keep
                }
                None => !options.gc_sections || found.keep || is_always_kept(program, section),
            };
            if is_start {
                survey.starts.push(id);
            }
        }
        survey.children.sort_unstable();
        survey
    }
}

fn is_always_kept(program: &Program, section: &Section) -> bool {
    let shape = section.shape;
    let is_start_up = shape.is_function_array() || section.named == Named::StartUp;
    shape.has(elf::SHF_GNU_RETAIN)
        || section.object == program.made.object
        || (shape.kind == elf::SHT_NOTE && section.next_in_group.is_none())
        || (program.options.dialect.keeps_start_up_sections() && is_start_up)
}
