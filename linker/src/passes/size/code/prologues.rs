//! Shares the stores with which RISC-V functions save their registers.
//!
//! Outlining cannot take these, since `ra` still holds the return address. They are called through `t0` instead, the
//! psABI's alternate link register. The stack pointer moves before the call, and the stores change no register, so the
//! caller's call frame information holds throughout.

use firmld_isa::rewriting::{LinkUse, Transfer};

use super::draft::{Draft, Fate, Patch};
use super::listing::Line;
use super::outlined::Outlined;
use crate::model::program::Program;
use crate::model::techniques::Technique;

/// The size of the call.
const CALL: i64 = 4;
/// The most stores in a prologue: those of `ra` and of `s0` to `s11`.
const LONGEST: usize = 13;

/// Replaces the starts of runs of such stores, the longest first.
pub(super) fn share(program: &Program, draft: &mut Draft, outlined: &mut Outlined) {
    let (tokens, listings) = (draft.tokens, draft.listings);
    let line = |index: usize| &listings[tokens[index].listing as usize].lines[tokens[index].first_line as usize];
    let saves = |index: usize| {
        let Line { instruction, reference, .. } = line(index);
        (instruction.saves_registers || instruction.link == LinkUse::Saved)
            && reference.is_none()
            && draft.fates[index] == Fate::Free
    };
    let (mut runs, mut start) = (Vec::new(), 0);
    while start < tokens.len() {
        let goes_on = |&index: &usize| saves(index) && (index == start || tokens[index].continues);
        let length = (start..tokens.len()).take(LONGEST).take_while(goes_on).count();
        runs.extend((length > 1 && line(start).is_alternate_link_free).then_some(start..start + length));
        start += length.max(1);
    }
    let bytes = |start: usize, length: usize| {
        &listings[tokens[start].listing as usize].bytes
            [tokens[start].start as usize..tokens[start + length - 1].end as usize]
    };
    for length in (2..=LONGEST).rev() {
        let open = runs.iter().filter(|run| run.len() >= length && draft.fates[run.start] == Fate::Free);
        let mut starts: Vec<_> = open.map(|run| run.start).collect();
        starts.sort_by_key(|&start| bytes(start, length));
        for alike in starts.chunk_by(|&one, &next| bytes(one, length) == bytes(next, length)) {
            let (first, size) = (&tokens[alike[0]], bytes(alike[0], length).len() as i64);
            if alike.len() as i64 * (size - CALL) <= size + outlined.return_size() {
                continue;
            }
            let target =
                outlined.add(None, &listings[first.listing as usize], first.start..first.start + size as u32, None);
            let patch = Patch::transfer(program.arch, Transfer::AlternateCall, target);
            alike
                .iter()
                .for_each(|&start| draft.replace(start..start + length, Technique::SharedPrologues, Some(patch)));
        }
    }
    draft.sort();
}
