//! The body of the map: each statement of the plan, with what it placed.

use firmld_grammar::{Expr, ExprKind};
use object::elf;

use super::text::{ADDRESS_COLUMN, Text};
use crate::base::ids::{AssignmentId, IndexVec, OutputId, SectionId, index_vec};
use crate::layout::{Layout, Literal};
use crate::model::plan::{Item, Statement, Step};
use crate::passes::place::Presence;
use crate::passes::synthetic::debug_strings::DebugStrings;

const STATEMENT_COLUMN: usize = 50;

struct Printer<'p, 'a> {
    layout: &'p Layout<'a>,
    strings: &'p DebugStrings<'p>,
    text: &'p mut Text,
    /// The address and name of each section's global symbols.
    symbols: IndexVec<SectionId, Vec<(u64, &'a [u8])>>,
    /// The end of the last thing in the open output section.
    dot: u64,
    /// The address and pattern of each filled gap in the open output section.
    patterns: Vec<(u64, &'p [u8])>,
}

pub(super) fn write(layout: &Layout, strings: &DebugStrings, text: &mut Text) {
    let program = layout.program;
    let mut symbols = index_vec![Vec::new(); program.sections.len()];
    for (_, symbol) in program.symbols.iter() {
        if let Some((section, offset)) = symbol.section().and_then(|id| layout.contents.locate(id, symbol.value)) {
            let is_thumb = program.arch.abi().has_thumb_bit && symbol.kind == elf::STT_FUNC;
            symbols[section].push((layout.address_in(section, offset) & !u64::from(is_thumb), symbol.name));
        }
    }
    // Files that are named after the script are listed after it.
    let script = program.steps.iter().position(|step| matches!(step, Step::Assignment(_)));
    let (earlier, later) = program.steps.split_at(script.unwrap_or(program.steps.len()));
    super::inputs(earlier, text);
    let mut printer = Printer { layout, strings, text, symbols, dot: 0, patterns: Vec::new() };
    let mut is_closed = false;
    for &statement in &layout.plan.statements {
        match statement {
            Statement::Assign(id) => printer.assignment(id),
            Statement::Assert(condition) => printer.assertion(condition),
            Statement::Output(id) => {
                // GNU ld prints `OUTPUT(...)` before the sections that take no memory, and tools stop reading there.
                if !is_closed && starts_unallocated_tail(layout, id) {
                    is_closed = true;
                    printer.close(later);
                }
                printer.output(id);
            }
        }
    }
    if !is_closed {
        printer.close(later);
    }
}

/// Whether a section is an orphan that takes no memory, and so is everything after it.
fn starts_unallocated_tail(layout: &Layout, id: OutputId) -> bool {
    let is_unallocated_orphan =
        |id: OutputId| layout.plan.outputs[id].is_orphan && !layout.addresses.outputs[id].is_allocated;
    is_unallocated_orphan(id)
        && layout.plan.outputs_in_order().skip_while(|&other| other != id).all(is_unallocated_orphan)
}

impl Printer<'_, '_> {
    fn close(&mut self, later_inputs: &[Step]) {
        super::inputs(later_inputs, self.text);
        let (program, plan) = (self.layout.program, self.layout.plan);
        let format = program.arch.format_name();
        let format = program.options.output_format.as_deref().unwrap_or(&format);
        self.text
            .line(&format!("OUTPUT({} {format})", crate::emit::output::output_path(program.options, plan).display()));
    }

    fn assignment(&mut self, id: AssignmentId) {
        let assignment = self.layout.plan.assignments[id];
        self.text.pad(ADDRESS_COLUMN);
        match assignment.provide && self.layout.program.assigned[id].is_none() {
            true => self.text.put("[!provide]"),
            false => self.text.address(self.layout.addresses.assignments[id]),
        };
        let [open, close] = if assignment.provide { ["PROVIDE (", ")"] } else { ["", ""] };
        self.text.pad(STATEMENT_COLUMN).put(open).put(&assignment.target.text).put(" = ");
        self.text.expression(&assignment.value).line(close);
    }

    fn assertion(&mut self, condition: &Expr) {
        let holds = !self.layout.addresses.failed_assertions.contains(condition);
        self.text.pad(ADDRESS_COLUMN).address(holds.into()).pad(STATEMENT_COLUMN).expression(condition).end_line();
    }

    fn output(&mut self, id: OutputId) {
        let layout = self.layout;
        let (output, placed) = (&layout.plan.outputs[id], layout.addresses.outputs[id]);
        let presence = layout.section_map.outputs[id].presence;
        self.text.end_line().put(output.name);
        if presence != Presence::Absent {
            let size = self.strings.size_of(id).unwrap_or(placed.size);
            self.text.tab(ADDRESS_COLUMN).address(placed.address).size(size);
            if placed.load_address != placed.address && placed.is_allocated {
                self.text.put(" load address ").address(placed.load_address);
            }
        }
        self.text.end_line();

        let literals = layout.addresses.literals.iter().filter(|(owner, _)| *owner == id).map(|(_, literal)| literal);
        let gaps = literals.clone().filter_map(|literal| match literal {
            Literal::Gap(offset, _, pattern) => Some((placed.address.wrapping_add(*offset), pattern.as_slice())),
            _ => None,
        });
        (self.dot, self.patterns) = (placed.address, gaps.collect());
        let mut data = literals.filter(|literal| !matches!(literal, Literal::Gap(..)));
        for &item in &output.items {
            match item {
                Item::Assign(assignment) => {
                    self.assignment(assignment);
                    if layout.plan.assignments[assignment].target.text == "." && presence == Presence::Present {
                        self.fill_to(layout.addresses.assignments[assignment]);
                    }
                }
                Item::Assert(condition) => self.assertion(condition),
                Item::Fill(fill) => _ = self.text.put(" FILL mask ").expression(&fill.value).end_line(),
                Item::Data(..) | Item::Bytes(_) => {
                    if let Some(literal) = data.next() {
                        self.data(literal, item);
                    }
                }
                Item::Rule(rule) => {
                    if let Some(pattern) = layout.plan.rules[rule].pattern {
                        self.text.put(" ").put(firmld_grammar::print::selection(pattern)).end_line();
                    }
                    for &member in &layout.section_map.inputs[rule] {
                        self.member(member);
                    }
                }
            }
        }
    }

    fn fill_to(&mut self, address: u64) {
        if address > self.dot {
            self.text.put(" *fill*").pad(ADDRESS_COLUMN).address(self.dot).size(address - self.dot).put(" ");
            if let Ok(found) = self.patterns.binary_search_by_key(&self.dot, |gap| gap.0) {
                self.patterns[found].1.iter().for_each(|&byte| _ = self.text.hex_digits(byte.into(), 2));
            }
            self.text.end_line();
            self.dot = address;
        }
    }

    fn data(&mut self, literal: &Literal, item: Item) {
        match (literal, item) {
            (&Literal::Data(_, width, value), Item::Data(_, expression)) => {
                self.value(width, value);
                if !matches!(expression.kind, ExprKind::Number(_)) {
                    self.text.put(" ").expression(expression);
                }
                self.text.end_line();
            }
            (Literal::Bytes(_, bytes), _) => bytes.iter().for_each(|&byte| _ = self.value(1, byte.into()).end_line()),
            _ => {}
        }
    }

    fn value(&mut self, width: u8, value: u64) -> &mut Text {
        let keyword = [" BYTE ", " SHORT ", " LONG ", " QUAD "][width.ilog2() as usize];
        self.text.pad(ADDRESS_COLUMN).address(self.dot).size(width.into());
        self.dot = self.dot.wrapping_add(width.into());
        self.text.put(keyword).hex(value)
    }

    fn member(&mut self, id: SectionId) {
        let (layout, section) = (self.layout, &self.layout.program.sections[id]);
        if let Some(parts) = layout.unwind_index.parts(id) {
            self.fill_to(layout.addresses.sections[id]);
            for (origin, size) in parts {
                super::section_line(self.text, layout.program, origin, self.dot, size);
                self.dot = self.dot.wrapping_add(size);
            }
            return;
        }
        let (address, size) = match section.shape.is_strings().then(|| self.strings.kept_of(id)).flatten() {
            None => (layout.addresses.sections[id], layout.extents[id].size.into()),
            Some(kept) => (self.dot, kept),
        };
        if size == 0 && self.symbols[id].is_empty() {
            return;
        }
        self.fill_to(address);
        super::section_line(self.text, layout.program, id, address, size);
        let symbol_column = ADDRESS_COLUMN + 2 + self.text.digits;
        if size != u64::from(section.size) && section.size != 0 {
            self.text.pad(symbol_column).size(section.size.into()).line(" (size before relaxing)");
        }
        self.symbols[id].sort_unstable();
        for &(address, name) in &self.symbols[id] {
            self.text.pad(ADDRESS_COLUMN).address(address).pad(symbol_column + 16).symbol(name).end_line();
        }
        self.dot = address.wrapping_add(size);

        let veneers = u64::from(layout.extents[id].veneer_bytes);
        if veneers != 0 {
            let address = layout.veneers_address(id);
            self.fill_to(address);
            self.text.put(" ").put(section.name).put(".__stub").tab(ADDRESS_COLUMN);
            self.text.address(address).size(veneers).line(" linker stubs");
            self.dot = address.wrapping_add(veneers);
        }
    }
}
