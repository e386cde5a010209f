//! The head of the image: the entry point and the vector table.

use firmld_boards::Position;
use firmld_boards::conventions::{
    self, BOARD_VECTOR_TABLE, CRATE_STACK_TOP, EXCEPTION_HANDLERS, KnownTo, RESET_SYMBOLS,
};
use firmld_boards::routines::{HALT, RESET};
use firmld_grammar::build::{absolute, align_to, binary, inputs, keep, keep_sorted, label, max, query, unary};
use firmld_grammar::{BinaryOp, Command, Expr, Query, Sort, UnaryOp};
use firmld_isa::Machine;

use super::{Body, FIRST_CODE, Lowering, Storage};
use crate::config::board::needs::{RamOrder, USUAL_INTERRUPTS};

/// VTOR ignores an address's low seven bits.
const VTOR_ALIGN: u64 = 128;

/// The least power of two that is no smaller than a value.
pub(super) fn power_of_two(value: Expr) -> Expr {
    binary(BinaryOp::ShiftLeft, 1, unary(UnaryOp::Log2Ceil, value))
}

impl Lowering<'_> {
    /// What the chip starts from.
    pub(super) fn head(&mut self) {
        // A debugger starts at the entry point, and must not skip the code that comes with a RISC-V table.
        let entry = if self.needs.interrupt_set_up.is_empty() { self.needs.entry } else { Some("__firmld_vectors") };
        self.lowered.commands.extend(entry.map(|entry| Command::Entry(entry.into())));
        if !self.needs.runtime.is_crate {
            // A start-up file may lie in an archive.
            self.require(RESET_SYMBOLS);
        }
        match self.needs.arch.machine {
            Machine::Arm => self.vector_table(),
            Machine::RiscV => self.first_code(),
        }
    }

    fn first_code(&mut self) {
        let mut body = vec![label("__firmld_vectors")];
        if !self.needs.interrupt_set_up.is_empty() {
            body.extend(self.qingke_vectors());
        }
        if self.needs.supplies_reset() {
            body.extend(self.reset());
        }
        body.extend([keep(FIRST_CODE), keep_sorted(Sort::Never, ".init")]);
        // The jump in `.init` is the first word of qingke-rt's vector table.
        let vectors: Body = self.needs.runtime.vector_sections.split_whitespace().map(keep).collect();
        let is_in_ram = self.needs.ram_order == RamOrder::VectorsFirst;
        let is_in_flash = !vectors.is_empty() && !is_in_ram;
        body.extend([align_to(4)].into_iter().chain(vectors.clone()).filter(|_| is_in_flash));
        body.extend(conventions::FIRST_CODE_SECTIONS.map(keep));
        body.extend(is_in_flash.then(|| inputs(conventions::HIGH_CODE_SECTIONS)));
        self.section(".init", self.memory.head, Storage::InPlace, body);
        if is_in_ram {
            self.high_code(vectors);
        }
    }

    /// The vector table and the handlers that qingke-rt copies to RAM. They come first there, which aligns the table.
    fn high_code(&mut self, vectors: Body) {
        let [start, end, stored] = conventions::HIGH_CODE_SYMBOLS;
        let mut body = [vec![label(start), self.address(self.needs.entry.unwrap_or(RESET))], vectors].concat();
        body.extend(conventions::TRAP_SECTIONS.map(inputs));
        body.extend([inputs(conventions::HIGH_CODE_SECTIONS), align_to(4), label(end)]);
        self.section(".highcode", self.memory.listed(&self.board.place.data)[0], Storage::Copied, body);
        self.define(stored, query(Query::LoadAddr, ".highcode"));
    }

    fn vector_table(&mut self) {
        let (board, runtime) = (self.board, &self.needs.runtime);
        let mut body = vec![label("__firmld_vectors")];
        if self.needs.supplies_vectors() {
            body.extend(self.supplied_vectors());
        } else if runtime.vector_sections.is_empty() {
            body.extend(conventions::vector_sections(KnownTo::Boards).map(keep));
        } else {
            body.push(self.address(CRATE_STACK_TOP));
            body.extend(runtime.vector_sections.split(' ').map(keep));
        }
        body.push(label("__firmld_vectors_end"));
        let align = board.vectors.align.as_ref().map_or(VTOR_ALIGN, |align| align.0);
        let section = self.section(BOARD_VECTOR_TABLE, self.memory.head, Storage::Constant, body);
        if board.rules.iter().any(|(_, rule)| rule.position.as_deref() == Some(&Position::Start)) {
            section.syntax.align = Some(align.into());
        }
        let origin = board.partition().unwrap_or(&self.memory[self.memory.head].region.area).origin.origin;
        let size = absolute("__firmld_vectors_end") - absolute("__firmld_vectors");
        let excess = absolute("__firmld_vectors") % max(align, power_of_two(size.clone()));
        let message = "the vector table is not aligned to its size, rounded up to a power of two";
        self.assert(binary(BinaryOp::Equal, excess, 0), message, Some(origin));
        if !runtime.vector_sections.is_empty() {
            let help = format!("use the device's crate, or turn off {}'s `device` feature", runtime.name);
            let message = format!("the interrupt vectors are missing: {help}");
            self.assert(binary(BinaryOp::Greater, size, 64), &message, None);
        }
    }

    fn supplied_vectors(&mut self) -> Body {
        const DEFAULT: &str = "__firmld_default_handler";
        let default = self.first_defined("Default_Handler", HALT);
        self.define(DEFAULT, default);
        let mut handlers = vec![Some(self.needs.entry.unwrap_or(RESET).into())];
        handlers
            .extend(EXCEPTION_HANDLERS.map(|names| (!names.is_empty()).then(|| self.first_defined(names, DEFAULT))));
        let (high, named) = (&self.needs.high_interrupts, &self.needs.named_handlers);
        for number in 0..self.needs.supplied_interrupts() {
            let name = format!("Interrupt{number}_Handler");
            handlers.push(Some(match (named.iter().find(|handler| handler.number == number), number) {
                (Some(handler), _) => self.first_defined(&handler.name, DEFAULT),
                (None, ..USUAL_INTERRUPTS) => self.first_defined(&name, DEFAULT),
                _ if high.contains(&number) => name.as_str().into(),
                _ => DEFAULT.into(),
            }));
        }
        let vectors =
            handlers.into_iter().map(|handler| self.address(handler.map_or(0.into(), |own| self.function(own))));
        [label("__interrupt_vector"), self.address("__stack")].into_iter().chain(vectors).collect()
    }
}
