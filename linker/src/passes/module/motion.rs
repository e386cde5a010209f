//! Works out which addresses move with the module.
//!
//! An address in an allocated section moves. For a symbol that the script assigns, it depends on the expression, so
//! each value gets a *weight*: the number of times that it includes the load bias. An address in the module has weight
//! 1, and a number has 0. Weights add and subtract as the values do, so the distance between two addresses has 0. Only
//! 0 and 1 can be relocated. The weights follow from the form of the expressions, and are known before the layout is.

use firmld_grammar::{BinaryOp, Expr, ExprKind, Query, UnaryOp};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::ids::{IndexVec, SectionId, SlotId, SymbolId, index_vec};
use crate::model::input::Shape;
use crate::model::plan::{Item, Plan};
use crate::model::program::Program;
use crate::model::reference::{Referent, Target};
use crate::model::symbols::Definition;
use crate::passes::place::{RuleInputs, combine, typed};

/// Assignments may refer forward, so they are weighed repeatedly. The limit is the same as for the layout's walks.
const MOST_PASSES: usize = 100;

/// What happens to an address when the module is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    /// It moves with the module.
    Moves,
    /// It is the same wherever the module lies.
    Fixed,
    /// The host supplies it.
    Imported(SymbolId),
    /// It is 0, because the symbol is not defined.
    Missing,
    /// The script computes it in a way that no relocation can express, such as the sum of two addresses.
    Unrelocatable,
}

/// How many times a value includes the load bias. `None` if it depends on the bias in another way, as `. * .` does.
type Weight = Option<i32>;

pub(super) struct Motions {
    /// The type and flags of the output section that holds each input.
    pub output_of: IndexVec<SectionId, Shape>,
    weights: IndexVec<SlotId, Weight>,
    /// Whether sections without `SHF_ALLOC` move too. An image that relocates itself may put its variables in such a
    /// section, so that they reuse the memory of its relocations.
    all_sections_move: bool,
}

impl Motions {
    pub(super) fn find(plan: &Plan, program: &Program, inputs: &RuleInputs) -> Self {
        let mut output_of: IndexVec<SectionId, Shape> = program.sections.iter().map(|section| section.shape).collect();
        let mut is_in_section = index_vec![false; plan.assignments.len()];
        for output in &plan.outputs {
            let own = || output.rules().flat_map(|rule| inputs[rule].iter().copied());
            if let Some(shape) = own().map(|id| program.sections[id].shape).reduce(combine) {
                own().for_each(|id| output_of[id] = typed(shape, output.kind, false));
            }
            for item in &output.items {
                if let Item::Assign(id) = *item {
                    is_in_section[id] = true;
                }
            }
        }
        let all_sections_move = program.synthetic.module.is_some_and(|module| module.relocates_itself);
        let mut motions = Self { output_of, all_sections_move, weights: index_vec![Some(1); program.slots.len()] };
        for _ in 0..MOST_PASSES {
            let before = motions.weights.clone();
            for (id, slot) in program.assigned.iter_enumerated().filter_map(|(id, slot)| Some((id, (*slot)?))) {
                let own = &program.slots[slot];
                if own.reads_itself && own.first_assignment == Some(id) {
                    motions.weights[slot] = motions.defined_weight(program.symbols[own.symbol].definition);
                }
                let value = &plan.assignments[id].value;
                // To GNU ld, a number in an output section is an offset in it.
                let is_offset = is_in_section[id]
                    && program.options.dialect.values_are_section_relative()
                    && !matches!(value.kind, ExprKind::Unary(UnaryOp::Absolute, _));
                let weight = motions.weigh(value, plan, program);
                motions.weights[slot] = if is_offset && weight == Some(0) { Some(1) } else { weight };
            }
            if motions.weights == before {
                break;
            }
        }
        motions
    }

    pub(super) fn of(&self, program: &Program, target: Target) -> Motion {
        let weight = match target.referent {
            Referent::Section(section) => self.defined_weight(Definition::Section(section)),
            Referent::Assigned(slot) => self.weights[slot],
            Referent::Absolute => Some(0),
            Referent::Undefined(symbol) if program.imports(symbol) => return Motion::Imported(symbol),
            Referent::Undefined(_) | Referent::Missing => return Motion::Missing,
        };
        match weight {
            Some(0) => Motion::Fixed,
            Some(1) => Motion::Moves,
            _ => Motion::Unrelocatable,
        }
    }

    /// Refuses a data command such as `LONG` whose value moves. It has no relocation, so the loader could not correct
    /// it.
    pub(super) fn check_data_commands(&self, plan: &Plan, program: &Program) -> Result<()> {
        let loaded = plan.outputs.iter().filter(|output| *output.kind != firmld_grammar::SectionKind::NotAllocated);
        for item in loaded.flat_map(|output| &output.items) {
            if let Item::Data(_, value) = item
                && self.weigh(value, plan, program) != Some(0)
            {
                let error = Diagnostic::error("not-position-independent", "the script stores an address in the module");
                return Err(error.at(value.span).help("store its distance from another address").into());
            }
        }
        Ok(())
    }

    fn defined_weight(&self, definition: Definition) -> Weight {
        let moves = |section: SectionId| self.all_sections_move || self.output_of[section].is_allocated();
        Some(matches!(definition, Definition::Section(section) if moves(section)).into())
    }

    fn weigh(&self, expression: &Expr, plan: &Plan, program: &Program) -> Weight {
        use BinaryOp::*;
        let weigh = |part| self.weigh(part, plan, program);
        match &expression.kind {
            ExprKind::Dot | ExprKind::Unary(UnaryOp::Align, _) | ExprKind::SegmentStart(..) => Some(1),
            ExprKind::Query(Query::Addr | Query::LoadAddr, _) => Some(1),
            // `ORIGIN` moves if the module has sections in that region. Any other region describes the device's memory
            // map.
            ExprKind::Query(Query::Origin, name) => {
                let named =
                    plan.outputs.iter().flat_map(|own| own.placement.region.iter().chain(&own.placement.load_region));
                let mut used = named.map(|region| plan.region_names.get(&*region.text));
                Some(used.any(|region| region == plan.region_names.get(&**name)).into())
            }
            ExprKind::Symbol(name) => {
                let symbol = &program.symbols[program.symbols.find_read(name)?];
                symbol.slot.map_or_else(|| self.defined_weight(symbol.definition), |slot| self.weights[slot])
            }
            ExprKind::Unary(UnaryOp::Absolute | UnaryOp::DataSegmentEnd, only) => weigh(only),
            ExprKind::Unary(UnaryOp::Negate, only) => weigh(only)?.checked_neg(),
            ExprKind::Unary(_, only) => weigh(only).filter(|&weight| weight == 0),
            ExprKind::Binary(operator, left, right) => match (operator, weigh(left)?, weigh(right)?) {
                (Add, left, right) => left.checked_add(right),
                (Subtract, left, right) => left.checked_sub(right),
                (DataSegmentAlign | DataSegmentRelroEnd, ..) => Some(1),
                (_, 0, 0) | (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, ..) => Some(0),
                (Max | Min, 1, 1) | (Align | Or, 1, 0) => Some(1),
                // A mask such as `~3` or `0xfffffffc` rounds an address down, and the result is still an address. A
                // mask that takes the low bits does not give one.
                (And, 1, 0) if matches!(right.kind, ExprKind::Unary(..) | ExprKind::Number(0x8000_0000..)) => Some(1),
                _ => None,
            },
            ExprKind::Choice(condition, then, otherwise) => match &condition.kind {
                ExprKind::Query(Query::Defined, name) if program.defined(name).is_none() => weigh(otherwise),
                ExprKind::Query(Query::Defined, name) if program.definer(name).is_some() => weigh(then),
                _ => weigh(otherwise).filter(|&weight| Some(weight) == weigh(then) || reads(then, condition)),
            },
            _ => Some(0),
        }
    }
}

/// Whether an expression has the form `DEFINED(x) ? x : default`. `x` is then assumed to have the weight of the
/// default.
fn reads(then: &Expr, condition: &Expr) -> bool {
    matches!((&then.kind, &condition.kind), (ExprKind::Symbol(read), ExprKind::Query(Query::Defined, tested)) if read == tested)
}
