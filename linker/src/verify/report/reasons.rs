//! `--why-extract` and `--why-live`, in the forms that lld gives them.

use std::collections::VecDeque;
use std::fmt::Write;

use foldhash::HashMap;
use object::elf;

use crate::base::glob;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::emit::write::{OutputSymbolSection, for_each_symbol};
use crate::layout::Layout;
use crate::model::program::Program;

/// A table with tabs between its columns: who needed which archive member, and for what symbol.
pub(super) fn extractions(program: &Program) -> String {
    let rows = program.objects.iter().filter_map(|member| {
        let (user, symbol) = member.reason?;
        let user = user.map_or("<internal>".to_owned(), |user| program.objects[user].name.to_string());
        Some(format!("{user}\t{}\t{}\n", member.name, program.spell(program.symbols[symbol].name)))
    });
    ["reference\textracted\tsymbol\n".to_owned()].into_iter().chain(rows).collect()
}

/// For each symbol of the image that matches a pattern, a shortest chain of references from a root.
pub(super) fn chains(layout: &Layout, patterns: &[String]) -> String {
    let program = layout.program;
    let (mut wanted, mut largest) = (Vec::new(), HashMap::<SectionId, (u64, String)>::default());
    for_each_symbol(layout, |symbol| {
        let OutputSymbolSection::Input(section) = symbol.section else { return };
        let name = || format!("{}:({})", program.object_of(section).name, program.spell(symbol.name));
        if patterns.iter().any(|pattern| glob::matches(pattern.as_bytes(), symbol.name))
            && !symbol.name.starts_with(b"$")
        {
            wanted.push((section, name()));
        }
        let is_definition = matches!(symbol.info.st_type(), elf::STT_FUNC | elf::STT_OBJECT);
        if is_definition && largest.get(&section).is_none_or(|known| known.0 < symbol.size) {
            largest.insert(section, (symbol.size, name()));
        }
    });
    let describe =
        |id: SectionId| largest.get(&id).map_or_else(|| program.describe_as_lld(id), |known| known.1.clone());
    let (keepers, mut out) = (keepers(layout), String::new());
    for (mut section, name) in wanted {
        _ = write!(out, "live symbol: {name}");
        while let Some(keeper) = keepers[section] {
            _ = write!(out, "\n>>> referenced by: {}", describe(keeper));
            section = keeper;
        }
        out.push_str(match (program.options.gc_sections, layout.contents.is_live(section)) {
            (false, _) => " (there is no --gc-sections)\n",
            (true, false) => " (kept, though discarded)\n",
            (true, true) => " (kept for its own sake)\n",
        });
    }
    out
}

/// For each section that is not a root, the one that keeps it, by a breadth-first search from the roots.
fn keepers(layout: &Layout) -> IndexVec<SectionId, Option<SectionId>> {
    let (program, contents) = (layout.program, layout.contents);
    let mut describers: HashMap<SectionId, Vec<SectionId>> = HashMap::default();
    for id in contents.live() {
        program.sections[id].parent.into_iter().for_each(|parent| describers.entry(parent).or_default().push(id));
    }
    // A frame record lives for its function, and not the other way round, so frames come last.
    let (frames, others): (Vec<_>, Vec<_>) = contents.live().partition(|&id| program.sections[id].is_eh_frame());
    let roots = others.into_iter().filter(|&id| contents.bodies[id].is_root);
    let roots: Vec<_> = roots.chain(contents.discarded_referrers.iter().copied()).collect();

    let mut keepers = index_vec![None; program.sections.len()];
    let mut is_seen: IndexVec<SectionId, bool> = index_vec![false; program.sections.len()];
    for starts in [roots, frames] {
        starts.iter().for_each(|&id| is_seen[id] = true);
        let mut queue = VecDeque::from(starts);
        while let Some(id) = queue.pop_front() {
            let targets = contents.references_of(id).iter().filter_map(|reference| reference.target.section());
            let companions =
                describers.get(&id).into_iter().flatten().copied().chain(program.sections[id].next_in_group);
            for kept in targets.chain(companions) {
                if !std::mem::replace(&mut is_seen[kept], true) {
                    keepers[kept] = Some(id);
                    queue.push_back(kept);
                }
            }
        }
    }
    keepers
}
