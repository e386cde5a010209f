//! What the start-up code does, as far as the symbols that live code refers to can tell.

use std::cell::OnceCell;
use std::ops::Range;

use firmld_grammar::Span;

use crate::base::ids::{IndexVec, ObjectId, SectionId, SlotId, index_vec};
use crate::layout::{Layout, Literal};
use crate::model::reference::Referent;

/// The symbols of well-known copy loops: source, start, and end or size.
const COPIES: &[[&str; 3]] = &[
    ["__sidata", "__sdata", "__edata"],                     // cortex-m-rt, riscv-rt
    ["_sidata", "_sdata", "_edata"],                        // CubeMX
    ["__etext", "__data_start__", "__data_end__"],          // CMSIS, pico-sdk
    ["__data_source", "__data_start", "__data_size"],       // picolibc
    ["__data_source", "__data_start", "__data_end"],        // older picolibc
    ["_data_loadaddr", "_data", "_edata"],                  // libopencm3
    ["_data_lma", "_data_vma", "_edata"],                   // WCH
    ["_data_lma", "_data", "_edata"],                       // SiFive, GigaDevice
    ["_eronly", "_sdata", "_edata"],                        // NuttX
    ["_etext", "_srelocate", "_erelocate"],                 // Microchip, RIOT
    ["__textdata_base__", "__data_base__", "__data_end__"], // ChibiOS
    ["_etext", "_sdata", "_edata"],
];

/// The symbols of well-known zeroing loops: start, and end or size.
const ZEROINGS: &[[&str; 2]] = &[
    ["__sbss", "__ebss"],
    ["_sbss", "_ebss"],
    ["__bss_start__", "__bss_end__"],
    ["__bss_start", "__bss_size"],
    ["__bss_start", "__bss_end"],
    ["__bss_base__", "__bss_end__"],
    ["_bss_start", "_bss_end"],
    ["_szero", "_ezero"],
    ["_bss", "_ebss"],
    ["__bss_start", "_end"],
];

/// A symbol that the plan assigns and live code uses.
#[derive(Clone, Copy)]
pub(super) struct Bound<'a> {
    pub(super) name: &'a str,
    pub(super) value: u64,
    /// Where it is assigned.
    pub(super) span: Span,
    /// A section that uses it.
    pub(super) user: SectionId,
}

/// A loop that fills memory.
pub(super) struct Loop<'a> {
    /// Where it copies from; nothing if it writes zeros.
    pub(super) source: Option<Bound<'a>>,
    pub(super) start: Bound<'a>,
    /// The symbol of its end or size.
    pub(super) limit: Bound<'a>,
    pub(super) range: Range<u64>,
}

impl Loop<'_> {
    pub(super) fn covers(&self, part: &Range<u64>) -> bool {
        self.range.start <= part.start && part.end <= self.range.end
    }

    /// Its bounds, for a message.
    pub(super) fn describe(&self) -> String {
        format!("{} and {} span {:#x} to {:#x}", self.start.name, self.limit.name, self.range.start, self.range.end)
    }
}

/// The loops that are recognised, and the addresses that others could use.
pub(super) struct StartUp<'a> {
    layout: &'a Layout<'a>,
    pub(super) loops: Vec<Loop<'a>>,
    /// The objects that use each symbol, with the first section that does.
    uses: IndexVec<SlotId, Vec<(ObjectId, SectionId)>>,
    /// The other addresses that the plan hands to the code, sorted: to an object as symbols, or to all in tables.
    other_addresses: OnceCell<Vec<(u64, Option<ObjectId>)>>,
}

impl<'a> StartUp<'a> {
    pub(super) fn find(layout: &'a Layout<'a>) -> Self {
        let (program, contents) = (layout.program, layout.contents);
        let mut uses = index_vec![Vec::new(); program.slots.len()];
        for id in contents.live() {
            for reference in contents.references_of(id) {
                if let Referent::Assigned(slot) = reference.target.referent {
                    uses[slot].push((program.sections[id].object, id));
                }
            }
        }
        uses.iter_mut().for_each(|uses| uses.dedup_by_key(|found| found.0));
        let start_up = Self { layout, loops: Vec::new(), uses, other_addresses: OnceCell::new() };

        let copies = COPIES.iter().filter_map(|&names| start_up.used_together(names));
        let copies = copies.map(|[source, start, limit]| (Some(source), start, limit));
        let zeroings = ZEROINGS.iter().filter_map(|&names| start_up.used_together(names));
        let mut loops: Vec<Loop> = Vec::new();
        for (source, start, limit) in copies.chain(zeroings.map(|[start, limit]| (None, start, limit))) {
            let end = if limit.name.ends_with("_size") { start.value.saturating_add(limit.value) } else { limit.value };
            // The first convention that fits a start is the likeliest.
            if !loops.iter().any(|known| known.start.name == start.name) {
                loops.push(Loop { source, start, limit, range: start.value..end });
            }
        }
        Self { loops, ..start_up }
    }

    fn find_other_addresses(&self) -> Vec<(u64, Option<ObjectId>)> {
        let (layout, program) = (self.layout, self.layout.program);
        let is_explained = |slot: SlotId| {
            let name = program.symbols[program.slots[slot].symbol].name;
            let mut bounds =
                self.loops.iter().flat_map(|known| known.source.iter().chain([&known.start, &known.limit]));
            name == b"__global_pointer$" || bounds.any(|bound| bound.name.as_bytes() == name)
        };
        let symbols =
            self.users().filter(|found| !is_explained(found.0)).map(|(_, address, user)| (address, Some(user)));
        let tabled = layout.addresses.literals.iter().filter_map(|literal| match literal.1 {
            Literal::Data(_, 4 | 8, value) => Some((value, None)),
            _ => None,
        });
        let mut other_addresses: Vec<_> = symbols.chain(tabled).collect();
        other_addresses.sort_unstable();
        other_addresses
    }

    fn other_addresses(&self) -> &[(u64, Option<ObjectId>)] {
        self.other_addresses.get_or_init(|| self.find_other_addresses())
    }

    /// Each symbol in use and its value, once for each object that uses it.
    fn users(&self) -> impl Iterator<Item = (SlotId, u64, ObjectId)> {
        let values = &self.layout.addresses.slots;
        self.uses.iter_enumerated().flat_map(move |(slot, uses)| {
            uses.iter().filter_map(move |&(user, _)| Some((slot, values[slot]?.address(), user)))
        })
    }

    /// The symbols of these names, if one object uses them all.
    pub(super) fn used_together<const N: usize>(&self, names: [&'a str; N]) -> Option<[Bound<'a>; N]> {
        let (layout, program) = (self.layout, self.layout.program);
        let slot_of = |name: &str| program.symbols[program.symbols.find(name)?].slot;
        self.uses[slot_of(names[0])?].iter().find_map(|&(object, _)| {
            let bounds = names.iter().map(|&name| {
                let slot = slot_of(name)?;
                let &(_, user) = self.uses[slot].iter().find(|found| found.0 == object)?;
                let span = program.slots[slot].first_assignment.map(|first| layout.plan.assignments[first].target.span);
                Some(Bound {
                    name,
                    value: layout.addresses.slots[slot]?.address(),
                    span: span.unwrap_or_default(),
                    user,
                })
            });
            bounds.collect::<Option<Vec<_>>>()?.try_into().ok()
        })
    }

    /// The recognised loops that copy.
    pub(super) fn copies(&self) -> impl Iterator<Item = (&Loop<'a>, Bound<'a>)> {
        self.loops.iter().filter_map(|known| Some((known, known.source?)))
    }

    /// The recognised loops that write zeros.
    pub(super) fn zeroings(&self) -> impl Iterator<Item = &Loop<'a>> {
        self.loops.iter().filter(|known| known.source.is_none())
    }

    /// Whether code that is not recognised is given an address in this range.
    pub(super) fn mentions(&self, range: Range<u64>) -> bool {
        let others = self.other_addresses();
        others.get(others.partition_point(|other| other.0 < range.start)).is_some_and(|other| other.0 < range.end)
    }

    /// Whether code that is not recognised is given this source, and also an address in this destination.
    /// The source alone says little, since the end of whatever comes before it lies there too.
    pub(super) fn may_copy(&self, source: u64, destination: Range<u64>) -> bool {
        let writers: foldhash::HashSet<_> =
            self.users().filter(|own| destination.contains(&own.1)).map(|own| own.2).collect();
        let mut readers = self.other_addresses().iter().filter(|other| other.0 == source);
        readers.any(|other| other.1.is_none_or(|object| writers.contains(&object)))
    }
}
