//! The stack and the heap.

use firmld_boards::{Room, StackPosition};

use super::{Lowering, Storage, lines};

/// The symbol that holds the size of everything above a stack that takes the rest of its region.
pub(crate) const STATICS_SIZE: &str = "__firmld_statics_size";
/// What takes the rest gets at least this, or an eighth of a small region.
const LEAST_REST: u64 = 1024;

/// The largest of some expressions, nested no deeper than it must be.
pub(crate) fn largest(values: &[String]) -> String {
    match values.split_at(values.len() / 2) {
        ([], only) => only.concat(),
        (left, right) => format!("MAX({}, {})", largest(left), largest(right)),
    }
}

/// The top of a stack that pushes the statics to `end`, or halfway there, and is at least `lowest`.
///
/// The statics' size is the previous walk's. It does not depend on their place, as long as `align` is a multiple of
/// all their alignments.
pub(crate) fn stack_top(lowest: &str, end: &str, align: &str, is_halved: bool) -> String {
    let highest = format!("MAX({lowest}, {end} - MIN({STATICS_SIZE}, {end}))");
    let top = if is_halved { format!("({lowest} + {highest}) / 2") } else { highest };
    format!("ABSOLUTE(({top}) & ~({align} - 1))")
}

fn up_to(address: impl std::fmt::Display) -> String {
    format!(". = ABSOLUTE(MAX(ABSOLUTE(.), {address}));")
}

impl Lowering<'_> {
    fn stack_piece(&self) -> usize {
        self.memory.main(self.board.stack.region.as_ref())
    }

    fn stack_align(&self) -> u64 {
        if self.needs.is_arm() { 8 } else { 16 }
    }

    /// Holds the stack's place at the bottom of its region, unless the image starts there.
    pub(super) fn stack_below(&mut self) -> Option<usize> {
        let is_on_top = self.board.stack.position.as_deref() == Some(&StackPosition::Top);
        (!is_on_top && !self.memory.is_loaded_in_place(self.stack_piece())).then(|| self.stack_section())
    }

    fn stack_section(&mut self) -> usize {
        let (clause, origin) =
            (format!("ALIGN({})", self.stack_align()), self.board.stack.size.as_ref().map(|size| size.origin));
        let section = self.section(".stack", self.stack_piece(), Storage::Reserved, Vec::new());
        (section.clause, section.origin) = (clause, origin);
        self.sections.len() - 1
    }

    /// Content that spills would otherwise fill a piece to the last byte.
    fn least_rest(&self, piece: usize) -> u64 {
        let place = &self.board.place;
        let lists = [&place.code, &place.rodata, &place.data, &place.bss].map(|list| self.memory.listed(list));
        let spills = lists.iter().any(|list| list[..list.len() - 1].contains(&piece));
        let eighth = self.memory.pieces[piece].length() / 8;
        (if spills { eighth } else { eighth.min(LEAST_REST) }) & !15
    }

    pub(super) fn heap_and_stack(&mut self, below: Option<usize>) {
        let (stack, heap) = (self.stack_piece(), self.memory.main(self.board.heap.region.as_ref()));
        let stack_align = self.stack_align();
        let end_of = |piece: usize| self.memory.pieces[piece].range.end & !(stack_align - 1);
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
            Room::Rest if stack != heap || below.is_some() => (self.least_rest(heap), Some(format!("{heap_end:#x}"))),
            Room::Rest if is_halved => {
                let limit = heap_end.saturating_sub(least_stack);
                (self.least_rest(heap), Some(format!("((ABSOLUTE(.) + {limit:#x}) / 2) & ~15")))
            }
            Room::Rest => (self.least_rest(heap), Some(format!("{:#x}", heap_end.saturating_sub(least_stack)))),
        };
        // Start-up files may reserve a stack and a heap of their own, and use their labels.
        let mut body =
            lines(&format!("*(.stack .stack.* .stack_dummy)\n__heap_start = .;\n*(.heap .heap.*)\n. += {least_heap};"));
        body.insert(1, ". = ALIGN(8);".into());
        let measured = body.len();
        body.extend(growth.map(up_to));
        body.push("__heap_end = .;".into());
        let origin = self.board.heap.size.as_ref().map(|size| size.origin);
        self.section(".heap", heap, Storage::Reserved, body).origin = origin;

        let mut body = vec!["__stack_limit = .;".into(), format!(". += {least_stack};")];
        match (below, stack_size) {
            (Some(_), Some(_)) => {}
            (None, Some(size)) => body.insert(0, up_to(format!("{:#x}", stack_end.saturating_sub(size)))),
            (None, None) => body.push(up_to(format!("{stack_end:#x}"))),
            (Some(index), None) => {
                let above = self.sections[index + 1..].iter().filter(|section| section.piece == stack);
                let pads = self.pad_aligns.iter().filter(|pad| pad.0 == stack).map(|pad| pad.1.clone());
                let aligns: Vec<_> = above
                    .map(|section| format!("ALIGNOF(\"{}\")", section.name))
                    .chain(pads)
                    .chain([stack_align.to_string()])
                    .collect();
                let align = "__firmld_statics_align";
                body.push(format!("{align} = ABSOLUTE({});", largest(&aligns)));
                body.push(format!(". = ALIGN({align});"));
                body.push(format!(". = {};", stack_top("ABSOLUTE(.)", &format!("{stack_end:#x}"), align, is_halved)));
                let last = self.sections[index + 1..].iter_mut().rfind(|section| section.piece == stack);
                let size = last.map_or("0", |last| {
                    let line = if stack == heap { measured } else { last.body.len() };
                    last.body.insert(line, "__firmld_statics_end = .;".into());
                    "ABSOLUTE(__firmld_statics_end) - ABSOLUTE(__stack)"
                });
                self.command(format!("{STATICS_SIZE} = ABSOLUTE({size});"));
            }
        }
        body.push("__stack = .;".into());
        let index = below.unwrap_or_else(|| self.stack_section());
        self.sections[index].body = body;
    }
}
