//! Finds the instruction sequences that repeat, and chooses those that save most.
//!
//! Sorting the positions by one more token at a time leaves the places of every repeated sequence side by side.

use std::collections::BinaryHeap;
use std::ops::Range;

use firmld_isa::rewriting::Transfer;

use super::draft::{Draft, Fate, Patch};
use super::outlined::Outlined;
use super::tokens::{Role, Token};
use crate::base::parallel;
use crate::model::program::Program;
use crate::model::techniques::Technique;

/// The most tokens in a sequence. A longer repeat is taken in several parts.
const LONGEST: usize = 64;
/// The size of the instruction that replaces a sequence.
const TRANSFER: i64 = 4;
/// The least that a sequence must save, since alignment can take back a smaller gain.
const LEAST_GAIN: i64 = 4;

/// A sequence that repeats.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    gain: i64,
    length: usize,
    /// Its range of the sorted positions.
    places: (usize, usize),
    size: i64,
}

/// Replaces the sequences by calls and jumps of four bytes.
pub(super) fn choose(program: &Program, draft: &mut Draft, outlined: &mut Outlined, threads: usize) {
    let (tokens, listings) = (draft.tokens, draft.listings);
    let mut finder = Finder::of(tokens, outlined, threads);
    let mut candidates = BinaryHeap::from(std::mem::take(&mut finder.candidates));
    let mut places = Vec::new();
    while let Some(mut candidate) = candidates.pop() {
        finder.free_places(&candidate, &draft.fates, &mut places);
        let Some(&first) = places.first() else { continue };
        let sequence = |place: usize| (&tokens[place], &tokens[place + candidate.length - 1]);
        let role = sequence(first).1.role;
        let gain = finder.gain(role, places.len(), candidate.size);
        let technique = if role == Role::Leaves { Technique::SharedTails } else { Technique::Outlining };
        if gain < LEAST_GAIN || !program.options.uses(technique) {
            continue;
        }
        // Gains only fall as places are taken, so one that is still the best can be used at once.
        if candidates.peek().is_some_and(|next| next.gain > gain) {
            candidate.gain = gain;
            candidates.push(candidate);
            continue;
        }
        let (head, last) = sequence(first);
        let model = &listings[head.listing as usize];
        let (transfer, target) = match role {
            Role::Leaves => (Transfer::Jump, draft.share(first..first + candidate.length)),
            Role::Calls => (
                Transfer::Call,
                outlined.add(model, head.start..last.start, model.reference_of(&model.lines[last.first_line as usize])),
            ),
            _ => (Transfer::Call, outlined.add(model, head.start..last.end, None)),
        };
        let patch = Patch::transfer(program.arch, transfer, target);
        for &place in &places[usize::from(role == Role::Leaves)..] {
            draft.replace(place..place + candidate.length, technique, Some(patch));
        }
    }
    draft.sort();
}

struct Finder<'t> {
    tokens: &'t [Token],
    /// Each has the index of a token in its low 32 bits, and in its high ones the code that it was last sorted by.
    positions: Vec<u64>,
    candidates: Vec<Candidate>,
    return_size: i64,
    has_long_jump: bool,
}

impl<'t> Finder<'t> {
    /// Finds the candidates. Those that start with low codes and with high ones are searched side by side.
    fn of(tokens: &'t [Token], outlined: &Outlined, threads: usize) -> Self {
        let (return_size, has_long_jump) = (outlined.return_size(), outlined.has_long_jump);
        let mut sample: Vec<u64> = tokens.iter().step_by(61).map(|token| token.code.into()).collect();
        sample.sort_unstable();
        let middle = sample.get(sample.len() / 2).copied().unwrap_or(0);
        let half = |is_low: bool| {
            let mut positions: Vec<_> = (0..tokens.len() as u64).collect();
            positions.retain(|&position| (u64::from(tokens[position as usize].code) < middle) == is_low);
            let mut finder = Self { tokens, positions, candidates: Vec::new(), return_size, has_long_jump };
            finder.search(0..finder.positions.len(), 0, 0, true);
            finder
        };
        let (mut all, high) = parallel::join(threads, || half(true), || half(false));
        let shift = all.positions.len();
        let shifted = |one: Candidate| Candidate { places: (one.places.0 + shift, one.places.1 + shift), ..one };
        all.candidates.extend(high.candidates.into_iter().map(shifted));
        all.positions.extend(high.positions);
        all
    }

    /// The bytes saved by replacing so many places with transfers, less those of the copy that has to stay.
    fn gain(&self, last: Role, places: usize, size: i64) -> i64 {
        let shortened = places as i64 * (size - TRANSFER);
        shortened
            - match last {
                Role::Leaves => size - TRANSFER,
                Role::Calls => size,
                _ => size + self.return_size,
            }
    }

    /// The positions in `range` start with the same `length` tokens, of `size` bytes in all.
    fn search(&mut self, range: Range<usize>, length: usize, size: i64, can_outline: bool) {
        let tokens = self.tokens;
        let next =
            |position: u32| tokens.get(position as usize + length).filter(|token| length == 0 || token.continues);
        for entry in &mut self.positions[range.clone()] {
            let code = next(*entry as u32).map_or(u32::MAX, |token| token.code);
            *entry = u64::from(code) << 32 | u64::from(*entry as u32);
        }
        self.positions[range.clone()].sort_unstable();
        let mut start = range.start;
        while let Some(token) = self.positions[start..range.end].first().and_then(|&entry| next(entry as u32)) {
            let count = self.positions[start..range.end]
                .iter()
                .take_while(|&&entry| (entry >> 32) as u32 == token.code)
                .count();
            let (places, size) = (start..start + count, size + i64::from(token.size));
            let can_outline = can_outline && token.role != Role::InTail;
            start += count;
            if !self.has_long_jump && token.role != Role::Anywhere {
                continue;
            }
            let gain = self.gain(token.role, count, size);
            if gain >= LEAST_GAIN && (can_outline || token.role == Role::Leaves) {
                self.candidates.push(Candidate { gain, length: length + 1, places: (places.start, places.end), size });
            }
            if count > 1 && length + 1 < LONGEST && token.role.goes_on() {
                self.search(places, length + 1, size, can_outline);
            }
        }
    }

    /// The places of a candidate that are still whole, do not overlap, and can make its transfer.
    fn free_places(&self, candidate: &Candidate, fates: &[Fate], places: &mut Vec<usize>) {
        let is_usable = |&place: &usize| {
            let needs_register = self.tokens[place + candidate.length - 1].role == Role::Anywhere;
            (!needs_register || self.tokens[place].may_call)
                && fates[place..place + candidate.length].iter().all(|&fate| fate == Fate::Free)
        };
        places.clear();
        places.extend(
            self.positions[candidate.places.0..candidate.places.1]
                .iter()
                .map(|&entry| entry as u32 as usize)
                .filter(is_usable),
        );
        places.sort_unstable();
        places.dedup_by(|next, previous| *next < *previous + candidate.length);
    }
}
