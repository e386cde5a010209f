//! The symbols that runtimes and programs expect.

use firmld_boards::conventions::{Aliases, LPC_CHECKSUM, Value};
use firmld_boards::{Point, StampKind};
use firmld_grammar::build::{absolute, assignment, hex, max, provide, query, symbol};
use firmld_grammar::{Expr, Name, Query};

use super::{IMAGE_START, Lowering, identifier, user_symbol};

/// The alignment of the thread-local block.
pub(super) fn tls_align() -> Expr {
    max(query(Query::AlignOf, ".tdata"), query(Query::AlignOf, ".tbss"))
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
        let regions = board.regions.iter().map(|region| ("region", &region.area));
        let reserved = board.reserved.iter().map(|area| ("reserved", area));
        for (kind, area) in regions.chain(reserved).chain(board.partitions.iter().map(|area| ("partition", area))) {
            for (bound, address) in [("start", area.range().start), ("end", area.range().end)] {
                let name = format!("__{kind}_{}_{bound}", identifier(&area.name));
                self.assign(provide(name, hex(address)), Some(area.name.origin));
            }
        }
        for point in board.stamps.iter().flat_map(|(_, stamp)| [&stamp.from, &stamp.to, &stamp.at]).flatten() {
            if let Point::Symbol(name) = &**point {
                self.require([Name { span: self.span(point.origin), ..user_symbol(name) }]);
            }
        }
    }
}
