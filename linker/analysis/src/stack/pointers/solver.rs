//! Sets of pointers, the rules between them, and the memory that they point into.

use std::mem::{Discriminant, discriminant};

use foldhash::{HashMap, HashSet};

use super::memory::{BlockId, Kind, Memory};
use crate::stack::code::Code;
use crate::stack::flow::common_stride;

/// An index into the sets.
pub type SetId = u32;

/// A set that would hold more pointers to data becomes [`Pointer::Escaped`].
const LARGEST_SET: u32 = 256;
/// A set with more members gets a hash table.
const LONGEST_SEARCH: usize = 6;
/// After so many steps, all that would join a set escapes instead. Each step takes some tens of nanoseconds.
const WORK_BUDGET: u64 = 1_000_000;
/// How often an offset may be added to a pointer before only its block is kept.
const MOST_HOPS: u8 = 3;
/// An array with more elements is taken as a whole, unless its length is not known.
const MOST_ELEMENTS: u64 = 16;
/// A Cortex-M's ROM lies below this. A larger odd constant is more likely a pattern, as for painting a stack.
const END_OF_CODE_REGION: u64 = 0x2000_0000;
/// The set that holds [`Pointer::Escaped`] alone.
const POOL: SetId = 0;
/// Stands for every slot of a vtable.
pub const ANY_SLOT: u32 = u32::MAX;

/// What a variable or a word of memory may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pointer {
    Function(u64),
    /// A function that was loaded from a vtable.
    Method(u64),
    /// An address that the code or the data states. It may be an anchor, from which offsets lead to other blocks.
    Named(u64),
    /// The same plus any multiple of a stride.
    Near(u64, u32),
    /// An address that so many offsets have led to, in the extent of a block.
    Exact(u64, BlockId, u8),
    /// The same plus any multiple of a stride, as a field of any element of an array is.
    Column(u64, BlockId, u8, u32),
    /// Somewhere in the extent of a block.
    Within(BlockId),
    /// The same, but it started at the block's start, which is also the end of the one before.
    Edge(BlockId),
    /// Some bytes of what a set holds. They point nowhere until they are stored as bytes, or joined with others.
    Piece(SetId),
    /// What this set had no room for, and all that can be reached from that. It escapes only once it matters.
    Surplus(SetId),
    /// Any pointer that has escaped.
    Escaped,
    /// The method in this slot of any vtable that has escaped.
    Slot(u32),
    /// A word from outside the image.
    Outside,
    /// An entry that a constant table lacks, or a field that lies beyond the end of its variable.
    Absent,
}

/// How much an access reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Word,
    /// A word, from a pointer that is a vtable's plus one of several offsets.
    AnySlot,
    Bytes,
}

/// What follows for each member of a set.
#[derive(Clone, Copy)]
pub enum Rule {
    Copy(SetId),
    /// A copy to memory.
    Keep(SetId),
    /// A copy to another routine.
    Pass(SetId),
    /// A copy to memory, or to a register, in which pieces may become whole again.
    Join(SetId),
    /// The first set holds pieces of the second, which has this rule.
    Split(SetId, SetId),
    Offset(SetId, i64),
    Index(SetId, u32),
    Load(SetId, i64, Width),
    Store(SetId, i64, Width),
    Escape,
    /// It is stored through the surplus of this set, which then matters.
    Release(SetId),
    /// It is called by the site with this index.
    Call(u32),
}

#[derive(Default)]
struct Set {
    members: Vec<Pointer>,
    /// How many of them the rules have seen.
    seen: usize,
    data_members: u32,
    rules: Vec<Rule>,
    /// All that it has been offered, once the members are too many to search.
    offered: Option<Box<HashSet<Pointer>>>,
}

impl Set {
    fn is_new(&mut self, pointer: Pointer) -> bool {
        let key = |pointer| match pointer {
            Pointer::Exact(address, block, _) => Pointer::Exact(address, block, 0),
            Pointer::Column(address, block, _, stride) => Pointer::Column(address, block, 0, stride),
            _ => pointer,
        };
        let mut keys = self.members.iter().copied().map(key);
        if self.members.len() <= LONGEST_SEARCH {
            return !keys.any(|member| member == key(pointer));
        }
        self.offered.get_or_insert_with(|| Box::new(keys.collect())).insert(key(pointer))
    }
}

/// The sets for what a block holds.
#[derive(Default)]
struct Contents {
    /// Those of its words.
    words: Vec<SetId>,
    /// What is stored somewhere in it.
    anywhere: Option<SetId>,
    /// All of those together.
    all: Option<SetId>,
    has_escaped: bool,
}

/// Something that the owner of the solver must connect.
pub enum Event {
    Call(u32, Pointer),
    /// A function may now be called from anywhere.
    Escaped(u64),
}

pub struct Solver<'a> {
    code: &'a Code<'a>,
    pub memory: Memory<'a>,
    sets: Vec<Set>,
    /// The copies that there are.
    copies: HashSet<(SetId, SetId, Discriminant<Rule>)>,
    pending: std::collections::VecDeque<SetId>,
    /// The rules that have yet to see a set's earlier members, each with how many those are.
    new_rules: Vec<(SetId, Rule, usize)>,
    /// What each full set had no room for, or nothing once that has escaped.
    surplus: HashMap<SetId, Option<Vec<Pointer>>>,
    escaping: Vec<Pointer>,
    escaped: HashSet<Pointer>,
    contents: HashMap<BlockId, Contents>,
    /// For each extent, what is stored somewhere in it, and all that it holds.
    extents: HashMap<(BlockId, BlockId, bool), SetId>,
    pub words: HashMap<u64, SetId>,
    pub events: Vec<Event>,
    /// The functions that have escaped, other than in a vtable.
    pub escaped_functions: Vec<u64>,
    /// The methods of the vtables that have escaped, each after its slot.
    pub escaped_methods: Vec<(u32, u64)>,
    work: u64,
}

impl<'a> Solver<'a> {
    pub fn new(code: &'a Code<'a>, memory: Memory<'a>) -> Self {
        let (sets, copies, pending, new_rules, surplus, escaping, escaped) = Default::default();
        let (contents, extents, words, events, escaped_functions, escaped_methods) = Default::default();
        #[rustfmt::skip]
        let mut solver = Self {
            code, memory, sets, copies, pending, new_rules, surplus, escaping, escaped,
            contents, extents, words, events, escaped_functions, escaped_methods, work: 0,
        };
        solver.add_sets(1);
        solver.insert(POOL, Pointer::Escaped);
        solver
    }

    /// Adds some empty sets, and returns the first.
    pub fn add_sets(&mut self, count: u32) -> SetId {
        let first = self.sets.len();
        self.sets.resize_with(first + count as usize, Set::default);
        first as SetId
    }

    pub fn members(&self, set: SetId) -> &[Pointer] {
        &self.sets[set as usize].members
    }

    /// The pointer that a constant is.
    pub fn constant(&self, value: u64) -> Pointer {
        self.memory.function(value).map_or(Pointer::Named(value), Pointer::Function)
    }

    pub fn insert(&mut self, id: SetId, pointer: Pointer) {
        self.work += 1;
        let set = &mut self.sets[id as usize];
        if !set.is_new(pointer) {
            return;
        }
        let is_data = matches!(
            pointer,
            Pointer::Named(_)
                | Pointer::Near(..)
                | Pointer::Exact(..)
                | Pointer::Column(..)
                | Pointer::Within(_)
                | Pointer::Edge(_)
                | Pointer::Piece(1..)
        );
        let is_spent = self.work > WORK_BUDGET && !set.members.is_empty();
        if is_spent && (is_data || matches!(pointer, Pointer::Function(_) | Pointer::Surplus(_))) {
            return self.pool(id, pointer);
        }
        if is_data && set.data_members >= LARGEST_SET {
            let Some(surplus) = self.surplus.entry(id).or_insert(Some(Vec::new())) else {
                return self.pool(id, pointer);
            };
            surplus.push(pointer);
            return self.insert(id, Pointer::Surplus(id));
        }
        set.data_members += u32::from(is_data);
        if set.seen == set.members.len() {
            self.pending.push_back(id);
        }
        set.members.push(pointer);
    }

    /// Lets a pointer escape, and gives a set what stands for it.
    fn pool(&mut self, id: SetId, pointer: Pointer) {
        self.escaping.push(pointer);
        self.insert(id, if matches!(pointer, Pointer::Piece(_)) { Pointer::Piece(POOL) } else { Pointer::Escaped });
    }

    pub fn add_rule(&mut self, id: SetId, rule: Rule) {
        self.work += 1;
        if let Rule::Copy(to)
        | Rule::Keep(to)
        | Rule::Pass(to)
        | Rule::Join(to)
        | Rule::Split(to, _)
        | Rule::Release(to) = rule
            && !self.copies.insert((id, to, discriminant(&rule)))
        {
            return;
        }
        let set = &mut self.sets[id as usize];
        set.rules.push(rule);
        if set.seen != 0 {
            self.new_rules.push((id, rule, set.seen));
        }
    }

    pub fn escape(&mut self, pointer: Pointer) {
        self.escaping.push(pointer);
    }

    /// Applies the rules until nothing changes.
    pub fn settle(&mut self) {
        loop {
            if let Some(pointer) = self.escaping.pop() {
                self.let_escape(pointer);
            } else if let Some((id, rule, seen)) = self.new_rules.pop() {
                for member in 0..seen {
                    self.apply(rule, self.sets[id as usize].members[member]);
                }
            } else if let Some(id) = self.pending.pop_front() {
                let set = &mut self.sets[id as usize];
                let (members, rules) = (set.seen..set.members.len(), set.rules.len());
                set.seen = members.end;
                for rule in 0..rules {
                    for member in members.clone() {
                        let set = &self.sets[id as usize];
                        self.apply(set.rules[rule], set.members[member]);
                    }
                }
            } else {
                return;
            }
        }
    }

    pub fn apply(&mut self, rule: Rule, pointer: Pointer) {
        match (rule, pointer) {
            (Rule::Release(full), _) => self.escape(Pointer::Surplus(full)),
            (Rule::Store(from, ..), Pointer::Surplus(full)) => self.add_rule(from, Rule::Release(full)),
            (Rule::Call(_), Pointer::Surplus(_)) => self.escape(pointer),
            (Rule::Load(to, ..) | Rule::Split(to, _), Pointer::Surplus(_)) => self.insert(to, pointer),
            (Rule::Join(_), Pointer::Piece(whole)) => self.add_rule(whole, rule),
            (Rule::Split(to, _), Pointer::Piece(_)) => self.insert(to, pointer),
            (Rule::Split(to, _), Pointer::Escaped) => self.insert(to, Pointer::Piece(POOL)),
            (Rule::Split(to, whole), _) => self.insert(to, Pointer::Piece(whole)),
            (Rule::Join(to), _) => self.apply(Rule::Keep(to), pointer),
            (
                Rule::Offset(..) | Rule::Index(..) | Rule::Load(..) | Rule::Store(..) | Rule::Call(_),
                Pointer::Piece(_),
            ) => {}
            // A compiler loads a method to call it, and keeps it only where `flow` follows it.
            (Rule::Keep(_) | Rule::Escape, Pointer::Slot(_) | Pointer::Method(_)) => {}
            (Rule::Keep(_) | Rule::Pass(_), _) if self.is_dead_end(pointer) => {}
            // An anchor never leaves its routine.
            (Rule::Keep(to) | Rule::Pass(to), _) => self.insert(to, self.confined(pointer)),
            // A load that may read any slot of a vtable says so itself.
            (Rule::Offset(to, _), Pointer::Named(address)) if self.memory.is_rust_vtable(address) => {
                self.insert(to, pointer)
            }
            (Rule::Copy(to), _) => self.insert(to, pointer),
            (Rule::Offset(to, by), _) => {
                self.moved(pointer, by).into_iter().flatten().for_each(|moved| self.insert(to, moved))
            }
            (Rule::Index(..), Pointer::Outside | Pointer::Absent) => {}
            (Rule::Index(..), _) if self.kind_of(pointer) == Some(Kind::Outside) => {}
            (Rule::Index(to, _), _) if self.kind_of(pointer) == Some(Kind::Vtable) => self.insert(to, pointer),
            (Rule::Index(to, stride), _) => self.insert(to, self.indexed(pointer, stride)),
            (Rule::Load(to, _, Width::Bytes), Pointer::Escaped) => self.insert(to, Pointer::Piece(POOL)),
            (Rule::Load(to, offset, width), Pointer::Escaped) => {
                self.insert(to, Pointer::Escaped);
                match (width, u32::try_from(offset / self.code.word as i64)) {
                    (Width::AnySlot, _) => self.insert(to, Pointer::Slot(ANY_SLOT)),
                    (Width::Word, Ok(slot)) => self.insert(to, Pointer::Slot(slot)),
                    _ => {}
                }
            }
            (Rule::Load(to, offset, width), _) => {
                self.places(pointer, offset).into_iter().for_each(|place| self.load(to, place, width));
            }
            (Rule::Store(from, offset, width), _) => {
                self.places(pointer, offset).into_iter().for_each(|place| self.store(from, place, width));
            }
            (Rule::Escape, _) => self.escaping.push(pointer),
            (Rule::Call(site), _) => self.events.push(Event::Call(site, pointer)),
        }
    }

    /// The block whose extent a pointer to data stays in.
    pub fn block_of(&self, pointer: Pointer) -> Option<BlockId> {
        match pointer {
            Pointer::Named(address) | Pointer::Near(address, _) => Some(self.memory.block_at(address)),
            Pointer::Exact(_, block, _)
            | Pointer::Column(_, block, ..)
            | Pointer::Within(block)
            | Pointer::Edge(block) => Some(block),
            _ => None,
        }
    }

    /// The same pointer, which offsets no longer lead up out of its extent.
    fn confined(&self, pointer: Pointer) -> Pointer {
        match (pointer, self.block_of(pointer)) {
            (Pointer::Named(address), Some(block))
                if matches!(self.memory.block(block).kind, Kind::Constant | Kind::Writable) =>
            {
                Pointer::Exact(address, block, 0)
            }
            _ => pointer,
        }
    }

    fn is_dead_end(&self, pointer: Pointer) -> bool {
        let Some(block) = self.block_of(pointer).map(|block| self.memory.block(block)) else { return false };
        match (block.kind, pointer) {
            (Kind::Vtable, Pointer::Exact(address, ..)) => !self.memory.is_address_point(address),
            // It may be a function in ROM.
            (Kind::Outside, Pointer::Named(address)) => {
                !self.code.is_external(address) && (address & 1 == 0 || address >= END_OF_CODE_REGION)
            }
            _ => block.is_dead_end,
        }
    }

    pub fn kind_of(&self, pointer: Pointer) -> Option<Kind> {
        self.block_of(pointer).map(|block| self.memory.block(block).kind)
    }

    fn may_be_anchor(&self, block: BlockId) -> bool {
        self.memory.block(block).kind != Kind::Vtable
    }

    /// What a pointer becomes when any multiple of a stride is added.
    fn indexed(&self, pointer: Pointer, stride: u32) -> Pointer {
        let useful = |stride: u32| Some(stride).filter(|&stride| u64::from(stride) > self.code.word);
        let column = |address, block, hops, stride| {
            useful(stride).map_or(Pointer::Within(block), |stride| Pointer::Column(address, block, hops, stride))
        };
        match pointer {
            Pointer::Named(address) => Pointer::Near(address, useful(stride).unwrap_or(1)),
            Pointer::Near(address, own) => Pointer::Near(address, useful(common_stride(own, stride)).unwrap_or(1)),
            Pointer::Exact(address, block, 0)
                if address == self.memory.block(block).range.start && useful(stride).is_none() =>
            {
                Pointer::Edge(block)
            }
            Pointer::Exact(address, block, hops) => column(address, block, hops, stride),
            Pointer::Column(address, block, hops, own) => column(address, block, hops, common_stride(own, stride)),
            _ => pointer,
        }
    }

    /// The places that an access through a pointer and an offset may touch.
    fn places(&self, pointer: Pointer, offset: i64) -> Vec<Pointer> {
        // An access makes no new pointer, so its offset cannot add up without end.
        let pointer = match pointer {
            Pointer::Exact(address, block, hops) => Pointer::Exact(address, block, hops.min(1)),
            Pointer::Column(address, block, _, stride) => Pointer::Column(address, block, 1, stride),
            _ => pointer,
        };
        let mut places = Vec::new();
        for moved in self.moved(pointer, offset).into_iter().flatten() {
            let (address, block, stride) = match moved {
                Pointer::Near(address, stride @ 2..) => (address, self.memory.block_at(address), u64::from(stride)),
                Pointer::Column(address, block, _, stride) => (address, block, u64::from(stride)),
                _ => {
                    places.push(moved);
                    continue;
                }
            };
            let span = self.memory.array(block, MOST_ELEMENTS * stride);
            if span.end - span.start > MOST_ELEMENTS * stride {
                places.push(Pointer::Within(block));
            } else {
                // An allocation may start with a header, and a stride never leads down.
                let lowest = if self.memory.is_allocation(block) { address.max(span.start) } else { span.start };
                let first = lowest + (address % stride + stride - lowest % stride) % stride;
                places.extend((first..span.end).step_by(stride as usize).map(Pointer::Named));
            }
        }
        places
    }

    /// What a pointer becomes when an offset is added.
    fn moved(&self, pointer: Pointer, by: i64) -> [Option<Pointer>; 2] {
        let memory = &self.memory;
        let moved = match pointer {
            _ if by == 0 => pointer,
            // Only the bit that marks Thumb code is ever added to a function.
            Pointer::Function(_) | Pointer::Method(_) | Pointer::Slot(_) | Pointer::Absent if by.abs() > 1 => {
                return [None; 2];
            }
            Pointer::Named(address)
                if self.kind_of(pointer) == Some(Kind::Outside)
                    && memory.block_at(address.wrapping_add_signed(by)) == memory.block_at(address) =>
            {
                let address = address.wrapping_add_signed(by);
                return [self.code.is_external(address).then_some(Pointer::Named(address)), None];
            }
            // The end of an array is the start of what follows it.
            Pointer::Exact(address, block, 0) if by < 0 && address == memory.block(block).range.start => {
                let address = address.wrapping_add_signed(by);
                Pointer::Exact(address, memory.block_at(address), 1)
            }
            Pointer::Named(address) => {
                let (block, address) = (memory.block_at(address), address.wrapping_add_signed(by));
                if let Some(function) = memory.function(address).filter(|_| memory.block(block).kind != Kind::Writable)
                {
                    return [Some(Pointer::Function(function)), Some(Pointer::Exact(address, block, 1))];
                }
                // It is an anchor, or it is about to be stepped back into its block, or it has come to the block's end.
                if !memory.span(block).contains(&address) {
                    let other = Some(memory.block_at(address)).filter(|_| self.may_be_anchor(block));
                    return [
                        Some(Pointer::Exact(address, block, 1)),
                        other.map(|other| Pointer::Exact(address, other, 1)),
                    ];
                }
                Pointer::Exact(address, block, 1)
            }
            Pointer::Column(.., stride) if by > 0 && by % i64::from(stride) == 0 => pointer,
            Pointer::Near(address, stride @ 2..) => {
                let (block, address) = (memory.block_at(address), address.wrapping_add_signed(by));
                let other = Some(memory.block_at(address)).filter(|_| !memory.span(block).contains(&address));
                return [Some(block), other].map(|block| block.map(|block| Pointer::Column(address, block, 1, stride)));
            }
            Pointer::Column(address, block, hops, stride) if hops < MOST_HOPS => {
                Pointer::Column(address.wrapping_add_signed(by), block, hops + 1, stride)
            }
            Pointer::Column(_, block, ..) => Pointer::Within(block),
            Pointer::Edge(block @ 1..) if by <= -(self.code.word as i64) => {
                return [Some(pointer), Some(Pointer::Within(block - 1))];
            }
            Pointer::Near(address, _) => {
                let (block, address) = (memory.block_at(address), address.wrapping_add_signed(by));
                let leaves = !memory.span(block).contains(&address) && self.may_be_anchor(block);
                let other = Some(memory.block_at(address))
                    .filter(|&other| leaves && memory.block(other).kind != Kind::Vtable)
                    .map(Pointer::Within);
                return [Some(pointer), other];
            }
            Pointer::Exact(address, block, hops) if hops < MOST_HOPS => {
                Pointer::Exact(address.wrapping_add_signed(by), block, hops + 1)
            }
            Pointer::Exact(_, block, _) if memory.block(block).kind == Kind::Vtable => return [None; 2],
            // It is most likely stepping through an array.
            Pointer::Exact(address, block, _) if by > self.code.word as i64 => {
                Pointer::Column(address, block, 1, by as u32)
            }
            Pointer::Exact(_, block, _) => Pointer::Within(block),
            _ => pointer,
        };
        [Some(moved), None]
    }

    /// The address of an access, or else the block in whose extent it lies, unless it is none that the program makes.
    fn place(&self, pointer: Pointer) -> Option<(Option<u64>, BlockId)> {
        match pointer {
            Pointer::Named(address) => Some((Some(address), self.memory.block_at(address))),
            // Sets mix pointers to things of different sizes, and no access leaves the thing that it is meant for.
            Pointer::Exact(address, block, _) => {
                self.memory.is_in_reach(block, address).then(|| (Some(address), self.memory.block_at(address)))
            }
            _ => Some((None, self.block_of(pointer)?)),
        }
    }

    fn load(&mut self, to: SetId, pointer: Pointer, width: Width) {
        let Some((address, id)) = self.place(pointer) else {
            if pointer == Pointer::Outside && width != Width::Bytes {
                self.insert(to, Pointer::Outside);
            } else if matches!(pointer, Pointer::Exact(..)) && width != Width::Bytes {
                self.insert(to, Pointer::Absent);
            }
            return;
        };
        let (block, word) = (self.memory.block(id), self.code.word);
        let kind = block.kind;
        if block.has_empty_table && width != Width::Bytes {
            self.insert(to, Pointer::Absent);
        }
        match (kind, address) {
            (Kind::Vtable, _) if width == Width::Bytes => {}
            (Kind::Vtable, _) => {
                let is_read =
                    |held: &&(u64, u64)| width == Width::AnySlot || address.is_none_or(|address| address == held.0);
                for (_, value) in self.memory.block(id).pointers.iter().filter(is_read).copied().collect::<Vec<_>>() {
                    self.insert(to, self.memory.function(value).map_or(Pointer::Named(value), Pointer::Method));
                }
            }
            (Kind::Outside | Kind::Inert, _) => {}
            (_, Some(address)) => {
                let aligned = address - address % word;
                let pointers = &self.memory.block(id).pointers;
                let first = pointers.partition_point(|held| held.0 + word <= address);
                match pointers.get(first).filter(|held| held.0 <= address) {
                    Some(_) if width == Width::Bytes => {
                        let all = self.all(id);
                        self.read(all, to, width);
                    }
                    Some(held) => self.insert(to, self.confined(self.constant(held.1))),
                    None if kind != Kind::Writable && width != Width::Bytes => match self.code.read(address, word) {
                        Some(0) => self.insert(to, Pointer::Absent),
                        // It points to the heap, or into ROM.
                        Some(value) if self.code.section_at(value).is_none() => {
                            self.apply(Rule::Pass(to), Pointer::Named(value));
                        }
                        _ => {}
                    },
                    None => {}
                }
                if kind == Kind::Writable {
                    for from in [self.word(aligned), self.anywhere(id)] {
                        self.read(from, to, width);
                    }
                }
            }
            // Nameless constants are mostly text, whose bytes are not those of the tables beside it.
            (Kind::Constant, None) if width == Width::Bytes && self.memory.block(id).pointers.is_empty() => {}
            (_, None) => {
                let all = self.extent(id, false);
                self.read(all, to, width);
            }
        }
    }

    /// Makes a set hold what some memory does, or pieces of that.
    fn read(&mut self, from: SetId, to: SetId, width: Width) {
        self.add_rule(from, if width == Width::Bytes { Rule::Split(to, from) } else { Rule::Copy(to) });
    }

    fn store(&mut self, from: SetId, pointer: Pointer, width: Width) {
        if pointer == Pointer::Escaped {
            if self.copies.insert((from, SetId::MAX, discriminant(&Rule::Escape))) {
                self.add_rule(from, Rule::Escape);
            }
            return;
        }
        let Some((address, block)) = self.place(pointer) else { return };
        if self.memory.block(block).kind == Kind::Writable {
            let to = match address {
                Some(address) => self.word(address - address % self.code.word),
                None => self.extent(block, true),
            };
            self.add_rule(from, if width == Width::Bytes { Rule::Join(to) } else { Rule::Keep(to) });
        }
    }

    /// The set for what is stored in the word at an address.
    pub fn word(&mut self, address: u64) -> SetId {
        if let Some(&set) = self.words.get(&address) {
            return set;
        }
        let set = self.add_part(self.memory.block_at(address));
        self.words.insert(address, set);
        set
    }

    fn anywhere(&mut self, block: BlockId) -> SetId {
        if let Some(set) = self.contents.entry(block).or_default().anywhere {
            return set;
        }
        let set = self.add_part(block);
        self.contents.entry(block).or_default().anywhere = Some(set);
        set
    }

    /// A new set for a part of what a block holds.
    fn add_part(&mut self, block: BlockId) -> SetId {
        let set = self.add_sets(1);
        let contents = self.contents.entry(block).or_default();
        contents.words.push(set);
        let rules = [contents.all.map(Rule::Copy), contents.has_escaped.then_some(Rule::Escape)];
        rules.into_iter().flatten().for_each(|rule| self.add_rule(set, rule));
        set
    }

    /// The set for all that a block holds.
    fn all(&mut self, block: BlockId) -> SetId {
        if let Some(set) = self.contents.entry(block).or_default().all {
            return set;
        }
        let set = self.add_sets(1);
        let contents = self.contents.entry(block).or_default();
        contents.all = Some(set);
        contents.words.clone().into_iter().for_each(|word| self.add_rule(word, Rule::Copy(set)));
        for (_, value) in self.memory.block(block).pointers.clone() {
            self.apply(Rule::Pass(set), self.constant(value));
        }
        set
    }

    /// The set for what is stored somewhere in a block's extent, or else for all that the extent holds.
    pub fn extent(&mut self, block: BlockId, is_stored: bool) -> SetId {
        let extent = self.memory.block(block).extent.clone();
        if extent.len() == 1 {
            return if is_stored { self.anywhere(block) } else { self.all(block) };
        }
        let key = (extent.start, extent.end, is_stored);
        if let Some(&set) = self.extents.get(&key) {
            return set;
        }
        let set = self.add_sets(1);
        self.extents.insert(key, set);
        for block in extent {
            let (from, to) = if is_stored { (set, self.anywhere(block)) } else { (self.all(block), set) };
            self.add_rule(from, Rule::Copy(to));
        }
        set
    }

    fn let_escape(&mut self, pointer: Pointer) {
        if !self.escaped.insert(pointer) {
            return;
        }
        if let Pointer::Function(function) = pointer {
            self.escaped_functions.push(function);
            return self.events.push(Event::Escaped(function));
        }
        if let Pointer::Piece(whole) = pointer {
            return self.add_rule(whole, Rule::Escape);
        }
        if let Pointer::Surplus(full) = pointer {
            let surplus = self.surplus.insert(full, None).flatten();
            return surplus.into_iter().flatten().for_each(|pointer| self.pool(full, pointer));
        }
        let Some(block) = self.block_of(pointer) else { return };
        match (self.memory.block(block).kind, pointer) {
            (Kind::Outside, Pointer::Named(address)) if self.code.is_external(address) => {
                self.escaped_functions.push(address & !1);
            }
            (Kind::Vtable, Pointer::Exact(address, ..)) if !self.memory.is_address_point(address) => {}
            (Kind::Vtable, Pointer::Named(start) | Pointer::Exact(start, ..)) => {
                for (at, value) in self.memory.block(block).pointers.clone() {
                    match self.constant(value) {
                        Pointer::Function(method) if at >= start => {
                            self.escaped_methods.push((((at - start) / self.code.word) as u32, method));
                            self.events.push(Event::Escaped(method));
                        }
                        Pointer::Function(_) => {}
                        other => self.escaping.push(other),
                    }
                }
            }
            _ => self.memory.block(block).extent.clone().for_each(|block| self.let_contents_escape(block)),
        }
    }

    fn let_contents_escape(&mut self, block: BlockId) {
        let contents = self.contents.entry(block).or_default();
        if std::mem::replace(&mut contents.has_escaped, true) {
            return;
        }
        contents.words.clone().into_iter().for_each(|word| self.add_rule(word, Rule::Escape));
        for (_, value) in self.memory.block(block).pointers.clone() {
            self.escaping.push(self.constant(value));
        }
        if self.memory.block(block).kind == Kind::Writable {
            let anywhere = self.anywhere(block);
            self.insert(anywhere, Pointer::Escaped);
        }
    }
}
