//! Replaces Arm's `movw` and `movt` by the load of a literal, from a pool that neighbouring functions share.
//!
//! The pair takes eight bytes. A load takes two, or four if it is far from its pool or writes a high register, and each
//! distinct value takes four more. A pool is a section of its own after the code that uses it, so no function grows.

use firmld_isa::arm::{self, Core, EXECUTE_ONLY, Half};
use firmld_isa::instruction::Register;
use firmld_isa::rewriting::Encoding;
use foldhash::HashMap;
use object::elf;

use super::distances::Distances;
use super::draft::{Draft, Fate, Patch};
use super::tokens::Destination;
use crate::base::ids::SectionId;
use crate::base::store::FileStore;
use crate::model::contents::SyntheticSymbol;
use crate::model::input::{InputSection, Shape};
use crate::model::program::Program;
use crate::model::reference::{Reference, Referent, Target};
use crate::model::techniques::Technique;
use crate::passes::Sections;
use crate::passes::synthetic::Synthesized;

/// The name of each pool's section.
pub(super) const NAME: &[u8] = firmld_analysis::report::LITERAL_POOL.as_bytes();
/// The most instructions that a compiler is expected to put between the two halves.
const LONGEST_GAP: usize = 12;
/// The size of a literal, and more than the padding before a pool.
const WORD: u64 = 4;
/// The part of a load's reach that is left for the literals before its own.
const ROOM: u64 = 64;
/// The size of the two instructions.
const PAIR: u64 = 8;

/// A `movw`, and the `movt` that completes it.
struct Pair {
    /// Their tokens.
    halves: [usize; 2],
    register: Register,
    value: Value,
    /// The relocation of the lower half.
    reference: Option<Reference>,
    position: u64,
    /// Armv8-M Baseline has the two instructions, but not the load of four bytes.
    has_wide_load: bool,
}

#[derive(PartialEq, Eq)]
enum Value {
    Number(u32),
    Address(Destination),
}

/// Makes the edits, and adds the pools to the link and to `members`. Returns the bytes that the pools may take.
pub(super) fn pool<'a>(
    sections: &mut Sections<'a>,
    synthesized: &Synthesized,
    members: &mut Vec<SectionId>,
    draft: &mut Draft,
    store: &'a FileStore,
) -> i64 {
    let distances = Distances::new(&sections.program, &sections.contents, members, draft);
    let pairs: Vec<_> = (0..draft.tokens.len())
        .filter_map(|index| pair_at(&sections.program, synthesized, draft, &distances, index))
        .collect();
    let (tokens, listings) = (draft.tokens, draft.listings);
    let section_of = |pair: &Pair| listings[tokens[pair.halves[0]].listing as usize].section;
    let (mut rest, mut pools, mut cost) = (&pairs[..], HashMap::default(), 0);
    while let Some(first) = rest.first() {
        // A pool serves as many sections as leave its first load in reach, with some room for the literals.
        let reach = u64::from(arm::literal_load(0, false).reach);
        let is_served = |pair: &&Pair| {
            section_of(pair) == section_of(first)
                || distances.of(section_of(pair)).end() - first.position <= reach - ROOM
        };
        let served;
        (served, rest) = rest.split_at(rest.iter().take_while(is_served).count());
        let last = section_of(&served[served.len() - 1]);
        let (values, loads) = lay_out(served, distances.of(last).end());
        let gain: u64 = loads.iter().map(|(_, load, _)| PAIR - load.bytes().len() as u64).sum();
        if gain < WORD * (values.len() as u64 + 1) {
            continue;
        }
        let pool = install(sections, &values, store);
        for (pair, load, index) in loads {
            let patch = Patch::new(sections.program.arch, load, Target::within(pool, WORD * index as u64));
            let [lower, upper] = pair.halves;
            draft.replace(lower..lower + 1, Technique::LiteralLoads, Some(patch));
            draft.replace(upper..upper + 1, Technique::LiteralLoads, None);
        }
        pools.insert(last, pool);
        cost += WORD * values.len() as u64 + 1;
    }
    *members = members.iter().flat_map(|id| [Some(*id), pools.get(id).copied()]).flatten().collect();
    draft.sort();
    cost as i64
}

/// The pair that starts at a token, if control runs straight from one half to the other and nothing between them uses
/// the register.
fn pair_at(
    program: &Program,
    synthesized: &Synthesized,
    draft: &Draft,
    distances: &Distances,
    lower: usize,
) -> Option<Pair> {
    let (tokens, token) = (draft.tokens, &draft.tokens[lower]);
    let listing = &draft.listings[token.listing as usize];
    let bytes = |index: usize| &listing.bytes[tokens[index].start as usize..tokens[index].end as usize];
    let reference = |index: usize| listing.reference_of(&listing.lines[tokens[index].first_line as usize]);
    let (Half::Lower, register, low) = arm::half_move(bytes(lower))? else { return None };
    let is_readable = !program.sections[listing.section].shape.has(EXECUTE_ONLY);
    (is_readable && draft.fates[lower] != Fate::Replaced).then_some(())?;
    let goes_on = |&index: &usize| {
        tokens[index].continues
            && tokens[index - 1].role.goes_on()
            && matches!(draft.fates[index], Fate::Free | Fate::Shared)
    };
    // An `IT` block is one token, whose later instructions are not looked at.
    let may_use_it = |&index: &usize| {
        listing.instruction(program.arch, tokens[index].first_line as usize).is_none_or(|instruction| {
            usize::from(instruction.length) != bytes(index).len()
                || (instruction.reads | instruction.writes) >> register & 1 != 0
        })
    };
    let upper = (lower + 1..tokens.len()).take(LONGEST_GAP + 1).take_while(goes_on).find(may_use_it)?;
    let (_, _, high) = arm::half_move(bytes(upper)).filter(|half| (half.0, half.1) == (Half::Upper, register))?;
    let value = match (reference(lower), reference(upper)) {
        (None, None) => Value::Number(u32::from(high) << 16 | u32::from(low)),
        // The error about an undefined symbol should name the function, and not a pool.
        (Some(one), Some(other))
            if [one.kind, other.kind] == [elf::R_ARM_THM_MOVW_ABS_NC, elf::R_ARM_THM_MOVT_ABS]
                && (one.target, one.addend) == (other.target, other.addend)
                && !matches!(one.target.referent, Referent::Undefined(_)) =>
        {
            Value::Address(Destination::of(program, listing, one))
        }
        _ => return None,
    };
    let position = distances.of(listing.section).position(token.start);
    let has_wide_load = Core::of(synthesized.attributes.of(program.sections[listing.section].object)).has_thumb2();
    Some(Pair {
        has_wide_load,
        halves: [lower, upper],
        register,
        value,
        reference: reference(lower).copied(),
        position,
    })
}

/// Chooses the loads from a pool that follows the position `end`. Returns a pair for each of its literals, and each
/// replaced pair with its load and the index of its literal.
fn lay_out(pairs: &[Pair], end: u64) -> (Vec<&Pair>, Vec<(&Pair, Encoding, usize)>) {
    let (mut values, mut loads): (Vec<&Pair>, _) = (Vec::new(), Vec::new());
    let far = u64::from(arm::literal_load(0, true).reach);
    let pairs = &pairs[pairs.partition_point(|pair| end - pair.position > far)..];
    for (rank, pair) in pairs.iter().enumerate().rev() {
        let known = values.iter().position(|other| other.value == pair.value);
        let index = known.unwrap_or(values.len());
        let distance = end - pair.position + WORD * index as u64;
        // A wide load gains only if its literal is shared.
        let is_shared = || known.is_some() || pairs[..rank].iter().any(|other| other.value == pair.value);
        let reaches = |load: &Encoding| distance <= load.reach.into();
        let narrow = Some(arm::literal_load(pair.register, false)).filter(|load| load.bytes().len() == 2);
        let wide = || {
            Some(arm::literal_load(pair.register, true))
                .filter(|load| pair.has_wide_load && reaches(load) && is_shared())
        };
        if let Some(load) = narrow.filter(reaches).or_else(wide) {
            values.extend(known.is_none().then_some(pair));
            loads.push((pair, load, index));
        }
    }
    (values, loads)
}

fn install<'a>(sections: &mut Sections<'a>, values: &[&Pair], store: &'a FileStore) -> SectionId {
    let (mut bytes, mut references) = (Vec::new(), Vec::new());
    for pair in values {
        let (offset, kind) = (bytes.len() as u32, sections.program.arch.address_relocation());
        references.extend(pair.reference.map(|half| Reference { offset, kind, symbol: 0, ..half }));
        bytes.extend(if let Value::Number(number) = pair.value { number } else { 0 }.to_le_bytes());
    }
    // A section that is not executable needs no unwind entry.
    let section = InputSection::synthetic(sections.program.synthetic.object, NAME, Shape::CONSTANTS, WORD);
    let pool = sections.add(section.with_bytes(store.keep(bytes)), references, None);
    let start_of_data =
        SyntheticSymbol { name: "$d".into(), target: Target::within(pool, 0), size: 0, kind: elf::STT_NOTYPE };
    sections.contents.synthetic_symbols.push(start_of_data);
    pool
}
