//! The stack and the heap.

use firmld_boards::conventions::STACK_SECTIONS;
use firmld_boards::{Room, StackPosition};
use firmld_grammar::build::*;
use firmld_grammar::{BinaryOp, Expr, Query, UnaryOp};
use firmld_isa::Machine;

use super::{Lowering, Storage};
use crate::config::board::needs::RamOrder;

/// The symbol that holds the size of everything above a stack that takes the rest of its region.
pub(crate) const STATICS_SIZE: &str = "__firmld_statics_size";
/// A stack or heap that takes the rest of its region gets at least this, or an eighth of a small region.
const LEAST_REST: u64 = 1024;

/// The largest of some expressions, nested no deeper than it must be.
pub(crate) fn largest(values: &[Expr]) -> Expr {
    match values.split_at(values.len() / 2) {
        ([], only) => only[0].clone(),
        (left, right) => max(largest(left), largest(right)),
    }
}

/// The top of a stack that lies below the statics. It is as high as lets them end at `end`, or halfway there if a heap
/// shares the room, and is at least `lowest`.
///
/// The statics' size comes from the layout's previous walk. It does not depend on their place, as long as `align` is a
/// multiple of all their alignments.
pub(crate) fn stack_top(lowest: Expr, end: Expr, align: Expr, is_halved: bool) -> Expr {
    let highest = max(lowest.clone(), end.clone() - binary(BinaryOp::Min, STATICS_SIZE, end));
    let top = if is_halved { (lowest + highest) / 2 } else { highest };
    absolute(top & unary(UnaryOp::Complement, align - 1))
}

impl Lowering<'_> {
    fn stack_subregion(&self) -> usize {
        self.memory.main(self.board.stack.region.as_ref())
    }

    fn stack_align(&self) -> u64 {
        match self.needs.arch.machine {
            Machine::Arm => 8,
            Machine::RiscV => 16,
        }
    }

    /// Adds an empty section for the stack at the bottom of its region, unless the stack is on top or the image starts
    /// there. Returns its index.
    pub(super) fn stack_below(&mut self) -> Option<usize> {
        let is_on_top = self.is_stack_on_top();
        (!is_on_top && !self.memory.is_loaded_in_place(self.stack_subregion())).then(|| self.stack_section())
    }

    /// The board's choice or, without one, what the program assumes. A choice that breaks the program is refused.
    fn is_stack_on_top(&mut self) -> bool {
        let (board, stack) = (self.board, self.stack_subregion());
        let is_with_data = self.memory[stack].region == self.memory[self.memory.listed(&board.place.data)[0]].region;
        let paints = "the runtime's `paint-stack` fills all from the heap's start to the stack's top";
        let reason = match self.needs.ram_order {
            RamOrder::StackAboveHeap => Some(paints),
            RamOrder::DataFirst if is_with_data => Some("the program gives away the RAM below `__sdata`"),
            _ => None,
        };
        let is_apart =
            self.needs.ram_order == RamOrder::StackAboveHeap && self.memory.main(board.heap.region.as_ref()) != stack;
        if let Some(region) = board.stack.region.as_ref().filter(|_| is_apart) {
            self.lowered.refusals.push((region.origin, format!("{paints}, so they need the same region")));
        }
        let Some(position) = &board.stack.position else {
            // Below the statics, an overflow would not fault but run over the vector table.
            return reason.is_some() || (self.needs.ram_order == RamOrder::VectorsFirst && is_with_data);
        };
        if let Some(reason) = reason.filter(|_| **position == StackPosition::Bottom) {
            self.lowered.refusals.push((position.origin, format!("{reason}, so `stack.position` must be \"top\"")));
        }
        **position == StackPosition::Top
    }

    fn stack_section(&mut self) -> usize {
        let (align, origin) = (self.stack_align(), self.board.stack.size.as_ref().map(|size| size.origin));
        let section = self.section(".stack", self.stack_subregion(), Storage::Reserved, Vec::new());
        (section.syntax.align, section.origin) = (Some(align.into()), origin);
        self.sections.len() - 1
    }

    /// The least size of a stack or heap that takes the rest. It is larger where content spills, since that content
    /// would fill the subregion to the last byte.
    fn least_rest(&self, subregion: usize) -> u64 {
        let place = &self.board.place;
        let lists = [&place.code, &place.rodata, &place.data, &place.bss].map(|list| self.memory.listed(list));
        let spills = lists.iter().any(|list| list[..list.len() - 1].contains(&subregion));
        let eighth = self.memory[subregion].length() / 8;
        (if spills { eighth } else { eighth.min(LEAST_REST) }) & !15
    }

    pub(super) fn heap_and_stack(&mut self, below: Option<usize>) {
        let (stack, heap) = (self.stack_subregion(), self.memory.main(self.board.heap.region.as_ref()));
        let stack_align = self.stack_align();
        let end_of = |subregion: usize| self.memory[subregion].range.end & !(stack_align - 1);
        let (stack_end, heap_end) = (end_of(stack), end_of(heap));
        let stack_size = match self.board.stack.size.as_deref() {
            Some(Room::Bytes(bytes)) => Some(bytes.next_multiple_of(stack_align)),
            _ => None,
        };
        let unstated = if self.needs.uses_heap { Room::Rest } else { Room::Bytes(0) };
        let heap_size = self.board.heap.size.as_deref().copied().unwrap_or(unstated);
        let is_halved = stack == heap && stack_size.is_none() && heap_size == Room::Rest;
        let least_stack = stack_size.unwrap_or(self.least_rest(stack));

        let (least_heap, growth) = match heap_size {
            Room::Bytes(bytes) => (bytes, None),
            Room::Rest if stack != heap || below.is_some() => (self.least_rest(heap), Some(hex(heap_end))),
            Room::Rest if is_halved => {
                let limit = heap_end.saturating_sub(least_stack);
                (self.least_rest(heap), Some(((absolute(".") + hex(limit)) / 2) & unary(UnaryOp::Complement, 15)))
            }
            Room::Rest => (self.least_rest(heap), Some(hex(heap_end.saturating_sub(least_stack)))),
        };
        // Start-up files may reserve a stack and a heap of their own, and use their labels.
        let mut body = vec![inputs(STACK_SECTIONS), align_to(8), label("__heap_start")];
        body.extend([inputs(".heap .heap.*"), reserve(least_heap)]);
        let end_of_least_heap = body.len();
        body.extend(growth.map(advance_to));
        body.push(label("__heap_end"));
        let origin = self.board.heap.size.as_ref().map(|size| size.origin);
        self.section(".heap", heap, Storage::Reserved, body).origin = origin;

        let mut body = vec![label("__stack_limit"), reserve(least_stack)];
        match (below, stack_size) {
            (Some(_), Some(_)) => {}
            (None, Some(size)) => body.insert(0, advance_to(hex(stack_end.saturating_sub(size)))),
            (None, None) => body.push(advance_to(hex(stack_end))),
            (Some(index), None) => {
                const ALIGN: &str = "__firmld_statics_align";
                let above = self.sections[index + 1..].iter().filter(|section| section.subregion == stack);
                let mut aligns: Vec<_> = above.map(|own| query(Query::AlignOf, own.syntax.name.clone())).collect();
                aligns.extend(self.pad_aligns.iter().filter(|pad| pad.0 == stack).map(|pad| pad.1.clone()));
                aligns.push(stack_align.into());
                body.extend([assign(ALIGN, absolute(largest(&aligns))), align_to(ALIGN)]);
                body.push(assign(".", stack_top(absolute("."), hex(stack_end), symbol(ALIGN), is_halved)));
                let last = self.sections[index + 1..].iter_mut().rfind(|section| section.subregion == stack);
                let size = last.map_or(0.into(), |last| {
                    let position = if stack == heap { end_of_least_heap } else { last.syntax.body.len() };
                    last.syntax.body.insert(position, label("__firmld_statics_end"));
                    absolute("__firmld_statics_end") - absolute("__stack")
                });
                self.define(STATICS_SIZE, absolute(size));
            }
        }
        body.push(label("__stack"));
        let index = below.unwrap_or_else(|| self.stack_section());
        self.sections[index].syntax.body = body;
    }
}
