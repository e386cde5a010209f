//! Divides all memory into blocks, and says how far a pointer into each can stray.
//!
//! A block is a variable, a constant, a stretch of a frame or what one call allocates. Frames and allocations get
//! addresses of their own, far above the real ones, so that the solver knows only one kind of place.
//!
//! An index moves a pointer within the block's *extent*, a run of blocks. That is the block alone only where there is
//! evidence of its end: a symbol's size, or the input section that the linker's report names. A table that a script
//! gathers runs from its label to the matching one, or else to the end of its section.

use std::collections::BTreeSet;
use std::ops::Range;

use firmld_boards::conventions::{MIXED_SECTIONS, NAMELESS_PREFIXES};
use firmld_isa::Machine;

use super::Given;
use crate::report::{LITERAL_POOL, Report};
use crate::stack::code::Code;
use crate::stack::flow::{PARAMETERS, SAVED_REGISTERS};

/// An index into the blocks.
pub type BlockId = u32;

/// Where the made-up addresses start, and how many each frame or allocation gets.
const FIRST_SPACE: u64 = 1 << 62;
const SPACE: u64 = 1 << 32;
/// Where a Cortex-M has its peripherals.
const ARM_DEVICES: [Range<u64>; 2] = [0x4000_0000..0x6000_0000, 0xe000_0000..0x1_0000_0000];
/// The heap is taken to lie within so many bytes after the variables.
const HEAP_REACH: u64 = 1 << 24;
/// A smaller word is as likely a number as an address.
const LEAST_PLAIN_ADDRESS: u64 = 1 << 20;
const LARGEST_ALIGNMENT: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Constant,
    /// A vtable that a compiler made, whose methods are loaded only from their own slots.
    Vtable,
    Writable,
    /// Nothing that is read from it points anywhere: peripherals, code, and the stored copy of the variables.
    Inert,
    /// The image does not say what it holds.
    Outside,
}

pub struct Block {
    pub range: Range<u64>,
    pub kind: Kind,
    pub extent: Range<BlockId>,
    /// The addresses in the image that it holds at first, each after its own.
    pub pointers: Vec<(u64, u64)>,
    /// Whether a table without entries lies at its start.
    pub has_empty_table: bool,
    /// Whether no function and no variable can be reached from it, as from a string.
    pub is_dead_end: bool,
}

pub struct Memory<'a> {
    code: &'a Code<'a>,
    /// In order, and without gaps.
    pub blocks: Vec<Block>,
    next_space: u64,
    /// The vector table, which only the core reads.
    vectors: Range<u64>,
    /// The code that runs from reset. To jump there is to start again, and its address is often a round number.
    reset: u64,
}

impl<'a> Memory<'a> {
    /// `named` has the addresses that the code makes.
    pub fn new(code: &'a Code<'a>, report: &Report, given: &Given, mut named: BTreeSet<u64>) -> Self {
        let (vectors, reset) = (given.vectors.clone(), given.reset);
        let mut memory = Self { code, blocks: Vec::new(), next_space: FIRST_SPACE, vectors, reset };
        let mut pointers = memory.scan();
        // Like a function's own literals, those that the linker has pooled are only loaded by the code that names them.
        let pools = report.parts.iter().filter(|part| part.name == LITERAL_POOL);
        let pools = merged(pools.map(|part| part.address..part.address.saturating_add(part.size)));
        pointers.retain(|pointer| !memory.vectors.contains(&pointer.0) && holder(&pools, pointer.0).is_none());
        drop_numbers(report, &mut pointers);
        named.extend(pointers.iter().map(|pointer| pointer.1));
        // A report that was worked out from the ELF has only guesses for input sections.
        let parts = report.parts.iter().filter(|part| report.caveats.is_empty() && part.size != 0);
        let parts = merged(parts.map(|part| part.address..part.address.saturating_add(part.size)));
        memory.divide(report, &named, &parts);
        for (at, value) in pointers {
            let block = memory.block_at(at);
            memory.blocks[block as usize].pointers.push((at, value));
        }
        memory.add_tables();
        memory.find_dead_ends();
        let saved = memory.add_allocation();
        debug_assert_eq!(saved, SAVED_REGISTERS);
        memory
    }

    /// The function that a value points to.
    pub fn function(&self, value: u64) -> Option<u64> {
        let (code, entry) = (self.code, value & !1);
        let has_mode = value & 1 == u64::from(code.arch.abi().has_thumb_bit);
        let function = code
            .functions
            .get(&entry)
            .filter(|function| has_mode && value != 0 && entry != self.reset && function.is_called())?;
        // A script's label among the code may mark data.
        let is_code = || code.decode(entry).is_some() && (function.is_sized || !code.follows_code(entry));
        (function.is_typed || is_code()).then_some(entry)
    }

    pub fn block_at(&self, address: u64) -> BlockId {
        self.blocks.partition_point(|block| block.range.start <= address) as BlockId - 1
    }

    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id as usize]
    }

    /// The addresses of a block's extent.
    pub fn span(&self, id: BlockId) -> Range<u64> {
        let extent = &self.block(id).extent;
        self.block(extent.start).range.start..self.block(extent.end - 1).range.end
    }

    pub fn is_allocation(&self, id: BlockId) -> bool {
        let range = &self.block(id).range;
        range.start >= FIRST_SPACE && range.end - range.start == SPACE
    }

    pub fn is_rust_vtable(&self, address: u64) -> bool {
        self.block(self.block_at(address)).kind == Kind::Vtable && self.starts_rust_vtable(address)
    }

    /// The addresses that an array in a block may take. An allocation's size is not known, so its first `bytes` stand
    /// for all of it, and a frame ends soon after its parameters.
    pub fn array(&self, id: BlockId, bytes: u64) -> Range<u64> {
        let span = self.span(id);
        let origin = span.start - span.start % SPACE + SPACE / 2;
        match span.start {
            ..FIRST_SPACE => span,
            _ if self.is_allocation(id) => origin..origin + bytes,
            _ => span.start..span.end.min(origin.max(span.start) + u64::from(PARAMETERS) * self.code.word),
        }
    }

    /// Whether an address may be reached from a block by offsets alone.
    pub fn is_in_reach(&self, id: BlockId, address: u64) -> bool {
        if address >= FIRST_SPACE {
            self.block(id).range.start / SPACE == address / SPACE
        } else {
            self.span(id).contains(&address)
        }
    }

    /// Whether objects point to this address in a vtable. For C++ it follows an offset and the type's description.
    pub fn is_address_point(&self, address: u64) -> bool {
        let (start, word) = (self.block(self.block_at(address)).range.start, self.code.word);
        let is_method = |at| self.code.read(at, word).is_some_and(|value| self.function(value).is_some());
        let is_after_header =
            || address >= start + 2 * word && !is_method(address - word) && !is_method(address - 2 * word);
        if self.starts_rust_vtable(start) {
            address == start
        } else {
            address.is_multiple_of(word) && is_after_header()
        }
    }

    /// Makes room for a frame, with a block from each offset whose address is taken. Returns the address of offset 0.
    /// An address may be that of a field, so a block's extent runs to the top of the frame.
    pub fn add_frame(&mut self, taken: &[i64]) -> u64 {
        let (start, first) = (self.next_space, self.blocks.len() as BlockId);
        let origin = start + SPACE / 2;
        self.next_space += SPACE;
        let inside = taken.iter().filter(|offset| offset.unsigned_abs() < SPACE / 2);
        let bounds: Vec<_> =
            [start].into_iter().chain(inside.map(|&offset| origin.wrapping_add_signed(offset))).collect();
        for (index, &start) in bounds.iter().enumerate() {
            self.push(start..bounds.get(index + 1).copied().unwrap_or(self.next_space), Kind::Writable);
        }
        let end = self.blocks.len() as BlockId;
        self.blocks[first as usize + 1..].iter_mut().for_each(|block| block.extent.end = end);
        origin
    }

    /// Makes room for an allocation, and returns its address.
    pub fn add_allocation(&mut self) -> u64 {
        self.add_frame(&[])
    }

    fn push(&mut self, range: Range<u64>, kind: Kind) {
        let id = self.blocks.len() as BlockId;
        let (pointers, has_empty_table, is_dead_end) = Default::default();
        self.blocks.push(Block { range, kind, extent: id..id + 1, pointers, has_empty_table, is_dead_end });
    }

    /// Whether an address lies in a function that has a size. Its literals are read by its own code alone.
    fn is_in_function(&self, address: u64) -> bool {
        self.code.function_at(address).is_some_and(|function| function.is_typed && function.is_sized)
    }

    /// The words of data that may be addresses, each after its own.
    fn scan(&self) -> Vec<(u64, u64)> {
        let (code, mut found) = (self.code, Vec::new());
        let is_address = |value| value != 0 && (code.section_at(value).is_some() || code.is_external(value));
        for section in &code.sections {
            let end = section.range.start + section.bytes.len() as u64;
            let mut at = section.range.start.next_multiple_of(code.word);
            while at < end {
                match code.function_at(at).filter(|_| self.is_in_function(at)) {
                    Some(function) => at = function.range.end.next_multiple_of(code.word),
                    None => {
                        found.extend(
                            code.read(at, code.word).filter(|&value| is_address(value)).map(|value| (at, value)),
                        );
                        at += code.word;
                    }
                }
            }
        }
        // A packed structure may hold a function's address anywhere.
        for object in code.objects.iter().filter(|object| code.read(object.range.start, 1).is_some()) {
            let places = object.range.start..object.range.end.saturating_sub(code.word - 1);
            let words = places.filter(|at| at % code.word != 0).map_while(|at| Some((at, code.read(at, code.word)?)));
            let is_clear = |at: u64| found.binary_search_by_key(&(at - at % code.word), |pointer| pointer.0).is_err();
            let packed: Vec<_> = words.filter(|&(at, value)| self.function(value).is_some() && is_clear(at)).collect();
            if !packed.is_empty() {
                found.extend(packed);
                found.sort_unstable();
            }
        }
        found
    }

    fn divide(&mut self, report: &Report, named: &BTreeSet<u64>, parts: &[Range<u64>]) {
        let code = self.code;
        let sized = code.objects.iter().map(|object| object.range.clone());
        let functions = code.functions.values().filter(|function| function.is_typed && function.is_sized);
        let objects = merged(sized.chain(functions.map(|function| function.range.clone())));
        let stored = report.sections.iter().filter_map(|section| Some((section.load_address?, section.size)));
        let mut inert: Vec<_> = stored.map(|(start, size)| start..start.saturating_add(size)).collect();
        inert.extend(ARM_DEVICES.into_iter().filter(|_| code.arch.machine == Machine::Arm));
        let variables = code.sections.iter().filter(|section| section.is_writable);
        let ram: Vec<_> =
            variables.map(|section| section.range.start..(section.range.end | (HEAP_REACH - 1))).collect();

        let sections = code.sections.iter().map(|section| &section.range);
        let ranges = sections.chain(&objects).chain(parts).chain(&inert).chain(&ram).chain([&self.vectors]);
        let mut firm: BTreeSet<_> = ranges.flat_map(|range| [range.start, range.end]).collect();
        firm.retain(|&at| at < FIRST_SPACE && holder(&objects, at).is_none_or(|object| object.start == at));
        firm.extend([0, FIRST_SPACE]);
        let mut vtables = BTreeSet::new();
        let is_made_up = |name: &[u8]| NAMELESS_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let made_up = code.objects.iter().filter(|object| is_made_up(object.name)).map(|object| object.range.start);
        vtables.extend(made_up.filter(|&start| self.starts_rust_vtable(start)));
        for &start in named.iter().filter(|&&at| holder(&objects, at).is_none() && self.starts_rust_vtable(at)) {
            let ends = [named.range(start + 3 * code.word..).next(), firm.range(start + 1..).next()];
            firm.extend([start, ends.into_iter().flatten().copied().min().unwrap_or(FIRST_SPACE)]);
            vtables.insert(start);
        }
        vtables.extend(
            code.objects.iter().filter(|object| object.name.starts_with(b"_ZTV")).map(|object| object.range.start),
        );

        let firm: Vec<_> = firm.into_iter().collect();
        for (&start, &end) in firm.iter().zip(&firm[1..]) {
            let kind = match code.section_at(start) {
                _ if vtables.contains(&start) => Kind::Vtable,
                _ if self.is_in_function(start) || self.vectors.contains(&start) => Kind::Inert,
                Some(section) if section.is_writable => Kind::Writable,
                Some(_) => Kind::Constant,
                None if inert.iter().any(|range| range.contains(&start)) => Kind::Inert,
                None if ram.iter().any(|range| range.contains(&start)) => Kind::Writable,
                None => Kind::Outside,
            };
            // Where there are no symbols, each address that is used may start a constant, or be a field of one.
            let is_nameless = kind == Kind::Constant && holder(&objects, start).is_none();
            let inner = named.range(start + 1..end).copied().filter(|_| is_nameless);
            let (first, bounds) =
                (self.blocks.len(), [start].into_iter().chain(inner).chain([end]).collect::<Vec<_>>());
            bounds.windows(2).for_each(|pair| self.push(pair[0]..pair[1], kind));
            let extent = first as BlockId..self.blocks.len() as BlockId;
            self.blocks[first..].iter_mut().for_each(|block| block.extent = extent.clone());
        }
    }

    /// rustc starts a vtable with the destructor, the size and the alignment, and gives it no name of its own.
    fn starts_rust_vtable(&self, address: u64) -> bool {
        let code = self.code;
        let is_rust = |value| {
            let name = self.function(value).map(|entry| code.functions[&entry].name);
            name.is_some_and(|name| name.starts_with(b"_R") || name.starts_with(b"_ZN"))
        };
        let word = |index| code.read(address + index * code.word, code.word);
        if !address.is_multiple_of(code.word) || !code.is_constant(address) {
            return false;
        }
        let (Some(drop), Some(size), Some(align)) = (word(0), word(1), word(2)) else { return false };
        let has_layout = align.is_power_of_two() && align <= LARGEST_ALIGNMENT && size % align == 0;
        // A destructor that does nothing may have been merged with any such function.
        let has_method = || (3..6).filter_map(word).find(|&word| word != 0).is_some_and(is_rust);
        has_layout && (is_rust(drop) || (drop == 0 || self.function(drop).is_some()) && has_method())
    }

    /// Widens the extents of the blocks at which a script's tables start.
    fn add_tables(&mut self) {
        let code = self.code;
        for label in &code.labels {
            let (start, name) = (label.range.start, String::from_utf8_lossy(label.name));
            let closers = ["end", "stop"].map(|word| name.replace("start", word));
            let is_closer = |name: &[u8]| name != label.name && closers.iter().any(|closer| closer.as_bytes() == name);
            let closer =
                name.contains("start").then(|| code.labels.iter().find(|other| is_closer(other.name))).flatten();
            let (first, end) = (self.block_at(start), closer.map(|closer| closer.range.start));
            if end == Some(start) {
                self.blocks[first as usize].has_empty_table = true;
                continue;
            }
            let Some(section) = code.section_at(start).filter(|_| !self.is_in_function(start)) else { continue };
            let end = end.filter(|&end| start < end).unwrap_or(section.range.end).min(section.range.end);
            let is_whole_section = (start..end) == section.range && MIXED_SECTIONS.contains(&section.name);
            if !is_whole_section && !["end", "stop"].iter().any(|word| name.trim_end_matches('_').ends_with(word)) {
                let last = self.block_at(end - 1);
                let extent = &mut self.blocks[first as usize].extent;
                extent.end = extent.end.max(last + 1);
                // A loop may also run down from the end.
                if closer.is_some() {
                    let extent = &mut self.blocks[last as usize].extent;
                    extent.start = extent.start.min(first);
                }
            }
        }
    }

    fn find_dead_ends(&mut self) {
        for block in &mut self.blocks {
            block.is_dead_end =
                matches!(block.kind, Kind::Constant | Kind::Inert | Kind::Outside) && !block.has_empty_table;
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            let leads_on = |value| {
                self.function(value).is_some()
                    || self.code.is_external(value)
                    || !self.block(self.block_at(value)).is_dead_end
            };
            let mut live_before = vec![0];
            for block in &self.blocks {
                let is_live = block.pointers.iter().any(|pointer| leads_on(pointer.1)) || block.kind == Kind::Writable;
                live_before.push(live_before[live_before.len() - 1] + u32::from(is_live));
            }
            for block in self.blocks.iter_mut().filter(|block| block.is_dead_end) {
                block.is_dead_end = live_before[block.extent.start as usize] == live_before[block.extent.end as usize];
                has_changed |= !block.is_dead_end;
            }
        }
    }
}

/// Where flash starts at 0, small numbers look like addresses. The linker knows which parts refer to which.
fn drop_numbers(report: &Report, pointers: &mut Vec<(u64, u64)>) {
    if !report.caveats.is_empty() || report.edges.is_empty() {
        return;
    }
    let parts = report.parts.iter().zip(0..).filter(|(part, _)| part.size != 0);
    let mut parts: Vec<_> =
        parts.map(|(part, index)| (part.address..part.address.saturating_add(part.size), index)).collect();
    parts.sort_by_key(|part| part.0.start);
    let part_at = |address| {
        parts[..parts.partition_point(|part| part.0.start <= address)].last().filter(|part| part.0.contains(&address))
    };
    pointers.retain(|&(at, value)| {
        let Some(&(ref own, from)) = part_at(at).filter(|_| value < LEAST_PLAIN_ADDRESS) else { return true };
        let edges = &report.edges[report.edges.partition_point(|edge| edge[0] < from)..];
        let mut targets = edges.iter().take_while(|edge| edge[0] == from).map(|edge| &report.parts[edge[1] as usize]);
        // A script's label belongs to no part.
        own.contains(&value)
            || part_at(value).is_none()
            || targets.any(|part| (part.address..=part.address + part.size).contains(&value))
    });
}

/// The ranges in order, with those that overlap made one.
fn merged(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        last.end = if overlaps { last.end.max(next.end) } else { last.end };
        overlaps
    });
    ranges
}

/// The one of such ranges that holds an address.
fn holder(ranges: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    ranges.get(ranges.partition_point(|range| range.end <= address)).filter(|range| range.contains(&address))
}
