//! Collects the unused functions of libraries that were compiled without `-ffunction-sections`.
//!
//! **The problem.** Garbage collection keeps or drops whole sections. Where one section holds a file's functions, the
//! assembler has filled in the distances between them and left no relocation, so a function can go only if nothing
//! reaches into it or across it in that way.
//!
//! **The method.** `split` cuts a section into parts, one for each function, and decodes them all. Each part lists the
//! parts that it needs besides those that its relocations name: the ones that it branches to, loads from or runs on
//! into, and all that lie between. Marking is then repeated over parts and whole sections together. `cut` removes the
//! parts that were not reached, and the sections that only they used go too. All this is done to a copy of the contents,
//! which counts only if `check` finds that nothing has changed for what stays.
//!
//! **Invariants.**
//! - A section is split only if functions cover it, every instruction decodes, and every reference to it means a known
//!   offset. Code that computes an address from the program counter needs the whole section.
//! - No instruction changes, since no distance without a relocation does.
//! - Every part keeps its address modulo the section's alignment, so literal pools stay aligned.
//!
//! Only Thumb code is split, as mapping symbols tell its instructions from its data.

mod check;
mod cut;
mod split;
#[cfg(test)]
mod tests;

use foldhash::HashMap;

use self::split::Split;
use super::Eligibility;
use crate::base::diagnostic::{Cause, Diagnostic, Log};
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::store::FileStore;
use crate::model::contents::Contents;
use crate::model::program::Program;
use crate::model::reference::Reference;
use crate::passes::Sections;

/// A section that was cut is neither folded nor rewritten afterwards. So it is cut only if it loses at least one byte
/// in this many, which is more than those would take.
const LEAST_SHARE: u32 = 12;

type Splits = HashMap<SectionId, Split>;

pub(super) fn collect<'a>(sections: &mut Sections<'a>, eligibility: &Eligibility, store: &'a FileStore, log: &Log) {
    let Sections { program, contents, .. } = sections;
    let options = program.options;
    // A module's tables and a secure image's gateways name functions without a reference.
    let has_other_roots = options.cmse || program.synthetic.module.is_some();
    // Builds that link twice pass `--no-relax`, and need the same addresses even if the second link calls more.
    if !options.gc_sections || options.emit_relocs || options.no_relax || has_other_roots {
        return;
    }
    let mut splits = split::split_all(program, contents, eligibility);
    if splits.is_empty() {
        return;
    }
    let graph = Graph::of(program, contents);
    let is_reached = loop {
        let is_reached = graph.mark(&mut splits);
        let count = splits.len();
        splits.retain(|&id, split| !is_reached[id] || LEAST_SHARE * split.unused_bytes() >= program.sections[id].size);
        if splits.len() == count {
            break is_reached;
        }
    };

    let unreached: Vec<_> = contents.live().filter(|&id| !is_reached[id]).collect();
    splits.retain(|&id, _| is_reached[id]);
    if splits.is_empty() && unreached.is_empty() {
        return;
    }

    let (mut after, mut saved) = (contents.clone(), 0);
    for id in unreached {
        let shape = program.sections[id].shape;
        saved += if shape.is_loaded() && !shape.is_unwind_index() { after.bodies[id].size } else { 0 };
        after.remove(id);
    }
    saved += cut::apply(program, &mut after, &splits, store);
    after.record_saving("dead functions", saved.into());
    match check::check(program, contents, &after) {
        Ok(()) => *contents = after,
        Err(check::Doubt { section, offset, reason }) => {
            let message = "no dead function is cut, since that could not be shown to be harmless";
            let warning = Diagnostic::of(Cause::RewritingUndone, message)
                .note(format!("at offset {offset:#x} of {}: {reason}", program.describe(section)))
                .help("the image is right, but larger; --size-without=dead-functions gives it without this warning");
            log.warn(warning);
        }
    }
}

/// What keeps what alive, as in garbage collection.
struct Graph<'c> {
    program: &'c Program<'c>,
    contents: &'c Contents<'c>,
    roots: Vec<SectionId>,
    /// The sections that each keeps alive without referring to them: its unwind tables and what they name.
    companions: HashMap<SectionId, Vec<SectionId>>,
}

/// A section, and the offset in it that is needed. `None` stands for all of it.
type Need = (SectionId, Option<u32>);

impl<'c> Graph<'c> {
    fn of(program: &'c Program<'c>, contents: &'c Contents<'c>) -> Self {
        let mut companions: HashMap<_, Vec<_>> = HashMap::default();
        for id in contents.live() {
            let section = &program.sections[id];
            section.parent.into_iter().for_each(|parent| companions.entry(parent).or_default().push(id));
            // A group is a circular list.
            let members =
                std::iter::successors(section.next_in_group, |&member| program.sections[member].next_in_group);
            let next = members.take_while(|&member| member != id).find(|&member| contents.is_live(member));
            next.into_iter().for_each(|next| companions.entry(id).or_default().push(next));
        }
        for records in contents.frames.iter().map(|frames| &frames.records) {
            for record in records {
                let (Some(function), Some(common)) = (record.function, record.common) else { continue };
                let references = [record, &records[common]].map(|own| &contents.references[own.references.clone()]);
                let targets = references.into_iter().flatten().filter_map(|reference| reference.target.section());
                companions.entry(function).or_default().extend(targets);
            }
        }
        let is_root = |&id: &SectionId| {
            let section = &program.sections[id];
            contents.bodies[id].is_root
                || section.is_eh_frame()
                || !section.shape.is_allocated() && section.next_in_group.is_none()
        };
        let mut roots: Vec<_> = contents.live().filter(is_root).collect();
        roots.extend(&contents.discarded_referrers);
        // Even an assignment that nothing uses stays in the symbol table while what it reads is live.
        roots.extend(program.named_symbols().filter_map(|symbol| program.section_read_as(symbol)));
        let mut graph = Self { program, contents, roots, companions };
        // Whatever is live for a reason that this graph lacks stays so.
        let is_reached = graph.mark(&mut Splits::default());
        graph.roots.extend(contents.live().filter(|&id| !is_reached[id]));
        graph
    }

    /// Finds the sections that are reached, and marks the parts that are.
    fn mark(&self, splits: &mut Splits) -> IndexVec<SectionId, bool> {
        let Self { program, contents, .. } = self;
        let need = |reference: &Reference| Some((reference.target.section()?, split::offset_meant(program, reference)));
        splits.values_mut().flat_map(|split| &mut split.parts).for_each(|part| part.is_used = false);
        let mut is_reached = index_vec![false; program.sections.len()];
        let mut needs: Vec<Need> = self.roots.iter().map(|&id| (id, None)).collect();
        while let Some((id, offset)) = needs.pop() {
            let (section, references) = (&program.sections[id], contents.references_of(id));
            let is_new = !std::mem::replace(&mut is_reached[id], true);
            if is_new {
                needs.extend(self.companions.get(&id).into_iter().flatten().map(|&companion| (companion, None)));
            }
            if let Some(split) = splits.get_mut(&id) {
                let wanted = offset.and_then(|offset| split.part_at(offset));
                for index in wanted.map_or(0..split.parts.len(), |index| index..index + 1) {
                    if !std::mem::replace(&mut split.parts[index].is_used, true) {
                        let part = &split.parts[index];
                        let own = split::within(references, &part.bytes).iter();
                        needs.extend(own.filter_map(need));
                        needs.extend(split.parts[part.needs.clone()].iter().map(|other| (id, Some(other.bytes.start))));
                    }
                }
            } else if is_new && !section.is_eh_frame() {
                // An unwind index does not keep the functions that it describes.
                let described = section.parent.filter(|_| section.shape.is_unwind_index());
                needs.extend(references.iter().filter_map(need).filter(|need| Some(need.0) != described));
            }
        }
        is_reached
    }
}
