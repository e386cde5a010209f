//! Cuts a board's regions at reserved ranges and fixed addresses. Each subregion is a region of the script.

use std::ops::{Index, Range};

use firmld_boards::{Area, Board, BoardRegion, Init, Kind, Located, Origin, Room};
use firmld_grammar::build::{hex, padded_hex, quoted};
use firmld_grammar::{Command, Expr, MemoryItem, Name, RegionDeclaration};

use super::Lowering;

/// A run of addresses with nothing reserved in it.
pub(super) struct Subregion<'b> {
    pub name: String,
    pub region: &'b BoardRegion,
    pub range: Range<u64>,
    /// Whether it is only for the gateways, or lies in a reserved range and is only for the rule that gives its address.
    is_private: bool,
}

impl Subregion<'_> {
    pub(super) fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn is_flash(&self) -> bool {
        *self.region.kind == Kind::Flash
    }
}

/// The subregions of all regions. Other types refer to them by index.
pub(super) struct Memory<'b> {
    pub subregions: Vec<Subregion<'b>>,
    /// Where the image starts.
    pub head: usize,
    /// Where the start-up code, tables and initial values go: the largest subregion of the image's region.
    pub load: usize,
    /// Where the image ends.
    pub tail: usize,
}

impl<'b> Index<usize> for Memory<'b> {
    type Output = Subregion<'b>;

    fn index(&self, index: usize) -> &Subregion<'b> {
        &self.subregions[index]
    }
}

/// The region that the chip starts from.
fn image_region(board: &Board) -> &BoardRegion {
    let is_flash = |region: &&BoardRegion| *region.kind == Kind::Flash;
    let mut code = board.place.code.iter().filter_map(|name| board.region(name));
    let holds = |address: &u64| board.regions.iter().find(|region| region.area.range().contains(address));
    let main =
        board.regions.iter().filter(is_flash).min_by_key(|region| !region.area.name.eq_ignore_ascii_case("FLASH"));
    let own = board.partition().and_then(|partition| holds(&partition.origin));
    own.or(code.clone().find(is_flash)).or(main).or(code.next()).expect("a board has a place for code")
}

impl<'b> Memory<'b> {
    /// `body` is what an image for MCUboot may use of its partition.
    pub(super) fn divide(board: &'b Board, body: Option<Range<u64>>) -> Self {
        let mut memory = Self { subregions: Vec::new(), head: 0, load: 0, tail: 0 };
        let image = image_region(board);
        for region in &board.regions {
            let limit = board.image.length.as_ref().filter(|_| region == image && *region.kind == Kind::Flash);
            memory.add(board, region, body.as_ref().filter(|_| region == image), limit.map(|length| length.0));
        }
        let own = memory.of(&image.area.name);
        memory.head = own.iter().copied().min().unwrap_or(0);
        memory.load = memory.largest(&own);
        let listed = board.place.code.iter().chain(board.place.rodata.iter()).flat_map(|name| memory.of(name));
        let listed = listed.filter(|&subregion| board.image.length.is_none() && memory[subregion].is_flash());
        memory.tail = listed.chain(own.iter().copied()).max().unwrap_or(0);
        // The image ends with its gateways, so that a checksum at its end covers them.
        if let Some(gateways) = board.gateways() {
            let Range { start, end } = gateways.range();
            let limit = board.image.length.as_ref().map(|length| memory[memory.head].range.start + length.0);
            let (name, range) =
                (format!("{}.{}", image.area.name, gateways.name), start..end.min(limit.unwrap_or(end)));
            memory.tail = memory.subregions.len();
            memory.subregions.push(Subregion { name, region: image, range, is_private: true });
        }
        memory
    }

    /// The regions that the board puts something in, and that have no room left.
    pub(super) fn refusals(&self, board: &Board) -> Vec<(Origin, String)> {
        let stack = board.stack.region.iter().chain(&board.heap.region);
        let lists = [&board.place.code, &board.place.rodata, &board.place.data, &board.place.bss];
        let rules = board.rules.iter().map(|(_, rule)| &rule.region);
        let names = lists.into_iter().chain(rules).flat_map(|list| list.iter()).chain(stack);
        let full = names.filter(|name| self.of(name).is_empty());
        full.map(|name| (name.origin, format!("all of {name} is reserved or in other partitions"))).collect()
    }

    fn add(&mut self, board: &Board, region: &'b BoardRegion, body: Option<&Range<u64>>, limit: Option<u64>) {
        let mut free = board.free_ranges(region);
        if let Some(body) = body {
            free.iter_mut().for_each(|range| *range = range.start.max(body.start)..range.end.min(body.end));
            free.retain(|range| !range.is_empty());
        }
        if let Some(end) = free.first().zip(limit).map(|(first, limit)| first.start + limit.max(1)) {
            free.retain(|range| range.start < end);
            free.iter_mut().for_each(|range| range.end = range.end.min(end));
        }
        // A block at a fixed address starts a subregion, so that other content flows around it.
        let fixed = board.rules.iter().filter_map(|(_, rule)| Some(rule.address.as_ref()?.0));
        let mut private: Vec<Range<u64>> = Vec::new();
        for address in fixed.filter(|address| region.area.range().contains(address)) {
            match free.iter().position(|range| range.contains(&address)) {
                Some(index) if free[index].start == address => {}
                Some(index) => {
                    let end = std::mem::replace(&mut free[index].end, address);
                    free.insert(index + 1, address..end);
                }
                None => {
                    let holders = board.reserved.iter().chain(&board.partitions).chain([&region.area]);
                    let ends = holders.map(|area| area.range()).filter(|range| range.contains(&address));
                    private.push(address..ends.map(|range| range.end).min().unwrap_or(address));
                }
            }
        }
        let main = main_range(board, region, &free);
        let all = free.into_iter().map(|range| (range, false)).chain(private.into_iter().map(|range| (range, true)));
        for (index, (range, is_private)) in all.enumerate() {
            let name = &region.area.name;
            let name = if Some(index) == main { name.to_string() } else { format!("{name}.{:x}", range.start) };
            if !self.subregions.iter().any(|subregion| subregion.name == name) {
                self.subregions.push(Subregion { name, region, range, is_private });
            }
        }
    }

    fn largest(&self, subregions: &[usize]) -> usize {
        subregions.iter().copied().rev().max_by_key(|&subregion| self[subregion].length()).unwrap_or(0)
    }

    /// A region's subregions, in the order of filling: flash by address, and RAM from its main subregion.
    pub(super) fn of(&self, name: &str) -> Vec<usize> {
        let is_its = |&index: &usize| *self[index].region.area.name == name && !self[index].is_private;
        let mut own: Vec<_> = (0..self.subregions.len()).filter(is_its).collect();
        own.sort_by_key(|&index| !self[index].is_flash() && self[index].name != name);
        own
    }

    /// The subregions of a list of regions. If there are none, the board will be refused, so the first of all
    /// serves until then.
    pub(super) fn listed(&self, names: &[Located<String>]) -> Vec<usize> {
        let subregions: Vec<_> = names.iter().flat_map(|name| self.of(name)).collect();
        if subregions.is_empty() { vec![0] } else { subregions }
    }

    /// The subregion that bears a region's name.
    pub(super) fn main(&self, name: Option<&Located<String>>) -> usize {
        self.subregions.iter().position(|subregion| Some(&subregion.name) == name.map(|name| &name.value)).unwrap_or(0)
    }

    /// The subregion that starts at a rule's address.
    pub(super) fn at(&self, address: u64) -> usize {
        self.subregions.iter().position(|subregion| subregion.range.start == address).unwrap_or(0)
    }

    /// Whether contents are put in this subregion with the image, rather than copied there.
    pub(super) fn is_loaded_in_place(&self, subregion: usize) -> bool {
        self[subregion].is_flash() || self[subregion].region == self[self.load].region
    }

    pub(super) fn is_initialised(&self, subregion: usize) -> bool {
        !self[subregion].is_flash() && *self[subregion].region.init != Init::Never
    }
}

impl Lowering<'_> {
    /// `MEMORY`. Each region points at the length that bounds it, which is what an overflow is about.
    pub(super) fn memory_command(&self) -> Command {
        let declare = |own: &Subregion| {
            let limit = self.board.image.length.as_ref().filter(|_| own.region == self.memory[self.memory.head].region);
            let is_own = |area: &&Area| Some(*area) == self.board.partition() || self.board.security_of(area).is_some();
            let partition =
                self.board.partitions.iter().filter(is_own).find(|area| area.range().contains(&own.range.start));
            let is_tail = |area: &&Area| area.range() == (own.range.end..own.region.area.range().end);
            let bound = partition.or(self.board.reserved.iter().find(is_tail)).unwrap_or(&own.region.area);
            let span = self.span(limit.map_or(bound.length.origin, |limit| limit.origin));
            MemoryItem::Region(RegionDeclaration {
                name: Name { span, ..quoted(&own.name) },
                attributes: if own.is_flash() { "rx" } else { "rwx" }.into(),
                origin: Expr { span, ..padded_hex(own.range.start, 8) },
                length: Expr { span, ..hex(own.length()) },
            })
        };
        Command::Memory(self.memory.subregions.iter().map(declare).collect())
    }
}

/// The free range that keeps a region's name, and takes its stack. In RAM that is the lowest one of a useful size,
/// since nothing should lie below the stack.
fn main_range(board: &Board, region: &BoardRegion, free: &[Range<u64>]) -> Option<usize> {
    let length = |range: &Range<u64>| range.end - range.start;
    let largest = free.iter().map(length).max()?;
    let users = [(&board.stack.region, &board.stack.size), (&board.heap.region, &board.heap.size)];
    let asked = users.iter().map(|(name, size)| match size.as_deref() {
        Some(Room::Bytes(bytes)) if name.as_ref() == Some(&region.area.name) => *bytes,
        _ => 0,
    });
    let enough = if *region.kind == Kind::Flash { largest } else { asked.sum::<u64>().clamp(largest / 4, largest) };
    free.iter().position(|range| length(range) >= enough)
}
