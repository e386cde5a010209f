//! Gives each member of a zone its address.
//!
//! A size can depend on addresses, through relaxation and veneers. So a first trial puts everything where it was,
//! whatever overlaps, and shows what has really grown. Later trials only ever raise a size or a start, so they end.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::costs::{self, Cost};
use super::jumps::{self, Jumps};
use super::pairing::Pairs;
use super::ranges::Holes;
use super::room::{Jump, Member, Room};
use super::spare::Spare;
use super::zones::Zone;
use crate::ids::{RuleId, SectionId};
use crate::layout::Layout;
use crate::place::{Outline, Pins};

/// The cost of moving what is meant to stay beside its neighbour.
const PROHIBITIVE: u64 = 1 << 40;
/// The room left before a spare section's members, for the initial values to grow into.
const SLACK: u64 = 256;
/// An output section that is further from its earlier address has been moved on purpose.
const MOST_DRIFT: u64 = 4096;

/// Where each member and jump lies.
pub(super) struct Allocation(Vec<Room>);

impl Allocation {
    /// The functions that have a jump.
    pub(super) fn jumps(&self) -> BTreeSet<SectionId> {
        let members = self.0.iter().flat_map(|room| &room.placed).map(|placed| placed.1);
        members.filter(|member| member.is_jump).map(|member| member.section).collect()
    }
}

struct Group {
    zone: Zone,
    start: u64,
    /// In the script's order.
    members: Vec<Member>,
    /// The members without a size, which lie at the start.
    empty: Vec<SectionId>,
}

pub(super) struct Allocator {
    groups: Vec<Group>,
    /// Each with its start.
    spares: Vec<(Spare, u64)>,
}

impl Allocator {
    pub(super) fn new(layout: &Layout, pairs: &Pairs, jumps: &Jumps, zones: Vec<Zone>) -> Self {
        let (sections, costs) = (&layout.program.sections, costs::estimate(layout, pairs, jumps));
        let is_bare_code = |id: SectionId| sections[id].shape.is_executable() && pairs.function_name(id).is_none();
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
                    let Cost { calls, rest } = costs[section];
                    let jump = Jump { earlier: pairs.jump(section), size: jumps::SIZE, saving: calls };
                    let cost = match jump.earlier {
                        _ if leads || continues => PROHIBITIVE,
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
                        leads,
                        continues,
                    });
                }
            }
            group
        };
        Self { groups: zones.into_iter().map(group).collect(), spares: Vec::new() }
    }

    pub(super) fn add_spares(&mut self, spares: impl Iterator<Item = Spare>) {
        self.spares.extend(spares.map(|spare| (spare, 0)));
    }

    /// Puts each member where it was, or else behind the one before it.
    pub(super) fn probe(&self) -> Allocation {
        let mut rooms = self.rooms();
        for (index, group) in self.groups.iter().enumerate() {
            let mut end = group.zone.output_address;
            for member in &group.members {
                let address = member.earlier.unwrap_or(end).next_multiple_of(member.align);
                rooms[self.room_at(index, address)].placed.push((address, *member));
                end = address + member.size;
                if let Some(jump) = member.earlier_jump() {
                    rooms[self.room_at(index, jump.0)].placed.push(jump);
                }
            }
        }
        Allocation(rooms)
    }

    /// Takes in a trial's sizes and starts. Returns whether the allocation did not allow for them.
    pub(super) fn learn(&mut self, layout: &Layout, jumps: &Jumps, is_probe: bool) -> bool {
        let mut has_grown = is_probe;
        let mut raise = |known: &mut u64, found: u64| {
            has_grown |= found > *known;
            *known = if is_probe { found } else { found.max(*known) };
        };
        for Group { zone, start, members, .. } in &mut self.groups {
            raise(start, layout.addresses.rule_starts[zone.rules[0]]);
            for member in members.iter_mut() {
                raise(&mut member.size, layout.size_with_veneers(member.section));
                if let Some((jump, section)) = member.jump.as_mut().zip(jumps.section(member.section)) {
                    raise(&mut jump.size, layout.size_with_veneers(section));
                }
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

    /// Gives every member bytes of its own.
    pub(super) fn allocate(&self) -> Allocation {
        let mut rooms = self.rooms();
        let mut claims = vec![Vec::new(); rooms.len()];
        for (index, group) in self.groups.iter().enumerate() {
            for member in &group.members {
                let wanted =
                    if member.leads { Some(group.start.next_multiple_of(member.align)) } else { member.earlier };
                let own = wanted.and_then(|address| match address.is_multiple_of(member.align) {
                    true => Some((address, *member)),
                    false => member.new_jump().and_then(|jump| member.jump_at(jump, address)),
                });
                for claim in own.into_iter().chain(member.earlier_jump()) {
                    claims[self.room_at(index, claim.0)].push(claim);
                }
            }
        }
        // Each placed member's room and end.
        let mut ends: HashMap<SectionId, (usize, u64)> = HashMap::default();
        for (index, (room, claims)) in rooms.iter_mut().zip(claims).enumerate() {
            room.grant(claims, self.groups.get(index).is_none_or(|group| group.zone.spare.is_none()));
            let sections = room.placed.iter().filter(|(_, member)| !member.is_jump);
            ends.extend(sections.map(|(address, member)| (member.section, (index, address + member.size))));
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
        let holes = rooms.iter().enumerate().map(|(index, room)| {
            let floor = room.start + if index < self.groups.len() { 0 } else { SLACK };
            Holes::new(&room.taken, room.start..room.limit, floor)
        });
        let mut holes: Vec<_> = holes.collect();
        for (index, member) in homeless {
            let last_resort = self.spare_room(index).unwrap_or(index);
            let hole = |room: usize| Some((room, holes[room].find(member.size, member.align)?));
            let end = rooms[last_resort].taken.end().max(holes[last_resort].floor);
            let (room, address) =
                hole(index).or(hole(last_resort)).unwrap_or((last_resort, end.next_multiple_of(member.align)));
            rooms[room].put(address, member);
            holes[room].fill(address, member.size);
        }
        Allocation(rooms)
    }

    /// Makes the rooms' members those of their rules, in the order of their addresses.
    pub(super) fn pin(&self, Allocation(mut rooms): Allocation, jumps: &Jumps, outline: &mut Outline) {
        for (_, member) in rooms.iter_mut().flat_map(|room| &mut room.placed).filter(|placed| placed.1.is_jump) {
            member.section = jumps.section(member.section).expect("the allocation's jumps are installed");
        }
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
