//! Classifies RISC-V instructions. Where it is unsure whether a field names a register, it says that it does.

use object::elf::{self, RelocationType};

use super::relocation::{B_TYPE, CB_TYPE, CJ_TYPE, J_TYPE};
use crate::field::{Scatter, gather, load, sign_extend};
use crate::instruction::{Flow, Instruction, Link, Mobility, Transfer};

const RA: u32 = 1;
const SP: u32 = 2;
const GP: u32 = 3;
const T0: u32 = 5;

pub fn is_absolute_half(kind: RelocationType) -> bool {
    matches!(kind, elf::R_RISCV_HI20 | elf::R_RISCV_LO12_I | elf::R_RISCV_LO12_S)
}

/// Whether a relocation is that of a call of two instructions, which relaxation can make one.
pub fn is_long_call(kind: RelocationType) -> bool {
    matches!(kind, elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT)
}

/// Whether a relocation asks the linker to keep code aligned.
pub fn is_alignment(kind: RelocationType) -> bool {
    kind == elf::R_RISCV_ALIGN
}

pub fn transfer(transfer: Transfer) -> (&'static [u8], RelocationType) {
    match transfer {
        // `jal ra` and `j`
        Transfer::Call => (&[0xef, 0, 0, 0], elf::R_RISCV_JAL),
        Transfer::Jump => (&[0x6f, 0, 0, 0], elf::R_RISCV_JAL),
        // `auipc t1` and `jr t1`
        Transfer::TailCall => (&[0x17, 0x03, 0, 0, 0x67, 0, 0x03, 0], elf::R_RISCV_CALL_PLT),
    }
}

fn is_kept_by_callee(register: u32) -> bool {
    matches!(register, 8 | 9 | 18..=27)
}

fn naming(length: u8, written: u32, read: &[u32]) -> Instruction {
    let names = |register| written == register || read.contains(&register);
    let link = if names(RA) { Link::Named } else { Link::Ignored };
    let mobility = match written {
        SP => Mobility::WithFrame,
        GP => Mobility::Fixed,
        _ => Mobility::Free,
    };
    Instruction { link, mobility, ..Instruction::plain(length) }
}

/// A jump that leaves its return address in `link`. One through another register than `ra` is
/// millicode's, and keeps its place.
fn linking(length: u8, link: u32, base: Option<u32>) -> Instruction {
    let instruction = naming(length, if link == RA { 0 } else { link }, base.as_slice());
    match (link, base) {
        (0, None) => instruction.going(Flow::Jump),
        (0, Some(RA)) => instruction.going(Flow::Return),
        (0, Some(_)) => instruction.going(Flow::IndirectJump),
        (RA, None) => instruction.going(Flow::Call),
        (RA, Some(_)) => instruction.fixed().going(Flow::IndirectCall),
        (T0, None) => instruction.fixed().using(Link::Named).going(Flow::Branch),
        _ => instruction.fixed().using(Link::Named).going(Flow::IndirectJump),
    }
}

#[inline]
pub fn decode(section: &[u8], offset: usize, relocation: Option<RelocationType>, is_64: bool) -> Option<Instruction> {
    let bytes = section.get(offset..).filter(|bytes| bytes.len() >= 2)?;
    let code = if bytes[0] & 3 == 3 { load::<4>(bytes.get(..4)?) } else { load::<2>(bytes) } as u32;
    let to = |instruction: Instruction, kind, layout: Scatter, bits| Instruction {
        relative: Some((kind, offset as i64 + sign_extend(gather(code, layout), bits))),
        ..instruction
    };
    let written = code >> 7 & 31;
    if code & 3 != 3 {
        let (plain, source) = (Instruction::plain(2), code >> 2 & 31);
        // The three-bit register fields reach none of the registers that matter here.
        return Some(match (code & 3, code >> 13) {
            _ if code == 0 => plain.fixed().going(Flow::Stop),
            (0, _) | (1, 4) => plain,
            (1, 1) if !is_64 => to(linking(2, RA, None), elf::R_RISCV_RVC_JUMP, CJ_TYPE, 12),
            (1, 5) => to(linking(2, 0, None), elf::R_RISCV_RVC_JUMP, CJ_TYPE, 12),
            (1, 6 | 7) => to(plain.going(Flow::Branch), elf::R_RISCV_RVC_BRANCH, CB_TYPE, 9),
            (1, _) | (2, 0) if written == 0 => plain.fixed(),
            (2, 4) if source == 0 && written == 0 => plain.fixed(),
            (2, 4) if source == 0 => linking(2, code >> 12 & 1, Some(written)),
            (2, 4) => naming(2, written, &[source]),
            // Either `c.fsdsp`, or Zcmp's and Zcmt's pushes, returns and table jumps.
            (2, 5) => plain.fixed().using(Link::Named),
            (2, 6 | 7) if source == RA && (code >> 13 == 6 || is_64) => plain.using(Link::Saved),
            (2, 2 | 3) if written == RA && (code >> 13 == 2 || is_64) => plain.using(Link::Restored),
            (2, 6 | 7) => Instruction { saves_registers: is_kept_by_callee(source), ..naming(2, 0, &[source]) },
            _ => naming(2, written, &[]),
        });
    }
    let (first, second) = (code >> 15 & 31, code >> 20 & 31);
    Some(match code & 0x7f {
        0x17 if is_long_call(relocation?) => linking(8, load::<4>(bytes.get(4..8)?) as u32 >> 7 & 31, None),
        0x17 => naming(4, written, &[]).fixed(),
        0x6f => to(linking(4, written, None), elf::R_RISCV_JAL, J_TYPE, 21),
        0x67 => linking(4, written, Some(first)),
        0x63 => to(naming(4, 0, &[first, second]).going(Flow::Branch), elf::R_RISCV_BRANCH, B_TYPE, 13),
        // What writes to `zero` is a hint or a marker.
        0x37 | 0x13 | 0x33 if written == 0 => naming(4, 0, &[first, second]).fixed(),
        0x37 => naming(4, written, &[]),
        0x03 if (written, first) == (RA, SP) => Instruction::plain(4).using(Link::Restored),
        0x23 if (second, first) == (RA, SP) => Instruction::plain(4).using(Link::Saved),
        0x03 | 0x07 | 0x13 | 0x1b => naming(4, written, &[first]),
        0x23 | 0x27 => {
            Instruction { saves_registers: first == SP && is_kept_by_callee(second), ..naming(4, 0, &[first, second]) }
        }
        0x33 | 0x3b | 0x43 | 0x47 | 0x4b | 0x4f | 0x53 => naming(4, written, &[first, second]),
        // A trap returns with every register, and a loop from `lr` to `sc` must not grow a call.
        0x73 | 0x2f => naming(4, written, &[]).fixed().using(Link::Named),
        0x0f => Instruction::plain(4).fixed(),
        _ => return None,
    })
}
