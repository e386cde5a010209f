//! Finds the instruction sequences that repeat, and chooses those that save most.
//!
//! Sorting the positions by one more token at a time leaves the places of every repeated sequence side by side.

use std::collections::BinaryHeap;
use std::ops::Range;

use firmld_isa::rewriting::Transfer;

use super::distances::Distances;
use super::draft::{Draft, Fate, Patch};
use super::islands::SHORT_CALL;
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
/// The same on an island, where nothing is aligned.
const LEAST_NEAR_GAIN: i64 = 2;
/// The shortest sequence on an island. Two bytes are not worth a call and a return.
const SHORTEST_NEAR: i64 = 6;
/// Stands for no island.
const FAR: u32 = u32::MAX;

/// A sequence that repeats.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    gain: i64,
    length: usize,
    /// Its range of the sorted positions.
    places: (usize, usize),
    size: i64,
    /// The island that would hold it, for the places that this serves.
    island: u32,
}

/// Replaces the sequences by calls and jumps. `distances` are needed only if there are islands.
pub(super) fn choose(
    program: &Program,
    draft: &mut Draft,
    outlined: &mut Outlined,
    distances: Option<&Distances>,
    threads: usize,
) {
    let (tokens, listings) = (draft.tokens, draft.listings);
    let mut island_of = vec![FAR; if outlined.islands.is_empty() { 0 } else { tokens.len() }];
    outlined.islands.iter().zip(0..).for_each(|(island, index)| island_of[island.tokens.clone()].fill(index));
    let mut finder = Finder::of(tokens, &island_of, outlined, threads);
    let mut candidates = BinaryHeap::from(std::mem::take(&mut finder.candidates));
    let mut places = Vec::new();
    while let Some(mut candidate) = candidates.pop() {
        let island = Some(candidate.island as usize).filter(|_| candidate.island != FAR);
        if island.is_some_and(|island| !outlined.islands[island].has_room(candidate.size)) {
            continue;
        }
        finder.free_places(&candidate, &draft.fates, &mut places);
        let Some(&first) = places.first() else { continue };
        let (head, last) = (&tokens[first], &tokens[first + candidate.length - 1]);
        let (role, model) = (last.role, &listings[head.listing as usize]);
        let call = model.reference_of(&model.lines[last.first_line as usize]).filter(|_| role == Role::Calls);
        let gain = finder.gain(role, places.len(), candidate.size, candidate.island);
        let technique = if role == Role::Leaves { Technique::SharedTails } else { Technique::Outlining };
        let is_in_window = |call| distances.and_then(|distances| distances.of_target(program, call)).is_some();
        if gain < least_gain(candidate.island)
            || !program.options.uses(technique)
            || (island.is_some() && !call.is_none_or(is_in_window))
        {
            continue;
        }
        // Gains only fall as places are taken, so one that is still the best can be used at once.
        if candidates.peek().is_some_and(|next| next.gain > gain) {
            candidate.gain = gain;
            candidates.push(candidate);
            continue;
        }
        let patch = if role == Role::Leaves {
            Patch::transfer(program.arch, Transfer::Jump, draft.share(first..first + candidate.length))
        } else {
            let end = if call.is_some() { last.start } else { last.end };
            let target = outlined.add(island, model, head.start..end, call);
            match island {
                Some(island) => Patch::new(program.arch, outlined.islands[island].call, target),
                None => Patch::transfer(program.arch, Transfer::Call, target),
            }
        };
        for &place in &places[usize::from(role == Role::Leaves)..] {
            draft.replace(place..place + candidate.length, technique, Some(patch));
        }
    }
    draft.sort();
}

fn least_gain(island: u32) -> i64 {
    if island == FAR { LEAST_GAIN } else { LEAST_NEAR_GAIN }
}

struct Finder<'t> {
    tokens: &'t [Token],
    /// The island that serves each token. It is empty if there are none.
    island_of: &'t [u32],
    /// Each has the index of a token in its low 32 bits, and in its high ones the code that it was last sorted by.
    positions: Vec<u64>,
    candidates: Vec<Candidate>,
    return_size: i64,
    has_long_jump: bool,
}

impl<'t> Finder<'t> {
    /// Finds the candidates. Those that start with low codes and with high ones are searched side by side.
    fn of(tokens: &'t [Token], island_of: &'t [u32], outlined: &Outlined, threads: usize) -> Self {
        let (return_size, has_long_jump) = (outlined.return_size(), outlined.has_long_jump);
        let mut sample: Vec<u64> = tokens.iter().step_by(61).map(|token| token.code.into()).collect();
        sample.sort_unstable();
        let middle = sample.get(sample.len() / 2).copied().unwrap_or(0);
        let half = |is_low: bool| {
            let mut positions: Vec<_> = (0..tokens.len() as u64).collect();
            positions.retain(|&position| (u64::from(tokens[position as usize].code) < middle) == is_low);
            let mut finder = Self { tokens, island_of, positions, candidates: Vec::new(), return_size, has_long_jump };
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
    fn gain(&self, last: Role, places: usize, size: i64, island: u32) -> i64 {
        let shortened = places as i64 * (size - if island == FAR { TRANSFER } else { SHORT_CALL });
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
            let offer = |finder: &mut Self, count: usize, island: u32| {
                let gain = finder.gain(token.role, count, size, island);
                let candidate =
                    Candidate { gain, length: length + 1, places: (places.start, places.end), size, island };
                finder.candidates.extend((gain >= least_gain(island)).then_some(candidate));
            };
            if can_outline || token.role == Role::Leaves {
                offer(self, count, FAR);
            }
            if can_outline && token.role != Role::Leaves && size >= SHORTEST_NEAR && !self.island_of.is_empty() {
                // The places are in order, so those of an island lie together.
                let mut rest = places.clone();
                while rest.len() > 1 {
                    let islands =
                        self.positions[rest.clone()].iter().map(|&entry| self.island_of[entry as u32 as usize]);
                    let island = islands.clone().next().unwrap_or(FAR);
                    let count = islands.take_while(|&other| other == island).count();
                    if island != FAR {
                        offer(self, count, island);
                    }
                    rest.start += count;
                }
            }
            if count > 1 && length + 1 < LONGEST && token.role.goes_on() {
                self.search(places, length + 1, size, can_outline);
            }
        }
    }

    /// The places of a candidate that are still whole, do not overlap, and can make its transfer.
    fn free_places(&self, candidate: &Candidate, fates: &[Fate], places: &mut Vec<usize>) {
        let is_usable = |&place: &usize| {
            let needs_register = || self.tokens[place + candidate.length - 1].role == Role::Anywhere;
            (candidate.island == FAR || self.island_of[place] == candidate.island)
                && (!needs_register() || self.tokens[place].may_call)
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
