//! Finds the instruction sequences that repeat, and chooses those that save most.
//!
//! Each instruction becomes a token that is equal for equal instructions. Sorting the positions by
//! one more token at a time leaves the places of every repeated sequence side by side.

use std::collections::BinaryHeap;
use std::ops::Range;

use firmld_isa::instruction::Flow;
use firmld_isa::rewriting::{LinkUse, Mobility, Transfer};
use foldhash::{HashMap, HashMapExt};
use object::elf;

use super::listing::{Line, Listing};
use super::outlined::Outlined;
use super::rewrite::Edit;
use crate::base::ids::{ObjectId, SymbolId};
use crate::base::parallel;
use crate::model::input::RawSymbol;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::techniques::Technique;

/// The most tokens in a sequence. A longer repeat is taken in several parts.
const LONGEST: usize = 64;
/// The size of the instruction that replaces a sequence.
const TRANSFER: i64 = 4;
/// The least that a sequence must save, since alignment can take back a smaller gain.
const LEAST_GAIN: i64 = 4;

/// What part a token can play in a sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// It can be anywhere in an outlined sequence, and anywhere but last in a tail.
    Anywhere,
    /// It uses the frame or the link register, so it can only be in a tail, and not last.
    InTail,
    /// It calls, so it ends an outlined sequence, where it becomes a tail call.
    Calls,
    /// It leaves the function, so it ends a tail.
    Leaves,
}

/// An instruction, or an `IT` with those that it governs.
#[derive(Clone, Copy)]
struct Token {
    /// Equal for equal code.
    code: u32,
    listing: u32,
    first_line: u32,
    start: u32,
    end: u32,
    /// Its size once relaxed.
    size: u8,
    role: Role,
    /// Whether a sequence that has reached the token before can go on to this one.
    continues: bool,
    may_call: bool,
}

/// What must be equal in the references of equal instructions.
#[derive(PartialEq, Eq, Hash)]
struct Destination {
    target: Target,
    addend: i64,
    /// Builds that link twice pass `--no-relax` to get the same addresses. Two symbols may share a place in only one
    /// of the links, so references are then equal only if they name the same symbol.
    name: Option<Name>,
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Global(SymbolId),
    Local(ObjectId, u32),
}

impl Destination {
    fn of(program: &Program, listing: &Listing, reference: &Reference) -> Self {
        let name = program.options.no_relax.then(|| {
            let object = program.sections[listing.section].object;
            program.objects[object].global(reference.symbol).map_or(Name::Local(object, reference.symbol), Name::Global)
        });
        Self { target: reference.target, addend: reference.addend, name }
    }
}

/// A sequence that repeats.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    gain: i64,
    length: usize,
    /// Its range of the sorted positions.
    places: (usize, usize),
    size: i64,
}

/// Returns the edits of each listing, sorted.
pub(super) fn choose(
    program: &Program,
    listings: &[Listing],
    outlined: &mut Outlined,
    threads: usize,
) -> Vec<Vec<Edit>> {
    let tokens = tokenise(program, listings, outlined.has_long_jump);
    let mut finder = Finder::of(&tokens, outlined.return_size(), threads);
    let mut candidates = BinaryHeap::from(std::mem::take(&mut finder.candidates));

    let mut edits: Vec<Vec<Edit>> = listings.iter().map(|_| Vec::new()).collect();
    let (mut is_taken, mut places) = (vec![false; tokens.len()], Vec::new());
    while let Some(mut candidate) = candidates.pop() {
        finder.free_places(&candidate, &is_taken, &mut places);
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
            Role::Leaves => (Transfer::Jump, Target::within(model.section, head.start.into())),
            Role::Calls => (
                Transfer::Call,
                outlined.add(model, head.start..last.start, model.reference_of(&model.lines[last.first_line as usize])),
            ),
            _ => (Transfer::Call, outlined.add(model, head.start..last.end, None)),
        };
        for &place in &places {
            is_taken[place..place + candidate.length].fill(true);
            let (head, last) = sequence(place);
            if place != first || role != Role::Leaves {
                let edit = Edit {
                    range: head.start..last.end,
                    transfer: Some((transfer, target)),
                    is_padded: false,
                    size: candidate.size,
                };
                edits[head.listing as usize].push(edit);
            }
        }
    }
    edits.iter_mut().for_each(|edits| edits.sort_unstable_by_key(|edit| edit.range.start));
    edits
}

struct Finder<'t> {
    tokens: &'t [Token],
    /// Each has the index of a token in its low 32 bits, and in its high ones the code that it was last sorted by.
    positions: Vec<u64>,
    candidates: Vec<Candidate>,
    return_size: i64,
}

impl<'t> Finder<'t> {
    /// Finds the candidates. Those that start with low codes and with high ones are searched side by side.
    fn of(tokens: &'t [Token], return_size: i64, threads: usize) -> Self {
        let mut sample: Vec<u64> = tokens.iter().step_by(61).map(|token| token.code.into()).collect();
        sample.sort_unstable();
        let middle = sample.get(sample.len() / 2).copied().unwrap_or(0);
        let half = |is_low: bool| {
            let mut positions: Vec<_> = (0..tokens.len() as u64).collect();
            positions.retain(|&position| (u64::from(tokens[position as usize].code) < middle) == is_low);
            let mut finder = Self { tokens, positions, candidates: Vec::new(), return_size };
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
            let gain = self.gain(token.role, count, size);
            if gain >= LEAST_GAIN && (can_outline || token.role == Role::Leaves) {
                self.candidates.push(Candidate { gain, length: length + 1, places: (places.start, places.end), size });
            }
            if count > 1 && length + 1 < LONGEST && matches!(token.role, Role::Anywhere | Role::InTail) {
                self.search(places, length + 1, size, can_outline);
            }
        }
    }

    /// The places of a candidate that are still whole, do not overlap, and can make its transfer.
    fn free_places(&self, candidate: &Candidate, is_taken: &[bool], places: &mut Vec<usize>) {
        let is_usable = |&place: &usize| {
            let needs_register = self.tokens[place + candidate.length - 1].role == Role::Anywhere;
            (!needs_register || self.tokens[place].may_call)
                && !is_taken[place..place + candidate.length].contains(&true)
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

fn tokenise(program: &Program, listings: &[Listing], has_long_jump: bool) -> Vec<Token> {
    let lines: usize = listings.iter().map(|listing| listing.lines.len()).sum();
    // Codes count from 1.
    let (mut narrow, mut count) = (vec![0; 1 << 16], 0);
    let mut plain: HashMap<&[u8], u32> = HashMap::with_capacity(lines / 8);
    let mut referring: HashMap<(&[u8], u32, Destination), u32> = HashMap::with_capacity(lines / 32);
    let mut tokens = Vec::with_capacity(lines);
    for (index, listing) in listings.iter().enumerate() {
        let (mut first_line, mut previous_end) = (0, None);
        // Code that refers to nothing else may be copied to RAM and run there, so it stays whole.
        if listing.references.iter().all(|reference| listing.own_target(reference).is_some()) {
            continue;
        }
        let destination = |reference: &Reference| Destination::of(program, listing, reference);
        for group in listing.lines.chunk_by(|_, next| next.is_conditional) {
            let (head, end) = (&group[0], group[group.len() - 1].end());
            first_line += group.len() as u32;
            let role = role_of(program, listing, group).filter(|role| has_long_jump || *role == Role::Anywhere);
            let Some(role) = role else { continue };
            let bytes = &listing.bytes[head.offset as usize..end as usize];
            let code = match listing.reference_of(head) {
                None => match *bytes {
                    [low, high] => &mut narrow[usize::from(u16::from_le_bytes([low, high]))],
                    _ => plain.entry(bytes).or_default(),
                },
                // Calls to one function are the same call, whatever their form and the distance they hold.
                Some(call) if role == Role::Calls => referring.entry((&[], 0, destination(call))).or_default(),
                Some(other) => referring.entry((bytes, other.kind.0, destination(other))).or_default(),
            };
            if *code == 0 {
                count += 1;
                *code = count;
            }
            let size = if head.reference.is_some() { bytes.len().min(4) } else { bytes.len() } as u8;
            let continues = previous_end.replace(end) == Some(head.offset) && !head.is_label;
            let first_line = first_line - group.len() as u32;
            tokens.push(Token {
                code: *code,
                listing: index as u32,
                first_line,
                start: head.offset,
                end,
                size,
                role,
                continues,
                may_call: head.may_call,
            });
        }
    }
    tokens
}

/// The part that an instruction, or an `IT` block, can play; none if it has to stay.
fn role_of(program: &Program, listing: &Listing, group: &[Line]) -> Option<Role> {
    let (head, reference) = (&group[0], listing.reference_of(&group[0]));
    // Something may look the program counter up in the table that holds this address.
    if head.is_address_taken {
        return None;
    }
    let is_plain = |line: &Line| line.instruction.flow == Flow::Next && line.reference.is_none() && !line.is_label;
    let mobility = group.iter().map(|line| line.instruction.mobility).max().filter(|&most| most != Mobility::Fixed)?;
    let names_link = group.iter().any(|line| line.instruction.link != LinkUse::Ignored);
    let inner = if mobility == Mobility::Free && !names_link { Role::Anywhere } else { Role::InTail };
    // A transfer to a missing function falls through, and a short one may not reach from elsewhere.
    let may_be_missing = |to: &Reference| {
        let is_weak = |symbol: RawSymbol| symbol.binding() == elf::STB_WEAK;
        let is_optional = || program.object_of(listing.section).symbol(to.symbol).is_some_and(is_weak);
        to.target.is_missing() || (program.options.no_relax && is_optional())
    };
    let is_far_transfer = || {
        reference
            .is_some_and(|to| !may_be_missing(to) && listing.own_target(to).is_none() && head.instruction.length >= 4)
    };
    match head.instruction.flow {
        Flow::Next
            if reference.is_none_or(|reference| {
                program.arch.can_move(reference.kind, reference.is_relaxable) && listing.own_target(reference).is_none()
            }) =>
        {
            Some(inner)
        }
        Flow::Predicate(_) if group[1..].iter().all(is_plain) => Some(inner),
        Flow::Call if is_far_transfer() => Some(Role::Calls),
        Flow::Jump if is_far_transfer() => Some(Role::Leaves),
        Flow::Return => Some(Role::Leaves),
        _ => None,
    }
}
