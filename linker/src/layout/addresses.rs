//! The result of one walk through the plan.

use firmld_grammar::Span;
use object::elf::SymbolType;

use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{AssignmentId, IndexVec, OutputId, RegionId, RuleId, SectionId, SlotId, index_vec};
use crate::base::names::text;
use crate::model::plan::Plan;
use crate::model::program::{Program, Slot};

/// Every address in the image.
#[derive(Default)]
pub struct Addresses<'a> {
    /// The address of each live input section.
    pub sections: IndexVec<SectionId, u64>,
    /// The value of `.` before each rule.
    pub rule_starts: IndexVec<RuleId, u64>,
    /// The output sections.
    pub outputs: IndexVec<OutputId, PlacedOutput>,
    /// The symbols that the plan assigns.
    pub slots: IndexVec<SlotId, Option<SlotValue>>,
    /// The value that each assignment gave, for the map.
    pub assignments: IndexVec<AssignmentId, u64>,
    /// The regions.
    pub regions: IndexVec<RegionId, PlacedRegion>,
    /// The bytes that the plan itself puts into each output section.
    pub literals: Vec<(OutputId, Literal<'a>)>,
    /// The errors of the latest walk.
    pub problems: Vec<Diagnostic>,
    /// How many of those errors, from the first on, come from `ORIGIN` and `LENGTH` in `MEMORY`.
    pub(super) region_problems: usize,
    /// The assertions that did not hold, for the map.
    pub failed_assertions: Vec<firmld_grammar::Expr>,
    /// `AT` and `FLAGS` of each entry of `PHDRS`.
    pub program_headers: Vec<[Option<u64>; 2]>,
}

/// Where an output section lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlacedOutput {
    /// Its address at run time (VMA).
    pub address: u64,
    /// Its load address (LMA).
    pub load_address: u64,
    /// Its size.
    pub size: u64,
    /// Its alignment.
    pub align: u64,
    /// Whether it takes addresses on the device.
    pub is_allocated: bool,
}

impl PlacedOutput {
    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size)
    }
}

/// A region's bounds and use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlacedRegion {
    /// Its first address.
    pub origin: u64,
    /// Its size.
    pub length: u64,
    /// Where the next section would go.
    pub cursor: u64,
    /// The furthest that the cursor has been.
    pub high_water: u64,
}

impl PlacedRegion {
    /// The bytes from its start to the end of what was put into it.
    pub fn used(&self) -> u64 {
        self.high_water.saturating_sub(self.origin)
    }

    /// Whether an address lies in it.
    pub fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.origin).is_some_and(|offset| offset < self.length)
    }
}

/// The value of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// The number or the whole address.
    pub number: u64,
    /// What kind of quantity it is.
    pub base: Base,
}

impl Value {
    /// The output section that it lies in.
    pub fn section(self) -> Option<OutputId> {
        if let Base::Section(output) = self.base { Some(output) } else { None }
    }
}

/// What kind of quantity a value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// A plain number.
    Number,
    /// An address that belongs to no section.
    Absolute,
    /// An address in this section.
    Section(OutputId),
}

/// The value of a symbol that the plan assigns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotValue {
    /// Its value in expressions.
    pub value: Value,
    /// The type of the symbol that it was copied from.
    pub kind: SymbolType,
    /// Whether it is a Thumb function whose bit 0 is left out of `value`, as in GNU ld's expressions.
    pub is_thumb: bool,
}

impl SlotValue {
    /// Its value in relocations and in the symbol table.
    pub fn address(&self) -> u64 {
        self.value.number | u64::from(self.is_thumb)
    }
}

/// Bytes that the script itself puts into an output section. The first field is their offset in it.
#[derive(Clone, Debug)]
pub enum Literal<'a> {
    /// A little-endian value of so many bytes.
    Data(u64, u8, u64),
    /// These bytes.
    Bytes(u64, &'a [u8]),
    /// A gap of so many bytes, and the pattern that fills it.
    Gap(u64, u64, Vec<u8>),
}

impl Literal<'_> {
    /// The offset and size of data, as opposed to a gap.
    pub fn data_extent(&self) -> Option<(u64, u64)> {
        match *self {
            Self::Data(offset, width, _) => Some((offset, width.into())),
            Self::Bytes(offset, bytes) => Some((offset, bytes.len() as u64)),
            Self::Gap(..) => None,
        }
    }
}

/// The values that a script's expressions can read, as one walk left them.
pub(super) struct Snapshot {
    pub(super) outputs: IndexVec<OutputId, PlacedOutput>,
    pub(super) slots: IndexVec<SlotId, Option<SlotValue>>,
    regions: IndexVec<RegionId, PlacedRegion>,
}

impl Addresses<'_> {
    pub(super) fn new(plan: &Plan, program: &Program) -> Self {
        Self {
            sections: index_vec![0; program.sections.len()],
            rule_starts: index_vec![0; plan.rules.len()],
            outputs: index_vec![PlacedOutput::default(); plan.outputs.len()],
            slots: index_vec![None; program.slots.len()],
            assignments: index_vec![0; plan.assignments.len()],
            regions: index_vec![PlacedRegion::default(); plan.regions.len()],
            ..Self::default()
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        Snapshot { outputs: self.outputs.clone(), slots: self.slots.clone(), regions: self.regions.clone() }
    }

    /// The name and script position of the first section, symbol or region that differs from the previous walk.
    pub(super) fn first_change<'a>(
        &self,
        before: &Snapshot,
        plan: &Plan<'a>,
        program: &Program<'a>,
    ) -> Option<(&'a [u8], Span)> {
        let output = plan.outputs_in_order().find(|&id| self.outputs[id] != before.outputs[id]);
        let slot = || self.slots.indices().find(|&id| self.slots[id] != before.slots[id]).map(|id| &program.slots[id]);
        let region = || self.regions.indices().find(|&id| self.regions[id] != before.regions[id]);
        let span_of = |slot: &Slot| slot.first_assignment.map(|id| plan.assignments[id].target.span);
        (output.map(|id| (plan.outputs[id].name, plan.outputs[id].span)))
            .or_else(|| slot().map(|slot| (program.symbols[slot.symbol].name, span_of(slot).unwrap_or_default())))
            .or_else(|| region().map(|id| (plan.regions[id].name().as_bytes(), plan.regions[id].declared.name.span)))
    }
}

/// The error for a script whose walks never agree. `moving` comes from `Addresses::first_change`.
pub(super) fn unsettled(moving: Option<(&[u8], Span)>) -> Diagnostic {
    let (name, span) = moving.unwrap_or((b"an input section", Span::default()));
    Diagnostic::error("unsettled-layout", format!("the layout never settles: {} keeps changing", text(name)))
        .at(span)
        .help("look for a size or address that depends on something placed after it, which in turn depends on it")
}
