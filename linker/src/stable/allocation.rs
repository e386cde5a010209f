//! Gives each member of a zone its address.
//!
//! A size can depend on addresses, through relaxation and veneers. So a first trial puts everything where it was,
//! whatever overlaps, and shows what has really grown. Later trials only ever raise a size or a start, so they end.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::pairing::Pairs;
use super::ranges::Taken;
use super::spare::Spare;
use super::zones::Zone;
use crate::ids::{IndexVec, RuleId, SectionId, index_vec};
use crate::layout::Layout;
use crate::place::{Outline, Pins, Presence};

/// The page by which costs are estimated.
const PAGE: u64 = 2048;
/// The cost of moving what is meant to stay beside its neighbour.
const PROHIBITIVE: u64 = 1 << 40;
/// The room left before a spare section's members, for the initial values to grow into.
const SLACK: u64 = 256;
/// A smaller hole is not worth another page's erasure.
const SMALLEST_HOLE: u64 = 32;
/// An output section that is further from its earlier address has been moved on purpose.
const MOST_DRIFT: u64 = 4096;

#[derive(Clone, Copy)]
struct Member {
    section: SectionId,
    rule: RuleId,
    earlier: Option<u64>,
    /// With its veneers.
    size: u64,
    align: u64,
    /// Roughly the bytes of flash that its moving rewrites.
    cost: u64,
    /// Whether it must stay first in its zone, as start-up code may have to.
    leads: bool,
    /// Whether the member before it may run on into it.
    continues: bool,
}

struct Group {
    zone: Zone,
    start: u64,
    /// In the script's order.
    members: Vec<Member>,
    /// The members without a size, which lie at the start.
    empty: Vec<SectionId>,
}

/// A zone or a spare section, while it is filled.
#[derive(Default)]
struct Room {
    start: u64,
    limit: u64,
    taken: Taken,
    placed: Vec<(u64, Member)>,
}

pub(super) struct Allocator {
    groups: Vec<Group>,
    /// Each with its start.
    spares: Vec<(Spare, u64)>,
}

impl Allocator {
    pub(super) fn new(layout: &Layout, pairs: &Pairs, zones: Vec<Zone>) -> Self {
        let (sections, costs) = (&layout.program.sections, costs(layout, pairs));
        let is_bare_code = |id: SectionId| sections[id].shape.is_executable() && !pairs.is_function(id);
        let group = |zone: Zone| {
            let mut group = Group { start: 0, members: Vec::new(), empty: Vec::new(), zone };
            for &rule in &group.zone.rules {
                for &section in &layout.outline.members[rule] {
                    let (size, own) = (layout.extents[section].size.into(), &sections[section]);
                    if size == 0 {
                        group.empty.push(section);
                        continue;
                    }
                    let address = layout.addresses.sections[section];
                    let is_special = is_bare_code(section)
                        || layout.contents.bodies[section].is_root
                        || layout.addresses.regions.iter().any(|region| region.origin == address);
                    let leads = group.members.is_empty()
                        && is_special
                        && layout.is_allocated(section)
                        && !own.shape.is_writable();
                    let before = group.members.last_mut().filter(|last| {
                        is_bare_code(last.section)
                            && is_bare_code(section)
                            && sections[last.section].object == own.object
                    });
                    let continues = before.map(|last| last.cost = PROHIBITIVE).is_some();
                    let cost = if leads || continues { PROHIBITIVE } else { costs[section] };
                    let (earlier, align) = (pairs.address(section), own.align());
                    group.members.push(Member { section, rule, earlier, size, align, cost, leads, continues });
                }
            }
            group
        };
        Self { groups: zones.into_iter().map(group).collect(), spares: Vec::new() }
    }

    pub(super) fn add_spares(&mut self, spares: impl Iterator<Item = Spare>) {
        self.spares.extend(spares.map(|spare| (spare, 0)));
    }

    /// Pins each member where it was, or else behind the one before it.
    pub(super) fn probe(&self, outline: &mut Outline) {
        let mut rooms = self.rooms();
        for (index, group) in self.groups.iter().enumerate() {
            let mut end = group.zone.output_address;
            for member in &group.members {
                let address = member.earlier.unwrap_or(end).next_multiple_of(member.align);
                rooms[self.room_at(index, address)].placed.push((address, *member));
                end = address + member.size;
            }
        }
        self.pin(rooms, outline);
    }

    /// Takes in a trial's sizes and starts. Returns whether the allocation did not allow for them.
    pub(super) fn learn(&mut self, layout: &Layout, is_probe: bool) -> bool {
        let mut has_grown = is_probe;
        let mut raise = |known: &mut u64, found: u64| {
            has_grown |= found > *known;
            *known = if is_probe { found } else { found.max(*known) };
        };
        for Group { zone, start, members, .. } in &mut self.groups {
            raise(start, layout.addresses.rule_starts[zone.rules[0]]);
            for member in members.iter_mut() {
                let (extent, address) = (layout.extents[member.section], layout.addresses.sections[member.section]);
                let with_veneers =
                    layout.trailer_address(member.section).wrapping_sub(address) + u64::from(extent.trailer);
                raise(&mut member.size, if extent.trailer == 0 { extent.size.into() } else { with_veneers });
            }
            if is_probe && layout.addresses.outputs[zone.output].address.abs_diff(zone.output_address) > MOST_DRIFT {
                (zone.limit, zone.spare) = (0, None);
                members.iter_mut().for_each(|member| member.earlier = None);
            }
        }
        for (spare, start) in &mut self.spares {
            raise(start, layout.spare_address(spare.region));
        }
        has_grown
    }

    /// The zones' rooms, and then the spare sections'.
    fn rooms(&self) -> Vec<Room> {
        let zones = self.groups.iter().map(|group| (group.start, group.zone.limit));
        let spares = self.spares.iter().map(|(spare, start)| (*start, spare.earlier.end));
        zones.chain(spares).map(|(start, limit)| Room { start, limit: limit.max(start), ..Room::default() }).collect()
    }

    fn spare_room(&self, group: usize) -> Option<usize> {
        self.groups[group].zone.spare.map(|spare| self.groups.len() + spare)
    }

    /// The room in which a group's member would keep this earlier address.
    fn room_at(&self, group: usize, address: u64) -> usize {
        let holds = |&room: &usize| self.spares[room - self.groups.len()].0.earlier.contains(&address);
        self.spare_room(group).filter(holds).unwrap_or(group)
    }

    /// Pins every member to bytes of its own.
    pub(super) fn allocate(&self, outline: &mut Outline) {
        let mut rooms = self.rooms();
        let mut claims = vec![Vec::new(); rooms.len()];
        for (index, group) in self.groups.iter().enumerate() {
            for member in &group.members {
                let wanted =
                    if member.leads { Some(group.start.next_multiple_of(member.align)) } else { member.earlier };
                if let Some(address) = wanted.filter(|address| address.is_multiple_of(member.align)) {
                    claims[self.room_at(index, address)].push((address, *member));
                }
            }
        }
        // Each placed member's room and end.
        let mut ends: HashMap<SectionId, (usize, u64)> = HashMap::default();
        for (index, (room, claims)) in rooms.iter_mut().zip(claims).enumerate() {
            room.grant(claims, self.groups.get(index).is_none_or(|group| group.zone.spare.is_none()));
            ends.extend(room.placed.iter().map(|(address, member)| (member.section, (index, address + member.size))));
        }
        // What changed beyond recognition most likely lay behind the same neighbour, and its users still point there.
        let mut homeless = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            let mut before = Some((index, group.start));
            for member in &group.members {
                let behind = || {
                    let (room, address) = before.map(|(room, end)| (room, end.next_multiple_of(member.align)))?;
                    let fits =
                        address + member.size <= rooms[room].limit && rooms[room].taken.is_free(address, member.size);
                    fits.then(|| (room, rooms[room].put(address, member)))
                };
                before = ends.get(&member.section).copied().or_else(behind);
                homeless.extend(before.is_none().then_some((index, member)));
            }
        }
        for (index, member) in homeless {
            let last_resort = self.spare_room(index).unwrap_or(index);
            let floor = |room: usize| rooms[room].start + if room < self.groups.len() { 0 } else { SLACK };
            let hole =
                [index, last_resort].into_iter().find_map(|room| Some((room, rooms[room].hole(floor(room), member)?)));
            let end = rooms[last_resort].taken.end().max(floor(last_resort));
            let (room, address) = hole.unwrap_or((last_resort, end.next_multiple_of(member.align)));
            rooms[room].put(address, member);
        }
        self.pin(rooms, outline);
    }

    /// Makes the rooms' members those of their rules, in the order of their addresses.
    fn pin(&self, mut rooms: Vec<Room>, outline: &mut Outline) {
        rooms.iter_mut().for_each(|room| room.placed.sort_by_key(|&(address, member)| (address, member.section)));
        let mut fill = |rule: RuleId, members: Vec<(u64, SectionId)>, end: u64| {
            let (addresses, members) = members.into_iter().unzip();
            outline.members[rule] = members;
            outline.pins.insert(rule, Pins { addresses, end });
        };
        for (group, room) in self.groups.iter().zip(&rooms) {
            let (rules, mut rest) = (&group.zone.rules, &room.placed[..]);
            for (index, &rule) in rules.iter().enumerate() {
                // One that has filled a hole among another rule's members counts as one of those.
                let is_later = |(address, member): &(u64, Member)| {
                    member.earlier == Some(*address) && rules[index + 1..].contains(&member.rule)
                };
                let own;
                (own, rest) = rest.split_at(rest.iter().position(is_later).unwrap_or(rest.len()));
                let empty = group.empty.iter().filter(|_| index == 0).map(|&section| (room.start, section));
                let members = empty.chain(own.iter().map(|(address, member)| (*address, member.section)));
                let end = match index + 1 == rules.len() {
                    true => room.limit.max(room.taken.end()),
                    false => own.last().map_or(0, |(address, member)| address + member.size),
                };
                fill(rule, members.collect(), end);
            }
        }
        for ((spare, _), room) in self.spares.iter().zip(&rooms[self.groups.len()..]) {
            let members = room.placed.iter().map(|(address, member)| (*address, member.section));
            fill(spare.rule, members.collect(), room.taken.end());
            outline.outputs[spare.output].presence =
                if room.placed.is_empty() { Presence::Absent } else { Presence::Present };
        }
    }

    /// Fails if code that may depend on its neighbour has lost it.
    pub(super) fn check_neighbours(&self, layout: &Layout) -> Result<(), String> {
        for group in &self.groups {
            let mut end = layout.addresses.rule_starts[group.zone.rules[0]];
            for member in &group.members {
                let address = layout.addresses.sections[member.section];
                if (member.leads || member.continues) && address != end.next_multiple_of(member.align) {
                    return Err(format!("{} must follow what precedes it", layout.program.describe(member.section)));
                }
                end = address + u64::from(layout.extents[member.section].size);
            }
        }
        Ok(())
    }
}

impl Room {
    /// Returns the member's end.
    fn put(&mut self, address: u64, member: &Member) -> u64 {
        self.taken.take(address, member.size);
        self.placed.push((address, *member));
        address + member.size
    }

    /// Grants the claims that fit. One that has grown over others either moves or moves them, whichever costs less.
    fn grant(&mut self, mut claims: Vec<(u64, Member)>, may_grow: bool) {
        claims.sort_by_key(|&(address, member)| (address, Reverse(member.cost)));
        let mut cursor = self.start;
        for (index, (address, member)) in claims.iter().enumerate() {
            let end = address + member.size;
            let covered = || claims[index + 1..].iter().take_while(|other| other.0 < end).map(|other| other.1.cost);
            let fits = end <= self.limit || (may_grow && *address < self.limit);
            if *address >= cursor && (member.leads || (fits && member.cost >= covered().fold(0, u64::saturating_add))) {
                cursor = self.put(*address, member);
            }
        }
    }

    /// The member's address in the smallest hole from `floor` on that holds it.
    fn hole(&self, floor: u64, member: &Member) -> Option<u64> {
        let holes = self.taken.gaps(self.start..self.limit).filter(|gap| gap.end - gap.start >= SMALLEST_HOLE);
        let places = holes.map(|gap| (gap.start.max(floor).next_multiple_of(member.align), gap.end));
        let fitting = places.filter(|&(address, end)| address + member.size <= end);
        fitting.min_by_key(|&(address, end)| end - address).map(|place| place.0)
    }
}

/// A section's move rewrites its own bytes, and each page that refers to it.
fn costs(layout: &Layout, pairs: &Pairs) -> IndexVec<SectionId, u64> {
    let mut costs = index_vec![0; layout.extents.len()];
    let (mut pages, mut callers) = (HashSet::default(), HashSet::default());
    for from in layout.contents.live().filter(|&id| layout.is_allocated(id)) {
        costs[from] += u64::from(layout.extents[from].size);
        let Some(base) = pairs.address(from) else { continue };
        for reference in layout.contents.references_of(from) {
            let Some(to) = reference.spot.section().filter(|&to| to != from) else { continue };
            let site = base.wrapping_add(layout.shrinkage.translate(from, reference.offset.into()));
            costs[to] += if pages.insert((to, site / PAGE)) { PAGE } else { 0 };
            // A compressed call reaches this far. Its section grows if the target leaves, and displaces another.
            let is_compressed = reference.is_relaxable && pairs.address(to).is_some_and(|to| to.abs_diff(site) <= 2048);
            costs[to] += if is_compressed && callers.insert((to, from)) { 3 * PAGE } else { 0 };
        }
    }
    costs
}
