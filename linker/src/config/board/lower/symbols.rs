//! The symbols that runtimes and programs expect.

use firmld_boards::conventions::{Aliases, LPC_CHECKSUM, Value};
use firmld_boards::{Expression, Operator, StampKind};
use firmld_grammar::build::{absolute, assignment, binary, hex, max, provide, query, symbol};
use firmld_grammar::{BinaryOp, Command, Expr, Name, Query, SectionItem};

use super::{IMAGE_START, Lowering, identifier, user_symbol};

/// The alignment of the thread-local block.
pub(super) fn tls_align() -> Expr {
    max(query(Query::AlignOf, ".tdata"), query(Query::AlignOf, ".tbss"))
}

/// A board's expression as a script's. Arithmetic is on addresses, and not on offsets into sections.
fn expression(written: &Expression) -> Expr {
    match written {
        Expression::Number(number) => hex(*number),
        Expression::Symbol(name) => symbol(&user_symbol(name).text),
        Expression::Bound(..) => unreachable!("a board has worked out its bounds"),
        Expression::Binary(operator, operands) => {
            let [left, right] = operands.each_ref().map(|operand| match operand {
                Expression::Symbol(_) => absolute(expression(operand)),
                _ => expression(operand),
            });
            let operator = match operator {
                Operator::Add => BinaryOp::Add,
                Operator::Subtract => BinaryOp::Subtract,
                Operator::Multiply => BinaryOp::Multiply,
                Operator::Divide => BinaryOp::Divide,
            };
            binary(operator, left, right)
        }
    }
}

impl Lowering<'_> {
    fn value(&self, value: Value) -> Expr {
        match value {
            Value::Zero => 0.into(),
            // A crate copies `.data` before the decoder runs, and reading RAM that was never written can fault. So it
            // is told that `.data` is empty.
            Value::Symbol("__firmld_data_end") if self.needs.packed_room.is_some() && self.needs.runtime.is_crate => {
                symbol("__firmld_data_start")
            }
            Value::Symbol(name) => symbol(name),
            Value::Distance(start, end) => absolute(symbol(end) - start),
            Value::LoadAddress(section) => query(Query::LoadAddr, section),
            Value::Size(section) => query(Query::SizeOf, section),
            Value::HeapEndToStackTop => absolute((absolute("__stack") - absolute("__heap_end")) & hex(0xffff_ffff)),
            Value::TlsAlign => tls_align(),
            Value::TlsOffset => max(8, "__tls_align"),
            Value::StackPerHart(highest) => query(Query::SizeOf, ".stack") / (symbol(highest) + 1),
        }
    }

    pub(super) fn provide_all(&mut self, aliases: Aliases) {
        for &(value, names) in aliases {
            names.split(' ').for_each(|name| self.assign(provide(name, self.value(value)), None));
        }
    }

    pub(super) fn symbols(&mut self) {
        let (board, runtime) = (self.board, &self.needs.runtime);
        self.provide_all(runtime.symbols);
        runtime.tool_symbols.iter().for_each(|&(value, name)| self.define(name, self.value(value)));
        for (default, handlers) in board.default_handlers.iter() {
            for handler in handlers.iter() {
                let alias = provide(user_symbol(handler), symbol(&user_symbol(default).text));
                self.assign(alias, Some(handler.origin));
            }
        }
        // The stamp overwrites the word.
        if board.stamps.iter().any(|(_, stamp)| *stamp.kind == StampKind::LpcVectors) {
            self.assign(provide(LPC_CHECKSUM, 0), None);
        }
        let ram = &self.memory[self.memory.listed(&board.place.bss)[0]];
        let (bounds, origin) = ([ram.range.start, ram.range.end], ram.region.area.name.origin);
        for (name, address) in runtime.ram_bounds.split_whitespace().zip(bounds) {
            self.assign(provide(name, hex(address)), Some(origin));
        }
        let head = &self.memory[self.memory.head];
        self.assign(assignment(IMAGE_START, hex(head.range.start)), Some(head.region.area.name.origin));
        let regions = board.regions.iter().map(|region| ("region", region.area.clone()));
        let reserved = board.reserved.iter().map(|area| ("reserved", board.in_own_alias(area)));
        let partitions = board.partitions.iter().map(|area| ("partition", board.in_own_alias(area)));
        for (kind, area) in regions.chain(reserved).chain(partitions) {
            for (bound, address) in [("start", area.range().start), ("end", area.range().end)] {
                let name = format!("__{kind}_{}_{bound}", identifier(&area.name));
                self.assign(provide(name, hex(address)), Some(area.name.origin));
            }
        }
        for (name, offset) in board.embassy_boot.iter().flatten().flat_map(|offsets| offsets.iter()) {
            self.assign(provide(name.as_str(), hex(**offset)), Some(name.origin));
        }
        for point in board.stamps.iter().flat_map(|(_, stamp)| [&stamp.from, &stamp.to, &stamp.at]).flatten() {
            for name in point.symbols() {
                self.require([Name { span: self.span(point.origin), ..user_symbol(name) }]);
            }
        }
    }

    /// Defines the board's `[symbols]`. They replace what the layout merely provides, but not what it is built on.
    pub(super) fn own_symbols(&mut self) {
        for (name, value) in self.board.symbols.iter() {
            if self.is_assigned(name) {
                let message = format!("the board's layout already defines `{name}`");
                self.lowered.refusals.push((name.origin, message));
            } else {
                self.assign(assignment(user_symbol(name), expression(value)), Some(value.origin));
            }
        }
    }

    fn is_assigned(&self, name: &str) -> bool {
        let items = self.sections.iter().flat_map(|section| &section.syntax.body);
        let inside = items.filter_map(|item| if let SectionItem::Assign(own) = item { Some(own) } else { None });
        let commands = self.lowered.commands.iter();
        let outside = commands.filter_map(|command| if let Command::Assign(own) = command { Some(own) } else { None });
        inside.chain(outside).any(|own| !own.provide && own.target.text == name)
    }
}
