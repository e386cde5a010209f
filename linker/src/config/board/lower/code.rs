//! The machine code that a board can add to an image. Each routine reads the words that follow it, at the label `9`.
//!
//! The Thumb code is Armv6-M, and the RISC-V code keeps to the registers of RV32E, so that every core runs them.
//! A test assembles the texts and compares the encodings.

use firmld_isa::{Arch, Machine};

/// One routine in each instruction set.
pub(super) struct Routine {
    /// A 32-bit instruction has its first halfword in the low bits.
    thumb: &'static [(u32, &'static str)],
    /// The encodings for RV32 and for RV64. `LOAD` reads an address, which takes `WORD` bytes.
    riscv: &'static [(u32, u32, &'static str)],
}

/// The instruction that only a core with Zifencei has, and what takes its place where no code is copied.
const FENCE_I: u32 = 0x0000_100f;
const NOP: u32 = 0x0000_0013;

impl Routine {
    /// Its instructions for an architecture: the width in bytes, the encoding and the text of each.
    pub(super) fn instructions(&self, arch: Arch, copies_code: bool) -> Vec<(u8, u32, &'static str)> {
        let thumb = |&(bits, text)| (if bits > 0xffff { 4 } else { 2 }, bits, text);
        let riscv = |&(narrow, wide, text)| match narrow {
            FENCE_I if !copies_code => (4, NOP, "4: nop"),
            _ => (4, if arch.is_64 { wide } else { narrow }, text),
        };
        match arch.machine {
            Machine::Arm => self.thumb.iter().map(thumb).collect(),
            Machine::RiscV => self.riscv.iter().map(riscv).collect(),
        }
    }
}

/// Copies and zeroes ranges, then jumps on with the first three arguments and the return address intact.
///
/// Its words: where to jump; on RISC-V, a mask of the hart ids that skip the work; the start, end and source of
/// each range, where a source of 0 means zeros; and all ones.
#[rustfmt::skip]
pub(super) const FILL: Routine = Routine {
    thumb: &[
        (0xb437, "push {r0, r1, r2, r4, r5}"),
        (0xa309, "adr r3, 9f"),
        (0xcb10, "ldm r3!, {r4}"),
        (0xcb07, "1: ldm r3!, {r0, r1, r2}"),
        (0x1c45, "adds r5, r0, #1"),
        (0xd006, "beq 4f"),
        (0x4288, "2: cmp r0, r1"),
        (0xd2fa, "bhs 1b"),
        (0x0015, "movs r5, r2"),
        (0xd000, "beq 3f"),
        (0xca20, "ldm r2!, {r5}"),
        (0xc020, "3: stm r0!, {r5}"),
        (0xe7f8, "b 2b"),
        (0x8f4ff3bf, "4: dsb"),
        (0x8f6ff3bf, "isb"),
        (0x0023, "movs r3, r4"),
        (0xbc37, "pop {r0, r1, r2, r4, r5}"),
        (0x4718, "bx r3"),
    ],
    riscv: &[
        (0x00000297, 0x00000297, "auipc t0, 0"),
        (0x05828293, 0x05828293, "addi t0, t0, 88"),
        (0x0002a783, 0x0002b783, "LOAD a5, 0(t0)"),
        (0x0042a703, 0x0082b703, "LOAD a4, WORD(t0)"),
        (0x00a77733, 0x00a77733, "and a4, a4, a0"),
        (0x02071e63, 0x02071e63, "bnez a4, 4f"),
        (0x0082a303, 0x0102b303, "1: LOAD t1, 2*WORD(t0)"),
        (0x00c2a383, 0x0182b383, "LOAD t2, 3*WORD(t0)"),
        (0x0102a683, 0x0202b683, "LOAD a3, 4*WORD(t0)"),
        (0x00c28293, 0x01828293, "addi t0, t0, 3*WORD"),
        (0x00130713, 0x00130713, "addi a4, t1, 1"),
        (0x02070263, 0x02070263, "beqz a4, 4f"),
        (0xfe7374e3, 0xfe7374e3, "2: bgeu t1, t2, 1b"),
        (0x00000713, 0x00000713, "li a4, 0"),
        (0x00068663, 0x00068663, "beqz a3, 3f"),
        (0x0006a703, 0x0006a703, "lw a4, 0(a3)"),
        (0x00468693, 0x00468693, "addi a3, a3, 4"),
        (0x00e32023, 0x00e32023, "3: sw a4, 0(t1)"),
        (0x00430313, 0x00430313, "addi t1, t1, 4"),
        (0xfe5ff06f, 0xfe5ff06f, "j 2b"),
        (0x0000100f, 0x0000100f, "4: fence.i"),
        (0x00078067, 0x00078067, "jr a5"),
    ],
};

/// Expands what `size::compression` made, then jumps on as `FILL` does.
///
/// Its words: where to jump; on RISC-V, a mask of the hart ids that skip the work; and the destination.
/// The stream follows.
#[rustfmt::skip]
pub(super) const UNPACK: Routine = Routine {
    thumb: &[
        (0xb437, "push {r0, r1, r2, r4, r5}"),
        (0xa30d, "adr r3, 9f"),
        (0xcb11, "ldm r3!, {r0, r4}"),
        (0x4684, "mov r12, r0"),
        (0x7819, "1: ldrb r1, [r3]"),
        (0x3301, "adds r3, #1"),
        (0x084a, "lsrs r2, r1, #1"),
        (0xd203, "bcs 2f"),
        (0xd00c, "beq 4f"),
        (0x001d, "movs r5, r3"),
        (0x189b, "adds r3, r2"),
        (0xe002, "b 3f"),
        (0x781d, "2: ldrb r5, [r3]"),
        (0x3301, "adds r3, #1"),
        (0x1b65, "subs r5, r4, r5"),
        (0x7828, "3: ldrb r0, [r5]"),
        (0x7020, "strb r0, [r4]"),
        (0x3501, "adds r5, #1"),
        (0x3401, "adds r4, #1"),
        (0x3a01, "subs r2, #1"),
        (0xd1f9, "bne 3b"),
        (0xe7ed, "b 1b"),
        (0x8f4ff3bf, "4: dsb"),
        (0x8f6ff3bf, "isb"),
        (0xbc37, "pop {r0, r1, r2, r4, r5}"),
        (0x4760, "bx r12"),
    ],
    riscv: &[
        (0x00000297, 0x00000297, "auipc t0, 0"),
        (0x0702a783, 0x0702b783, "LOAD a5, 112(t0)"),
        (0x0742a703, 0x0782b703, "LOAD a4, 112+WORD(t0)"),
        (0x0782a303, 0x0802b303, "LOAD t1, 112+2*WORD(t0)"),
        (0x07c28293, 0x08828293, "addi t0, t0, 112+3*WORD"),
        (0x00a77733, 0x00a77733, "and a4, a4, a0"),
        (0x04071663, 0x04071663, "bnez a4, 4f"),
        (0x0002c703, 0x0002c703, "1: lbu a4, 0(t0)"),
        (0x00128293, 0x00128293, "addi t0, t0, 1"),
        (0x04070063, 0x04070063, "beqz a4, 4f"),
        (0x00175393, 0x00175393, "srli t2, a4, 1"),
        (0x00177713, 0x00177713, "andi a4, a4, 1"),
        (0x00028693, 0x00028693, "mv a3, t0"),
        (0x007282b3, 0x007282b3, "add t0, t0, t2"),
        (0x00070863, 0x00070863, "beqz a4, 3f"),
        (0x00168293, 0x00168293, "addi t0, a3, 1"),
        (0x0006c683, 0x0006c683, "lbu a3, 0(a3)"),
        (0x40d306b3, 0x40d306b3, "sub a3, t1, a3"),
        (0x0006c703, 0x0006c703, "3: lbu a4, 0(a3)"),
        (0x00e30023, 0x00e30023, "sb a4, 0(t1)"),
        (0x00168693, 0x00168693, "addi a3, a3, 1"),
        (0x00130313, 0x00130313, "addi t1, t1, 1"),
        (0xfff38393, 0xfff38393, "addi t2, t2, -1"),
        (0xfe0396e3, 0xfe0396e3, "bnez t2, 3b"),
        (0xfbdff06f, 0xfbdff06f, "j 1b"),
        (0x0000100f, 0x0000100f, "4: fence.i"),
        (0x00078067, 0x00078067, "jr a5"),
        (0x00000013, 0x00000013, "nop"),
    ],
};

/// Prepares the core, then calls each function of a list that ends in one that never returns.
///
/// Its words on Arm: the stack's top, the vector table, VTOR, the bits to set in CPACR, CPACR and the list.
/// On RISC-V: `sp`, `gp`, `tp`, the bits to set in `mstatus` and the list.
#[rustfmt::skip]
pub(super) const RESET: Routine = Routine {
    thumb: &[
        (0xa409, "adr r4, 9f"),
        (0xcc2f, "ldm r4!, {r0, r1, r2, r3, r5}"),
        (0x4685, "mov sp, r0"),
        (0x6011, "str r1, [r2]"),
        (0x2b00, "cmp r3, #0"),
        (0xd002, "beq 1f"),
        (0x6828, "ldr r0, [r5]"),
        (0x4318, "orrs r0, r3"),
        (0x6028, "str r0, [r5]"),
        (0x8f4ff3bf, "1: dsb"),
        (0x8f6ff3bf, "isb"),
        (0x6824, "ldr r4, [r4]"),
        (0xcc08, "2: ldm r4!, {r3}"),
        (0x2000, "movs r0, #0"),
        (0x2100, "movs r1, #0"),
        (0x4798, "blx r3"),
        (0xe7fa, "b 2b"),
        (0x46c0, "nop"),
    ],
    riscv: &[
        (0x00000417, 0x00000417, "auipc s0, 0"),
        (0x03842103, 0x03843103, "LOAD sp, 56(s0)"),
        (0x03c42183, 0x04043183, "LOAD gp, 56+WORD(s0)"),
        (0x04042203, 0x04843203, "LOAD tp, 56+2*WORD(s0)"),
        (0x04442283, 0x05043283, "LOAD t0, 56+3*WORD(s0)"),
        (0x00028463, 0x00028463, "beqz t0, 1f"),
        (0x3002a073, 0x3002a073, "csrs mstatus, t0"),
        (0x04842403, 0x05843403, "1: LOAD s0, 56+4*WORD(s0)"),
        (0x00042303, 0x00043303, "2: LOAD t1, 0(s0)"),
        (0x00440413, 0x00840413, "addi s0, s0, WORD"),
        (0x00000513, 0x00000513, "li a0, 0"),
        (0x00000593, 0x00000593, "li a1, 0"),
        (0x000300e7, 0x000300e7, "jalr t1"),
        (0xfedff06f, 0xfedff06f, "j 2b"),
    ],
};

/// newlib's `_sbrk`, bounded by the heap rather than by the stack pointer.
///
/// Its words: the variable that counts the bytes in use, the heap's size and its start.
#[rustfmt::skip]
pub(super) const SBRK: Routine = Routine {
    thumb: &[
        (0xa306, "adr r3, 9f"),
        (0xcb0e, "ldm r3, {r1, r2, r3}"),
        (0x4694, "mov r12, r2"),
        (0x680a, "ldr r2, [r1]"),
        (0x1880, "adds r0, r2"),
        (0x4560, "cmp r0, r12"),
        (0xd802, "bhi 1f"),
        (0x6008, "str r0, [r1]"),
        (0x1898, "adds r0, r3, r2"),
        (0x4770, "bx lr"),
        (0x2000, "1: movs r0, #0"),
        (0x43c0, "mvns r0, r0"),
        (0x4770, "bx lr"),
        (0x46c0, "nop"),
    ],
    riscv: &[],
};

/// newlib's `_stack_init`, replaced so that the board's stack holds rather than the one that a debugger proposes.
///
/// Its word: the stack's top.
#[rustfmt::skip]
pub(super) const STACK: Routine = Routine {
    thumb: &[
        (0x4b01, "ldr r3, 9f"),
        (0x469d, "mov sp, r3"),
        (0x4770, "bx lr"),
        (0x46c0, "nop"),
    ],
    riscv: &[],
};

/// Does nothing.
#[rustfmt::skip]
pub(super) const RETURN: Routine = Routine {
    thumb: &[
        (0x4770, "bx lr"),
        (0x46c0, "nop"),
    ],
    riscv: &[
        (0x00008067, 0x00008067, "ret"),
        (0x00000013, 0x00000013, "nop"),
    ],
};

/// Stops.
#[rustfmt::skip]
pub(super) const HALT: Routine = Routine {
    thumb: &[
        (0xe7fe, "1: b 1b"),
        (0x46c0, "nop"),
    ],
    riscv: &[
        (0x0000006f, 0x0000006f, "1: j 1b"),
        (0x00000013, 0x00000013, "nop"),
    ],
};
