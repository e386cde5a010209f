//! The section types and flags that firmld understands. The gABI's rules for the others are under "Rules for Linking
//! Unrecognized Sections".

use object::elf::{self, SectionFlags, SectionType};

/// The formats of relocation besides `SHT_REL` and `SHT_RELA`. Passing one over would leave its section unrelocated.
const OTHER_RELOCATIONS: [(u32, &str); 5] = [
    (0x4000_0014, "holds compact relocations (CREL); assemble without --crel"),
    (19, "holds packed relocations (RELR)"),
    (0x6000_0001, "holds Android's packed relocations"),
    (0x6000_0002, "holds Android's packed relocations"),
    (0x6fff_ff00, "holds Android's packed relocations"),
];

/// The flags that are accepted: the generic ones except `SHF_OS_NONCONFORMING`; those in `SHF_MASKOS`, which the gABI
/// lets a linker pass on; and `SHF_ARM_ENTRYSECT`, `SHF_ARM_PURECODE` and `SHF_EXCLUDE`.
const KNOWN_FLAGS: u64 = 0xef7 | 0x0ff0_0000 | 0xb000_0000;

/// Why a section of this type and flags cannot be copied to the output, if it cannot. The result completes a sentence
/// that starts with the section's name.
pub(super) fn objection(kind: SectionType, flags: SectionFlags) -> Option<String> {
    if let Some((_, what)) = OTHER_RELOCATIONS.iter().find(|row| row.0 == kind.0) {
        return Some((*what).to_owned());
    }
    let has = |flag: SectionFlags| flags.0 & flag.0 != 0;
    let is_known = match kind {
        _ if has(elf::SHF_EXCLUDE) => return None,
        elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE | elf::SHT_ARM_EXIDX => true,
        elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY | elf::SHT_PREINIT_ARRAY => true,
        // An operating system's type asks for special treatment only by `SHF_OS_NONCONFORMING`.
        SectionType(0x6000_0000..=0x6fff_ffff) => true,
        // Arm's tables for debuggers, and an application's own types, say nothing to a linker unless they are loaded.
        SectionType(0x7000_0004 | 0x7000_0005 | 0x8000_0000..) => !has(elf::SHF_ALLOC),
        _ => false,
    };
    match flags.0 & !KNOWN_FLAGS {
        _ if !is_known => Some(format!("has the unknown type {:#x}", kind.0)),
        0 => None,
        unknown => Some(format!("has the unknown flags {unknown:#x}")),
    }
}
