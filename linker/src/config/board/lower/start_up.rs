//! The reset code, and the routines that initialise further banks.

use firmld_boards::Init;
use firmld_boards::conventions::{FAULT_SECTIONS, Hook, RESET_TRAMPOLINE, TRAP_SECTIONS};
use firmld_boards::routines::{BANKS, CALLS, HALT, INIT_PREFIX, RESET, RETURN, SBRK, STACK, UNPACK};
use firmld_grammar::build::*;
use firmld_grammar::{BinaryOp, Expr, ExprKind, Query, SectionItem, Sort, UnaryOp};
use firmld_isa::Machine;

use super::code::{self, Routine};
use super::{Body, InitRange, Lowering, START_UP_CODE, Storage, identifier};
use crate::config::board::{PACKED_SECTION, RequiredCall, needs};
use crate::model::program::Program;
use crate::model::syntax::contains;

/// References that go to a routine of the script instead, as with `--wrap`.
pub(crate) struct Wrap {
    pub from: &'static str,
    to: &'static str,
}

impl Wrap {
    pub(crate) fn apply(&self, program: &mut Program) {
        let (Some(from), Some(to)) = (program.symbols.find(self.from), program.symbols.find(self.to)) else { return };
        let callers = match self.to {
            BANKS => needs::start_up_objects(program),
            _ => program.objects.indices().collect(),
        };
        for caller in callers {
            program.objects[caller].globals.iter_mut().filter(|id| **id == from).for_each(|id| *id = to);
        }
    }
}

fn all_ones() -> Expr {
    unary(UnaryOp::Negate, 1)
}

impl InitRange {
    /// Where the bytes that it gets are stored.
    fn load_address(&self) -> Option<Expr> {
        self.source.as_ref().map(|section| query(Query::LoadAddr, quoted(section)))
    }
}

impl Lowering<'_> {
    /// The address of a function, as a jump needs it.
    pub(super) fn function(&self, address: impl Into<Expr>) -> Expr {
        if self.needs.arch.abi().has_thumb_bit { absolute(address) | 1 } else { address.into() }
    }

    /// A routine's symbol, its instructions as data with their texts beside them, and the words that it reads.
    fn routine(&self, name: &str, routine: &Routine, words: impl IntoIterator<Item = Expr>) -> Body {
        let address = if self.needs.arch.abi().has_thumb_bit { symbol(".") + 1 } else { symbol(".") };
        let mut body = vec![align_to(self.word), assign(name, address)];
        for (width, bits, text) in routine.instructions(self.needs.arch, self.needs.copies_code) {
            body.extend([SectionItem::Data(width, padded_hex(bits.into(), 2 * width)), SectionItem::Comment(text)]);
        }
        body.push(SectionItem::Comment("9:"));
        body.extend(words.into_iter().map(|word| self.address(word)));
        body
    }

    /// The first of some functions that the inputs define, or else `default`. The names have spaces between them.
    pub(super) fn first_defined(&mut self, names: &str, default: &str) -> Expr {
        // Not `PROVIDE`, which in GNU ld overrides the objects once `EXTERN` has asked for the symbol.
        self.require(names.split(' '));
        names.rsplit(' ').fold(default.into(), |other, name| choice(query(Query::Defined, name), name.into(), other))
    }

    pub(super) fn reset(&self) -> Body {
        const VTOR: u64 = 0xe000_ed08;
        const CPACR: u64 = 0xe000_ed88;
        let fpu =
            |bits, shift: u64| if self.needs.uses_fpu { binary(BinaryOp::ShiftLeft, bits, shift) } else { 0.into() };
        let words = match self.needs.arch.machine {
            Machine::Arm => vec![symbol("__firmld_vectors"), hex(VTOR), fpu(hex(0xf), 20), hex(CPACR)],
            Machine::RiscV => vec![symbol("__global_pointer$"), symbol("__firmld_tls_start"), fpu(1.into(), 13)],
        };
        self.routine(RESET, &code::RESET, [vec![symbol("__stack")], words, vec![symbol(CALLS)]].concat())
    }

    /// What supplied reset code calls before the constructors, and after them.
    pub(super) fn reset_calls(&mut self) -> (Body, Body) {
        if !self.needs.supplies_reset() {
            return Default::default();
        }
        let has_program = binary(BinaryOp::LogicalOr, query(Query::Defined, "main"), query(Query::Defined, "_start"));
        self.assert(has_program, "nothing defines `main` or `_start`", None);
        let [system, start, main] = ["SystemInit", "_start", "main"].map(|name| self.first_defined(name, RETURN));
        let call = |function: Expr| self.address(self.function(function));
        (vec![label(CALLS), call(system), call(BANKS.into()), call(start)], vec![call(main), call(HALT.into())])
    }

    /// Adds the section for the code that must run from flash and stay together. Returns its index.
    pub(super) fn start_up_section(&mut self) -> usize {
        let mut body = vec![inputs(RESET_TRAMPOLINE), inputs(START_UP_CODE)];
        match self.needs.arch.machine {
            Machine::Arm => {
                body.extend(FAULT_SECTIONS.map(inputs).into_iter().chain([keep_sorted(Sort::Never, ".init")]))
            }
            Machine::RiscV => {
                body.extend([align_to(4)].into_iter().chain(TRAP_SECTIONS.map(keep)).chain([inputs(".text.abort")]))
            }
        }
        body.push(keep_sorted(Sort::Never, ".fini"));
        self.section(".startup", self.memory.load, Storage::InPlace, body);
        self.sections.len() - 1
    }

    /// The first words of `FILL` and `UNPACK`: where to jump afterwards, and which harts skip the work.
    fn exit_words(&self, next: &str, skipping_harts: &Expr) -> Vec<Expr> {
        match self.needs.arch.machine {
            Machine::Arm => vec![self.function(next)],
            Machine::RiscV => vec![self.function(next), skipping_harts.clone()],
        }
    }

    /// A routine that copies and zeroes ranges, and then jumps to `next`.
    fn initialiser(&self, name: &str, ranges: &[&InitRange], next: &str, skipping_harts: &Expr) -> Body {
        let words = |own: &&InitRange| [symbol(&own.start), symbol(&own.end), own.load_address().unwrap_or(0.into())];
        let words = self.exit_words(next, skipping_harts).into_iter().chain(ranges.iter().flat_map(words));
        self.routine(name, &code::FILL, words.chain([all_ones()]))
    }

    /// If `.data` is compressed, writes its decoder to `out` and returns the decoder's name. The decoder then jumps to
    /// `next`. Otherwise returns `next`.
    fn unpacker<'n>(&self, next: &'n str, skipping_harts: &Expr, out: &mut Body) -> &'n str {
        let Some(room) = self.needs.packed_room else { return next };
        let words = self.exit_words(next, skipping_harts).into_iter().chain([symbol("__firmld_data_start")]);
        *out = self.routine(UNPACK, &code::UNPACK, words);
        out.push(reserve(room));
        UNPACK
    }

    fn required_call(
        &self,
        routine: &str,
        ranges: &[&InitRange],
        why: &str,
        is_optional: bool,
    ) -> Option<RequiredCall> {
        let name = &self.memory[ranges.first()?.subregion].region.area.name;
        let ranges = ranges.iter().map(|range| (range.start.clone(), range.end.clone())).collect();
        let complaint = format!("{why} {name}");
        Some(RequiredCall { routine: routine.into(), ranges, origin: name.origin, complaint, is_optional })
    }

    /// Adds the machine code and the tables to the start-up section, now that every range is known.
    pub(super) fn routines(&mut self, section: usize) {
        let (needs, no_harts) = (self.needs, &Expr::from(0));
        let (mut body, mut packed, mut calls, mut wraps) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let region_of = |range: &InitRange| self.memory[range.subregion].region;
        let at_reset: Vec<_> = self.ranges.iter().filter(|range| *region_of(range).init == Init::Reset).collect();
        let further: Vec<_> = at_reset.iter().copied().filter(|range| !range.is_main).collect();
        match needs.hook {
            None => {
                // Without a vector table, the reset code is the head of the image instead.
                if needs.arch.abi().has_vector_table {
                    body.extend(self.reset());
                }
                body.extend(self.initialiser(BANKS, &at_reset, self.unpacker(RETURN, no_harts, &mut packed), no_harts));
            }
            Some(Hook::Tables) => body.extend(self.cmsis_tables(&at_reset)),
            Some(Hook::SectionTables) => body.extend(self.section_tables(&at_reset)),
            Some(Hook::Preinit) => body.extend(self.initialiser(BANKS, &further, RETURN, no_harts)),
            Some(Hook::Before(_)) if further.is_empty() && needs.packed_room.is_none() => {}
            Some(Hook::Before(from)) => {
                // Every hart comes this way, with its id as the first argument. If there are several, hart 0 works.
                let several = needs.runtime.highest_hart.map(|highest| binary(BinaryOp::NotEqual, highest, 0));
                let harts = several.map_or(0.into(), |several| choice(several, all_ones(), 0.into()));
                let next = if self.is_export() { format!("__real_{from}") } else { from.into() };
                let next = self.unpacker(&next, &harts, &mut packed);
                body.extend(match further.is_empty() {
                    true => vec![assign(BANKS, self.function(next))],
                    false => self.initialiser(BANKS, &further, next, &harts),
                });
                if needs.packed_room.is_some() {
                    let (start, end) = ("__firmld_data_start".into(), "__firmld_data_end".into());
                    let data = InitRange { subregion: self.memory.load, start, end, source: None, is_main: true };
                    calls.extend(self.required_call(BANKS, &[&data], "nothing expands the data in", false));
                }
                let complaint = "the start-up code gives no chance to initialise";
                calls.extend(self.required_call(BANKS, &further, complaint, false));
                wraps.push(Wrap { from, to: BANKS });
            }
        }
        for region in self.board.regions.iter().filter(|region| *region.init == Init::Call) {
            let own: Vec<_> = self.ranges.iter().filter(|range| region_of(range) == region).collect();
            let name = format!("{INIT_PREFIX}{}", identifier(&region.area.name));
            body.extend(self.initialiser(&name, &own, RETURN, no_harts));
            calls.extend(self.required_call(&name, &own, "nothing initialises", true));
        }
        if needs.replaces_sbrk {
            let size = absolute("__heap_end") - absolute("__heap_start");
            body.extend(self.routine(SBRK, &code::SBRK, [symbol("__firmld_heap_used"), size, symbol("__heap_start")]));
            body.push(SectionItem::Assign(provide("_sbrk", SBRK)));
            wraps.push(Wrap { from: "_sbrk", to: SBRK });
        }
        if needs.restores_stack {
            body.extend(self.routine(STACK, &code::STACK, [symbol("__stack")]));
        }
        if needs.supplies_reset() || needs.supplies_vectors() {
            body.extend(self.routine(HALT, &code::HALT, []));
        }
        let is_return = |part: &ExprKind| matches!(part, ExprKind::Symbol(name) if name == RETURN);
        if body
            .iter()
            .chain(&packed)
            .any(|item| matches!(item, SectionItem::Data(_, word) if contains(word, is_return)))
        {
            body.extend(self.routine(RETURN, &code::RETURN, []));
        }
        self.sections[section].syntax.body.extend(body);
        if let Some(section) = self.sections.iter_mut().find(|own| own.syntax.name.text == PACKED_SECTION) {
            section.syntax.body.extend(packed);
        }
        // Another linker does the wrapping through `--wrap`.
        for Wrap { from, to } in if self.is_export() { &wraps[..] } else { &[] } {
            self.define(&format!("__wrap_{from}"), *to);
            if *to == BANKS {
                self.require([from]);
            }
        }
        (self.lowered.start_up.required_calls, self.lowered.wraps) = (calls, wraps);
    }

    /// CMSIS's tables, whose lengths count words.
    fn cmsis_tables(&self, ranges: &[&InitRange]) -> Body {
        let bounds = [["__copy_table_start__", "__copy_table_end__"], ["__zero_table_start__", "__zero_table_end__"]];
        self.tables(ranges, bounds, 4)
    }

    /// MCUXpresso's tables, whose lengths count bytes.
    fn section_tables(&self, ranges: &[&InitRange]) -> Body {
        let copies = ["__data_section_table", "__data_section_table_end"];
        self.tables(ranges, [copies, ["__bss_section_table", "__bss_section_table_end"]], 1)
    }

    /// A table of the ranges to copy, directly followed by one of those to zero, each between two symbols.
    fn tables(&self, ranges: &[&InitRange], bounds: [[&str; 2]; 2], unit: u64) -> Body {
        let mut body = vec![align_to(self.word)];
        for ([start, end], copies) in bounds.into_iter().zip([true, false]) {
            body.push(label(start));
            for range in ranges.iter().filter(|range| range.source.is_some() == copies) {
                let length = (absolute(&*range.end) - absolute(&*range.start)) / unit;
                let entry = range.load_address().into_iter().chain([symbol(&range.start), length]);
                body.extend(entry.map(|word| self.address(word)));
            }
            body.push(label(end));
        }
        body
    }
}
