//! Estimates how many bytes of flash are rewritten if a section moves: its own, and every page that refers to it.

use foldhash::HashSet;

use super::changes::page_at;
use super::jumps::Jumps;
use super::pairing::Pairs;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::layout::Layout;

/// The cost of one rewritten page, in bytes.
const PAGE: u64 = 2048;
/// How far a compressed call reaches.
const COMPRESSED_REACH: u64 = 2048;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// The cost of changing the calls to the section, which a jump at its earlier address avoids.
    pub(super) calls: u64,
    /// The cost of its own bytes, and of all other references to it.
    pub(super) rest: u64,
}

pub(super) fn estimate(layout: &Layout, pairs: &Pairs, jumps: &Jumps) -> IndexVec<SectionId, Cost> {
    let mut costs = index_vec![Cost::default(); layout.extents.len()];
    let (mut pages, mut callers) = (HashSet::default(), HashSet::default());
    for from in layout.contents.live().filter(|&id| layout.is_allocated(id)) {
        costs[from].rest += u64::from(layout.extents[from].size);
        let Some(base) = pairs.address(from) else { continue };
        for reference in layout.contents.references_of(from) {
            let Some(to) = reference.target.section().filter(|&to| to != from) else { continue };
            let uses_jump = jumps.would_serve(layout.program.arch, reference);
            let Some(entry) = pairs.jump(to).filter(|_| uses_jump).or(pairs.address(to)) else { continue };
            let cost = if uses_jump { &mut costs[to].calls } else { &mut costs[to].rest };
            let site = base.wrapping_add(layout.relaxations.translate(from, reference.offset.into()));
            // A jump would rewrite its own page, so it saves nothing there.
            let page = page_at(layout, site);
            if !(uses_jump && page.contains(&entry)) && pages.insert((to, uses_jump, page.start)) {
                *cost += PAGE;
            }
            // A section with a compressed call grows if the target leaves, and displaces another.
            let is_compressed = reference.is_relaxable && entry.abs_diff(site) <= COMPRESSED_REACH;
            if is_compressed && callers.insert((to, from)) {
                *cost += 3 * PAGE;
            }
        }
    }
    costs
}
