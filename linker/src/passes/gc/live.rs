//! The mark phase of garbage collection: follows references from the roots, and decodes them on the way.
//!
//! GNU ld and lld both collect garbage before they apply `/DISCARD/`, so a root that is discarded still keeps what it
//! refers to. Builds that link twice rely on that: Zephyr lists its interrupt handlers in a section that only the first
//! link places, and needs the same addresses from the second.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::slots::SlotNeeds;
use super::survey::{Mark, Survey};
use super::{frames, undefined};
use crate::base::diagnostic::{Log, Result};
use crate::base::ids::{IndexVec, SectionId, SymbolId, index_vec};
use crate::base::names::text;
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::frames::FrameSection;
use crate::model::input::{Object, Status};
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::{Referent, Target};

struct Marker<'a, 'p> {
    program: &'p Program<'a>,
    matches: &'p Matches,
    contents: Contents<'a>,
    /// The state of each section. It is a table of its own so that it stays in the cache in a large link.
    marks: IndexVec<SectionId, Mark>,
    /// How many sections the first pass, in load order, has reached.
    passed: usize,
    /// The sections that were marked after the first pass had gone past them.
    unvisited: Vec<SectionId>,
    /// Pairs of a section and an `SHF_LINK_ORDER` section that describes it, sorted.
    children: Vec<(SectionId, SectionId)>,
    /// For each FDE and its CIE: the function's section, the `.eh_frame` section, and the record's references. Sorted
    /// by function.
    frame_references: Vec<(SectionId, SectionId, Range<usize>)>,
    slots: SlotNeeds,
    /// References to what is undefined or discarded, with the sections that hold them.
    dangling: Vec<(SectionId, usize)>,
    /// The discarded sections whose references are followed nonetheless.
    traced: HashSet<SectionId>,
    /// Those of them that are still to be done.
    untraced: Vec<SectionId>,
}

/// Finds the live sections and their references.
pub(crate) fn mark_live<'a>(plan: &Plan, program: &Program<'a>, matches: &Matches, log: &Log) -> Result<Contents<'a>> {
    let survey = Survey::of(program, matches);
    let loaded_without_flag = survey.loaded_without_flag(plan, program, matches);
    let Survey { bodies, marks, children, mut roots, unallocated, discarded_roots } = survey;
    if !program.options.dialect.collects_unallocated_sections() {
        // lld keeps these sections but collects what they refer to, which leaves zeros in a vector table. firmld makes
        // them roots instead.
        roots.extend(unallocated.iter().filter(|id| loaded_without_flag.contains(id)));
    }
    let (live, moved) = (index_vec![false; bodies.len()], index_vec![None; bodies.len()]);
    let mut marker = Marker {
        program,
        matches,
        contents: Contents { bodies, live, moved, ..Contents::default() },
        marks,
        passed: 0,
        unvisited: Vec::new(),
        children,
        frame_references: Vec::new(),
        slots: SlotNeeds::of(plan, program),
        dangling: Vec::new(),
        traced: HashSet::default(),
        untraced: Vec::new(),
    };
    marker.mark_roots(&roots)?;
    discarded_roots.into_iter().for_each(|id| marker.trace_later(id));
    // Sections are visited in load order rather than depth first, so that this and every later stage reads memory in
    // sequence. Most references lead forward, so one pass finds most live sections. The rest are visited in waves, each
    // sorted into load order again.
    for id in program.sections.indices() {
        marker.passed += 1;
        if marker.marks[id] == Mark::Waiting {
            marker.visit(id)?;
        }
    }
    while !marker.unvisited.is_empty() || !marker.untraced.is_empty() {
        marker.trace_discarded()?;
        let mut wave = std::mem::take(&mut marker.unvisited);
        wave.sort_unstable();
        wave.into_iter().try_for_each(|section| marker.visit(section))?;
    }
    for object in &program.objects {
        let [start, end] =
            [object.sections.start, object.sections.end].map(|id| unallocated.partition_point(|&own| own < id));
        marker.decide_unallocated(object, &unallocated[start..end])?;
    }
    let Marker { mut contents, mut dangling, slots, marks, .. } = marker;
    frames::collect_unread(program, &mut contents);
    // Frees most of the vector's spare capacity for later tables to use, but leaves some for the references that later
    // passes add.
    contents.references.shrink_to(contents.references.len() / 8 * 9 + (1 << 16));
    dangling.retain(|&(referrer, _)| contents.is_live(referrer));
    slots.settle_unneeded(program, &mut contents, |id| marks[id] == Mark::Discarded);
    dangling.extend(super::bounds::withdraw_lost(plan, program, matches, &mut contents));
    if !dangling.is_empty() {
        let is_loaded = |id: SectionId| program.sections[id].shape.is_allocated() || loaded_without_flag.contains(&id);
        undefined::report(plan, program, matches, &contents, dangling, is_loaded, log)?;
    }
    if program.options.print_gc_sections {
        let is_collected = |&id: &SectionId| {
            let section = &program.sections[id];
            !contents.is_live(id)
                && section.status == Status::Ordinary
                && section.size != 0
                && !matches.sections[id].discard
        };
        for section in program.sections.indices().filter(is_collected).map(|id| &program.sections[id]) {
            let (name, file) = (text(section.name), program.objects[section.object].name);
            log.trace(format!("firmld: removing unused section '{name}' in file '{file}'"));
        }
    }
    Ok(contents)
}

impl Marker<'_, '_> {
    fn mark_roots(&mut self, roots: &[SectionId]) -> Result<()> {
        let (program, options) = (self.program, self.program.options);
        for &id in roots {
            let section = &program.sections[id];
            if section.is_eh_frame() {
                self.add_frames(id)?;
            } else if section.parent.is_none_or(|parent| !self.is_discarded(parent)) {
                self.mark_root(id);
            }
        }
        self.frame_references.sort_by_cached_key(|needed| needed.0);

        let is_exported = |id: SymbolId| !program.symbols[id].is_hidden();
        let scanned = if options.keep_exported { usize::MAX } else { 0 };
        let exported = program.symbols.iter().take(scanned).map(|(id, _)| id).filter(|&id| is_exported(id));
        // GNU ld and lld both keep these, because a dynamic loader would call them.
        let init_and_fini = ["_init", "_fini"].into_iter().filter_map(|name| program.symbols.find(name));
        program.roots.iter().copied().chain(init_and_fini).chain(exported).for_each(|symbol| self.need(symbol));
        Ok(())
    }

    fn is_discarded(&self, id: SectionId) -> bool {
        self.marks[id] == Mark::Discarded
    }

    fn add_frames(&mut self, id: SectionId) -> Result<()> {
        (self.marks[id], self.contents.live[id]) = (Mark::Visited, true);
        self.contents.bodies[id].is_root = self.matches.sections[id].keep || !self.program.options.gc_sections;
        let own = self.decode(id)?;
        let section = &self.program.sections[id];
        let records = frames::split(section.bytes, &self.contents.references[own.clone()], own.start);
        let records =
            records.ok_or_else(|| self.program.objects[section.object].name.damaged(".eh_frame is unreadable"))?;
        for record in &records {
            if let (Some(function), Some(common)) = (record.function, record.common) {
                let needed = [&record.references, &records[common].references];
                self.frame_references.extend(needed.map(|references| (function, id, references.clone())));
            }
        }
        self.contents.frames.push(FrameSection { section: id, records });
        Ok(())
    }

    fn mark_root(&mut self, section: SectionId) {
        self.contents.bodies[section].is_root = true;
        if !self.mark(section) {
            self.trace_later(section);
        }
    }

    /// Queues a discarded section to have its references followed. Unwind tables are left out: once they are
    /// discarded, nothing can call the personality routines that they name.
    fn trace_later(&mut self, id: SectionId) {
        let section = &self.program.sections[id];
        let is_unwind_table = section.is_eh_frame() || section.shape.is_unwind_index();
        if section.status == Status::Ordinary && !is_unwind_table && self.traced.insert(id) {
            self.untraced.push(id);
        }
    }

    /// Keeps what the queued discarded sections refer to. Their references stay in `Contents`, so that later passes
    /// keep the same constants, and give the same addresses, as if the sections were placed.
    fn trace_discarded(&mut self) -> Result<()> {
        while let Some(referrer) = self.untraced.pop() {
            self.contents.discarded_referrers.push(referrer);
            for index in self.decode(referrer)? {
                let referent = self.contents.references[index].target.referent;
                match referent {
                    Referent::Section(target) if self.mark(target) => continue,
                    Referent::Assigned(slot) => {
                        self.need(self.program.slots[slot].symbol);
                        continue;
                    }
                    Referent::Section(target) => self.trace_later(target),
                    _ => {}
                }
                // This reference is never applied, so a missing target is not an error.
                self.contents.references[index].target = Target::MISSING;
            }
        }
        Ok(())
    }

    /// Queues a section to be visited, unless it has been. Returns false if it is discarded, and so cannot be live.
    #[inline]
    fn mark(&mut self, section: SectionId) -> bool {
        if self.marks[section] == Mark::Unseen {
            self.marks[section] = Mark::Waiting;
            self.unvisited.extend(Some(section).filter(|section| section.index() < self.passed));
        }
        !self.is_discarded(section)
    }

    fn need(&mut self, symbol: SymbolId) {
        self.slots.need(self.program, symbol).into_iter().for_each(|section| self.mark_root(section));
    }

    fn decode(&mut self, id: SectionId) -> Result<Range<usize>> {
        let start = self.contents.references.len();
        self.program.decode(&self.program.sections[id], &mut self.contents.references)?;
        let end = self.contents.references.len();
        self.contents.bodies[id].references = start as u32..end as u32;
        Ok(start..end)
    }

    /// Makes a section live, and marks all that it keeps alive.
    fn visit(&mut self, id: SectionId) -> Result<()> {
        (self.marks[id], self.contents.live[id]) = (Mark::Visited, true);
        let section = &self.program.sections[id];
        // A group is a circular list, in which each member marks the next. Discarded members are never visited, so they
        // are skipped.
        let mut member = section.next_in_group;
        while let Some(next) = member.filter(|&next| next != id && !self.mark(next)) {
            member = self.program.sections[next].next_in_group;
        }
        let mut child = self.children.partition_point(|pair| pair.0 < id);
        while let Some((_, describing)) = self.children.get(child).copied().filter(|pair| pair.0 == id) {
            self.mark(describing);
            child += 1;
        }
        let mut frame = self.frame_references.partition_point(|needed| needed.0 < id);
        while let Some((_, referrer, references)) = self.frame_references.get(frame).filter(|n| n.0 == id).cloned() {
            self.follow(referrer, references);
            frame += 1;
        }
        if section.status == Status::Ordinary && section.relocation_index != 0 {
            let references = self.decode(id)?;
            self.follow(id, references);
        }
        Ok(())
    }

    fn follow(&mut self, referrer: SectionId, references: Range<usize>) {
        for index in references {
            let referent = self.contents.references[index].target.referent;
            match referent {
                Referent::Section(target) if self.mark(target) => {}
                Referent::Section(_) | Referent::Undefined(_) => self.dangling.push((referrer, index)),
                Referent::Assigned(slot) if !self.slots.is_needed(slot) => self.need(self.program.slots[slot].symbol),
                _ => {}
            }
        }
    }

    /// Decides which of an object's sections without `SHF_ALLOC` to keep, such as debug information. They keep nothing
    /// else alive.
    fn decide_unallocated(&mut self, object: &Object, unallocated: &[SectionId]) -> Result<()> {
        let (program, sections) = (self.program, &self.program.sections);
        let is_allocated = |&id: &SectionId| sections[id].shape.is_allocated() && !sections[id].is_eh_frame();
        let is_debug_or_common = |&symbol: &SymbolId| {
            let section = program.symbols[symbol].section().map(|id| &sections[id]);
            section.is_some_and(|section| section.status == Status::Debug || section.name == b"COMMON")
        };
        // Debug information for an object with nothing in the image would only mislead.
        let adds_to_image = !program.options.gc_sections
            || object.section_ids().any(|id| self.contents.is_live(id) && is_allocated(&id));
        let is_used = adds_to_image
            || !object.section_ids().any(|id| is_allocated(&id))
            || object.globals.iter().any(is_debug_or_common);
        let mut known = HashMap::default();
        for &id in unallocated {
            let section = &sections[id];
            let group = std::iter::successors(section.next_in_group, |&member| sections[member].next_in_group)
                .take_while(|&member| member != id);
            // The answer is recorded for the whole group, or a large group would take quadratic time.
            let follows_code = section.parent.is_some()
                || known.get(&id).copied().unwrap_or_else(|| {
                    let has_code = group.clone().any(|member| is_allocated(&member));
                    known.extend(group.map(|member| (member, has_code)));
                    has_code
                });
            let was_live = self.contents.is_live(id);
            self.contents.live[id] = match section.status {
                Status::Debug if program.options.strip_debug => false,
                _ if follows_code && program.options.gc_sections => was_live,
                // Other objects' copies of a group were dropped in favour of this one.
                Status::Debug => was_live || is_used || section.next_in_group.is_some(),
                _ if was_live || section.parent.is_some() => was_live,
                _ if program.options.dialect.collects_unallocated_sections() => {
                    adds_to_image && section.relocation_index == 0
                }
                _ => true,
            };
            if section.status == Status::Ordinary && !was_live && self.contents.is_live(id) {
                self.contents.bodies[id].is_root = true;
                self.decode(id)?;
            }
        }
        Ok(())
    }
}
