//! The compact memory routines for RISC-V with compressed instructions. They use only `a0` to `a5` and words of four
//! bytes, so one set serves RV32E, RV32I and RV64I.

use crate::routines::Listing;

/// Copies downwards, unless `memcpy`, which must follow, can do the work. `a4` is the address at which bytes give way
/// to words.
pub(crate) const MOVE: Listing = &[
    (0x40b5_06b3, "   sub a3, a0, a1"),
    (0x02c6_fc63, "   bgeu a3, a2, memcpy"),
    (0x00b5_66b3, "   or a3, a0, a1"),
    (0x8a8d, "   andi a3, a3, 3"),
    (0x95b2, "   add a1, a1, a2"),
    (0x962a, "   add a2, a2, a0"),
    (0x872a, "   mv a4, a0"),
    (0xea91, "   bnez a3, 2f"),
    (0xffc6_7713, "   andi a4, a2, -4"),
    (0xa039, "   j 2f"),
    (0x15fd, "1: addi a1, a1, -1"),
    (0x167d, "   addi a2, a2, -1"),
    (0x0005_c683, "   lbu a3, 0(a1)"),
    (0x00d6_0023, "   sb a3, 0(a2)"),
    (0xfee6_1ae3, "2: bne a2, a4, 1b"),
    (0xa029, "   j 4f"),
    (0x15f1, "3: addi a1, a1, -4"),
    (0x1671, "   addi a2, a2, -4"),
    (0x4194, "   lw a3, 0(a1)"),
    (0xc214, "   sw a3, 0(a2)"),
    (0xfea6_1ce3, "4: bne a2, a0, 3b"),
    (0x8082, "   ret"),
];

/// Copies upwards: words up to `a5` if both blocks are aligned, then bytes up to `a2`.
pub(crate) const COPY: Listing = &[
    (0x872a, "   mv a4, a0"),
    (0x962a, "   add a2, a2, a0"),
    (0x00b5_66b3, "   or a3, a0, a1"),
    (0x8a8d, "   andi a3, a3, 3"),
    (0xe28d, "   bnez a3, 4f"),
    (0xffc6_7793, "   andi a5, a2, -4"),
    (0xa029, "   j 2f"),
    (0x4194, "1: lw a3, 0(a1)"),
    (0xc314, "   sw a3, 0(a4)"),
    (0x0591, "   addi a1, a1, 4"),
    (0x0711, "   addi a4, a4, 4"),
    (0xfef7_1ce3, "2: bne a4, a5, 1b"),
    (0xa039, "   j 4f"),
    (0x0005_c683, "3: lbu a3, 0(a1)"),
    (0x00d7_0023, "   sb a3, 0(a4)"),
    (0x0585, "   addi a1, a1, 1"),
    (0x0705, "   addi a4, a4, 1"),
    (0xfec7_1ae3, "4: bne a4, a2, 3b"),
    (0x8082, "   ret"),
];

/// Stores bytes up to a word boundary, then words up to `a5`, then bytes up to `a2`.
pub(crate) const SET: Listing = &[
    (0x0ff5_f593, "   andi a1, a1, 255"),
    (0x0085_9693, "   slli a3, a1, 8"),
    (0x8dd5, "   or a1, a1, a3"),
    (0x0105_9693, "   slli a3, a1, 16"),
    (0x8dd5, "   or a1, a1, a3"),
    (0x872a, "   mv a4, a0"),
    (0x962a, "   add a2, a2, a0"),
    (0xffc6_7793, "   andi a5, a2, -4"),
    (0x0037_7693, "1: andi a3, a4, 3"),
    (0xe691, "   bnez a3, 4f"),
    (0xa019, "   j 3f"),
    (0xc30c, "2: sw a1, 0(a4)"),
    (0x0711, "   addi a4, a4, 4"),
    (0xfef7_1ee3, "3: bne a4, a5, 2b"),
    (0x00c7_0663, "4: beq a4, a2, 5f"),
    (0x00b7_0023, "   sb a1, 0(a4)"),
    (0x0705, "   addi a4, a4, 1"),
    (0xb7dd, "   j 1b"),
    (0x8082, "5: ret"),
];
