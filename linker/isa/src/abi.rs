//! The plain facts that differ between machines. The linker asks for one of these, and not which machine it has.

use std::ops::Range;

use object::elf::{self, RelocationType};

use crate::{Machine, arm, riscv};

/// What a machine's ABI and its toolchains fix.
pub struct Abi {
    /// The word that starts its names in `OUTPUT_ARCH`, and ends those of its ELF formats.
    pub family: &'static str,
    /// Its `e_machine`.
    pub elf_machine: elf::Machine,
    /// The section of build attributes.
    pub attributes_section: &'static str,
    /// The vendor under whose name they stand.
    pub attributes_vendor: &'static [u8],
    /// Whether lld refuses objects whose attributes conflict, as GNU ld does.
    pub lld_compares_attributes: bool,
    /// Whether addends lie in the relocations, rather than in the bytes that those change.
    pub has_explicit_addends: bool,
    /// The dynamic relocation that adds the load bias.
    pub relative_relocation: RelocationType,
    /// Whether bit 0 of a function's address says that it is Thumb code. Objects are then checked for Arm-state code.
    pub has_thumb_bit: bool,
    /// The mapping symbol that starts code.
    pub code_mapping_symbol: &'static str,
    /// Whether a linker deletes bytes from code. Every distance within code then has a relocation. The linker uses
    /// RISC-V's forms and padding for it, so another machine that relaxes needs more than this flag.
    pub relaxes: bool,
    /// The `e_flags` bit of an object that may use 16-bit instructions, or 0 if they need none.
    pub compressed_flag: u32,
    /// How far ahead of an instruction the program counter reads.
    pub pc_bias: i64,
    /// How far a jump of four bytes reaches in either direction.
    pub jump_reach: u64,
    /// Whether a branch that does not reach goes through one of Arm's veneers.
    pub has_veneers: bool,
    /// Whether a register points into the small data, at `__global_pointer$`.
    pub has_global_pointer: bool,
    /// Whether code loads addresses from words that lie among its instructions. Thumb's `nop` keeps those aligned.
    pub has_literal_pools: bool,
    /// Whether frames are unwound by the `.ARM.exidx` of Arm's EHABI.
    pub has_unwind_index: bool,
    /// Whether the core starts from a table of a stack pointer and the addresses of handlers.
    pub has_vector_table: bool,
    /// Whether TrustZone makes entry functions need gateways.
    pub has_secure_gateways: bool,
    /// Whether GNU ld adds its empty `.glue_7` and relatives to every link.
    pub has_glue_sections: bool,
    /// The GNU property whose bits say which protections of control flow an object is fit for.
    pub feature_property: Option<u32>,
    /// The bytes between the thread pointer and the thread-local block.
    pub thread_control_block: u64,
    /// A script's `MAXPAGESIZE`.
    pub max_page_size: u64,
    /// How many program headers `SIZEOF_HEADERS` allows for: code, data, and any for the attributes.
    pub usual_program_headers: u64,
    /// What lld fills gaps in code with, if not zeros.
    pub code_fill: &'static [u8],
    /// The addresses that the architecture sets aside for RAM.
    pub ram_addresses: Range<u64>,
}

impl Machine {
    /// The plain facts of its ABI.
    #[inline]
    pub fn abi(self) -> &'static Abi {
        match self {
            Self::Arm => &arm::ABI,
            Self::RiscV => &riscv::ABI,
        }
    }
}
