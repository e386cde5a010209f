//! Small sections of outlined code between functions, which RV32's call of two bytes reaches.
//!
//! With that call, shorter and rarer sequences are worth outlining. An island also holds *springboards*: lone jumps to
//! functions that its neighbours call often, and that are too far away for the short call.
//!
//! Each island serves one run of tokens, and no other island lies among those. It never outgrows [`ROOM`], which is
//! allowed for beforehand, and the code around it only shrinks. So every short call reaches.

use std::ops::Range;

use firmld_isa::rewriting::{Encoding, Transfer};

use super::distances::Distances;
use super::draft::{Draft, Fate, Patch};
use super::nearby::short_form;
use super::outlined::{Outlined, Shelf};
use super::tokens::Role;
use crate::base::ids::SectionId;
use crate::model::program::Program;
use crate::model::reference::Reference;
use crate::model::techniques::Technique;

/// The most bytes in an island.
const ROOM: u64 = 256;
/// The size of a short call.
pub(super) const SHORT_CALL: i64 = 2;
/// The size of a springboard, and of the call that it stands in for.
const JUMP: i64 = 4;
/// Distances are bounds, so a callee that seems this much too far away may yet come within reach.
const SLACK: u64 = 256;

pub(super) struct Island {
    /// The member that it follows.
    pub(super) anchor: SectionId,
    /// The tokens that it serves.
    pub(super) tokens: Range<usize>,
    pub(super) call: Encoding,
    pub(super) shelf: Shelf,
}

impl Island {
    /// Whether so many more bytes fit, and a jump or return after them.
    pub(super) fn has_room(&self, size: i64) -> bool {
        self.shelf.size() + size + JUMP <= ROOM as i64
    }
}

/// Chooses the places of the islands. They serve only code that may use the short call.
pub(super) fn place(program: &Program, draft: &Draft, distances: &Distances) -> Vec<Island> {
    let (tokens, listings) = (draft.tokens, draft.listings);
    let call_in = |index: usize| {
        short_form(program, &listings[tokens[index].listing as usize], program.arch.transfer(Transfer::Call).0)
    };
    let span = |index: usize| distances.of(listings[tokens[index].listing as usize].section);
    let position = |index: &usize| span(*index).position(tokens[*index].start);
    let (mut islands, mut first) = (Vec::new(), 0);
    let after_listing = |index: usize| tokens.partition_point(|token| token.listing <= tokens[index].listing);
    while first < tokens.len() {
        let Some(call) = call_in(first) else {
            first = after_listing(first);
            continue;
        };
        let reach = u64::from(call.reach) - ROOM - SHORT_CALL as u64;
        // The island follows as many functions as leave the first token in reach, and at least that token's own.
        let mut last = first;
        while let Some(next) = Some(after_listing(last)).filter(|&next| next < tokens.len())
            && span(next).end() - position(&first) <= reach
            && call_in(next).is_some()
        {
            last = next;
        }
        let (place, mut end) = (span(last).end(), after_listing(last));
        let start = (first..end).find(|index| place - position(index) <= reach).unwrap_or(end);
        while end < tokens.len()
            && position(&end) - place <= reach
            && (tokens[end].listing == tokens[end - 1].listing || call_in(end).is_some())
        {
            end += 1;
        }
        let anchor = listings[tokens[last].listing as usize].section;
        islands.push(Island { anchor, tokens: start..end, call, shelf: Shelf::default() });
        first = end;
    }
    islands
}

/// A call of four bytes.
enum Site {
    /// The compiler's, by its token.
    Token(usize),
    /// One to outlined code, by its listing and its index among that listing's edits.
    Edit(usize, usize),
}

/// Sends calls through springboards, where enough of an island's neighbours have the same distant callee.
/// The draft's edits must be sorted.
pub(super) fn add_springboards(program: &Program, draft: &mut Draft, outlined: &mut Outlined, distances: &Distances) {
    let (tokens, listings) = (draft.tokens, draft.listings);
    // The outlined code that is on no island follows the last listing.
    let far_shelf = distances.of(listings[listings.len() - 1].section).end();
    let mut replacements = Vec::new();
    for index in 0..outlined.islands.len() {
        let (served, call) = (outlined.islands[index].tokens.clone(), outlined.islands[index].call);
        let mut sites: Vec<(Reference, Site)> = Vec::new();
        for (own, token) in served.clone().zip(&tokens[served]) {
            let (listing, edits) = (&listings[token.listing as usize], &draft.edits[token.listing as usize]);
            let is_far = |to: u64, slack: u64| {
                distances.of(listing.section).position(token.start).abs_diff(to) > u64::from(call.reach) + slack
            };
            if draft.fates[own] == Fate::Free && token.role == Role::Calls {
                let reference = listing.reference_of(&listing.lines[token.first_line as usize]).copied();
                let is_worthwhile =
                    |to: &Reference| distances.of_target(program, to).is_some_and(|to| is_far(to, SLACK));
                sites.extend(reference.filter(is_worthwhile).map(|reference| (reference, Site::Token(own))));
            } else if draft.fates[own] == Fate::Replaced
                && let Ok(edit) = edits.binary_search_by_key(&token.start, |edit| edit.range.start)
                && let Some(Patch { encoding, reference }) = edits[edit].patch
                && edits[edit].technique == Technique::Outlining
                && encoding.bytes().len() as i64 == JUMP
                && is_far(far_shelf + reference.target.value, 0)
            {
                sites.push((reference, Site::Edit(token.listing as usize, edit)));
            }
        }
        // Under `--no-relax`, two names may mean one function in only one of a build's two links.
        let callee = |(reference, site): &(Reference, Site)| match *site {
            Site::Token(own) => (tokens[own].code, 0),
            Site::Edit(..) => (0, reference.target.value),
        };
        sites.sort_by_key(callee);
        let mut groups: Vec<_> = sites.chunk_by(|one, next| callee(one) == callee(next)).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups.into_iter().take_while(|group| group.len() as i64 * (JUMP - SHORT_CALL) > JUMP) {
            if !outlined.islands[index].has_room(0) {
                break;
            }
            let springboard = outlined.add(Some(index), &listings[0], 0..0, Some(&group[0].0));
            let patch = Some(Patch::new(program.arch, call, springboard));
            for (_, site) in group {
                match *site {
                    Site::Token(own) => replacements.push((own, patch)),
                    Site::Edit(listing, edit) => draft.edits[listing][edit].patch = patch,
                }
            }
        }
    }
    replacements.into_iter().for_each(|(own, patch)| draft.replace(own..own + 1, Technique::Springboards, patch));
    draft.sort();
}
