//! The names of input sections.

use std::ops::Range;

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
    (".interrupts", KnownTo::Both),
    (".fixed_vectors", KnownTo::Boards),
    (".application_vectors", KnownTo::Boards),
];

/// The sections that `user` takes for a vector table.
pub fn vector_sections(user: KnownTo) -> impl Iterator<Item = &'static str> {
    VECTOR_SECTIONS.iter().filter(move |row| row.1 == user || row.1 == KnownTo::Both).map(|row| row.0)
}

/// The sections in which RISC-V start-up files list their handlers.
pub const RISCV_VECTOR_SECTIONS: Names = ".vector .vectors .vtable .init";

/// A section that a chip or its boot ROM reads before any code of the image runs.
pub struct BootSection {
    /// What vendors and SDKs call it.
    pub names: Names,
    /// Its addresses, if the chip does not start without it and no later tool usually adds it.
    pub required_at: Option<Range<u64>>,
    /// What it holds, for a message.
    pub purpose: &'static str,
}

/// The sections that are read at reset, apart from the vector table.
pub const BOOT_SECTIONS: &[BootSection] = &[
    BootSection {
        names: ".boot2",
        required_at: Some(0x1000_0000..0x1000_0100),
        purpose: "the second stage, without which the RP2040's boot ROM does not start the image",
    },
    BootSection {
        names: ".FlashConfig .flash_config .flashconfig .kinetis_flash_config_field",
        required_at: Some(0x400..0x410),
        purpose: "the flash configuration, which on a Kinetis decides whether the chip is locked",
    },
    BootSection {
        names: ".boot_hdr.conf .boot_hdr.ivt .boot_hdr.boot_data .flash_conf .ivt .bootdata",
        required_at: None,
        purpose: "a header by which the boot ROM of an i.MX RT finds the image",
    },
];

/// The output section in which a board puts the vector table.
pub const BOARD_VECTOR_TABLE: &str = ".vector_table";

/// How the names of the sections start whose place every toolchain relies on.
pub const FIXED_SECTIONS: Names = ".init .fini .got .eh_frame .ARM";

/// The code that a RISC-V core starts in, after `.init`.
pub const FIRST_CODE_SECTIONS: [Names; 3] =
    [".handle_reset", ".init.* .text.init .text.init.* .reset", ".vector .vectors"];

/// The code that qingke-rt copies to RAM behind its vector table, if its feature `highcode` is on.
pub const HIGH_CODE_SECTIONS: Names = ".highcode .highcode.*";

/// The code that cortex-m-rt 0.6 starts in on Armv6-M, which must lie within a short branch of `Reset`.
pub const RESET_TRAMPOLINE: &str = ".PreResetTrampoline";

/// cortex-m-rt's fault handler, which must lie within a short branch of its trampoline.
pub const FAULT_SECTIONS: [Names; 2] = [".HardFaultTrampoline", ".HardFault.*"];

/// riscv-rt's trap entry, in its order. In 0.12 the entry is `.trap`, which is aligned only by coming first.
pub const TRAP_SECTIONS: [Names; 7] =
    [".trap.vector", ".trap.start", ".trap.start.*", ".trap.continue", ".trap", ".trap.rust", ".trap.*"];

/// The variables that start-up code leaves alone.
pub const UNINITIALISED_SECTIONS: Names = ".uninit .uninit.* .noinit .noinit.*";

/// Whether a section's name says that start-up code must leave its variables alone. A compiler that gives each
/// variable a section puts the variable's name after a standard one, and that says nothing.
pub fn is_uninitialised(name: &str) -> bool {
    let mut parts = name.trim_start_matches('.').split('.');
    let is_standard = |first| ["text", "rodata", "srodata", "data", "sdata", "bss", "sbss", "gnu"].contains(&first);
    let says_so = |part: &str| {
        part == "preserve" || ["noinit", "no_init", "uninit"].iter().any(|word| part.to_lowercase().contains(word))
    };
    !parts.clone().next().is_some_and(is_standard) && parts.any(says_so)
}

/// A bank of memory that sections are commonly named for.
pub struct Bank {
    /// What vendors, HALs and the catalogue call it, in lower case and without `_`.
    pub names: Names,
    /// Its address, for a bank that a board knows as its main RAM.
    pub address: Option<u64>,
}

/// The banks that have several names, or whose name is so usual that a board without them is worth a warning.
pub const BANKS: &[Bank] = &[
    Bank { names: "ccm ccmram ccram ccmsram", address: None },
    Bank { names: "dtcm dtcmram", address: None },
    Bank { names: "itcm itcmram", address: None },
    Bank { names: "axisram axiram ramd1", address: Some(0x2400_0000) },
    Bank { names: "sram1 ramd2 ahbsram", address: None },
    Bank { names: "sram2 ram2", address: None },
    Bank { names: "sram3 ram3", address: None },
    Bank { names: "sram4 ramd3", address: None },
];

/// What may follow a bank's name in a section's, as in `.dtcm_bss`.
pub const BANK_SUFFIXES: Names = "text code func rodata data bss noinit";

/// The stack that a start-up file reserves for itself.
pub const STACK_SECTIONS: Names = ".stack .stack.* .stack_dummy";

/// The patterns for each kind of content, in groups that a board places one after another. Small data comes last in
/// `.data` and first in `.bss`, where the global pointer reaches both.
pub fn content_sections(shape: Shape) -> &'static [Names] {
    match shape {
        Shape::Code => &[".text .text.* .gnu.linkonce.t.* .glue_7 .glue_7t"],
        Shape::Rodata => &[".srodata .srodata.* .rodata .rodata.* .gnu.linkonce.r.*"],
        Shape::Data => &[
            ".ramfunc .ramfunc.* .RamFunc .RamFunc.* .time_critical.* .ram_code .fast .fast.* CodeQuickAccess",
            ".data .data.* .gnu.linkonce.d.*",
            ".sdata .sdata.* .sdata2 .sdata2.*",
        ],
        Shape::Bss => &[".sbss .sbss.* .scommon", ".bss .bss.* .gnu.linkonce.b.* COMMON"],
    }
}
