//! The reset code, and the routines that initialise further banks.

use firmld_boards::{Init, Origin};

use super::code::{self, Routine};
use super::{Lowering, Range, START_UP_CODE, Storage, identifier, lines};
use crate::config::board::needs::{self, Hook, Start};
use crate::model::program::Program;
use firmld_boards::routines::{BANKS, CALLS, HALT, INIT_PREFIX, RESET, RETURN, SBRK, STACK, UNPACK};

/// References that go to a routine of the script, as with `--wrap`.
pub(crate) struct Detour {
    pub from: &'static str,
    to: &'static str,
}

impl Detour {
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

/// A routine that the program must call if any of its ranges holds something.
pub(crate) struct Duty {
    pub routine: String,
    pub ranges: Vec<(String, String)>,
    pub origin: Origin,
    pub complaint: String,
    /// Whether the firmware may have reasons not to.
    pub is_optional: bool,
}

impl Lowering<'_> {
    /// The address of a function, as a jump needs it.
    pub(super) fn function(&self, name: &str) -> String {
        if self.needs.is_arm() { format!("ABSOLUTE({name}) | 1") } else { name.into() }
    }

    fn routine(&self, name: &str, routine: &Routine, words: impl IntoIterator<Item = String>) -> Vec<String> {
        let mut body =
            vec![self.align_to_word(), format!("{name} = .{};", if self.needs.is_arm() { " + 1" } else { "" })];
        if self.needs.is_arm() {
            body.extend(routine.thumb.iter().map(|(bits, text)| match bits {
                0..=0xffff => format!("SHORT({bits:#06x}); /* {text} */"),
                _ => format!("LONG({bits:#010x}); /* {text} */"),
            }));
        } else {
            let encoding = |&(narrow, wide, text)| (if self.word == 8 { wide } else { narrow }, text);
            body.extend(
                routine.riscv.iter().map(encoding).map(|(bits, text)| format!("LONG({bits:#010x}); /* {text} */")),
            );
        }
        body.push("/* 9: */".into());
        body.extend(words.into_iter().map(|word| self.address(word)));
        body
    }

    /// The first of some functions that the inputs define, or else `default`.
    pub(super) fn first_defined(&mut self, names: &[&str], default: &str) -> String {
        // Not `PROVIDE`, which in GNU ld overrides the objects once `EXTERN` has asked for the symbol.
        self.command(format!("EXTERN({})", names.join(" ")));
        names.iter().rfold(default.to_owned(), |other, name| format!("DEFINED({name}) ? {name} : {other}"))
    }

    pub(super) fn reset(&self) -> Vec<String> {
        const VTOR: &str = "0xe000ed08";
        const CPACR: &str = "0xe000ed88";
        let fpu = |bits| if self.needs.uses_fpu { bits } else { "0" };
        let words = match self.needs.is_arm() {
            true => vec!["__stack", "__firmld_vectors", VTOR, fpu("0xf << 20"), CPACR, CALLS],
            false => vec!["__stack", "__global_pointer$", "__firmld_tls_start", fpu("1 << 13"), CALLS],
        };
        self.routine(RESET, &code::RESET, words.into_iter().map(str::to_owned))
    }

    /// What supplied reset code calls before the constructors, and after them.
    pub(super) fn reset_calls(&mut self) -> (Vec<String>, Vec<String>) {
        if self.needs.start != Start::Supplied {
            return Default::default();
        }
        self.command("ASSERT(DEFINED(main) || DEFINED(_start), \"nothing defines `main` or `_start`\")");
        let [system, start, main] = ["SystemInit", "_start", "main"].map(|name| self.first_defined(&[name], RETURN));
        let call = |name: &str| self.address(self.function(name));
        let before = vec![format!("{CALLS} = .;"), call(&system), call(BANKS), call(&start)];
        (before, vec![call(&main), call(HALT)])
    }

    /// The code that must run from flash, and stay together.
    pub(super) fn start_up_section(&mut self) -> usize {
        let inputs = match self.needs.is_arm() {
            true => "*(.HardFaultTrampoline)\n*(.HardFault.*)\nKEEP(*(SORT_NONE(.init)))",
            false => {
                ". = ALIGN(4);\nKEEP(*(.trap.vector))\nKEEP(*(.trap.start))\nKEEP(*(.trap.start.*))\n\
                      KEEP(*(.trap.continue))\nKEEP(*(.trap.rust))\nKEEP(*(.trap .trap.*))\n*(.text.abort)"
            }
        };
        let body = lines(&format!("*({START_UP_CODE})\n{inputs}\nKEEP(*(SORT_NONE(.fini)))"));
        self.section(".startup", self.memory.store, Storage::InPlace, body);
        self.sections.len() - 1
    }

    fn fill(&self, name: &str, ranges: &[&Range], next: &str, skipping_harts: &str) -> Vec<String> {
        let mut words = vec![self.function(next)];
        words.extend((!self.needs.is_arm()).then(|| skipping_harts.to_owned()));
        for range in ranges {
            let source = range.source.as_ref().map_or("0".into(), |section| format!("LOADADDR(\"{section}\")"));
            words.extend([range.start.clone(), range.end.clone(), source]);
        }
        words.push("-1".into());
        self.routine(name, &code::FILL, words)
    }

    /// Puts the decoder of `.data`, if that is compressed, on the way to `next`. Returns where that way starts.
    fn unpacker(&self, next: &str, skipping_harts: &str, out: &mut Vec<String>) -> String {
        let Some(room) = self.needs.packed_room else { return next.into() };
        let mut words = vec![self.function(next)];
        words.extend((!self.needs.is_arm()).then(|| skipping_harts.to_owned()));
        words.push("__firmld_data_start".into());
        *out = self.routine(UNPACK, &code::UNPACK, words);
        out.push(format!(". += {room};"));
        UNPACK.into()
    }

    fn duty(&self, routine: &str, ranges: &[&Range], complaint: &str, is_optional: bool) -> Option<Duty> {
        let name = &self.memory.pieces[ranges.first()?.piece].region.area.name;
        let ranges = ranges.iter().map(|range| (range.start.clone(), range.end.clone())).collect();
        let complaint = format!("{complaint} {name}");
        Some(Duty { routine: routine.into(), ranges, origin: name.origin, complaint, is_optional })
    }

    /// Adds the machine code and the tables to the start-up section, now that every range is known.
    pub(super) fn routines(&mut self, section: usize) {
        let needs = self.needs;
        let (mut body, mut duties, mut detours) = (Vec::new(), Vec::new(), Vec::new());
        let init_of = |range: &Range| *self.memory.pieces[range.piece].region.init;
        let at_reset: Vec<_> = self.ranges.iter().filter(|range| init_of(range) == Init::Reset).collect();
        let further: Vec<_> = at_reset.iter().copied().filter(|range| !range.is_main).collect();
        let hook = match needs.start {
            Start::CortexMRt => Some(Hook::Before("main")),
            Start::RiscvRt => Some(Hook::Before("_start_rust")),
            Start::File { hook, .. } => Some(hook),
            Start::Supplied => None,
        };
        let mut packed = Vec::new();
        match hook {
            None => {
                body.extend(needs.is_arm().then(|| self.reset()).into_iter().flatten());
                body.extend(self.fill(BANKS, &at_reset, &self.unpacker(RETURN, "0", &mut packed), "0"));
            }
            Some(Hook::Tables) => body.extend(self.cmsis_tables(&at_reset)),
            Some(Hook::Preinit) => body.extend(self.fill(BANKS, &further, RETURN, "0")),
            Some(Hook::Before(_)) if further.is_empty() && needs.packed_room.is_none() => {}
            Some(Hook::Before(from)) => {
                // Every hart of riscv-rt comes this way, with its id as the first argument.
                let harts = if needs.start == Start::RiscvRt { "_max_hart_id != 0 ? -1 : 0" } else { "0" };
                let next = if self.is_export { format!("__real_{from}") } else { from.into() };
                let next = self.unpacker(&next, harts, &mut packed);
                body.extend(match further.is_empty() {
                    true => vec![format!("{BANKS} = {};", self.function(&next))],
                    false => self.fill(BANKS, &further, &next, harts),
                });
                if needs.packed_room.is_some() {
                    let (start, end) = ("__firmld_data_start".into(), "__firmld_data_end".into());
                    let data = Range { piece: self.memory.store, start, end, source: None, is_main: true };
                    duties.extend(self.duty(BANKS, &[&data], "nothing expands the data in", false));
                }
                duties.extend(self.duty(BANKS, &further, "the start-up code gives no chance to initialise", false));
                detours.push(Detour { from, to: BANKS });
            }
        }
        for region in self.board.regions.iter().filter(|region| *region.init == Init::Call) {
            let own: Vec<_> =
                self.ranges.iter().filter(|range| self.memory.pieces[range.piece].region == region).collect();
            let name = format!("{INIT_PREFIX}{}", identifier(&region.area.name));
            body.extend(self.fill(&name, &own, RETURN, "0"));
            duties.extend(self.duty(&name, &own, "nothing initialises", true));
        }
        if needs.replaces_sbrk {
            let words = ["__firmld_heap_used", "ABSOLUTE(__heap_end) - ABSOLUTE(__heap_start)", "__heap_start"];
            body.extend(self.routine(SBRK, &code::SBRK, words.map(str::to_owned)));
            body.push(format!("PROVIDE(_sbrk = {SBRK});"));
            detours.push(Detour { from: "_sbrk", to: SBRK });
        }
        if needs.restores_stack {
            body.extend(self.routine(STACK, &code::STACK, ["__stack".into()]));
        }
        if needs.start == Start::Supplied || needs.supplies_vectors() {
            body.extend(self.routine(HALT, &code::HALT, []));
        }
        if body.iter().chain(&packed).any(|line| line.contains(RETURN)) {
            body.extend(self.routine(RETURN, &code::RETURN, []));
        }
        for Detour { from, to } in if self.is_export { &detours[..] } else { &[] } {
            self.command(format!("__wrap_{from} = {to};"));
            if *to == BANKS {
                self.command(format!("EXTERN({from})"));
            }
        }
        self.sections[section].body.extend(body);
        self.sections
            .iter_mut()
            .filter(|own| own.name == crate::config::board::PACKED_SECTION)
            .for_each(|own| own.body.append(&mut packed));
        (self.lowered.duties, self.lowered.detours) = (duties, detours);
    }

    /// CMSIS's tables, whose lengths count words.
    fn cmsis_tables(&self, ranges: &[&Range]) -> Vec<String> {
        let mut body = vec![self.align_to_word()];
        for (table, copies) in [("copy", true), ("zero", false)] {
            body.push(format!("__{table}_table_start__ = .;"));
            for Range { start, end, source, .. } in ranges.iter().filter(|range| range.source.is_some() == copies) {
                body.extend(source.iter().map(|section| self.address(format!("LOADADDR(\"{section}\")"))));
                body.extend([self.address(start), self.address(format!("(ABSOLUTE({end}) - ABSOLUTE({start})) / 4"))]);
            }
            body.push(format!("__{table}_table_end__ = .;"));
        }
        body
    }
}
