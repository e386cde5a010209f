//! The head of the image: the entry point and the vector table.

use firmld_boards::Position;

use super::{FIRST_CODE, Lowering, Storage, lines};
use crate::config::board::needs::{RESET_NAMES, Start, USUAL_INTERRUPTS, VECTOR_SECTIONS};
use firmld_boards::routines::{HALT, RESET};

/// VTOR ignores an address's low seven bits.
const VTOR_ALIGN: u64 = 128;

/// The exceptions from the second vector on, by CMSIS's names and by picolibc's.
const EXCEPTIONS: [Option<(&str, &str)>; 14] = [
    Some(("NMI", "nmi")),
    Some(("HardFault", "hardfault")),
    Some(("MemManage", "memmanage")),
    Some(("BusFault", "busfault")),
    Some(("UsageFault", "usagefault")),
    Some(("SecureFault", "securefault")),
    None,
    None,
    None,
    Some(("SVC", "svc")),
    Some(("DebugMon", "debugmon")),
    None,
    Some(("PendSV", "pendsv")),
    Some(("SysTick", "systick")),
];

impl Lowering<'_> {
    /// What the chip starts from: the vector table on Arm, and the reset code on RISC-V.
    pub(super) fn head(&mut self) {
        let (needs, piece) = (self.needs, self.memory.head);
        let entry = match needs.start {
            Start::Supplied => Some(RESET),
            Start::File { entry, .. } => entry,
            Start::CortexMRt => Some("Reset"),
            Start::RiscvRt => Some("_start"),
        };
        entry.into_iter().for_each(|entry| self.command(format!("ENTRY({entry})")));
        if !needs.is_rust() {
            // A start-up file may lie in an archive.
            self.command(format!("EXTERN({})", RESET_NAMES.join(" ")));
        }
        if !needs.is_arm() {
            let mut body = if needs.start == Start::Supplied { self.reset() } else { Vec::new() };
            body.insert(0, "__firmld_vectors = .;".into());
            body.extend(lines(&format!(
                "KEEP(*({FIRST_CODE}))\nKEEP(*(SORT_NONE(.init)))\nKEEP(*(.init.* .text.init .text.init.* .reset))\n\
                 KEEP(*(.vector .vectors))"
            )));
            self.section(".init", piece, Storage::InPlace, body);
            return;
        }
        let mut body = match needs.start {
            _ if needs.supplies_vectors() => self.vectors(entry.unwrap_or(RESET)),
            Start::CortexMRt => lines(
                "LONG(_stack_start);\nKEEP(*(.vector_table.reset_vector))\nKEEP(*(.vector_table.exceptions))\n\
                 KEEP(*(.vector_table.interrupts))",
            ),
            _ => VECTOR_SECTIONS.iter().map(|name| format!("KEEP(*({name}))")).collect(),
        };
        body.insert(0, "__firmld_vectors = .;".into());
        body.push("__firmld_vectors_end = .;".into());
        let board = self.board;
        let align = board.vectors.align.as_ref().map_or(VTOR_ALIGN, |align| align.0);
        let has_header = board.rules.iter().any(|(_, rule)| rule.position.as_deref() == Some(&Position::Start));
        let section = self.section(".vector_table", piece, Storage::Constant, body);
        if has_header {
            section.clause = format!("ALIGN({align})");
        }
        let origin = board.partition().unwrap_or(&self.memory.pieces[piece].region.area).origin.origin;
        let size = "ABSOLUTE(__firmld_vectors_end) - ABSOLUTE(__firmld_vectors)";
        let message = "the vector table is not aligned to its size, rounded up to a power of two";
        let check =
            format!("ASSERT(ABSOLUTE(__firmld_vectors) % MAX({align}, 1 << LOG2CEIL({size})) == 0, \"{message}\")");
        self.commands.push((check, Some(origin)));
        if needs.start == Start::CortexMRt {
            let message =
                "the interrupt vectors are missing: use the device's crate, or turn off cortex-m-rt's `device` feature";
            self.command(format!("ASSERT({size} > 64, \"{message}\")"));
        }
    }

    fn vectors(&mut self, reset: &str) -> Vec<String> {
        const DEFAULT: &str = "__firmld_default_handler";
        let default = self.first_defined(&["Default_Handler"], HALT);
        self.command(format!("{DEFAULT} = {default};"));
        let mut entries = vec![Some(reset.to_owned())];
        for names in EXCEPTIONS {
            entries.push(names.map(|(cmsis, picolibc)| {
                self.first_defined(&[&format!("{cmsis}_Handler"), &format!("arm_{picolibc}_isr")], DEFAULT)
            }));
        }
        let high = &self.needs.high_interrupts;
        for number in 0..high.iter().max().map_or(USUAL_INTERRUPTS, |last| last + 1) {
            let name = format!("Interrupt{number}_Handler");
            entries.push(Some(match number {
                ..USUAL_INTERRUPTS => self.first_defined(&[&name], DEFAULT),
                _ if high.contains(&number) => name,
                _ => DEFAULT.into(),
            }));
        }
        let handlers = entries.iter().map(|entry| entry.as_ref().map_or("0".into(), |name| self.function(name)));
        let mut body = vec!["__interrupt_vector = .;".to_owned(), "LONG(__stack);".into()];
        body.extend(handlers.map(|handler| self.address(handler)));
        body
    }
}
