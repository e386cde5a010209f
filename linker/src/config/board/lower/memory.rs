//! Cuts a board's regions into the pieces that become a script's regions.

use std::ops::Range;

use firmld_boards::{Board, Init, Kind, Located, Origin, Region, Room};

/// A run of addresses with nothing reserved in it.
pub(super) struct Piece<'b> {
    pub name: String,
    pub region: &'b Region,
    pub range: Range<u64>,
    /// Whether it lies in a reserved range, and is only for the rule that gives its address.
    is_private: bool,
}

impl Piece<'_> {
    pub(super) fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn is_flash(&self) -> bool {
        *self.region.kind == Kind::Flash
    }
}

/// The pieces, which are named by their indices.
pub(super) struct Memory<'b> {
    pub pieces: Vec<Piece<'b>>,
    /// Where the image starts.
    pub head: usize,
    /// Where the start-up code, tables and initial values go: the largest piece of the image's region.
    pub store: usize,
    /// Where the image ends.
    pub tail: usize,
    pub refusals: Vec<(Origin, String)>,
}

/// The region that the chip starts from.
fn image_region(board: &Board) -> &Region {
    let is_flash = |region: &&Region| *region.kind == Kind::Flash;
    let mut code = board.place.code.iter().filter_map(|name| board.region(name));
    let holds = |address: &u64| board.regions.iter().find(|region| region.area.range().contains(address));
    let main =
        board.regions.iter().filter(is_flash).min_by_key(|region| !region.area.name.eq_ignore_ascii_case("FLASH"));
    let own = board.partition().and_then(|partition| holds(&partition.origin));
    own.or(code.clone().find(is_flash)).or(main).or(code.next()).expect("a board has a place for code")
}

impl<'b> Memory<'b> {
    pub(super) fn divide(board: &'b Board) -> Self {
        let mut memory = Self { pieces: Vec::new(), head: 0, store: 0, tail: 0, refusals: Vec::new() };
        let image = image_region(board);
        for region in &board.regions {
            let limit = board.image.length.as_ref().filter(|_| region == image && *region.kind == Kind::Flash);
            memory.add(board, region, limit.map(|length| length.0));
        }
        let own = memory.of(&image.area.name);
        memory.head = own.iter().copied().min().unwrap_or(0);
        memory.store = memory.largest(&own);
        let listed = board.place.code.iter().chain(board.place.rodata.iter()).flat_map(|name| memory.of(name));
        let listed = listed.filter(|&piece| board.image.length.is_none() && memory.pieces[piece].is_flash());
        memory.tail = listed.chain(own.iter().copied()).max().unwrap_or(0);
        let stack = board.stack.region.iter().chain(&board.heap.region);
        let lists = [&board.place.code, &board.place.rodata, &board.place.data, &board.place.bss];
        let rules = board.rules.iter().map(|(_, rule)| &rule.region);
        for name in lists.into_iter().chain(rules).flat_map(|list| list.iter()).chain(stack) {
            if memory.of(name).is_empty() {
                memory.refusals.push((name.origin, format!("all of {name} is reserved or in other partitions")));
            }
        }
        memory
    }

    fn add(&mut self, board: &Board, region: &'b Region, limit: Option<u64>) {
        let mut free = board.free_ranges(region);
        if let Some(end) = free.first().zip(limit).map(|(first, limit)| first.start + limit.max(1)) {
            free.retain(|range| range.start < end);
            free.iter_mut().for_each(|range| range.end = range.end.min(end));
        }
        // A block at a fixed address starts a piece, so that other content flows around it.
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
        let home = home(board, region, &free);
        let all = free.into_iter().map(|range| (range, false)).chain(private.into_iter().map(|range| (range, true)));
        for (index, (range, is_private)) in all.enumerate() {
            let name = &region.area.name;
            let name = if Some(index) == home { name.to_string() } else { format!("{name}.{:x}", range.start) };
            if !self.pieces.iter().any(|piece| piece.name == name) {
                self.pieces.push(Piece { name, region, range, is_private });
            }
        }
    }

    fn largest(&self, pieces: &[usize]) -> usize {
        pieces.iter().copied().rev().max_by_key(|&piece| self.pieces[piece].length()).unwrap_or(0)
    }

    /// A region's pieces, in the order of filling: flash by address, and RAM from its main piece.
    pub(super) fn of(&self, name: &str) -> Vec<usize> {
        let is_its = |&index: &usize| *self.pieces[index].region.area.name == name && !self.pieces[index].is_private;
        let mut own: Vec<_> = (0..self.pieces.len()).filter(is_its).collect();
        own.sort_by_key(|&index| !self.pieces[index].is_flash() && self.pieces[index].name != name);
        own
    }

    /// The pieces of a list of regions. A region without any is refused, so any piece can stand in.
    pub(super) fn listed(&self, names: &[Located<String>]) -> Vec<usize> {
        let pieces: Vec<_> = names.iter().flat_map(|name| self.of(name)).collect();
        if pieces.is_empty() { vec![0] } else { pieces }
    }

    /// The piece that bears a region's name.
    pub(super) fn main(&self, name: Option<&Located<String>>) -> usize {
        self.pieces.iter().position(|piece| Some(&piece.name) == name.map(|name| &name.value)).unwrap_or(0)
    }

    /// The piece that starts at a rule's address.
    pub(super) fn at(&self, address: u64) -> usize {
        self.pieces.iter().position(|piece| piece.range.start == address).unwrap_or(0)
    }

    /// Whether contents are put in this piece with the image, rather than copied there.
    pub(super) fn is_loaded_in_place(&self, piece: usize) -> bool {
        self.pieces[piece].is_flash() || self.pieces[piece].region == self.pieces[self.store].region
    }

    pub(super) fn is_initialised(&self, piece: usize) -> bool {
        !self.pieces[piece].is_flash() && *self.pieces[piece].region.init != Init::Never
    }
}

/// The piece that keeps a region's name, and takes its stack. In RAM that is the lowest one of a useful size, since
/// nothing should lie below the stack.
fn home(board: &Board, region: &Region, free: &[Range<u64>]) -> Option<usize> {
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
