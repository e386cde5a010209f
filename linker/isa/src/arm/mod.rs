//! Arm's M profile, which runs Thumb code only.

mod apply;
mod attributes;
pub(crate) mod decode;
mod encoding;
pub mod gateway;
mod relocation;
mod rewriting;
pub(crate) mod routines;
pub mod unpacking;
mod veneer;

use object::elf;

pub(crate) use self::apply::apply;
pub use self::attributes::{ARM_INSTRUCTIONS, Core, PROFILE, float_width, is_compiled};
pub(crate) use self::attributes::{conflict, has_landing_pads, has_vector_extension, merge_attributes, type_sizes};
pub use self::decode::is_floating_point;
pub use self::encoding::{read_prel31, write_prel31};
pub use self::relocation::long_branch_bits;
pub(crate) use self::relocation::{
    add_to_addend, current_name, debug_use, implicit_addend, meaning_of, takes_any_addend, usage_of, use_of, width_of,
    write_debug,
};
pub use self::rewriting::{Half, NOP, half_move, literal_load};
pub(crate) use self::rewriting::{assume, bias_of, is_absolute_half, short_branch, transfer};
pub use self::veneer::VeneerStyle;
pub(crate) use self::veneer::stub;
use crate::Abi;

/// `SHF_ARM_PURECODE`: code that must not be read as data.
pub const EXECUTE_ONLY: elf::SectionFlags = elf::SectionFlags(0x2000_0000);

/// The relocation of an address in `.ARM.exidx`.
pub const UNWIND_POINTER: elf::RelocationType = elf::R_ARM_PREL31;

pub(crate) const ABI: Abi = Abi {
    family: "arm",
    elf_machine: elf::EM_ARM,
    attributes_section: ".ARM.attributes",
    attributes_vendor: b"aeabi",
    lld_compares_attributes: false,
    has_explicit_addends: false,
    relative_relocation: elf::R_ARM_RELATIVE,
    has_thumb_bit: true,
    code_mapping_symbol: "$t",
    relaxes: false,
    compressed_flag: 0,
    pc_bias: 4,
    jump_reach: 16 << 20,
    has_veneers: true,
    has_global_pointer: false,
    has_literal_pools: true,
    has_unwind_index: true,
    has_vector_table: true,
    has_secure_gateways: true,
    has_glue_sections: true,
    feature_property: None,
    thread_control_block: 8,
    max_page_size: 0x10000,
    usual_program_headers: 2,
    code_fill: &[0xd4],
    ram_addresses: 0x2000_0000..0x4000_0000,
};
