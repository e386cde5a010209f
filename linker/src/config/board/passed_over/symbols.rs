//! A script's assignments. Some move the stack, the heap or the code, and the link still reads the others.

use firmld_boards::conventions::{CRATE_HEAP_SIZE, CRATE_STACK_END, CRATE_STACK_TOP, CRATE_TEXT_START};
use firmld_boards::{Init, Kind, Room, StackPosition};
use firmld_grammar::{Assignment, Command, Expr, ExprKind, Query, Span};

use super::{Adoption, refusal};
use crate::base::diagnostic::Result;
use crate::model::syntax::contains;

/// The most that a vector table usually takes, and so where a gap behind it can start.
const VECTOR_ROOM: u64 = 0x400;

impl Adoption<'_> {
    pub(super) fn assignment(&mut self, assignment: &Assignment) -> Result<()> {
        let (value, span) = (self.evaluate(&assignment.value), assignment.target.span);
        match (assignment.target.text.as_str(), value) {
            (CRATE_STACK_TOP | CRATE_TEXT_START, _) if !self.is_same_chip => {}
            (CRATE_STACK_TOP, _) => self.stack_top(value, span)?,
            (CRATE_TEXT_START, Some(address)) => self.text_start(address, span)?,
            (CRATE_HEAP_SIZE, Some(bytes)) => {
                let size = self.located(Room::Bytes(bytes), span);
                self.board.heap.size.get_or_insert(size);
            }
            // Without a fixed address, `_stext` only makes room for a section of the script.
            ("." | CRATE_TEXT_START | CRATE_STACK_END, _) => {}
            _ => self.pass_on(assignment, value),
        }
        Ok(())
    }

    fn pass_on(&mut self, assignment: &Assignment, value: Option<u64>) {
        let mut assignment = assignment.clone();
        let names_region = |part: &ExprKind| matches!(part, ExprKind::Query(Query::Origin | Query::Length, _));
        if contains(&assignment.value, |part| *part == ExprKind::Dot || (names_region(part) && !self.is_same_chip)) {
            return;
        }
        match value {
            Some(value) => assignment.value = Expr::new(ExprKind::Number(value), assignment.value.span),
            // It may name a section that the board does not have, which matters only if the symbol is used.
            None => assignment.provide = true,
        }
        self.leftovers.commands.push(Command::Assign(assignment));
    }

    fn stack_top(&mut self, top: Option<u64>, span: Span) -> Result<()> {
        let stack = &self.board.stack;
        let is_stated =
            stack.position.is_some() || stack.region.as_ref().is_some_and(|name| self.is_stated(name.origin));
        if is_stated || (top.is_some() && top == self.bank_for("REGION_STACK").map(|bank| bank.range.end)) {
            return Ok(());
        }
        let holder = top.and_then(|top| self.holder(top.wrapping_sub(1))).filter(|region| *region.kind == Kind::Ram);
        let message = "the board replaces this script, and would put the stack elsewhere".to_owned();
        let Some((top, region)) = top.zip(holder.cloned()) else {
            return Err(refusal(span, message, "[stack]\nregion = \"RAM\"\nposition = \"top\"").into());
        };
        let (name, range) = (&region.area.name, region.area.range());
        let holds_variables = [&self.board.place.data, &self.board.place.bss].iter().any(|list| list.contains(name));
        if holds_variables || *region.init == Init::Call {
            let is_below = self.bank_for("REGION_DATA").is_some_and(|bank| top <= bank.range.start);
            let toml = if is_below {
                let memory = format!("[memory.{name}]\nlength = {:#x}", range.end - range.start);
                format!("{memory}\n\n[stack]\nsize = {:#x}\nposition = \"bottom\"", top - range.start)
            } else {
                let above =
                    if top < range.end { format!("[reserved.above-stack]\norigin = {top:#x}") } else { String::new() };
                format!("[stack]\nregion = \"{name}\"\nposition = \"top\"\n\n{above}")
            };
            return Err(refusal(span, message, &toml).into());
        }
        self.reserve("above-stack".into(), top..range.end, span);
        self.board.stack.region = Some(self.located(name.value.clone(), span));
        self.board.stack.position = Some(self.located(StackPosition::Top, span));
        Ok(())
    }

    /// Refuses a gap before the code, unless the board has something of its own there.
    fn text_start(&mut self, address: u64, span: Span) -> Result<()> {
        let Some(start) = self.bank_for("REGION_TEXT").map(|bank| bank.range.start) else { return Ok(()) };
        let fixed = self.board.rules.iter().filter_map(|(_, rule)| Some(rule.address.as_ref()?.0));
        let mut taken = self.board.reserved.iter().chain(&self.board.partitions).map(|area| *area.origin).chain(fixed);
        if address <= start || taken.any(|own| (start..address).contains(&own)) {
            return Ok(());
        }
        let has_vectors = !self.banks.contains_key("REGION_TEXT");
        let origin = if has_vectors { start + VECTOR_ROOM.min((address - start) / 2) } else { start };
        let toml = format!("[reserved.before-text]\norigin = {origin:#x}\nlength = {:#x}", address - origin);
        Err(refusal(span, "the board replaces this script, and would leave no gap before the code".into(), &toml)
            .into())
    }
}
