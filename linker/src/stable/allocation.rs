//! Gives each member of a zone an address, keeping as many earlier addresses as is worth while.
//!
//! An *arena* is the range of addresses of one zone or spare section. `Allocator::allocate` fills the arenas in three
//! steps. First each member claims its earlier address, and overlapping claims are settled by the cost of moving. Then
//! a member that has no address goes right behind its predecessor, if there is room. The rest go to the smallest hole
//! that fits, or else to the end of the spare section or of the zone. No two members ever overlap.
//!
//! Sizes depend on addresses, through relaxation and veneers, so each allocation is checked by a trial layout. The
//! first trial is a *probe*: it puts everything at its earlier address, overlaps and all, and so shows what has really
//! grown. Later trials may raise a size or a zone's start but never lower one, which is why they come to an end.
//!
//! Where sections may spill, a trial can also overfill a region. The region is then *closed*: its zones no longer grow,
//! what they cannot hold goes to zones in other regions, and the trials start again with a probe.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::alternatives::Alternatives;
use super::arena::{Arena, Jump, Member};
use super::costs::{self, Cost};
use super::jumps::{self, Jumps};
use super::pairing::Pairs;
use super::ranges::Holes;
use super::spare_section::Spare;
use super::zones::Zone;
use crate::base::ids::{OutputId, RegionId, RuleId, SectionId};
use crate::layout::Layout;
use crate::passes::place::{Pins, Presence, SectionMap};

/// The cost of moving what is meant to stay beside its neighbour.
const PROHIBITIVE: u64 = 1 << 40;
/// The room left before a spare section's members, for the initial values to grow into.
const SLACK: u64 = 256;
/// An output section that is further from its earlier address has been moved on purpose.
const MOST_DRIFT: u64 = 4096;
/// How often a region may overflow before it counts as too small.
const MOST_OVERFLOWS: usize = 4;

/// Where each member and jump lies.
pub(super) struct Allocation(Vec<Arena>);

impl Allocation {
    /// The functions that have a jump.
    pub(super) fn jumps(&self) -> BTreeSet<SectionId> {
        let members = self.0.iter().flat_map(|arena| &arena.placed).map(|placed| placed.1);
        members.filter(|member| member.is_jump).map(|member| member.section).collect()
    }
}

/// A zone with its members.
struct Group {
    zone: Zone,
    region: Option<RegionId>,
    /// Whether sections may spill into or out of it.
    is_shared: bool,
    start: u64,
    /// In the script's order.
    members: Vec<Member>,
    /// The members without a size, which lie at the start.
    empty: Vec<SectionId>,
}

pub(super) struct Allocator {
    groups: Vec<Group>,
    /// The spare sections, each with its start address.
    spares: Vec<(Spare, u64)>,
    /// The other groups into which a member may spill.
    others: HashMap<SectionId, Vec<usize>>,
    /// The closed regions, each with how often it has overflowed.
    closed: HashMap<RegionId, usize>,
}

impl Allocator {
    pub(super) fn new(
        layout: &Layout,
        (pairs, alternatives): (&Pairs, &Alternatives),
        jumps: &Jumps,
        zones: Vec<Zone>,
    ) -> Self {
        let (sections, costs) = (&layout.program.sections, costs::estimate(layout, pairs, jumps));
        // Code that starts with no function symbol is probably assembly, which may rely on what lies next to it.
        let is_bare_code = |id: SectionId| sections[id].shape.is_executable() && pairs.function_name(id).is_none();
        let group = |zone: Zone| {
            let mut group = Group {
                region: layout.section_map.outputs[zone.output].region,
                is_shared: zone.rules.iter().any(|&rule| alternatives.includes(rule)),
                start: start_of(layout, &zone),
                members: Vec::new(),
                empty: Vec::new(),
                zone,
            };
            for &rule in &group.zone.rules {
                for &section in &layout.section_map.inputs[rule] {
                    let (size, own) = (layout.extents[section].size.into(), &sections[section]);
                    if size == 0 {
                        group.empty.push(section);
                        continue;
                    }
                    let address = layout.addresses.sections[section];
                    let is_special = is_bare_code(section)
                        || layout.contents.bodies[section].is_root
                        || layout.addresses.regions.iter().any(|region| region.origin == address);
                    // What has spilled is first in its zone only by chance.
                    let has_spilled = alternatives.of(section).first().is_some_and(|&first| first != rule);
                    let must_be_first = group.members.is_empty()
                        && !has_spilled
                        && is_special
                        && layout.is_allocated(section)
                        && !own.shape.is_writable();
                    let before = group.members.last_mut().filter(|last| {
                        is_bare_code(last.section)
                            && is_bare_code(section)
                            && sections[last.section].object == own.object
                    });
                    let must_follow = before.is_some();
                    if let Some(before) = before {
                        before.cost = PROHIBITIVE;
                    }
                    let Cost { calls, rest } = costs[section];
                    let jump = Jump { earlier: pairs.jump(section), size: jumps::SIZE, saving: calls };
                    let cost = match jump.earlier {
                        _ if must_be_first || must_follow => PROHIBITIVE,
                        Some(_) => rest,
                        None => rest + calls,
                    };
                    let jump = (jumps.is_possible(section) && (calls != 0 || jump.earlier.is_some())).then_some(jump);
                    let (earlier, align) = (pairs.address(section), own.align());
                    group.members.push(Member {
                        section,
                        rule,
                        earlier,
                        size,
                        align,
                        cost,
                        jump,
                        is_jump: false,
                        must_be_first,
                        must_follow,
                    });
                }
            }
            group
        };
        let groups: Vec<_> = zones.into_iter().map(group).collect();
        let rules = groups
            .iter()
            .enumerate()
            .flat_map(|(index, group)| group.zone.rules.iter().map(move |&rule| (rule, index)));
        let group_of: HashMap<RuleId, usize> = rules.collect();
        let mut others = HashMap::default();
        for (index, group) in groups.iter().enumerate().filter(|(_, group)| group.is_shared) {
            for member in &group.members {
                let all = alternatives.of(member.section).iter().filter_map(|rule| group_of.get(rule).copied());
                others.insert(member.section, all.filter(|&other| other != index).collect());
            }
        }
        Self { groups, spares: Vec::new(), others, closed: HashMap::default() }
    }

    /// The output sections into or out of which sections may spill.
    pub(super) fn shared_outputs(&self) -> impl Iterator<Item = OutputId> {
        self.groups.iter().filter(|group| group.is_shared).map(|group| group.zone.output)
    }

    pub(super) fn add_spares(&mut self, spares: impl Iterator<Item = Spare>) {
        self.spares.extend(spares.map(|spare| (spare, 0)));
    }

    /// Puts each member where it was, or else behind the one before it.
    pub(super) fn probe(&self) -> Allocation {
        let mut arenas = self.arenas();
        for (index, group) in self.groups.iter().enumerate() {
            let start = (index, group.zone.earlier.as_ref().map_or(group.start, |range| range.start));
            let mut before = start;
            for member in &group.members {
                let behind = if self.may_use(index, member, before.0) { before } else { start };
                let (arena, address) = member.earlier.map_or(behind, |at| (self.arena_at(index, member, at), at));
                let address = address.next_multiple_of(member.align);
                arenas[arena].placed.push((address, *member));
                before = (arena, address + member.size);
                if let Some(jump) = member.earlier_jump() {
                    arenas[self.arena_at(index, member, jump.0)].placed.push(jump);
                }
            }
        }
        Allocation(arenas)
    }

    /// Records the sizes and the starts of zones in a trial layout. Returns whether another trial is needed, because
    /// one is larger than the allocation assumed or because this was a probe.
    pub(super) fn learn(&mut self, layout: &Layout, jumps: &Jumps, is_probe: bool) -> bool {
        let mut has_grown = is_probe;
        let mut raise = |known: &mut u64, found: u64| {
            has_grown |= found > *known;
            *known = if is_probe { found } else { found.max(*known) };
        };
        for Group { zone, start, members, .. } in &mut self.groups {
            raise(start, start_of(layout, zone));
            for member in members.iter_mut() {
                raise(&mut member.size, layout.size_with_veneers(member.section));
                if let Some((jump, section)) = member.jump.as_mut().zip(jumps.section(member.section)) {
                    raise(&mut jump.size, layout.size_with_veneers(section));
                }
            }
            let is_present = layout.section_map.outputs[zone.output].presence == Presence::Present;
            let drift =
                zone.earlier.as_ref().map(|old| layout.addresses.outputs[zone.output].address.abs_diff(old.start));
            if is_probe && is_present && drift.is_some_and(|drift| drift > MOST_DRIFT) {
                (zone.limit, zone.spare) = (0, None);
                members.iter_mut().for_each(|member| member.earlier = None);
            }
        }
        for (spare, start) in &mut self.spares {
            raise(start, layout.spare_address(spare.region));
        }
        has_grown
    }

    /// Closes each region that a trial has overfilled, if anything in it can spill. If it was closed already, something
    /// that cannot spill has grown, so its last zone is shortened by the excess. Returns whether anything changed.
    pub(super) fn relieve_full_regions(&mut self, layout: &Layout) -> bool {
        let mut is_relieved = false;
        for (id, region) in layout.addresses.regions.iter_enumerated().filter(|(_, own)| own.used() > own.length) {
            let mut shared =
                self.groups.iter_mut().filter(|group| group.is_shared && group.region == Some(id)).peekable();
            if shared.peek().is_none() {
                continue;
            }
            let overflows = self.closed.entry(id).or_default();
            *overflows += 1;
            if *overflows == 1 {
                is_relieved = true;
            } else if let Some(last) =
                shared.rfind(|group| group.zone.limit > group.start).filter(|_| *overflows <= MOST_OVERFLOWS)
            {
                last.zone.limit = last.zone.limit.saturating_sub(region.used() - region.length);
                is_relieved = true;
            }
        }
        is_relieved
    }

    fn is_closed(&self, region: Option<RegionId>) -> bool {
        region.is_some_and(|region| self.closed.contains_key(&region))
    }

    /// An empty arena for each zone, followed by one for each spare section.
    fn arenas(&self) -> Vec<Arena> {
        let zones = self.groups.iter().map(|group| (group.start, group.zone.limit));
        let spares = self.spares.iter().map(|(spare, start)| (*start, spare.earlier.end));
        zones.chain(spares).map(|(start, limit)| Arena { start, limit: limit.max(start), ..Arena::default() }).collect()
    }

    fn spare_arena(&self, group: usize) -> Option<usize> {
        self.groups[group].zone.spare.map(|spare| self.groups.len() + spare)
    }

    /// The groups whose zones may hold a group's member, starting with that group.
    fn choices(&self, group: usize, member: &Member) -> impl Iterator<Item = usize> + Clone {
        [group].into_iter().chain(self.others.get(&member.section).into_iter().flatten().copied())
    }

    fn may_use(&self, group: usize, member: &Member, arena: usize) -> bool {
        self.choices(group, member).any(|choice| choice == arena || self.spare_arena(choice) == Some(arena))
    }

    /// The arena in which a group's member would keep this earlier address.
    fn arena_at(&self, group: usize, member: &Member, address: u64) -> usize {
        let holds = |arena: usize| match arena.checked_sub(self.groups.len()) {
            Some(spare) => self.spares[spare].0.earlier.contains(&address),
            None => self.groups[arena].zone.earlier.as_ref().is_some_and(|range| range.contains(&address)),
        };
        let mut arenas =
            self.choices(group, member).flat_map(|choice| self.spare_arena(choice).into_iter().chain([choice]));
        arenas.find(|&arena| holds(arena)).unwrap_or(group)
    }

    /// Whether a member may stay at its address though it now runs beyond the end of this arena.
    fn may_grow(&self, arena: usize) -> bool {
        match self.groups.get(arena) {
            Some(group) => group.zone.spare.is_none() && !self.is_closed(group.region),
            None => !self.is_closed(Some(self.spares[arena - self.groups.len()].0.region)),
        }
    }

    /// Gives every member bytes of its own.
    pub(super) fn allocate(&self) -> Allocation {
        let mut arenas = self.arenas();
        let mut claims = vec![Vec::new(); arenas.len()];
        for (index, group) in self.groups.iter().enumerate() {
            for member in &group.members {
                let wanted = if member.must_be_first {
                    Some(group.start.next_multiple_of(member.align))
                } else {
                    member.earlier
                };
                let own = wanted.and_then(|address| match address.is_multiple_of(member.align) {
                    true => Some((address, *member)),
                    false => member.new_jump().and_then(|jump| member.jump_at(jump, address)),
                });
                for claim in own.into_iter().chain(member.earlier_jump()) {
                    claims[self.arena_at(index, member, claim.0)].push(claim);
                }
            }
        }
        // The arena and the end address of each member that has been placed.
        let mut ends: HashMap<SectionId, (usize, u64)> = HashMap::default();
        for (index, (arena, claims)) in arenas.iter_mut().zip(claims).enumerate() {
            arena.grant(claims, self.may_grow(index));
            let sections = arena.placed.iter().filter(|(_, member)| !member.is_jump);
            ends.extend(sections.map(|(address, member)| (member.section, (index, address + member.size))));
        }
        // A section that changed too much to be paired most likely lay behind the same neighbour as now. Putting it
        // there again leaves the references to it unchanged.
        let mut unplaced = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            let mut before = Some((index, group.start));
            for member in &group.members {
                let behind = || {
                    let (arena, address) = before.map(|(arena, end)| (arena, end.next_multiple_of(member.align)))?;
                    let fits = self.may_use(index, member, arena)
                        && address + member.size <= arenas[arena].limit
                        && arenas[arena].taken.is_free(address, member.size);
                    fits.then(|| (arena, arenas[arena].put(address, member)))
                };
                before = ends.get(&member.section).copied().or_else(behind);
                if before.is_none() {
                    unplaced.push((index, member));
                }
            }
        }
        let holes = arenas.iter().enumerate().map(|(index, arena)| {
            let floor = arena.start + if index < self.groups.len() { 0 } else { SLACK };
            Holes::new(&arena.taken, arena.start..arena.limit, floor)
        });
        let mut holes: Vec<_> = holes.collect();
        for (index, member) in unplaced {
            // A member leaves the zone in which it lay only if that region is full.
            let former = member.earlier.map(|address| self.arena_at(index, member, address));
            let mut choices =
                former.filter(|&arena| arena < self.groups.len()).into_iter().chain(self.choices(index, member));
            let mut place = None;
            let open = choices.find(|&choice| {
                let hole = |arena: usize| Some((arena, holes[arena].find(member.size, member.align)?));
                place = hole(choice).or_else(|| hole(self.spare_arena(choice)?));
                place.is_some() || !self.is_closed(self.groups[choice].region)
            });
            let (arena, address) = place.unwrap_or_else(|| {
                let group = open.unwrap_or(index);
                let last_resort = self.spare_arena(group).unwrap_or(group);
                let end = arenas[last_resort].taken.end().max(holes[last_resort].floor);
                (last_resort, end.next_multiple_of(member.align))
            });
            arenas[arena].put(address, member);
            holes[arena].fill(address, member.size);
        }
        Allocation(arenas)
    }

    /// Writes an allocation into the section map: each rule gets its members in address order, and their addresses.
    pub(super) fn pin(&self, Allocation(mut arenas): Allocation, jumps: &Jumps, section_map: &mut SectionMap) {
        for (_, member) in arenas.iter_mut().flat_map(|arena| &mut arena.placed).filter(|placed| placed.1.is_jump) {
            member.section = jumps.section(member.section).expect("the allocation's jumps are installed");
        }
        arenas.iter_mut().for_each(|arena| arena.placed.sort_by_key(|&(address, member)| (address, member.section)));
        let mut fill = |rule: RuleId, members: Vec<(u64, SectionId)>, end: u64| {
            let (addresses, members) = members.into_iter().unzip();
            section_map.inputs[rule] = members;
            section_map.pins.insert(rule, Pins { addresses, end });
        };
        for (group, arena) in self.groups.iter().zip(&arenas) {
            let (rules, mut rest) = (&group.zone.rules, &arena.placed[..]);
            let positions: HashMap<RuleId, usize> = rules.iter().copied().zip(0..).collect();
            for (index, &rule) in rules.iter().enumerate() {
                // A zone's members are divided among its rules at the first one that has kept its address and belongs
                // to a later rule. So a section that has filled a hole joins the rule around that hole.
                let is_later = |(address, member): &(u64, Member)| {
                    member.earlier == Some(*address) && positions.get(&member.rule).is_some_and(|&own| own > index)
                };
                let own;
                (own, rest) = rest.split_at(rest.iter().position(is_later).unwrap_or(rest.len()));
                let empty = group.empty.iter().filter(|_| index == 0).map(|&section| (arena.start, section));
                let members = empty.chain(own.iter().map(|(address, member)| (*address, member.section)));
                let end = match index + 1 == rules.len() {
                    true => arena.limit.max(arena.taken.end()),
                    false => own.last().map_or(0, |(address, member)| address + member.size),
                };
                fill(rule, members.collect(), end);
            }
        }
        for ((spare, _), arena) in self.spares.iter().zip(&arenas[self.groups.len()..]) {
            let members = arena.placed.iter().map(|(address, member)| (*address, member.section));
            fill(spare.rule, members.collect(), arena.taken.end());
        }
    }

    /// Fails if a member that must be first in its zone, or must follow its predecessor, no longer does.
    pub(super) fn check_neighbours(&self, layout: &Layout) -> Result<(), String> {
        for group in &self.groups {
            let mut end = start_of(layout, &group.zone);
            for member in &group.members {
                let address = layout.addresses.sections[member.section];
                if (member.must_be_first || member.must_follow) && address != end.next_multiple_of(member.align) {
                    return Err(format!("{} must follow what precedes it", layout.program.describe(member.section)));
                }
                end = address + u64::from(layout.extents[member.section].size);
            }
        }
        Ok(())
    }
}

/// Where a zone starts. One that is not in the layout has no address, and starts no lower than its region.
fn start_of(layout: &Layout, zone: &Zone) -> u64 {
    let facts = &layout.section_map.outputs[zone.output];
    match facts.region.filter(|_| facts.presence == Presence::Absent) {
        Some(region) => layout.addresses.regions[region].origin,
        None => layout.addresses.rule_starts[zone.rules[0]],
    }
}
