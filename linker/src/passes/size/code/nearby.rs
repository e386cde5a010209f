//! Uses branches of two bytes where their targets are near.
//!
//! Such a jump is worth making to a tail of only four bytes, and it is the only one that Armv6-M has.

use firmld_isa::instruction::Flow;
use firmld_isa::rewriting::{Encoding, Transfer};
use foldhash::HashMap;

use super::distances::Distances;
use super::draft::{Draft, Edit, Fate, Patch};
use super::listing::{Line, Listing};
use super::tokens::Role;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::techniques::Technique;

/// The size of a short branch.
const SHORT: u32 = 2;
/// How many equal endings on each side a tail is compared with.
const MOST_NEIGHBOURS: usize = 16;

/// The short form of an instruction, if it has one that the listing's object may use.
pub(super) fn short_form(program: &Program, listing: &Listing, bytes: &[u8]) -> Option<Encoding> {
    program.arch.short_branch(bytes, program.object_of(listing.section).flags)
}

/// Replaces each remaining tail by a short jump to the neighbour that has most of it in common.
pub(super) fn share_tails(program: &Program, draft: &mut Draft, distances: &Distances) {
    let (tokens, listings) = (draft.tokens, draft.listings);
    let position =
        |index: usize| distances.of(listings[tokens[index].listing as usize].section).position(tokens[index].start);
    let mut ends: Vec<_> = (0..tokens.len()).filter(|&index| tokens[index].role == Role::Leaves).collect();
    ends.retain(|&end| draft.fates[end] != Fate::Replaced);
    ends.sort_by_key(|&end| tokens[end].code);
    for alike in ends.chunk_by(|&one, &next| tokens[one].code == tokens[next].code) {
        let positions: Vec<_> = alike.iter().map(|&end| position(end)).collect();
        for (rank, &end) in alike.iter().enumerate() {
            let listing = &listings[tokens[end].listing as usize];
            let Some(jump) = short_form(program, listing, program.arch.transfer(Transfer::Jump).0) else { continue };
            let neighbours = (rank.saturating_sub(MOST_NEIGHBOURS)..alike.len().min(rank + MOST_NEIGHBOURS + 1))
                .filter(|&other| other != rank && positions[other].abs_diff(positions[rank]) <= jump.reach.into());
            let offers = neighbours.filter_map(|other| {
                let (other, length) = (alike[other], common_length(draft, end, alike[other]));
                let size: u32 = tokens[end + 1 - length..=end].iter().map(|token| u32::from(token.size)).sum();
                let reaches = || position(end + 1 - length).abs_diff(position(other + 1 - length)) <= jump.reach.into();
                // A tail that has to stay anyway costs nothing. Of the others, the last serves most of those to come.
                (size > SHORT && reaches()).then_some((size, draft.fates[other] != Fate::Free, other, length))
            });
            if let Some((_, _, other, length)) = offers.max() {
                let target = draft.share(other + 1 - length..other + 1);
                let patch = Patch::new(program.arch, jump, target);
                draft.replace(end + 1 - length..end + 1, Technique::SharedTails, Some(patch));
            }
        }
    }
    draft.sort();
}

/// How many tokens up to `end` could be replaced by a jump to those up to `other`. Only those may have labels.
fn common_length(Draft { tokens, fates, .. }: &Draft, end: usize, other: usize) -> usize {
    let matches = |back: usize| {
        let (own, kept) = (end - back, other - back);
        let is_joined = || {
            let (token, next) = (&tokens[kept], &tokens[kept + 1]);
            tokens[own + 1].continues
                && (token.listing, token.end) == (next.listing, next.start)
                && token.role.goes_on()
        };
        tokens[own].code == tokens[kept].code
            && fates[own] == Fate::Free
            && fates[kept] != Fate::Replaced
            && (back == 0 || is_joined())
    };
    (0..=end.min(other)).take_while(|&back| matches(back)).count()
}

/// Shortens the compiler's branches, and those of the edits, where they now reach. A jump of an edit that does not
/// reach may go by way of an equal one that is near.
pub(super) fn shorten_branches(program: &Program, draft: &mut Draft, distances: &Distances) {
    // For each tail, the last long jump to it.
    let mut long_jumps: HashMap<Target, Target> = HashMap::default();
    for (listing, edits) in draft.listings.iter().zip(&mut draft.edits).filter(|(listing, _)| !listing.may_be_copied) {
        let span = distances.of(listing.section);
        let shortened = |bytes: &[u8], reference: Reference, offset: u32| {
            let distance = distances.of_target(program, &reference)?.abs_diff(span.position(offset));
            let encoding = short_form(program, listing, bytes).filter(|short| distance <= short.reach.into())?;
            Some(Patch { encoding, reference: Reference { kind: encoding.kind, ..reference } })
        };
        for edit in edits.iter_mut() {
            let Some(Patch { encoding, reference }) = edit.patch else { continue };
            let start = edit.range.start;
            if let Some(patch) = shortened(encoding.bytes(), reference, start) {
                edit.patch = Some(patch);
            } else if edit.technique == Technique::SharedTails && encoding.bytes().len() as u32 > SHORT {
                let by_way_of =
                    |&target: &Target| shortened(encoding.bytes(), Reference { target, ..reference }, start);
                match long_jumps.get(&reference.target).and_then(by_way_of) {
                    Some(patch) => edit.patch = Some(patch),
                    None => _ = long_jumps.insert(reference.target, Target::within(listing.section, start.into())),
                }
            }
        }
        let is_long_branch = |line: &&Line| {
            matches!(line.instruction.flow, Flow::Jump | Flow::Branch | Flow::Call)
                && line.instruction.length == 4
                && !line.is_conditional
                && !line.is_address_taken
        };
        let earlier = edits.len();
        for line in listing.lines.iter().filter(is_long_branch) {
            let covering = edits[..earlier].get(edits[..earlier].partition_point(|edit| edit.range.end <= line.offset));
            if covering.is_none_or(|edit| line.offset < edit.range.start)
                && let Some(&reference) = listing.reference_of(line)
                && let Some(patch) = shortened(&listing.bytes[line.offset as usize..], reference, line.offset)
            {
                edits.push(Edit::new(line.offset..line.end(), 4, Technique::ShortBranches, Some(patch)));
            }
        }
    }
    draft.sort();
}
