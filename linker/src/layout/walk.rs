//! One walk through the plan: executes its statements in order, and moves the location counter `.` over the sections.
//!
//! A walk never fails. An expression may read a value that only a later walk will get right, so errors are collected in
//! `Addresses::problems`, and only those of the last walk are reported.

use firmld_grammar::{Expr, ExprKind, Fill, Query};
use object::elf;

use super::addresses::Snapshot;
use super::expression::{Scope, align_up};
use super::placement::Placer;
use super::{Base, Layout, Literal, PlacedRegion, SlotValue, Value};
use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::dialect::Dialect;
use crate::base::ids::{AssignmentId, IndexVec, OutputId, RuleId, SlotId, index_vec};
use crate::base::names::{grouped, text};
use crate::model::plan::{Item, Statement};
use crate::model::program::Measure;
use crate::model::symbols::Demand;
use crate::model::syntax::contains;
use crate::passes::place::Presence;

/// The state of a walk.
pub(super) struct Walk<'w, 'a> {
    pub(super) layout: &'w mut Layout<'a>,
    /// What the previous walk ended with.
    pub(super) before: &'w Snapshot,
    pub(super) dialect: Dialect,
    /// The location counter.
    pub(super) dot: u64,
    /// The output section whose statements are being walked.
    pub(super) open_output: Option<OutputId>,
    /// The most recent allocated output section.
    pub(super) latest_output: Option<OutputId>,
    /// The symbols that this walk has assigned.
    pub(super) is_assigned: IndexVec<SlotId, bool>,
    pub(super) placer: Placer,
    /// The pattern for gaps; empty for zeros.
    fill: Vec<u8>,
    /// The end of the most recent input section in the current output section, or that section's start if it has had
    /// none.
    input_end: u64,
    /// Whether an assignment has advanced `.` in the current output section.
    pub(super) has_advanced_dot: bool,
    moved_inputs: bool,
}

/// Computes every address again. Returns whether an input section moved.
pub(super) fn walk(layout: &mut Layout, before: &Snapshot) -> bool {
    let (plan, program, dialect) = (layout.plan, layout.program, layout.program.options.dialect);
    layout.addresses.problems.clear();
    layout.addresses.failed_assertions.clear();
    layout.addresses.literals.clear();
    let mut walk = Walk {
        layout,
        before,
        dialect,
        dot: program.options.image_base.filter(|_| dialect.scripts_start_at_the_image_base()).unwrap_or(0),
        open_output: None,
        latest_output: None,
        is_assigned: index_vec![false; program.slots.len()],
        placer: Placer::new(plan),
        fill: Vec::new(),
        input_end: 0,
        has_advanced_dot: false,
        moved_inputs: false,
    };
    walk.evaluate_regions();
    walk.layout.addresses.region_problems = walk.layout.addresses.problems.len();
    for statement in &plan.statements {
        match *statement {
            Statement::Assign(id) => walk.assign_between_sections(id),
            Statement::Assert(condition) => walk.assert(condition, Scope::default()),
            Statement::Output(id) => walk.place(id),
        }
    }
    walk.set_bounds();
    let clauses = plan.program_headers.iter().map(|header| [&header.load_address, &header.flags]);
    let values = clauses.map(|clauses| clauses.map(|clause| walk.number(clause.as_ref()?))).collect();
    walk.layout.addresses.program_headers = values;
    walk.moved_inputs
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn record_problem(&mut self, problem: Diagnostic) {
        self.layout.addresses.problems.push(problem);
    }

    fn value(&mut self, expression: &Expr, scope: Scope) -> Option<Value> {
        self.evaluate(expression, scope).map_err(|problem| self.record_problem(problem)).ok()
    }

    fn assert(&mut self, assertion: &Expr, scope: Scope) {
        if self.value(assertion, scope).is_none() {
            self.layout.addresses.failed_assertions.push(assertion.clone());
        }
    }

    /// The value of an expression in one of a section's clauses.
    pub(super) fn number(&mut self, expression: &Expr) -> Option<u64> {
        self.value(expression, Scope::default()).map(|value| value.number)
    }

    /// Evaluates `ORIGIN` and `LENGTH` of each region, and empties it.
    fn evaluate_regions(&mut self) {
        for (id, region) in self.layout.plan.regions.iter_enumerated() {
            let sees_all = self.dialect.regions_see_later_assignments();
            let assignments_seen = Some(if sees_all { usize::MAX } else { region.assignments_before });
            let scope = Scope { assignments_seen, ..Scope::default() };
            let origin = self.value(&region.declared.origin, scope).map_or(0, |value| value.number);
            self.layout.addresses.regions[id].origin = origin;
            let length = self.value(&region.declared.length, scope).map_or(0, |value| value.number);
            self.layout.addresses.regions[id] = PlacedRegion { origin, length, cursor: origin, high_water: origin };
        }
    }

    /// Gives values to the symbols that the linker supplies for output sections, such as `__start_X` and `__stop_X`.
    fn set_bounds(&mut self) {
        let layout = &mut *self.layout;
        for bound in layout.program.bounds.iter().filter(|bound| !layout.contents.dropped_slots[bound.slot]) {
            let output = layout.output_named(bound.section);
            let placed = output.map(|id| layout.addresses.outputs[id]).unwrap_or_default();
            let base = output.map_or(Base::Absolute, Base::Section);
            let value = match bound.measure {
                Measure::Start(offset) => Value { number: placed.address.wrapping_add(offset), base },
                Measure::End => Value { number: placed.end(), base },
                Measure::Size => Value { number: placed.size, base: Base::Absolute },
            };
            layout.addresses.slots[bound.slot] = Some(SlotValue { value, kind: elf::STT_NOTYPE, is_thumb: false });
        }
    }

    /// Executes an assignment outside any output section. After an empty section that GNU ld drops, there are two
    /// location counters (see `Placer::dot_after_empty_section`), and an assignment to `.` moves both.
    fn assign_between_sections(&mut self, id: AssignmentId) {
        if let Some(for_sections) = self.placer.dot_after_empty_section
            && self.layout.plan.assignments[id].target.text == "."
        {
            let for_symbols = std::mem::replace(&mut self.dot, for_sections);
            self.assign(id, Scope::default());
            self.placer.dot_after_empty_section = Some(std::mem::replace(&mut self.dot, for_symbols));
        }
        self.assign(id, Scope::default());
        self.placer.free_cursor = self.placer.dot_after_empty_section.unwrap_or(self.dot);
    }

    /// Executes an assignment to a symbol or to `.`.
    fn assign(&mut self, id: AssignmentId, scope: Scope) {
        let assignment = self.layout.plan.assignments[id];
        let slot = self.layout.program.assigned[id];
        // A `PROVIDE` that nothing needs.
        if slot.is_none() && assignment.provide {
            return;
        }
        if let Some(slot) = slot.filter(|&slot| self.layout.contents.dropped_slots[slot]) {
            self.is_assigned[slot] = true;
            return;
        }
        if slot.is_some_and(|slot| self.is_unused_query_of_missing_region(slot, &assignment.value)) {
            return;
        }
        let scope = Scope { assigning: slot, ..scope };
        let value = self.value(&assignment.value, scope).map(|value| self.as_address(value, scope));
        self.layout.addresses.assignments[id] = value.map_or(0, |value| value.number);
        match (slot, value) {
            (Some(slot), _) => {
                let (kind, is_thumb) = self.copied_type(&assignment.value, scope);
                let stored = &mut self.layout.addresses.slots[slot];
                *stored = value.map(|value| SlotValue { value, kind, is_thumb }).or(*stored);
                self.is_assigned[slot] = true;
            }
            (None, None) => {}
            (None, Some(value)) if self.open_output.is_none() => {
                (self.dot, self.placer.latest_overlay_end) = (value.number, None);
            }
            (None, Some(value)) if value.number >= self.dot => {
                self.has_advanced_dot |= value.number > self.dot;
                self.skip_to(value.number)
            }
            (None, Some(value)) => self.record_problem(self.backward_move(value.number).at(assignment.value.span)),
        }
    }

    /// Whether this assigns an unused symbol from `ORIGIN` or `LENGTH` of a region that is not declared. Scripts that
    /// serve many chips do that. GNU ld warns and gives the symbol the value 0; firmld leaves it out.
    fn is_unused_query_of_missing_region(&self, slot: SlotId, value: &Expr) -> bool {
        let (plan, program) = (self.layout.plan, self.layout.program);
        let is_unknown = |part: &ExprKind| matches!(part, ExprKind::Query(Query::Origin | Query::Length, region) if !plan.region_names.contains_key(region.as_str()));
        self.dialect.excuses_unknown_regions()
            && program.symbols[program.slots[slot].symbol].demand == Demand::None
            && contains(value, is_unknown)
    }

    /// The error for an assignment that would move `.` backward inside an output section. Usually the script meant to
    /// give the rest of a region to a heap or a stack, and the region is already full.
    fn backward_move(&self, address: u64) -> Diagnostic {
        let message = format!("`.` cannot move backward, from {:#x} to {address:#x}", self.dot);
        let error = Diagnostic::of(Cause::NoAddress, message);
        let (layout, excess) = (&*self.layout, grouped(self.dot - address));
        let holds_address = |&id: &OutputId| {
            let placed = layout.addresses.outputs[id];
            let end = if self.open_output == Some(id) { self.dot } else { placed.end() };
            placed.is_allocated && (placed.address..end).contains(&address)
        };
        let Some(culprit) = layout.outputs().find(holds_address) else { return error };
        let name = text(layout.plan.outputs[culprit].name);
        let error = error.note(format!("{name} already takes that address, so {excess} bytes are lacking"));
        let inputs = layout.inputs(culprit);
        let largest = inputs.max_by_key(|&input| layout.extents[input].size).map(|input| {
            let size = grouped(layout.extents[input].size.into());
            format!("its largest input is {}, with {size} bytes", layout.program.describe(input))
        });
        largest.into_iter().fold(error, Diagnostic::note).help(format!("free {excess} bytes, or leave more room here"))
    }

    /// Moves `.` forward, and records the fill pattern for the gap unless it is zeros.
    #[inline]
    fn skip_to(&mut self, address: u64) {
        if let Some(output) = self.open_output.filter(|_| !self.fill.is_empty() && address > self.dot) {
            let offset = self.offset_in(output);
            let mut pattern = self.fill.clone();
            if self.dialect.fill_is_one_word_per_section() {
                // lld fills from the end of the last input section and writes data commands over the fill, so the
                // pattern's phase counts from there.
                pattern.rotate_left((self.dot.wrapping_sub(self.input_end) % self.fill.len() as u64) as usize);
            }
            self.layout.addresses.literals.push((output, Literal::Gap(offset, address - self.dot, pattern)));
        }
        self.dot = address;
    }

    fn offset_in(&self, output: OutputId) -> u64 {
        self.dot.wrapping_sub(self.layout.addresses.outputs[output].address)
    }

    /// Walks an output section's statements from its address, and leaves `.` at its end.
    pub(super) fn walk_items(&mut self, id: OutputId, subalign: Option<u64>) {
        let (output, facts) = (&self.layout.plan.outputs[id], &self.layout.section_map.outputs[id]);
        let scope = Scope { section: Some(id), ..Scope::default() };
        let has_traps = facts.shape.is_executable() && self.dialect.pads_arm_code_with_traps();
        let mut fills =
            output.items.iter().filter_map(|item| if let Item::Fill(fill) = item { Some(*fill) } else { None });
        let covers_section = self.dialect.fill_is_one_word_per_section();
        self.fill = match output.placement.fill.as_ref().or(fills.next_back().filter(|_| covers_section)) {
            Some(fill) => self.pattern(fill),
            None if has_traps => self.layout.program.arch.abi().code_fill.to_vec(),
            None => Vec::new(),
        };

        (self.open_output, self.input_end, self.has_advanced_dot) = (Some(id), self.dot, false);
        for item in &output.items {
            match *item {
                Item::Data(width, value) => {
                    let scope = Scope { sees_final_values: self.dialect.data_sees_final_values(), ..Scope::default() };
                    let value = self.value(value, scope).map_or(0, |value| value.number);
                    self.add_data(id, Literal::Data(self.offset_in(id), width, value), width.into());
                }
                Item::Bytes(bytes) => self.add_data(id, Literal::Bytes(self.offset_in(id), bytes), bytes.len() as u64),
                Item::Assign(assignment) => self.assign(assignment, scope),
                Item::Assert(condition) => self.assert(condition, scope),
                Item::Rule(rule) => self.place_inputs(rule, self.subalign_of(rule, subalign)),
                Item::Fill(fill) if !covers_section => self.fill = self.pattern(fill),
                Item::Fill(_) => {}
            }
        }
        self.open_output = None;
        if facts.presence != Presence::Present {
            self.dot = self.layout.addresses.outputs[id].address;
        }
    }

    /// Records the bytes of a data command such as `LONG`, and moves `.` past them.
    fn add_data(&mut self, output: OutputId, literal: Literal<'a>, size: u64) {
        self.layout.addresses.literals.push((output, literal));
        self.dot = self.dot.wrapping_add(size);
    }

    /// The bytes of a fill expression.
    fn pattern(&mut self, fill: &Fill) -> Vec<u8> {
        match &fill.literal {
            Some(bytes) if bytes.len() > 4 || !self.dialect.fill_is_one_word_per_section() => bytes.clone(),
            _ => (self.number(&fill.value).unwrap_or(0) as u32).to_be_bytes().to_vec(),
        }
    }

    /// The alignment that `SUBALIGN` forces on a rule's input sections. The rule that holds orphans has no pattern.
    pub(super) fn subalign_of(&self, rule: RuleId, subalign: Option<u64>) -> Option<u64> {
        subalign.filter(|_| self.layout.plan.rules[rule].pattern.is_some() || self.dialect.subalign_covers_orphans())
    }

    /// Gives a rule's input sections their addresses, each followed by its veneers.
    fn place_inputs(&mut self, rule: RuleId, subalign: Option<u64>) {
        let (pins, start) = (self.layout.section_map.pins.get(&rule), self.dot);
        self.layout.addresses.rule_starts[rule] = start;
        for (index, &input) in self.layout.section_map.inputs[rule].iter().enumerate() {
            let extent = self.layout.extents[input];
            let mask = subalign.unwrap_or(1 << extent.align_log) - 1;
            self.skip_to(pins.map_or(self.dot.wrapping_add(mask) & !mask, |pins| pins.addresses[index]));
            self.moved_inputs |= std::mem::replace(&mut self.layout.addresses.sections[input], self.dot) != self.dot;
            self.dot = self.dot.wrapping_add(extent.size.into());
            if extent.veneer_bytes != 0 {
                self.skip_to(align_up(self.dot, 4));
                self.dot = self.dot.wrapping_add(extent.veneer_bytes.into());
            }
            self.input_end = self.dot;
        }
        if let Some(pins) = pins {
            self.skip_to(pins.end.max(start));
        }
    }
}
