//! The names of input sections.

use super::Names;
use crate::Shape;

/// Who takes a section for a vector table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KnownTo {
    /// A board, which puts a section of exactly this name at the start of the image.
    Boards,
    /// The checks and reports, which also take the name with a suffix, as in `.vector_table.exceptions`.
    Checks,
    /// Both of those.
    Both,
}

/// The sections that hold a Cortex-M vector table, in the order in which a board places them.
const VECTOR_SECTIONS: &[(&str, KnownTo)] = &[
    (".vectors", KnownTo::Both),
    (".isr_vector", KnownTo::Both),
    (".isr_vectors", KnownTo::Both),
    (".vector_table", KnownTo::Both),
    (".intvec", KnownTo::Both),
    (".intvecs", KnownTo::Both),
    (".data.init.enter", KnownTo::Boards),
    (".interrupts", KnownTo::Checks),
];

/// The sections that `user` takes for a vector table.
pub fn vector_sections(user: KnownTo) -> impl Iterator<Item = &'static str> {
    VECTOR_SECTIONS.iter().filter(move |row| row.1 == user || row.1 == KnownTo::Both).map(|row| row.0)
}

/// The output section in which a board puts the vector table.
pub const BOARD_VECTOR_TABLE: &str = ".vector_table";

/// How the names of the sections start whose place every toolchain relies on.
pub const FIXED_SECTIONS: Names = ".init .fini .got .eh_frame .ARM";

/// The code that a RISC-V core starts in, after `.init`.
pub const FIRST_CODE_SECTIONS: [Names; 2] = [".init.* .text.init .text.init.* .reset", ".vector .vectors"];

/// cortex-m-rt's fault handler, which must lie within a short branch of its trampoline.
pub const FAULT_SECTIONS: [Names; 2] = [".HardFaultTrampoline", ".HardFault.*"];

/// riscv-rt's trap entry, in its order.
pub const TRAP_SECTIONS: [Names; 6] =
    [".trap.vector", ".trap.start", ".trap.start.*", ".trap.continue", ".trap.rust", ".trap .trap.*"];

/// The variables that start-up code leaves alone.
pub const UNINITIALISED_SECTIONS: Names = ".uninit .uninit.* .noinit .noinit.*";

/// The stack that a start-up file reserves for itself.
pub const STACK_SECTIONS: Names = ".stack .stack.* .stack_dummy";

/// The patterns for each kind of content, in groups that a board places one after another. Small data comes last in
/// `.data` and first in `.bss`, where the global pointer reaches both.
pub fn content_sections(shape: Shape) -> &'static [Names] {
    match shape {
        Shape::Code => &[".text .text.* .gnu.linkonce.t.* .glue_7 .glue_7t"],
        Shape::Rodata => &[".srodata .srodata.* .rodata .rodata.* .gnu.linkonce.r.*"],
        Shape::Data => &[
            ".ramfunc .ramfunc.* .RamFunc .RamFunc.* .time_critical.*",
            ".data .data.* .gnu.linkonce.d.*",
            ".sdata .sdata.* .sdata2 .sdata2.*",
        ],
        Shape::Bss => &[".sbss .sbss.* .scommon", ".bss .bss.* .gnu.linkonce.b.* COMMON"],
    }
}
