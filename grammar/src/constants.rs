//! The ELF constants that scripts may name.

/// The `p_type` of a name.
pub(crate) fn segment_type(name: &str) -> Option<u64> {
    Some(match name {
        "PT_NULL" => 0,
        "PT_LOAD" => 1,
        "PT_DYNAMIC" => 2,
        "PT_INTERP" => 3,
        "PT_NOTE" => 4,
        "PT_SHLIB" => 5,
        "PT_PHDR" => 6,
        "PT_TLS" => 7,
        "PT_GNU_EH_FRAME" => 0x6474_e550,
        "PT_GNU_STACK" => 0x6474_e551,
        "PT_GNU_RELRO" => 0x6474_e552,
        "PT_GNU_PROPERTY" => 0x6474_e553,
        "PT_OPENBSD_MUTABLE" => 0x65a3_dbe5,
        "PT_OPENBSD_RANDOMIZE" => 0x65a3_dbe6,
        "PT_OPENBSD_WXNEEDED" => 0x65a3_dbe7,
        "PT_OPENBSD_SYSCALLS" => 0x65a3_dbe9,
        "PT_OPENBSD_BOOTDATA" => 0x65a4_1be6,
        _ => return None,
    })
}

/// The `sh_type` of a name.
pub(crate) fn section_type(name: &str) -> Option<u64> {
    Some(match name {
        "SHT_PROGBITS" => 1,
        "SHT_STRTAB" => 3,
        "SHT_NOTE" => 7,
        "SHT_NOBITS" => 8,
        "SHT_INIT_ARRAY" => 14,
        "SHT_FINI_ARRAY" => 15,
        "SHT_PREINIT_ARRAY" => 16,
        _ => return None,
    })
}

/// The `sh_flags` bits of a name.
pub(crate) fn section_flag(name: &str) -> Option<u64> {
    Some(match name {
        "SHF_WRITE" => 0x1,
        "SHF_ALLOC" => 0x2,
        "SHF_EXECINSTR" => 0x4,
        "SHF_MERGE" => 0x10,
        "SHF_STRINGS" => 0x20,
        "SHF_INFO_LINK" => 0x40,
        "SHF_LINK_ORDER" => 0x80,
        "SHF_OS_NONCONFORMING" => 0x100,
        "SHF_GROUP" => 0x200,
        "SHF_TLS" => 0x400,
        "SHF_COMPRESSED" => 0x800,
        "SHF_GNU_RETAIN" => 0x20_0000,
        "SHF_MASKOS" => 0x0ff0_0000,
        "SHF_ARM_PURECODE" => 0x2000_0000,
        "SHF_EXCLUDE" => 0x8000_0000,
        _ => return None,
    })
}
