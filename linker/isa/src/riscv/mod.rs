//! RISC-V.

mod apply;
mod attributes;
mod code;
pub(crate) mod decode;
pub mod relaxation;
mod relocation;
mod rewriting;
pub(crate) mod routines;

use object::elf;

pub use self::attributes::{COMPRESSED, has_all_registers, has_extension, has_global_pointer, missing_extension};
pub(crate) use self::attributes::{conflict, merge_attributes, merge_flags};
pub(crate) use self::code::stub;
pub use self::code::{padding_for, write_padding};
pub use self::relocation::{add_side, is_upper_half_for};
pub(crate) use self::relocation::{as_written, debug_use, names_upper_half, usage_of, use_of, width_of, write_data};
pub(crate) use self::rewriting::{T0, assume, short_branch, transfer};
use crate::Abi;

pub(crate) const ABI: Abi = Abi {
    family: "riscv",
    elf_machine: elf::EM_RISCV,
    attributes_section: ".riscv.attributes",
    attributes_vendor: b"riscv",
    lld_compares_attributes: true,
    has_explicit_addends: true,
    relative_relocation: elf::R_RISCV_RELATIVE,
    has_thumb_bit: false,
    code_mapping_symbol: "$x",
    relaxes: true,
    compressed_flag: COMPRESSED,
    pc_bias: 0,
    jump_reach: 1 << 20,
    has_veneers: false,
    has_global_pointer: true,
    has_literal_pools: false,
    has_unwind_index: false,
    has_vector_table: false,
    has_secure_gateways: false,
    has_glue_sections: false,
    feature_property: Some(0xc000_0000),
    thread_control_block: 0,
    max_page_size: 0x1000,
    usual_program_headers: 3,
    code_fill: &[],
    ram_addresses: 0..0,
};
