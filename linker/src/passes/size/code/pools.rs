//! Takes a word out of an Arm function's literal pool where a later pool, within reach of its loads, holds the same.
//!
//! Only pools that hold nothing but words for plain loads lose any. They lose whole words, so nothing is misaligned.

use std::ops::Range;

use firmld_isa::arm;
use firmld_isa::instruction::{Data, Flow, Operation};
use firmld_isa::rewriting::Encoding;
use foldhash::HashMap;

use super::distances::Distances;
use super::draft::{Draft, Edit, Patch};
use super::listing::Listing;
use super::tokens::Destination;
use crate::base::ids::SectionId;
use crate::model::program::Program;
use crate::model::reference::{Reference, Target};
use crate::model::techniques::Technique;

const WORD: u32 = 4;

/// The load of a word.
struct Load {
    literal: u32,
    /// The bytes of the instruction.
    bytes: Range<u32>,
    /// The same instruction, without its distance.
    encoding: Encoding,
}

#[derive(PartialEq, Eq, Hash)]
enum Value<'l> {
    Number(&'l [u8]),
    Address(Destination),
}

/// Makes the edits. Returns the pools that go altogether, whose mapping symbols must go too.
pub(super) fn share(program: &Program, draft: &mut Draft, distances: &Distances) -> Vec<(SectionId, Range<u32>)> {
    // For each value, the position and the place of the nearest later literal that stays.
    let mut later: HashMap<Value, (u64, Target)> = HashMap::default();
    let mut emptied = Vec::new();
    for (listing, edits) in draft.listings.iter().zip(&mut draft.edits).rev() {
        if listing.data.is_empty() || program.sections[listing.section].align() < WORD.into() {
            continue;
        }
        let (span, loads) = (distances.of(listing.section), loads_from_plain_pools(program, listing));
        let mut removed = Vec::new();
        for users in loads.chunk_by(|one, next| one.literal == next.literal).rev() {
            let literal = users[0].literal;
            let Some(value) = value_at(program, listing, literal) else { continue };
            let reaches = |to: u64, load: &Load| {
                load.bytes.start < literal && to - span.position(load.bytes.start) <= load.encoding.reach.into()
            };
            match later.get(&value) {
                Some(&(to, target)) if !listing.may_be_copied && users.iter().all(|load| reaches(to, load)) => {
                    for Load { bytes, encoding, .. } in users {
                        let patch = Patch::new(program.arch, *encoding, target);
                        edits.push(Edit::new(
                            bytes.clone(),
                            bytes.len() as i64,
                            Technique::SharedLiterals,
                            Some(patch),
                        ));
                    }
                    edits.push(Edit::new(literal..literal + WORD, WORD.into(), Technique::SharedLiterals, None));
                    removed.push(literal);
                }
                _ => _ = later.insert(value, (span.position(literal), Target::within(listing.section, literal.into()))),
            }
        }
        let is_emptied = |pool: &&Range<u32>| {
            WORD as usize * removed.iter().filter(|&literal| pool.contains(literal)).count() == pool.len()
        };
        emptied.extend(listing.data.iter().filter(is_emptied).map(|pool| (listing.section, pool.clone())));
    }
    draft.sort();
    emptied
}

/// The loads from the runs of data that serve nothing else, sorted by their literals.
fn loads_from_plain_pools(program: &Program, listing: &Listing) -> Vec<Load> {
    let mut others: Vec<_> = listing.tables.iter().map(|table| table.0.start).collect();
    let mut loads = Vec::new();
    for (index, line) in listing.lines.iter().enumerate() {
        if !line.instruction.is_relative || matches!(line.instruction.flow, Flow::Call | Flow::Jump | Flow::Branch) {
            continue;
        }
        let Some(literal) = listing.reference_of(line).map(|reference| reference.target.value as u32) else { continue };
        match listing.instruction(program.arch, index).map(|instruction| instruction.operation) {
            Some(Operation::Load(Data::One(Some(register), 4, _), _)) if literal.is_multiple_of(WORD) => {
                let encoding = arm::literal_load(register, line.instruction.length == 4);
                loads.push(Load { literal, bytes: line.offset..line.end(), encoding });
            }
            _ => others.push(literal),
        }
    }
    for pool in listing.data.iter().filter(|pool| others.iter().any(|other| pool.contains(other))) {
        loads.retain(|load| !pool.contains(&load.literal));
    }
    loads.sort_by_key(|load| load.literal);
    loads
}

/// What a literal holds, if that is the same at every address.
fn value_at<'l>(program: &Program, listing: &Listing<'l>, literal: u32) -> Option<Value<'l>> {
    let place = |offset: u32| listing.references.partition_point(|reference| reference.offset < offset);
    let is_instruction = |reference: &&Reference| listing.line_at(reference.offset).is_some();
    let overlapping = &listing.references[place(literal.saturating_sub(WORD - 1))..place(literal + WORD)];
    let mut overlapping = overlapping.iter().skip_while(is_instruction);
    match (overlapping.next(), overlapping.next()) {
        (None, _) => Some(Value::Number(&listing.bytes[literal as usize..][..WORD as usize])),
        (Some(only), None) if (only.offset, only.kind) == (literal, program.arch.address_relocation()) => {
            Some(Value::Address(Destination::of(program, listing, only)))
        }
        _ => None,
    }
}
