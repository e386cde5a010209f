//! Short pieces of RISC-V code that the linker writes or looks for.

use object::elf;
use object::write::elf::Rel;

use super::COMPRESSED;
use super::decode::{GP, destination_register, length};
use super::relocation::write_no_ops;
use crate::{Arch, Stub};

/// The bytes of no-ops from which any instruction boundary can be aligned, in a file with these `e_flags`.
pub fn padding_for(align: u64, flags: u32) -> u32 {
    align.saturating_sub(if flags & COMPRESSED != 0 { 2 } else { 4 }) as u32
}

/// Fills such padding, at this offset in its section, and returns the relocation that trims it.
pub fn write_padding(bytes: &mut [u8], r_offset: u64) -> Rel {
    write_no_ops(bytes);
    Rel { r_offset, r_sym: 0, r_type: elf::R_RISCV_ALIGN, r_addend: bytes.len() as i64 }
}

/// A module's stub: `auipc t1`, a load of `t1` and `jr t1`.
pub fn stub(arch: Arch, fixed: Option<i64>) -> Stub {
    let (auipc, load, jump) = (0x0000_0317_u32, if arch.is_64 { 0x0003_3303 } else { 0x0003_2303 }, 0x0003_0067);
    let (code, fields) = match fixed {
        None => (vec![auipc, load, jump], vec![(0, elf::R_RISCV_GOT_HI20, 0), (4, elf::R_RISCV_PCREL_LO12_I, 0)]),
        // The address follows as a literal, since `lui` would not reach the upper half of RV64's first 4 GiB.
        Some(addend) => (
            [auipc, load | 16 << 20, jump, 0, 0, 0][..4 + arch.word_size() as usize / 4].to_vec(),
            vec![(16, arch.address_relocation(), addend)],
        ),
    };
    (code.iter().flat_map(|word| word.to_le_bytes()).collect(), fields)
}

impl Arch {
    /// The offsets of the RISC-V instructions that may write to `gp`. Data among the code can add to them.
    pub fn global_pointer_writes(self, code: &[u8]) -> impl Iterator<Item = usize> {
        let starts = std::iter::successors(Some(0), |&at| Some(at + length(*code.get(at)?)));
        let may_write = move |bytes| match self.decoder().decode(bytes) {
            // A floating-point or vector computation counts, whichever kind of register has its result.
            Some(found) => found.writes >> GP & 1 != 0 || matches!(found.bits & 0x7f, 0x53 | 0x57),
            None => true,
        };
        // Few instructions have the number of `gp` in that place, so few need decoding.
        starts.filter(move |&at| {
            at + 2 <= code.len() && destination_register(&code[at..]) == GP && may_write(&code[at..])
        })
    }
}
