//! Pools the literals of each rule group, for `--optimize-size`.
//!
//! This goes further than `merge.rs`. It also takes anonymous constants that lack `SHF_MERGE`, mixes alignments, and
//! lets a literal lie anywhere inside a longer one, not only at its end. Literals are taken from the longest to the
//! shortest, and each is searched for in those that were kept before it.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::Eligibility;
use super::global_pointer::{self, WINDOW};
use super::merge::{self, Entry, Input};
use super::packing::{length, pack};
use crate::base::ids::{RuleId, SectionId};
use crate::base::store::FileStore;
use crate::model::contents::Piece;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// How many earlier places with the same first bytes a search tries.
const MOST_TRIES: usize = 256;
/// A greater alignment suggests that hardware reads the data, and would waste room in a pool.
const MOST_ALIGNMENT: u64 = 8;

/// The literals that are kept, concatenated, with an index for finding a shorter literal inside them.
#[derive(Default)]
struct Hosts {
    bytes: Vec<u8>,
    /// Each literal's offset in `bytes`, and the index of its entry.
    starts: Vec<(usize, usize)>,
    /// The last offset at which each sequence of four bytes occurs.
    latest: HashMap<[u8; 4], u32>,
    /// For each offset, the previous one at which the same four bytes occur.
    earlier: Vec<Option<u32>>,
}

pub(super) fn pool_literals<'a>(
    Sections { program, matches, contents }: &mut Sections<'a>,
    rule_inputs: &RuleInputs,
    store: &'a FileStore,
    eligibility: &Eligibility,
    uses_gp: bool,
) {
    let is_literal = |id: SectionId| {
        let section = &program.sections[id];
        let is_data = section.name.starts_with(b".rodata") || section.name.starts_with(b".srodata");
        let is_plain =
            is_data && !section.shape.is_writable() && !section.shape.is_executable() && section.relocation_index == 0;
        let is_anonymous = is_plain && section.size != 0 && eligibility.is_anonymous(id);
        contents.is_live(id) && section.align() <= MOST_ALIGNMENT && (merge::can_merge(section) || is_anonymous)
    };
    let with_group = |&id: &SectionId| Some((eligibility.rule_group(id).filter(|_| is_literal(id))?, id));
    let mut literals: Vec<(RuleId, SectionId)> = rule_inputs.iter().flatten().filter_map(with_group).collect();
    literals.sort_by_key(|literal| literal.0);
    let (mut inputs, mut entries) = (Vec::new(), Vec::new());
    for group in literals.chunk_by(|a, b| a.0 == b.0) {
        let pool = inputs.len();
        group.iter().for_each(|&(_, id)| merge::add_input(program, contents, id, pool, &mut inputs, &mut entries));
    }
    merge::mark_used(&inputs, &mut entries, contents);
    let mut gp_uses = vec![0u64; entries.len()];
    if uses_gp {
        let by_section: HashMap<SectionId, &Input> = inputs.iter().map(|input| (input.section, input)).collect();
        for (section, offset) in global_pointer::uses(program, contents) {
            by_section.get(&section).into_iter().for_each(|input| gp_uses[input.entry_at(&entries, offset)] += 1);
        }
    }

    let mut saved = 0;
    for group in inputs.chunk_by(|a, b| a.pool == b.pool) {
        let range = group[0].entries.start..group[group.len() - 1].entries.end;
        let (entries, gp_uses) = (&mut entries[range.clone()], &mut gp_uses[range.clone()]);
        let mut seen = HashSet::default();
        let distinct = entries.iter().filter(|entry| entry.is_used && seen.insert(entry.bytes));
        let unpooled = length(distinct.map(|entry| (entry.bytes.len() as u64, entry.align.into())));
        let bytes = lay_out(entries, gp_uses);
        saved += unpooled.saturating_sub(bytes.len() as u64);
        // The pool joins the rule that most literals come from, so that it can be ordered among other data.
        let by_rule = group.chunk_by(|a, b| matches.sections[a.section].rule == matches.sections[b.section].rule);
        let holder =
            by_rule.max_by_key(|inputs| inputs.len()).and_then(<[_]>::last).expect("a group has inputs").section;
        let align_log = group.iter().map(|input| program.sections[input.section].align_log).fold(0, u8::max);
        program.sections[holder].align_log = align_log;
        for input in group {
            let own = &entries[input.entries.start - range.start..input.entries.end - range.start];
            let piece = |own: &Entry| Piece { from: own.offset, to: own.is_used.then_some((holder, own.placed_at)) };
            contents.record_move(input.section, own.iter().map(piece).collect());
            contents.rewrite(input.section, &[], []);
        }
        contents.rewrite(holder, store.keep(bytes), []);
    }
    contents.record_saving("pooled literals", saved);
}

/// Gives each used entry its offset, and returns the pool's bytes. The entries with the most `gp_uses` for their size
/// come first, so that RISC-V's `gp` can reach them.
fn lay_out(entries: &mut [Entry], gp_uses: &mut [u64]) -> Vec<u8> {
    let mut used: Vec<_> = (0..entries.len()).filter(|&index| entries[index].is_used).collect();
    used.sort_by_key(|&index| Reverse((entries[index].bytes.len(), entries[index].align)));
    let (mut hosts, mut equals) = (Hosts::default(), HashMap::default());
    for &index in &used {
        let Entry { bytes, align, .. } = entries[index];
        let (host, offset) = *equals
            .entry((bytes, align))
            .or_insert_with(|| hosts.find(entries, index).unwrap_or_else(|| hosts.add(bytes, index)));
        (entries[index].host, entries[index].placed_at) = (host, offset as u32);
        entries[host].align = entries[host].align.max(align);
        gp_uses[host] += std::mem::take(&mut gp_uses[index]);
    }

    let mut order: Vec<_> = hosts.starts.iter().map(|start| start.1).collect();
    let extent = |index: usize| (entries[index].bytes.len() as u64, u64::from(entries[index].align));
    order.sort_unstable_by_key(|&index| (Reverse((gp_uses[index] << 20) / extent(index).0), index));
    let (mut end, mut bytes, mut starts) = (0, Vec::new(), vec![0; entries.len()]);
    let mut parts = order.chunk_by(|&a, _| {
        // Packing reorders the entries, so it is applied to a quarter of `gp`'s range at a time. The most used entries
        // then stay in reach even if other data takes part of the range.
        let before = end / (WINDOW / 4);
        end += extent(a).0;
        gp_uses[a] == 0 || end > WINDOW || before == end / (WINDOW / 4)
    });
    for index in parts.by_ref().flat_map(|part| pack(part, extent)) {
        bytes.resize(bytes.len().next_multiple_of(entries[index].align as usize), 0);
        starts[index] = bytes.len() as u32;
        bytes.extend_from_slice(entries[index].bytes);
    }
    used.iter().for_each(|&index| entries[index].placed_at += starts[entries[index].host]);
    bytes
}

impl Hosts {
    fn add(&mut self, bytes: &[u8], entry: usize) -> (usize, usize) {
        let start = self.bytes.len();
        self.starts.push((start, entry));
        self.bytes.extend_from_slice(bytes);
        self.earlier.resize(self.bytes.len(), None);
        for (key, at) in bytes.windows(4).filter_map(|key| key.try_into().ok()).zip(start..) {
            self.earlier[at] = self.latest.insert(key, at as u32);
        }
        (entry, 0)
    }

    /// Finds a kept literal that contains an entry's bytes. Returns its index, and their offset in it.
    fn find(&self, entries: &[Entry], entry: usize) -> Option<(usize, usize)> {
        let (bytes, align) = (entries[entry].bytes, entries[entry].align as usize);
        let check = |at: usize| {
            self.bytes[at..].starts_with(bytes).then_some(())?;
            let (start, host) = self.starts[self.starts.partition_point(|own| own.0 <= at) - 1];
            let is_inside = at - start + bytes.len() <= entries[host].bytes.len();
            // Aligning the host may cost more than a short literal saves.
            let is_worth_it = entries[host].align as usize >= align || bytes.len() >= align;
            (is_inside && is_worth_it && (at - start).is_multiple_of(align)).then_some((host, at - start))
        };
        match bytes.first_chunk::<4>() {
            Some(key) => {
                let places = std::iter::successors(self.latest.get(key).copied(), |&at| self.earlier[at as usize]);
                places.take(MOST_TRIES).find_map(|at| check(at as usize))
            }
            None => memchr::memmem::find_iter(&self.bytes, bytes).take(MOST_TRIES).find_map(check),
        }
    }
}
