//! The part that the plan's assignments take in resolution.

use firmld_grammar::{Assignment, Expr, ExprKind, Query};
use foldhash::HashMap;
use object::elf;

use super::{Bound, Definition, Demand, Resolver, Slot};
use crate::diagnostic::Result;
use crate::ids::{AssignmentId, IndexVec, SlotId, SymbolId, index_vec};
use crate::names::is_c_identifier;
use crate::plan::syntax::{contains, visit};
use crate::plan::{Plan, Step};

type Slots = IndexVec<SlotId, Slot>;
/// The symbol that each assignment sets.
type Targets = IndexVec<AssignmentId, Option<SymbolId>>;
type Assigned = IndexVec<AssignmentId, Option<SlotId>>;

impl<'a> Resolver<'a, '_> {
    /// GNU ld evaluates what it can as it reads, and later archives see the result.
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
            ExprKind::Symbol(name) => !self.symbols.find(name).is_some_and(|id| self.symbols[id].is_promised),
            ExprKind::Dot | ExprKind::Query(Query::Addr | Query::LoadAddr | Query::SizeOf, _) => true,
            _ => false,
        };
        if !assignment.provide || !contains(&assignment.value, is_unknown) {
            self.symbols[id].is_promised = true;
        }
        for name in self.names_read_by(&assignment.value) {
            let needed = self.symbols.intern(name.as_bytes());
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
            let is_defined = |name| self.symbols.find(name).is_some_and(|id| self.symbols[id].is_defined());
            names.retain(|name| !tested.contains(name) || is_defined(*name));
        }
        names
    }

    /// Decides which assignments take effect, and loads what those need.
    pub(super) fn activate_assignments(&mut self, plan: &Plan<'a>, search_again: bool) -> Result<Targets> {
        for step in std::mem::take(&mut self.archives.postponed) {
            if let Step::Binary(file) = step {
                self.add_binary(file)?;
            }
        }
        let mut targets: Targets = index_vec![None; plan.assignments.len()];
        let (mut provided, mut waiting) = (HashMap::<SymbolId, AssignmentId>::default(), Vec::new());
        let mut unread: Vec<_> = plan.other_expressions().into_iter().map(|expression| (None, expression)).collect();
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
                    targets[id] = symbol;
                    unread.push((symbol, &assignment.value));
                }
            }
        }
        for (id, symbol) in targets.iter_enumerated().filter_map(|(id, target)| Some((id, (*target)?))) {
            let assignment = plan.assignments[id];
            let is_target = |part: &ExprKind| matches!(part, ExprKind::Symbol(name) if *name == assignment.target.text);
            // `x += 1` needs an earlier `PROVIDE` of `x`.
            if !(provided.get(&symbol).is_some_and(|&first| first < id) && contains(&assignment.value, is_target)) {
                provided.remove(&symbol);
            }
            self.symbols[symbol].is_promised = true;
        }
        waiting.retain(|symbol| provided.contains_key(symbol));
        if search_again {
            waiting.iter().for_each(|&symbol| self.symbols[symbol].is_promised = true);
        }

        if plan.entry.is_some() || !self.options.relocatable || self.options.gc_sections {
            self.add_root(plan.entry.unwrap_or(self.options.dialect.default_entry()))?;
        }
        let options = self.options;
        // A later link may use what `-r` leaves.
        let may_go_unused = options.gc_sections && !options.relocatable && options.dialect.drops_unused_assignments();
        let mut objects_seen = None;
        while objects_seen.replace(self.objects.len()) != Some(self.objects.len()) {
            let mut wanted: Vec<_> = waiting.iter().rev().copied().collect();
            loop {
                if let Some((reader, expression)) = unread.pop() {
                    for name in self.names_read_by(expression) {
                        let read = self.symbols.intern(name.as_bytes());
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
                        targets[id] = Some(symbol);
                        unread.push((Some(symbol), &plan.assignments[id].value));
                    }
                } else {
                    break;
                }
            }
            if search_again {
                self.search_all_again()?;
            }
        }
        Ok(targets)
    }

    pub(super) fn give_slots(&mut self, plan: &Plan, targets: &Targets) -> (Slots, Assigned) {
        let mut slots = Slots::new();
        let assigned = targets.iter_enumerated().map(|(id, &target)| {
            let (assignment, symbol) = (plan.assignments[id], &mut self.symbols[target?]);
            // A member that was loaded late may define what was provided.
            if assignment.provide && symbol.definition != Definition::None {
                return None;
            }
            if assignment.hidden {
                symbol.visibility = elf::STV_HIDDEN;
            }
            let is_own = |part: &ExprKind| matches!(part, ExprKind::Symbol(name) if *name == assignment.target.text);
            let slot =
                Slot { symbol: target?, first_assignment: Some(id), reads_itself: contains(&assignment.value, is_own) };
            Some(*symbol.slot.get_or_insert_with(|| slots.push(slot)))
        });
        let assigned = assigned.collect();
        (slots, assigned)
    }

    /// Defines the `__start_X` and `__stop_X` that are wanted, where there are sections named X.
    pub(super) fn add_bounds(&mut self, plan: &Plan<'a>, slots: &mut Slots) -> Vec<Bound<'a>> {
        let missing = self.symbols.iter().filter(|(_, s)| s.demand != Demand::None && !s.is_defined());
        let wanted: Vec<_> = missing
            .filter_map(|(id, symbol)| {
                let start = symbol.name.strip_prefix(b"__start_").map(|name| (id, name, false));
                start.or_else(|| Some((id, symbol.name.strip_prefix(b"__stop_")?, true)))
            })
            .collect();
        if wanted.is_empty() || self.options.relocatable {
            return Vec::new();
        }
        let inputs = self.sections.iter().map(|section| section.name);
        let names = inputs.chain(plan.outputs.iter().map(|output| output.name));
        let names: foldhash::HashSet<_> = names.filter(|name| is_c_identifier(name)).collect();
        let present = wanted.into_iter().filter(|(_, section, _)| names.contains(section));
        let bounds = present.map(|(symbol, section, is_end)| {
            let slot = slots.push(Slot { symbol, first_assignment: None, reads_itself: false });
            self.symbols[symbol].slot = Some(slot);
            Bound { slot, section, is_end }
        });
        let mut bounds: Vec<_> = bounds.collect();
        bounds.sort_by_cached_key(|bound| bound.section);
        bounds
    }
}
