//! Gives each member of a zone its address.
//!
//! A size can depend on addresses, through relaxation and veneers. So a first trial puts everything where it was,
//! whatever overlaps, and shows what has really grown. Later trials only ever raise a size or a start, so they end.
//!
//! Where sections may spill, a trial can also find a region overfull. The region is then closed: its zones no longer
//! grow, what they cannot hold goes to the zones of other regions, and the trials start again.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::alternatives::Alternatives;
use super::costs::{self, Cost};
use super::jumps::{self, Jumps};
use super::pairing::Pairs;
use super::ranges::Holes;
use super::room::{Jump, Member, Room};
use super::spare::Spare;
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
    /// Each with its start.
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
        let is_bare_code = |id: SectionId| sections[id].shape.is_executable() && pairs.function_name(id).is_none();
        let group = |zone: Zone| {
            let mut group = Group {
                region: layout.section_map.outputs[zone.output].region,
                is_shared: zone.rules.iter().any(|&rule| alternatives.offers(rule)),
                start: start_of(layout, &zone),
                members: Vec::new(),
                empty: Vec::new(),
                zone,
            };
            for &rule in &group.zone.rules {
                for &section in &layout.section_map.members[rule] {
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
                    let leads = group.members.is_empty()
                        && !has_spilled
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
        let mut rooms = self.rooms();
        for (index, group) in self.groups.iter().enumerate() {
            let start = (index, group.zone.earlier.as_ref().map_or(group.start, |range| range.start));
            let mut before = start;
            for member in &group.members {
                let behind = if self.may_use(index, member, before.0) { before } else { start };
                let (room, address) = member.earlier.map_or(behind, |at| (self.room_at(index, member, at), at));
                let address = address.next_multiple_of(member.align);
                rooms[room].placed.push((address, *member));
                before = (room, address + member.size);
                if let Some(jump) = member.earlier_jump() {
                    rooms[self.room_at(index, member, jump.0)].placed.push(jump);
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

    /// Closes each region that a trial has overfilled, if anything in it can spill. If one is closed already, what
    /// cannot spill has grown, and so a zone is cut short. Returns whether any region was treated so.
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

    /// The zones' rooms, and then the spare sections'.
    fn rooms(&self) -> Vec<Room> {
        let zones = self.groups.iter().map(|group| (group.start, group.zone.limit));
        let spares = self.spares.iter().map(|(spare, start)| (*start, spare.earlier.end));
        zones.chain(spares).map(|(start, limit)| Room { start, limit: limit.max(start), ..Room::default() }).collect()
    }

    fn spare_room(&self, group: usize) -> Option<usize> {
        self.groups[group].zone.spare.map(|spare| self.groups.len() + spare)
    }

    /// The groups whose zones may hold a group's member, starting with that group.
    fn choices(&self, group: usize, member: &Member) -> impl Iterator<Item = usize> + Clone {
        [group].into_iter().chain(self.others.get(&member.section).into_iter().flatten().copied())
    }

    fn may_use(&self, group: usize, member: &Member, room: usize) -> bool {
        self.choices(group, member).any(|choice| choice == room || self.spare_room(choice) == Some(room))
    }

    /// The room in which a group's member would keep this earlier address.
    fn room_at(&self, group: usize, member: &Member, address: u64) -> usize {
        let holds = |room: usize| match room.checked_sub(self.groups.len()) {
            Some(spare) => self.spares[spare].0.earlier.contains(&address),
            None => self.groups[room].zone.earlier.as_ref().is_some_and(|range| range.contains(&address)),
        };
        let mut rooms =
            self.choices(group, member).flat_map(|choice| self.spare_room(choice).into_iter().chain([choice]));
        rooms.find(|&room| holds(room)).unwrap_or(group)
    }

    /// Whether a member may stay at its address though it now runs beyond the end of this room.
    fn may_grow(&self, room: usize) -> bool {
        match self.groups.get(room) {
            Some(group) => group.zone.spare.is_none() && !self.is_closed(group.region),
            None => !self.is_closed(Some(self.spares[room - self.groups.len()].0.region)),
        }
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
                    claims[self.room_at(index, member, claim.0)].push(claim);
                }
            }
        }
        // Each placed member's room and end.
        let mut ends: HashMap<SectionId, (usize, u64)> = HashMap::default();
        for (index, (room, claims)) in rooms.iter_mut().zip(claims).enumerate() {
            room.grant(claims, self.may_grow(index));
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
                    let fits = self.may_use(index, member, room)
                        && address + member.size <= rooms[room].limit
                        && rooms[room].taken.is_free(address, member.size);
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
            // A member leaves the zone in which it lay only if that region is full.
            let former = member.earlier.map(|address| self.room_at(index, member, address));
            let mut choices =
                former.filter(|&room| room < self.groups.len()).into_iter().chain(self.choices(index, member));
            let mut place = None;
            let open = choices.find(|&choice| {
                let hole = |room: usize| Some((room, holes[room].find(member.size, member.align)?));
                place = hole(choice).or_else(|| hole(self.spare_room(choice)?));
                place.is_some() || !self.is_closed(self.groups[choice].region)
            });
            let (room, address) = place.unwrap_or_else(|| {
                let group = open.unwrap_or(index);
                let last_resort = self.spare_room(group).unwrap_or(group);
                let end = rooms[last_resort].taken.end().max(holes[last_resort].floor);
                (last_resort, end.next_multiple_of(member.align))
            });
            rooms[room].put(address, member);
            holes[room].fill(address, member.size);
        }
        Allocation(rooms)
    }

    /// Makes the rooms' members those of their rules, in the order of their addresses.
    pub(super) fn pin(&self, Allocation(mut rooms): Allocation, jumps: &Jumps, section_map: &mut SectionMap) {
        for (_, member) in rooms.iter_mut().flat_map(|room| &mut room.placed).filter(|placed| placed.1.is_jump) {
            member.section = jumps.section(member.section).expect("the allocation's jumps are installed");
        }
        rooms.iter_mut().for_each(|room| room.placed.sort_by_key(|&(address, member)| (address, member.section)));
        let mut fill = |rule: RuleId, members: Vec<(u64, SectionId)>, end: u64| {
            let (addresses, members) = members.into_iter().unzip();
            section_map.members[rule] = members;
            section_map.pins.insert(rule, Pins { addresses, end });
        };
        for (group, room) in self.groups.iter().zip(&rooms) {
            let (rules, mut rest) = (&group.zone.rules, &room.placed[..]);
            let positions: HashMap<RuleId, usize> = rules.iter().copied().zip(0..).collect();
            for (index, &rule) in rules.iter().enumerate() {
                // One that has filled a hole among another rule's members counts as one of those.
                let is_later = |(address, member): &(u64, Member)| {
                    member.earlier == Some(*address) && positions.get(&member.rule).is_some_and(|&own| own > index)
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
            let mut end = start_of(layout, &group.zone);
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

/// Where a zone starts. One that is not in the layout has no address, and starts no lower than its region.
fn start_of(layout: &Layout, zone: &Zone) -> u64 {
    let facts = &layout.section_map.outputs[zone.output];
    match facts.region.filter(|_| facts.presence == Presence::Absent) {
        Some(region) => layout.addresses.regions[region].origin,
        None => layout.addresses.rule_starts[zone.rules[0]],
    }
}
