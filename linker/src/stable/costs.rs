//! Roughly the bytes of flash that moving a section rewrites: its own, and each page that refers to it.

use foldhash::HashSet;

use super::changes::page_at;
use super::jumps::Jumps;
use super::pairing::Pairs;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::layout::Layout;

/// What a page counts for.
const PAGE: u64 = 2048;
/// How far a compressed call reaches.
const COMPRESSED_REACH: u64 = 2048;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// The part that a jump at the earlier address saves.
    pub(super) calls: u64,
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
            let is_served = jumps.would_serve(layout.program.arch, reference);
            let Some(entry) = pairs.jump(to).filter(|_| is_served).or(pairs.address(to)) else { continue };
            let cost = if is_served { &mut costs[to].calls } else { &mut costs[to].rest };
            let site = base.wrapping_add(layout.relaxations.translate(from, reference.offset.into()));
            // A jump would rewrite its own page, so it saves nothing there.
            let page = page_at(layout, site);
            *cost += if !(is_served && page.contains(&entry)) && pages.insert((to, is_served, page.start)) {
                PAGE
            } else {
                0
            };
            // A section with a compressed call grows if the target leaves, and displaces another.
            let is_compressed = reference.is_relaxable && entry.abs_diff(site) <= COMPRESSED_REACH;
            *cost += if is_compressed && callers.insert((to, from)) { 3 * PAGE } else { 0 };
        }
    }
    costs
}
