//! Finds where each input section lay in the earlier image.
//!
//! An ELF executable does not record its input sections, so they are recognised by what remains of them. The evidence
//! is used from the strongest to the weakest:
//!
//! 1. **Names.** A symbol of the section is looked up in the earlier symbol table. Rust's hashes and a compiler's
//!    numbering change between builds, so if the whole name is not there, its *stem* is used: the demangled name
//!    without those. Earlier symbols with the same name or stem are *namesakes*, and are told apart by size and
//!    contents.
//! 2. **Common names.** Comparing thousands of namesakes with one another would take quadratic time. Such a section is
//!    compared only with the few that follow its neighbour, and with those that an index of contents suggests.
//! 3. **Contents.** A section without a useful symbol, such as a merged string, is looked for right behind its
//!    neighbour, and then anywhere in the bytes that are still unpaired. Relocated words may differ.
//!
//! A section is paired at most once, and only within the earlier output sections that could have held it. Pairs may
//! still overlap or be wrong. That is harmless, since `allocation` treats them only as wishes.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use object::elf::{self, SymbolType};

use super::alternatives::Alternatives;
use super::earlier::{Earlier, EarlierSection};
use super::pattern::{Index, Pattern};
use super::ranges::Taken;
use super::{LOG_STRINGS, jumps, spare_section};
use crate::base::ids::{IndexVec, OutputId, SectionId, index_vec};
use crate::base::names::{demangle, text, unnumbered};
use crate::layout::Layout;

/// The prefixes of names that say nothing about what they label: mapping symbols and numbered labels.
const MEANINGLESS: [&[u8]; 3] = [b"$", b".L", b"anon."];
/// How many bytes are compared to choose among namesakes.
const SAMPLE: usize = 128;
/// The most namesakes that a section is compared with at a time. There may be thousands, as of gcc's `__func__.N`.
const MOST_NAMESAKES: usize = 32;

/// Where each section lay in the earlier image.
pub(super) struct Pairs {
    /// Its earlier address, and roughly its earlier size.
    places: IndexVec<SectionId, Option<(u64, u64)>>,
    /// The name of the function at the start of each section that has one.
    functions: HashMap<SectionId, String>,
    /// The address of each jump in the earlier image, by the address that it led to.
    jumps: HashMap<u64, u64>,
}

/// A symbol of an input section, with its offset and size after relaxation.
#[derive(Clone, Copy)]
struct Label<'a> {
    name: &'a [u8],
    offset: u64,
    size: u64,
}

struct Finder<'f> {
    earlier: &'f Earlier<'f>,
    layout: &'f Layout<'f>,
    pairs: Pairs,
    taken: Taken,
    /// The earlier addresses and sizes of the symbols with each stem, in the order of their addresses.
    by_stem: &'f OnceCell<HashMap<String, Vec<(u64, u64)>>>,
}

/// The sections that have more than `MOST_NAMESAKES` namesakes.
#[derive(Default)]
struct CommonNames<'f> {
    /// Each section's label, and the index of its stem in `namesakes`.
    members: HashMap<SectionId, (Label<'f>, usize)>,
    /// For each stem, the earlier addresses and sizes of the symbols that are still unpaired.
    namesakes: Vec<BTreeMap<u64, u64>>,
}

/// An output section's members that have a size, and the earlier sections that may have held them.
struct Search<'f> {
    members: Vec<SectionId>,
    sections: Vec<&'f EarlierSection<'f>>,
}

impl Search<'_> {
    /// How well the earlier bytes at an address match a pattern, as `Pattern::rate` counts it.
    fn rate(&self, pattern: &Pattern, address: u64) -> Option<usize> {
        self.sections.iter().filter_map(|section| pattern.rate(section.bytes_from(address))).max()
    }
}

impl Pairs {
    /// Pairs the sections of a plain layout.
    pub(super) fn find(earlier: &Earlier, layout: &Layout, alternatives: &Alternatives) -> Self {
        let count = layout.program.sections.len();
        let stored = earlier
            .sections
            .iter()
            .filter(|own| own.name != LOG_STRINGS && !own.bytes_from(own.range.start).is_empty());
        let by_address: BTreeMap<_, _> = stored.map(|section| (section.range.start, section)).collect();
        let jump = |&address: &u64| {
            let (_, section) = by_address.range(..=address).next_back()?;
            Some((jumps::destination(layout.program.arch, address, section.bytes_from(address))?, address))
        };
        let jumps = earlier.jumps.iter().filter_map(jump).collect();
        let pairs = Self { places: index_vec![None; count], functions: HashMap::default(), jumps };
        let by_stem = OnceCell::new();
        let mut finder = Finder { earlier, layout, pairs, taken: Taken::default(), by_stem: &by_stem };
        let spares: Vec<_> = earlier.sections.iter().filter(|section| spare_section::is_name(section.name)).collect();
        let labels = finder.labels();
        // Log strings are not allocated, and their addresses may equal real ones, so they are paired separately.
        for is_allocated in [true, false] {
            let outputs = layout.outputs().filter(|&id| layout.shape_of(id).is_allocated() == is_allocated);
            let searches: Vec<_> =
                outputs.filter_map(|output| finder.search_for(output, &spares, alternatives)).collect();
            let mut starts = Taken::default();
            let mut common = finder.pair_by_name(&searches, &labels, &mut starts);
            for must_be_same in [true, false] {
                searches
                    .iter()
                    .for_each(|search| finder.pair_common_names(search, &mut common, &mut starts, must_be_same));
            }
            if is_allocated {
                searches.iter().for_each(|search| finder.pair_by_contents(search));
            }
        }
        finder.pairs
    }

    pub(super) fn address(&self, section: SectionId) -> Option<u64> {
        self.places.get(section)?.map(|place| place.0)
    }

    pub(super) fn end(&self, section: SectionId) -> Option<u64> {
        self.places[section].map(|(address, size)| address + size)
    }

    /// The earlier address of the jump that led to the section.
    pub(super) fn jump(&self, section: SectionId) -> Option<u64> {
        self.jumps.get(&self.address(section)?).copied()
    }

    /// The name of the function that starts the section, if one does.
    pub(super) fn function_name(&self, section: SectionId) -> Option<&str> {
        self.functions.get(&section).map(String::as_str)
    }
}

/// A name without its hash and numbers. A suffix such as `.constprop` stays, to tell a clone from the original.
fn stem(name: &[u8]) -> String {
    demangle(unnumbered(name, &[]))
}

impl<'f> Finder<'f> {
    fn search_for(
        &self,
        output: OutputId,
        spares: &[&'f EarlierSection],
        alternatives: &Alternatives,
    ) -> Option<Search<'f>> {
        let (layout, plan) = (self.layout, self.layout.plan);
        let shape = layout.shape_of(output);
        let members = layout.inputs(output);
        let members: Vec<_> = members.filter(|&member| layout.extents[member].size != 0).collect();
        let rules = members.iter().flat_map(|&member| alternatives.of(member));
        let others: BTreeSet<_> = rules.map(|&rule| plan.rules[rule].output).filter(|&other| other != output).collect();
        let outputs = [output].into_iter().chain(others);
        let mut sections: Vec<_> = outputs.filter_map(|id| self.earlier.section(plan.outputs[id].name)).collect();
        if sections.is_empty() || shape.is_thread_zeros() {
            return None;
        }
        sections.extend(spares.iter().filter(|_| shape.is_allocated()));
        Some(Search { members, sections })
    }

    /// The meaningful symbols of each section, sorted by offset. Also records the function that starts each section.
    fn labels(&mut self) -> HashMap<SectionId, Vec<Label<'f>>> {
        let (layout, program) = (self.layout, self.layout.program);
        let mut labels: HashMap<SectionId, Vec<Label>> = HashMap::default();
        let mut add = |section: SectionId, name: &'f [u8], kind: SymbolType, value: u64, size: u64| {
            let value = if kind == elf::STT_FUNC { value & !1 } else { value };
            if kind == elf::STT_FUNC && value == 0 && layout.output_of[section].is_some() {
                self.pairs.functions.entry(section).or_insert_with(|| text(name).into_owned());
            }
            let is_meaningful = !name.is_empty() && !MEANINGLESS.iter().any(|start| name.starts_with(start));
            if is_meaningful && layout.output_of[section].is_some() && !layout.contents.was_moved(section) {
                let [offset, end] =
                    [value, value.saturating_add(size)].map(|at| layout.relaxations.translate(section, at));
                labels.entry(section).or_default().push(Label { name, offset, size: end - offset });
            }
        };
        for object in &program.objects {
            for symbol in object.locals().filter(|symbol| symbol.kind() != elf::STT_SECTION) {
                if let Some((section, name)) = object.section_of(&symbol).zip(object.symbol_name(&symbol)) {
                    add(section, name, symbol.kind(), symbol.value, symbol.size);
                }
            }
        }
        for (_, symbol) in program.symbols.iter() {
            if let Some(section) = symbol.section() {
                add(section, symbol.name, symbol.kind, symbol.value, symbol.size.into());
            }
        }
        labels.values_mut().for_each(|labels| labels.sort_by_key(|label| (label.offset, label.size == 0)));
        labels
    }

    fn namesakes(&self, stem: &str) -> Option<&'f Vec<(u64, u64)>> {
        let by_stem = self.by_stem.get_or_init(|| {
            let mut by_stem: HashMap<String, Vec<(u64, u64)>> = HashMap::default();
            for (name, places) in &self.earlier.symbols {
                by_stem.entry(self::stem(name)).or_default().extend(places);
            }
            by_stem.values_mut().for_each(|places| places.sort_unstable());
            by_stem
        });
        by_stem.get(stem)
    }

    /// Pairs sections by their symbols, the likeliest pairs first. Namesakes that nothing tells apart are paired in
    /// address order. `starts` records the addresses that have been paired. Returns the sections that have too many
    /// namesakes for this method.
    fn pair_by_name(
        &mut self,
        searches: &[Search],
        labels: &HashMap<SectionId, Vec<Label<'f>>>,
        starts: &mut Taken,
    ) -> CommonNames<'f> {
        let (layout, symbols) = (self.layout, &self.earlier.symbols);
        let (mut candidates, mut deferred) = (Vec::new(), Vec::new());
        for (search, &member) in searches.iter().flat_map(|search| search.members.iter().map(move |id| (search, id))) {
            let own = labels.get(&member).map_or(&[][..], Vec::as_slice);
            // The number in a name such as `count.3` shifts when another static is added, so it identifies nothing.
            let is_numbered = |name: &[u8]| name.contains(&b'.') && name.last().is_some_and(u8::is_ascii_digit);
            let find = |label: &Label<'f>| {
                let exact = symbols.get(label.name).filter(|_| !is_numbered(label.name));
                Some((*label, exact.or_else(|| self.namesakes(&stem(label.name)))?))
            };
            let Some((label, places)) = own.iter().find_map(find) else { continue };
            if places.len() > MOST_NAMESAKES {
                deferred.push((member, label));
                continue;
            }
            for &symbol in places {
                let Some((address, size, old)) = self.place_by(search, member, label, symbol) else { continue };
                let likeness = if places.len() > 1 { self.likeness(member, old).0 } else { 0 };
                let is_exact = symbols.get(label.name).is_some_and(|own| own.binary_search(&symbol).is_ok());
                let rank = (is_exact && !is_numbered(label.name), symbol.1 == label.size, likeness, is_exact);
                candidates.push((Reverse(rank), member, address, size));
            }
        }
        candidates
            .sort_unstable_by_key(|&(rank, member, address, _)| (rank, layout.addresses.sections[member], address));
        for (_, member, address, size) in candidates {
            if self.pairs.places[member].is_none() && starts.is_free(address, 1) {
                starts.take(address, 1);
                self.pair(member, address, size);
            }
        }
        let (mut common, mut indices) = (CommonNames::default(), HashMap::default());
        for (member, label) in deferred {
            let index = *indices.entry(stem(label.name)).or_insert_with_key(|stem| {
                let places = self.namesakes(stem).into_iter().flatten().copied();
                common.namesakes.push(places.filter(|place| starts.is_free(place.0, 1)).collect());
                common.namesakes.len() - 1
            });
            common.members.insert(member, (label, index));
        }
        common
    }

    /// A section's earlier address, rough size and bytes, if its label was this earlier symbol.
    fn place_by<'s>(
        &self,
        search: &Search<'s>,
        member: SectionId,
        label: Label,
        (symbol_address, symbol_size): (u64, u64),
    ) -> Option<(u64, u64, &'s [u8])> {
        let address = symbol_address.wrapping_sub(label.offset);
        let section = search.sections.iter().find(|section| section.range.contains(&address))?;
        let size = u64::from(self.layout.extents[member].size).saturating_add(symbol_size).saturating_sub(label.size);
        Some((address, size.clamp(1, section.range.end - address), section.bytes_from(address)))
    }

    /// Pairs sections with common names. Each is compared with only a few namesakes: those that follow its neighbour,
    /// and those that an index of the contents suggests. The first round, with `must_be_same`, pairs only unchanged
    /// sections, so that a new or changed one cannot take the place of one that comes later.
    fn pair_common_names(&mut self, search: &Search, common: &mut CommonNames, starts: &mut Taken, must_be_same: bool) {
        let (mut neighbour, mut left) = (search.sections[0].range.start, None);
        for &member in &search.members {
            if let Some(&(label, index)) = common.members.get(&member).filter(|_| self.pairs.places[member].is_none()) {
                let namesakes = &mut common.namesakes[index];
                let rate = |finder: &Self, (&at, &symbol_size): (&u64, &u64)| {
                    let (address, size, old) = finder.place_by(search, member, label, (at, symbol_size))?;
                    let (likeness, is_same) = finder.likeness(member, old);
                    let rank = (symbol_size == label.size, likeness);
                    let suits = starts.is_free(address, 1) && (!must_be_same || (rank.0 && is_same));
                    suits.then_some((Reverse(rank), at, address, size))
                };
                let next = namesakes.range(neighbour..).chain(namesakes.range(..neighbour)).take(MOST_NAMESAKES);
                // Where contents cannot tell namesakes apart, as with zeroed variables, the whole name is the best
                // evidence.
                let exact = self.earlier.symbols.get(label.name).filter(|own| own.len() == 1);
                let exact = exact.and_then(|own| namesakes.get_key_value(&own[0].0));
                let mut next = exact.into_iter().chain(next).filter_map(|symbol| rate(self, symbol));
                let best = if must_be_same { next.next() } else { next.min_by_key(|candidate| candidate.0) };
                let best = best.or_else(|| {
                    let pattern = self.pattern(member).filter(|_| must_be_same)?;
                    let places =
                        left.get_or_insert_with(|| self.index_unpaired(search)).candidates(&pattern, &self.taken);
                    let mut symbols = places.into_iter().filter_map(|at| namesakes.get_key_value(&(at + label.offset)));
                    symbols.find_map(|symbol| rate(self, symbol))
                });
                if let Some((_, symbol_address, address, size)) = best {
                    namesakes.remove(&symbol_address);
                    starts.take(address, 1);
                    self.pair(member, address, size);
                }
            }
            neighbour = self.pairs.address(member).unwrap_or(neighbour);
        }
    }

    /// How many of a section's first `SAMPLE` bytes equal those of `old`, and whether all do. Relocated fields are left
    /// out, since they change whenever their target moves.
    fn likeness(&self, section: SectionId, old: &[u8]) -> (usize, bool) {
        let mut is_fixed = [true; SAMPLE];
        for reference in self.layout.contents.references_of(section) {
            let width = if reference.is_relaxable { 8 } else { 4 };
            is_fixed.iter_mut().skip(reference.offset as usize).take(width).for_each(|is_fixed| *is_fixed = false);
        }
        let then = |offset: u64| old.get(self.layout.relaxations.translate(section, offset) as usize);
        let sample = self.layout.contents.bodies[section].bytes.iter().zip(is_fixed).zip(0..);
        let fixed = sample.filter(|&((_, is_fixed), _)| is_fixed);
        let count = fixed.clone().filter(|&((byte, _), offset)| then(offset) == Some(byte)).count();
        (count, count == fixed.count())
    }

    fn pair(&mut self, section: SectionId, address: u64, size: u64) {
        self.pairs.places[section] = Some((address, size));
        self.taken.take(address, size);
    }

    /// Pairs the remaining sections by their bytes. Most still follow their old neighbour. The rest are looked for in
    /// the unpaired bytes, large ones first, since a small one may well occur inside a large one.
    fn pair_by_contents(&mut self, search: &Search) {
        let members = &search.members;
        self.follow(search, 0, search.sections[0].range.start);
        for (index, &member) in members.iter().enumerate() {
            if let Some(end) = self.pairs.end(member) {
                self.follow(search, index + 1, end);
            }
        }
        let mut unpaired: Vec<_> =
            (0..members.len()).filter(|&index| self.pairs.places[members[index]].is_none()).collect();
        unpaired.sort_by_key(|&index| Reverse(self.layout.extents[members[index]].size));
        let mut left = None;
        for index in unpaired {
            let Some(pattern) = self.pattern(members[index]) else { continue };
            let size = pattern.bytes.len() as u64;
            let places = left.get_or_insert_with(|| self.index_unpaired(search)).candidates(&pattern, &self.taken);
            let free = places.into_iter().filter(|&at| self.taken.is_free(at, size));
            let rated = free.filter_map(|at| Some((search.rate(&pattern, at)?, Reverse(at))));
            if let Some((_, Reverse(address))) = rated.max() {
                self.pair(members[index], address, size);
                self.follow(search, index + 1, address + size);
            }
        }
    }

    fn index_unpaired(&self, search: &Search) -> Index {
        Index::of(search.sections.iter().flat_map(|section| {
            let stored =
                section.range.start..section.range.start + section.bytes_from(section.range.start).len() as u64;
            self.taken.gaps(stored).flatten().map(|address| (address, section.bytes_from(address)))
        }))
    }

    /// Pairs members from this index on, for as long as each is found right after the last.
    fn follow(&mut self, search: &Search, first: usize, mut end: u64) {
        for &member in &search.members[first..] {
            let Some(pattern) = self.pattern(member) else { return };
            let (address, size) = (end.next_multiple_of(pattern.align), pattern.bytes.len() as u64);
            if !self.taken.is_free(address, size) || search.rate(&pattern, address).is_none() {
                return;
            }
            self.pair(member, address, size);
            end = address + size;
        }
    }

    /// The pattern by which to look for a section. There is none if it is paired, or if its bytes are not all known.
    fn pattern(&self, section: SectionId) -> Option<Pattern<'f>> {
        let (layout, bytes) = (self.layout, self.layout.contents.bodies[section].bytes);
        if self.pairs.places[section].is_some() || bytes.len() != layout.extents[section].size as usize {
            return None;
        }
        let fields = layout.contents.references_of(section).iter().map(|reference| {
            let then = |target: SectionId| {
                let offset = layout.target_address(reference).wrapping_sub(layout.addresses.sections[target]);
                Some(self.pairs.address(target)?.wrapping_add(offset) as u32)
            };
            (reference.offset as usize, reference.target.section().and_then(then))
        });
        Some(Pattern { bytes, fields: fields.collect(), align: layout.program.sections[section].align() })
    }
}
