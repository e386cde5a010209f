//! How a board's image differs from that of the scripts, in what something outside the program may depend on.
//!
//! Two layouts never agree in every address, and need not: the program finds its own functions and variables wherever
//! they are. A boot ROM, a bootloader or a DMA engine does not. They depend on the memory that a thing lies in, on
//! whether start-up writes it, and on the addresses that a script went out of its way to fix. Those show in the image,
//! whatever the script's wording: at the start of a region, after a gap, or at the very end.

use std::collections::BTreeMap;
use std::ops::Range;

use firmld_analysis::report::{Part, SectionUse, Symbol};
use firmld_boards::Shape;
use firmld_boards::conventions::{self, FIXED_SECTIONS, Runtime, UNINITIALISED_SECTIONS, Value};

use super::image::{Image, initial_stack_pointer, range_of, stored_range};

/// Runtimes' scripts align to this at most, so a shorter gap between sections fixes no address.
const USUAL_ALIGNMENT: u64 = 32;

/// How the symbols start that firmld defines for its own use.
const LINKERS_PREFIX: &str = "__firmld_";

/// One thing that the board does otherwise.
pub struct Difference {
    /// What `--accept` calls it: a section, region or symbol of the scripts, or `stack`.
    pub name: String,
    /// The rest of a sentence that starts with the name.
    pub text: String,
}

/// A part of the scripts' image, and the same in the board's if it is there.
struct Pair<'a> {
    index: usize,
    own: &'a Part,
    other: Option<&'a Part>,
}

struct Comparison<'a> {
    own: &'a Image,
    board: &'a Image,
    /// In the order of the scripts' addresses.
    pairs: Vec<Pair<'a>>,
}

/// Every difference. With `wants_guard`, a stack that moves below the statics of its region is none.
pub fn between(own: &Image, board: &Image, wants_guard: bool) -> Vec<Difference> {
    let comparison = Comparison::new(own, board);
    let mut found = Vec::new();
    for (index, section) in own.report.sections.iter().enumerate() {
        found.extend(comparison.section(index, section).map(|text| (section.name.clone(), text)));
    }
    found.extend(comparison.stack(wants_guard).map(|text| ("stack".to_owned(), text)));
    found.extend(comparison.regions());
    found.extend(comparison.symbols());
    found.into_iter().map(|(name, text)| Difference { name, text }).collect()
}

impl<'a> Comparison<'a> {
    fn new(own: &'a Image, board: &'a Image) -> Self {
        let twins: BTreeMap<_, _> =
            own.parts.iter().filter_map(|(key, &part)| Some((part, *board.parts.get(key)?))).collect();
        let pair = |(index, own)| Pair { index, own, other: twins.get(&index).map(|&twin| &board.report.parts[twin]) };
        let mut pairs: Vec<_> =
            own.report.parts.iter().enumerate().map(pair).filter(|pair| pair.own.size != 0).collect();
        pairs.sort_by_key(|pair| pair.own.address);
        Self { own, board, pairs }
    }

    /// The gravest difference of one of the scripts' sections.
    fn section(&self, index: usize, section: &SectionUse) -> Option<String> {
        let pairs: Vec<_> = self.pairs.iter().filter(|pair| pair.own.section as usize == index).collect();
        let of_parts = |judge: &dyn Fn(&Pair) -> Option<String>| {
            pairs.iter().find_map(|pair| {
                let text = judge(pair)?;
                Some(format!("holds `{}`, which {text}", self.own.name_of(pair.index)))
            })
        };
        of_parts(&|pair| self.loss(pair))
            .or_else(|| of_parts(&|pair| self.memory(pair.own, pair.other?)))
            .or_else(|| of_parts(&|pair| self.fixed_address(pair.own, pair.other?)))
            .or_else(|| self.arrangement(index, section, &pairs))
            .or_else(|| of_parts(&|pair| self.initialisation(pair.own, pair.other?)))
            .or_else(|| self.scripts_bytes(index, section, &pairs))
            .or_else(|| self.empty_room(index, section, &pairs))
    }

    /// Code that only a default handler's name keeps may go, and so may unwind tables that no unwinder reads.
    fn loss(&self, pair: &Pair) -> Option<String> {
        let section = self.own.section_of(pair.own);
        let is_spare = section.executable && is_ordinary(section) || is_toolchains(&pair.own.name);
        (pair.other.is_none() && pair.own.root && !is_spare).then(|| "the board drops".to_owned())
    }

    fn memory(&self, own: &Part, other: &Part) -> Option<String> {
        let leaves = |verb: &str, from: u64, to: u64| {
            let region = self.own.region_at(from)?;
            let (range, name) = (range_of(region), &region.name);
            let stays = range.start <= to && to + other.size <= range.end;
            (!stays).then(|| format!("{verb} in {name} at {from:#010x}; with the board, outside it at {to:#010x}"))
        };
        leaves("lies", own.address, other.address)
            .or_else(|| leaves("is stored", self.own.stored_at(own)?, self.board.stored_at(other)?))
    }

    fn fixed_address(&self, own: &Part, other: &Part) -> Option<String> {
        let section = self.own.section_of(own);
        let region = self.own.region_at(own.address)?;
        let is_first = own.address == region.origin;
        let starts_region = section.address == region.origin;
        // What is kept ahead of everything else is a header. Of code, only the first is entered by its address.
        let mut before = self.pairs.iter().filter(|pair| (region.origin..=own.address).contains(&pair.own.address));
        let is_header = section.loaded && section.load_address.is_none() && before.all(|pair| pair.own.root);
        let is_code = self.is_code(own);
        let is_fixed = is_header && (is_first || !is_code)
            || !is_ordinary(section) && !is_code && (starts_region || self.follows_gap(own.section as usize));
        if is_fixed && own.address != other.address {
            return Some(format!("lies at {:#010x}; with the board, at {:#010x}", own.address, other.address));
        }
        // What is kept behind everything else is a trailer, such as a signature.
        let is_last = |image: &Image, part: &Part| {
            let Some(end) = image.stored_at(part).map(|start| start + part.size) else { return false };
            let mut starts =
                image.report.parts.iter().filter(|part| part.size != 0).filter_map(|part| image.stored_at(part));
            !starts.any(|start| start >= end && range_of(region).contains(&start))
        };
        let is_trailer =
            own.root && !is_ordinary(section) && !is_toolchains(&section.name) && !is_header && is_last(self.own, own);
        (is_trailer && !is_last(self.board, other)).then(|| "ends the image; with the board, more follows".to_owned())
    }

    /// Whether a part is code. A script may put a header among the code.
    fn is_code(&self, part: &Part) -> bool {
        let is_variable = |symbol: &Symbol| symbol.address == part.address && !symbol.function;
        self.own.section_of(part).executable && !(part.root && self.own.report.symbols.iter().any(is_variable))
    }

    /// Whether a section starts further behind the one before it than alignment explains.
    fn follows_gap(&self, index: usize) -> bool {
        let address = self.own.report.sections[index].address;
        let Some(region) = self.own.region_at(address) else { return false };
        let ends = self.own.taken().map(|range| range.end).chain(self.own.stack_top());
        let free_from = ends.filter(|&end| end <= address).fold(region.origin, u64::max);
        address - free_from >= self.own.contents[index].1.max(USUAL_ALIGNMENT)
    }

    /// What a script says of a section as a whole: its start, its alignment and the order in it.
    fn arrangement(&self, index: usize, section: &SectionUse, pairs: &[&Pair]) -> Option<String> {
        let addresses: Vec<_> = pairs.iter().filter_map(|pair| Some(pair.other?.address)).collect();
        let (start, alignment) = (*addresses.iter().min()?, self.own.contents[index].1);
        if self.follows_gap(index) && start != pairs[0].own.address {
            return Some(format!("starts at {:#010x}; with the board, at {start:#010x}", section.address));
        }
        if is_ordinary(section) || section.executable || is_toolchains(&section.name) {
            return None;
        }
        if pairs[0].own.address == section.address && start % alignment != 0 {
            return Some(format!("is aligned to {alignment} bytes; with the board, it starts at {start:#010x}"));
        }
        (!addresses.is_sorted()).then(|| "is in another order with the board".to_owned())
    }

    fn initialisation(&self, own: &Part, other: &Part) -> Option<String> {
        let is_set = |image: &Image, part: &Part| {
            image.stored_at(part) == Some(part.address) || image.start_up.writes(part.address)
        };
        match (is_set(self.own, own), is_set(self.board, other)) {
            (true, false) => Some("start-up initialises; with the board, it does not".to_owned()),
            (false, true) => Some("start-up leaves alone; with the board, it is initialised".to_owned()),
            _ => None,
        }
    }

    /// The bytes that no input gives, and that are no padding, come from a script's `LONG` or its like.
    fn scripts_bytes(&self, index: usize, section: &SectionUse, pairs: &[&Pair]) -> Option<String> {
        let (stored, bytes) = (stored_range(section)?.start, &self.own.contents[index].0);
        let stack_pointer = initial_stack_pointer(&self.own.report).map(|top| (top as u32).to_le_bytes());
        uncovered(section, pairs).into_iter().find_map(|gap| {
            let own = bytes.get((gap.start - section.address) as usize..(gap.end - section.address) as usize)?;
            // RISC-V's no-ops consist of these bytes.
            let is_fill = own.iter().all(|byte| *byte == own[0] || section.executable && [0, 1, 0x13].contains(byte));
            let is_padding = is_fill && !pairs.is_empty() && (own.len() as u64) < 1 << gap.end.trailing_zeros().min(12);
            // The stack has a comparison of its own.
            let is_stack_pointer = gap.start == section.address && stack_pointer.is_some_and(|word| word == own);
            let start = stored + (gap.start - section.address);
            let is_same = (start..).zip(own).all(|(address, &byte)| self.board.stored_byte(address) == Some(byte));
            (!is_padding && !is_stack_pointer && !is_same && !is_toolchains(&section.name)).then(|| {
                format!("holds {} bytes of the script's own at {start:#010x}, and the board has others", own.len())
            })
        })
    }

    /// A section with no inputs keeps room free. If its address is fixed, something else counts on that.
    fn empty_room(&self, index: usize, section: &SectionUse, pairs: &[&Pair]) -> Option<String> {
        let room = section.address..section.address + section.size;
        let is_stack = self.own.stack_top().is_some_and(|top| room.start < top && top <= room.end);
        if !pairs.is_empty() || section.loaded || section.filler || is_stack {
            return None;
        }
        let is_first = self.own.region_at(room.start).is_some_and(|region| region.origin == room.start);
        let is_used = self.board.taken().any(|range| overlap(&range, &room));
        ((is_first || self.follows_gap(index)) && is_used && !is_ordinary(section))
            .then(|| format!("keeps {} free, and the board uses it", spell(&room)))
    }

    fn stack(&self, wants_guard: bool) -> Option<String> {
        let (own, other) = match (self.own.stack_top(), self.board.stack_top()) {
            (Some(own), Some(other)) if own != other => (own, other),
            (own, other) => return (own != other).then(|| "can be found in only one of the images".to_owned()),
        };
        let region = self.own.region_at(own.wrapping_sub(1)).map(range_of);
        let in_region = |address: u64| region.as_ref().is_some_and(|region| region.contains(&address));
        let mut statics = self.board.report.parts.iter().filter(|part| part.size != 0 && in_region(part.address));
        let is_guarded = in_region(other.wrapping_sub(1)) && statics.all(|part| part.address >= other);
        let way = if is_guarded { ", below the statics, as `--stack-guard` would choose" } else { "" };
        (!(is_guarded && wants_guard)).then(|| format!("starts at {own:#010x}; with the board, at {other:#010x}{way}"))
    }

    /// The memory that the program could grow into with the board, and not with the scripts, may be in other use.
    fn regions(&self) -> Vec<(String, String)> {
        let used = |image: &'a Image| {
            let is_used = |range: &Range<u64>| {
                let stack = image.stack_top().is_some_and(|top| range.contains(&top.wrapping_sub(1)));
                stack || image.taken().any(|taken| overlap(&taken, range))
            };
            Vec::from_iter(image.report.regions.iter().filter(|region| is_used(&range_of(region))))
        };
        let mut own = used(self.own);
        own.sort_by_key(|region| region.origin);
        let mut found = Vec::new();
        for region in used(self.board).into_iter().map(range_of) {
            let inside: Vec<_> = own.iter().filter(|own| !own.implied && overlap(&range_of(own), &region)).collect();
            let extend = |end: u64, next: Range<u64>| if next.start <= end { end.max(next.end) } else { end };
            let covered = inside.iter().map(|own| range_of(own)).fold(region.start, extend);
            if let Some(largest) = inside.iter().max_by_key(|own| own.length).filter(|_| covered < region.end) {
                let text = format!("spans {}; the board may fill {}", spell(&range_of(largest)), spell(&region));
                found.push((largest.name.clone(), text));
            }
        }
        found
    }

    /// The handlers and the numbers that scripts choose.
    fn symbols(&self) -> Vec<(String, String)> {
        let pair_at = |address| self.pairs.iter().find(|pair| pair.own.address == address);
        let mut found = Vec::new();
        for (name, own) in &self.own.globals {
            let Some(other) = self.board.globals.get(name) else { continue };
            if own.is_function {
                let pair = pair_at(own.value & !1);
                if let Some(pair) = pair.filter(|pair| pair.other.is_none_or(|twin| twin.address != other.value & !1)) {
                    let text = format!("stands for `{}`, and with the board for another", self.own.name_of(pair.index));
                    found.push((name.clone(), text));
                }
            } else if own.is_absolute && own.value != other.value && !self.follows_layout(name, own.value, other.value)
            {
                found.push((name.clone(), format!("is {:#x}; with the board, {:#x}", own.value, other.value)));
            }
        }
        found
    }

    /// Whether a symbol's values only say where a section or the stack has come to lie.
    fn follows_layout(&self, name: &str, own: u64, other: u64) -> bool {
        let is_bound = |image: &Image, value| {
            image.stack_top() == Some(value) || image.taken().any(|range| [range.start, range.end].contains(&value))
        };
        // With one hart, nothing reads the size of each hart's stack.
        let is_unread = Runtime::ALL.iter().flat_map(|runtime| runtime.defaults).any(|(value, names)| {
            let Value::StackPerHart(highest) = value else { return false };
            names.split(' ').any(|own| own == name) && self.own.globals.get(*highest).is_none_or(|id| id.value == 0)
        });
        is_unread
            || name.starts_with(LINKERS_PREFIX)
            || own != 0 && is_bound(self.own, own) && is_bound(self.board, other)
    }
}

/// Whether a section is one of those that every layout has, and whose inputs may lie in any order.
fn is_ordinary(section: &SectionUse) -> bool {
    let usual =
        [Shape::Code, Shape::Rodata, Shape::Data, Shape::Bss].into_iter().flat_map(conventions::content_sections);
    usual.chain([&UNINITIALISED_SECTIONS]).flat_map(|names| names.split(' ')).any(|name| name == section.name)
}

/// Whether the linker itself arranges a section, or rewrites it.
fn is_toolchains(name: &str) -> bool {
    FIXED_SECTIONS.split(' ').any(|start| name.starts_with(start))
}

/// The addresses in a section that no part takes.
fn uncovered(section: &SectionUse, pairs: &[&Pair]) -> Vec<Range<u64>> {
    let end = section.address + section.size;
    let (mut gaps, mut next) = (Vec::new(), section.address);
    for taken in pairs.iter().map(|pair| pair.own.address..pair.own.address + pair.own.size).chain(Some(end..end)) {
        gaps.extend((next < taken.start).then_some(next..taken.start));
        next = next.max(taken.end);
    }
    gaps
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

fn spell(range: &Range<u64>) -> String {
    format!("{:#010x}..{:#010x}", range.start, range.end)
}
