//! Decides which of the plan's assignments take effect.
//!
//! A plain assignment always does. A `PROVIDE` does only if its symbol is referred to and nothing else defines it (GNU
//! ld manual, section 3.5.3). An assignment that takes effect refers to the symbols in its expression, which can
//! extract archive members and activate other `PROVIDE`s. So the two are repeated until neither adds anything.

use firmld_grammar::{Assignment, Expr, ExprKind, Query, UnaryOp};
use foldhash::HashMap;
use object::elf;

use super::Resolver;
use crate::base::diagnostic::Result;
use crate::base::ids::{AssignmentId, IndexVec, SlotId, SymbolId, index_vec};
use crate::model::plan::{Plan, Step};
use crate::model::program::Slot;
use crate::model::symbols::{Definition, Demand};
use crate::model::syntax::{contains, visit};

type Slots = IndexVec<SlotId, Slot>;
/// The symbol that each assignment sets.
type AssignedSymbols = IndexVec<AssignmentId, Option<SymbolId>>;
type Assigned = IndexVec<AssignmentId, Option<SlotId>>;

impl<'a> Resolver<'a, '_> {
    /// Handles an assignment at its position among the inputs. GNU ld evaluates what it can as it reads a script, so a
    /// later archive is searched for the symbols that the assignment reads, and not for the one that it defines.
    pub(super) fn notice_assignment(&mut self, assignment: &'a Assignment) -> Result<()> {
        if self.options.dialect.archives_stay_open() || assignment.target.text == "." {
            return Ok(());
        }
        let id = self.symbols.intern(assignment.target.text.as_bytes());
        let symbol = &self.symbols[id];
        if assignment.provide && (symbol.demand == Demand::None || symbol.definition != Definition::None) {
            return Ok(());
        }
        let is_unknown = |part: &ExprKind| match part {
            ExprKind::Symbol(name) => !self.symbols.find_read(name).is_some_and(|id| self.symbols[id].will_be_assigned),
            ExprKind::Unary(UnaryOp::Align, _) | ExprKind::Query(Query::Addr | Query::LoadAddr | Query::SizeOf, _) => {
                true
            }
            _ => false,
        };
        if !assignment.provide || !contains(&assignment.value, is_unknown) {
            self.symbols[id].will_be_assigned = true;
        }
        for name in self.names_read_by(&assignment.value) {
            let needed = self.symbols.intern_read(name);
            self.demand_now(needed)?;
        }
        Ok(())
    }

    /// The symbols that an expression needs. One behind a `DEFINED` test of it is optional.
    fn names_read_by(&self, expression: &'a Expr) -> Vec<&'a str> {
        let (mut names, mut tested) = (Vec::new(), Vec::new());
        visit(expression, &mut |part| match part {
            ExprKind::Symbol(name) => names.push(name.as_str()),
            ExprKind::Query(Query::Defined, name) => tested.push(name.as_str()),
            _ => {}
        });
        if !self.options.dialect.archives_stay_open() {
            let is_defined = |name| self.symbols.find_read(name).is_some_and(|id| self.symbols[id].is_defined());
            names.retain(|name| !tested.contains(name) || is_defined(*name));
        }
        names
    }

    /// Decides which assignments take effect, and loads what those need.
    pub(super) fn activate_assignments(&mut self, plan: &Plan<'a>, search_again: bool) -> Result<AssignedSymbols> {
        for step in std::mem::take(&mut self.archives.postponed) {
            if let Step::Binary(file) = step {
                self.add_binary(file)?;
            }
        }
        let mut assigned_symbols: AssignedSymbols = index_vec![None; plan.assignments.len()];
        let (mut provided, mut waiting) = (HashMap::<SymbolId, AssignmentId>::default(), Vec::new());
        let mut unscanned: Vec<_> = plan.other_expressions().into_iter().map(|expression| (None, expression)).collect();
        for (id, assignment) in plan.assignments.iter_enumerated() {
            let name = &assignment.target.text;
            let symbol = (name != ".").then(|| self.symbols.intern(name.as_bytes()));
            match symbol {
                Some(symbol) if assignment.provide => {
                    if *provided.entry(symbol).or_insert(id) == id {
                        waiting.push(symbol);
                    }
                }
                _ => {
                    assigned_symbols[id] = symbol;
                    unscanned.push((symbol, &assignment.value));
                }
            }
        }
        for (id, symbol) in assigned_symbols.iter_enumerated().filter_map(|(id, target)| Some((id, (*target)?))) {
            let assignment = plan.assignments[id];
            let is_target = |part: &ExprKind| matches!(part, ExprKind::Symbol(name) if *name == assignment.target.text);
            // `x += 1` needs an earlier `PROVIDE` of `x`.
            if !(provided.get(&symbol).is_some_and(|&first| first < id) && contains(&assignment.value, is_target)) {
                provided.remove(&symbol);
            }
            self.symbols[symbol].will_be_assigned = true;
        }
        waiting.retain(|symbol| provided.contains_key(symbol));
        self.add_roots_by_pattern()?;
        if search_again {
            waiting.iter().for_each(|&symbol| self.symbols[symbol].will_be_assigned = true);
        }

        if plan.entry.is_some() || !self.options.relocatable {
            self.add_root(plan.entry.unwrap_or(self.options.dialect.default_entry()))?;
        }
        let options = self.options;
        // A later link may use what `-r` leaves.
        let may_go_unused = options.gc_sections && !options.relocatable && options.dialect.drops_unused_assignments();
        let mut objects_seen = None;
        while objects_seen.replace(self.objects.len()) != Some(self.objects.len()) {
            let mut wanted: Vec<_> = waiting.iter().rev().copied().collect();
            loop {
                if let Some((reader, expression)) = unscanned.pop() {
                    for name in self.names_read_by(expression) {
                        let read = self.symbols.intern_read(name);
                        match reader.filter(|_| may_go_unused) {
                            Some(reader) => self.reads.push((reader, read)),
                            None => self.roots.push(read),
                        }
                        self.demand_now(read)?;
                        wanted.push(read);
                    }
                } else if let Some(symbol) = wanted.pop() {
                    if self.symbols[symbol].demand != Demand::None
                        && self.symbols[symbol].definition == Definition::None
                        && let Some(id) = provided.remove(&symbol)
                    {
                        assigned_symbols[id] = Some(symbol);
                        unscanned.push((Some(symbol), &plan.assignments[id].value));
                    }
                } else {
                    break;
                }
            }
            if search_again {
                let earlier = self.objects.len();
                self.search_all_again()?;
                // After link-time optimisation, GNU ld searches the archives again too.
                let is_unusual = !options.dialect.archives_stay_open() && !self.has_compiled();
                self.objects.raw[earlier..].iter_mut().for_each(|member| member.is_back_reference = is_unusual);
            }
        }
        Ok(assigned_symbols)
    }

    pub(super) fn give_slots(&mut self, plan: &Plan, assigned_symbols: &AssignedSymbols) -> (Slots, Assigned) {
        let mut slots = Slots::new();
        let assigned = assigned_symbols.iter_enumerated().map(|(id, &target)| {
            let (assignment, symbol) = (plan.assignments[id], &mut self.symbols[target?]);
            // A member that was loaded late may define what was provided.
            if assignment.provide && symbol.definition != Definition::None {
                return None;
            }
            if assignment.hidden {
                symbol.visibility = elf::STV_HIDDEN;
            }
            let is_own = |part: &ExprKind| matches!(part, ExprKind::Symbol(name) if *name == assignment.target.text);
            let reads_itself = contains(&assignment.value, is_own);
            let slot = Slot { symbol: target?, first_assignment: Some(id), reads_itself, keeps_section: reads_itself };
            Some(*symbol.slot.get_or_insert_with(|| slots.push(slot)))
        });
        let assigned = assigned.collect();
        self.keep_sections_of_late_symbols(plan, &assigned, &mut slots);
        (slots, assigned)
    }

    /// GNU ld collects garbage when it has carried out only the assignments that need no section's address. Until
    /// then an object's definition of any other symbol stands, and so a reference to it keeps that object's section.
    /// Start-up files rely on this for the stack that they reserve and label.
    fn keep_sections_of_late_symbols(&self, plan: &Plan, assigned: &Assigned, slots: &mut Slots) {
        let has_section = |slot: &Slot| matches!(self.symbols[slot.symbol].definition, Definition::Section(_));
        if !self.options.dialect.late_assignments_keep_definitions() || !slots.iter().any(has_section) {
            return;
        }
        let mut is_early: IndexVec<SlotId, bool> = index_vec![false; slots.len()];
        for (assignment, slot) in plan.assignments.iter().zip(assigned) {
            let is_late = |part: &ExprKind| match part {
                ExprKind::Query(Query::Addr | Query::LoadAddr, _) => true,
                ExprKind::Symbol(name) => self
                    .symbols
                    .find_read(name)
                    .and_then(|id| self.symbols[id].slot)
                    .is_some_and(|read| !is_early[read]),
                _ => false,
            };
            if let Some(slot) = slot.filter(|_| !contains(&assignment.value, is_late)) {
                is_early[slot] = true;
            }
        }
        slots.iter_mut().zip(is_early).for_each(|(slot, is_early)| slot.keeps_section |= !is_early);
    }
}
