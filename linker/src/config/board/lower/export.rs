//! What a script for another linker needs besides the layout.

use firmld_boards::{Board, List, Rule, Shape};

use super::{content, lower_for};
use crate::config::board::needs::{Needs, Start};

const SHAPES: [Shape; 4] = [Shape::Code, Shape::Rodata, Shape::Data, Shape::Bss];

/// A link takes these from the runtime's own script. Each row is a default, and the names that have it.
const CORTEX_M_RT: &[(&str, &str)] = &[
    (
        "DefaultHandler",
        "NonMaskableInt MemoryManagement BusFault UsageFault SecureFault SVCall DebugMonitor PendSV SysTick",
    ),
    ("DefaultHandler_", "DefaultHandler"),
    ("HardFault_", "HardFault"),
    ("DefaultPreInit", "__pre_init"),
];
const RISCV_RT: &[(&str, &str)] = &[
    ("_default_abort", "abort _pre_init_trap"),
    ("_default_mp_hook", "_mp_hook"),
    ("_default_start_trap", "_start_trap"),
    ("_default_setup_interrupts", "_setup_interrupts"),
    ("main", "hal_main"),
    ("abort", "ExceptionHandler DefaultHandler"),
    ("_start_trap", "_start_DefaultHandler_trap"),
    (
        "ExceptionHandler",
        "InstructionMisaligned InstructionFault IllegalInstruction Breakpoint LoadMisaligned LoadFault StoreMisaligned \
         StoreFault UserEnvCall SupervisorEnvCall MachineEnvCall InstructionPageFault LoadPageFault StorePageFault",
    ),
    ("DefaultHandler", "SupervisorSoft MachineSoft SupervisorTimer MachineTimer SupervisorExternal MachineExternal"),
    (
        "_start_DefaultHandler_trap",
        "_start_SupervisorSoft_trap _start_MachineSoft_trap _start_SupervisorTimer_trap _start_MachineTimer_trap \
         _start_SupervisorExternal_trap _start_MachineExternal_trap",
    ),
    ("0", "_max_hart_id"),
    ("SIZEOF(.stack) / (_max_hart_id + 1)", "_hart_stack_size"),
];

/// The script, after a comment on how to use it.
pub(crate) fn export(board: &Board, needs: &Needs) -> String {
    let lowered = lower_for(board, needs, true);
    let mut notes = Vec::new();
    if lowered.spills {
        notes.push(
            "Pass --enable-non-contiguous-regions, so that content spills from one region to the next.".to_owned(),
        );
    }
    notes.extend(lowered.detours.iter().map(|detour| format!("Pass --wrap={}.", detour.from)));
    if needs.is_rust() {
        notes.push(
            "It replaces link.x and memory.x. Pass -Tdevice.x for a device's crate, and -Tdefmt.x for defmt.".into(),
        );
    }
    if needs.is_rust() && !lowered.detours.is_empty() {
        notes
            .push("GNU ld cannot wrap a call within one object, so LTO leaves the further banks uninitialised.".into());
    }
    if board.heap.size.is_none() {
        let has = if needs.uses_heap { "has a" } else { "has no" };
        notes.push(format!("A script cannot see whether a heap is used. This one {has} heap; `heap.size` decides."));
    }
    for (name, rule) in board.rules.iter() {
        if !rule.crates.is_empty() || !rule.symbol.iter().all(|symbol| is_plain(symbol)) {
            notes.push(format!(
                "A script cannot select by crate or demangled name, so the rule {name} misses those sections."
            ));
        } else if !rule.symbol.is_empty() {
            notes.push(format!("The rule {name} finds its symbols only with -ffunction-sections and -fdata-sections."));
        }
    }
    notes.extend(board.stamps.iter().map(|(name, _)| format!("A script cannot compute the stamp {name}.")));
    notes.push(
        "A script cannot copy or zero a section of a name that it does not list, and has no image checks.".into(),
    );

    let mut text = String::from("/* A firmld board as a GNU ld script.\n");
    text.extend(notes.iter().map(|note| format!(" * - {note}\n")));
    text += &format!(" */\n\n{}", lowered.text);
    text.extend(lowered.refusals.iter().map(|(_, message)| format!("ASSERT(0, \"{}\")\n", message.replace('"', "'"))));
    let (roots, defaults) = match needs.start {
        Start::CortexMRt => {
            ("EXTERN(Reset __RESET_VECTOR __EXCEPTIONS __INTERRUPTS DefaultHandler HardFaultTrampoline)\n", CORTEX_M_RT)
        }
        Start::RiscvRt => ("EXTERN(_default_abort _default_start_trap)\n", RISCV_RT),
        _ => ("", &[][..]),
    };
    text += roots;
    for (default, names) in defaults {
        text.extend(names.split(' ').map(|name| format!("PROVIDE({name} = {default});\n")));
    }
    text
}

fn is_plain(pattern: &str) -> bool {
    pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$*?-+".contains(&byte))
}

fn plain(patterns: &List<String>) -> Vec<&str> {
    patterns.iter().map(|pattern| pattern.as_str()).filter(|pattern| is_plain(pattern)).collect()
}

/// The nearest input section descriptions to a rule's selectors, for its sections of zeros or for the others.
pub(super) fn patterns(rule: &Rule, zeros: bool) -> Vec<String> {
    let is_wanted = |shape: &Shape| rule.shape.is_empty() || rule.shape.iter().any(|own| **own == *shape);
    let shapes = SHAPES.into_iter().filter(is_wanted).filter(|shape| (*shape == Shape::Bss) == zeros);
    let standard = shapes.flat_map(content::patterns).flat_map(|names| names.split(' '));
    let sections: Vec<String> = if !rule.section.is_empty() {
        let only_zeros = !rule.shape.is_empty() && rule.shape.iter().all(|shape| **shape == Shape::Bss);
        let is_zeros = |name: &str| only_zeros || name.starts_with(".bss") || name.starts_with(".sbss");
        plain(&rule.section).into_iter().filter(|name| is_zeros(name) == zeros).map(str::to_owned).collect()
    } else if !rule.symbol.is_empty() {
        let stems = standard.filter_map(|name| name.strip_suffix('*'));
        stems
            .flat_map(|stem| {
                plain(&rule.symbol).into_iter().map(move |symbol| format!("{stem}{symbol} {stem}*.{symbol}"))
            })
            .collect()
    } else {
        standard.map(str::to_owned).collect()
    };
    let (libraries, objects) = (plain(&rule.library), plain(&rule.object));
    let files: Vec<_> = match (rule.library.is_empty(), rule.object.is_empty()) {
        (true, true) => vec!["*".into()],
        (true, false) => objects.iter().map(|object| format!("*{object}")).collect(),
        (false, true) => libraries.iter().map(|library| format!("*{library}:*")).collect(),
        (false, false) => libraries
            .iter()
            .flat_map(|library| objects.iter().map(move |object| format!("*{library}:{object}")))
            .collect(),
    };
    let is_expressible = !sections.is_empty() && rule.crates.is_empty();
    files.into_iter().filter(|_| is_expressible).map(|file| format!("{file}({})", sections.join(" "))).collect()
}
