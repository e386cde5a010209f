//! Orders RISC-V functions so that more calls are within the 2 KiB range of `c.jal` and `c.j`.
//!
//! The method is greedy. Each function starts as a chain of its own. A round scores each pair of chains by the calls
//! that joining them would bring into range, divided by their size, and joins the best pairs. Sizes after relaxation
//! are only estimated, and the new order is used only if it puts more calls in range than the old one.

use firmld_isa::Usage;
use foldhash::HashMap;

use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::program::Program;

const REACH: u64 = 2048;
/// The bytes that a compressed call saves over `jal`.
const GAIN: u64 = 2;
/// About how many bytes relaxation removes from a call.
const TYPICAL_SHRINKAGE: u64 = 5;
/// A round tries to join the best sixth of the pairs. Joining only the single best would take a round for each
/// function.
const PAIRS_PER_JOIN: usize = 6;

/// A function, by its position in the run, and an offset in it.
type Place = (usize, u64);

struct Chains {
    members: Vec<Vec<usize>>,
    lengths: Vec<u64>,
    /// Each function's chain and its offset in that.
    places: Vec<Place>,
}

/// Reorders a run of functions. Returns an estimate of the bytes that this saves.
pub(super) fn order(program: &Program, contents: &Contents, run: &mut [SectionId]) -> u64 {
    let positions: HashMap<SectionId, usize> = run.iter().copied().zip(0..).collect();
    let (mut calls, mut sizes) = (Vec::new(), Vec::new());
    for (position, &id) in run.iter().enumerate() {
        let (body, flags) = (&contents.bodies[id], program.object_of(id).flags);
        let mut removed = 0;
        for call in contents.references_of(id).iter().filter(|own| program.arch.usage_of(own.kind) == Usage::Call) {
            let target =
                call.target.section().and_then(|target| positions.get(&target)).filter(|&&target| target != position);
            if let Some(&target) = target
                .filter(|_| program.arch.has_compressed_form(call.kind, &body.bytes[call.offset as usize..], flags))
            {
                let inside = call.target.value.min(contents.bodies[run[target]].size.into());
                calls.push([(position, u64::from(call.offset).saturating_sub(removed)), (target, inside)]);
            }
            removed += TYPICAL_SHRINKAGE;
        }
        sizes.push(u64::from(body.size).saturating_sub(removed));
    }
    let in_reach = |order: &[usize]| {
        let mut starts = vec![0; order.len()];
        order.iter().fold(0, |end, &function| {
            starts[function] = end;
            end + sizes[function]
        });
        calls.iter().filter(|[from, to]| (starts[from.0] + from.1).abs_diff(starts[to.0] + to.1) < REACH).count() as u64
    };
    let old: Vec<_> = (0..run.len()).collect();
    let mut chains = Chains {
        members: old.iter().map(|&function| vec![function]).collect(),
        lengths: sizes.clone(),
        places: old.iter().map(|&function| (function, 0)).collect(),
    };
    let mut pending = calls.clone();
    while chains.join_best(&mut pending) {}
    let new = chains.members.concat();
    let gained = in_reach(&new).saturating_sub(in_reach(&old));
    if gained != 0 {
        let sections: Vec<_> = new.iter().map(|&function| run[function]).collect();
        run.copy_from_slice(&sections);
    }
    gained * GAIN
}

impl Chains {
    /// Runs one round, and drops the calls that no later join can bring into range. Returns whether any calls are left.
    fn join_best(&mut self, calls: &mut Vec<[Place; 2]>) -> bool {
        let mut gains: HashMap<(usize, usize), u64> = HashMap::default();
        calls.retain(|ends| {
            let [one, other] =
                ends.map(|(function, offset)| (self.places[function].0, self.places[function].1 + offset));
            let mut can_be_helped = false;
            for (first, second) in [(one, other), (other, one)] {
                if first.0 != second.0 && self.lengths[first.0].saturating_sub(first.1) + second.1 < REACH {
                    *gains.entry((first.0, second.0)).or_default() += 1;
                    can_be_helped = true;
                }
            }
            can_be_helped
        });
        let room = |chain: usize| self.lengths[chain].clamp(2, REACH);
        let score = |((first, second), gain): ((usize, usize), u64)| {
            (std::cmp::Reverse((gain << 20) / (room(first) + room(second))), first, second)
        };
        let mut pairs: Vec<_> = gains.into_iter().map(score).collect();
        let count = pairs.len().div_ceil(PAIRS_PER_JOIN);
        if count < pairs.len() {
            pairs.select_nth_unstable(count);
        }
        pairs[..count].sort_unstable();
        let mut is_joined = vec![false; self.members.len()];
        for &(_, first, second) in &pairs[..count] {
            if is_joined[first] || is_joined[second] {
                continue;
            }
            (is_joined[first], is_joined[second]) = (true, true);
            for function in std::mem::take(&mut self.members[second]) {
                self.places[function] = (first, self.lengths[first] + self.places[function].1);
                self.members[first].push(function);
            }
            self.lengths[first] += self.lengths[second];
        }
        count != 0
    }
}
