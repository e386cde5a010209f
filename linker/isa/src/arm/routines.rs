//! The compact memory routines in Thumb. They use only 16-bit instructions of Armv6-M, so one set serves every core.

use crate::routines::Listing;

/// Copies downwards, unless `memcpy`, which must follow, can do the work. `ip` is the count at which bytes give way to
/// words: the count without its low two bits if both blocks are aligned, and otherwise 0.
pub(crate) const MOVE: Listing = &[
    (0x1a43, "   subs r3, r0, r1"),
    (0x4293, "   cmp r3, r2"),
    (0xd212, "   bhs memcpy"),
    (0x0003, "   movs r3, r0"),
    (0x430b, "   orrs r3, r1"),
    (0x079b, "   lsls r3, r3, #30"),
    (0xd100, "   bne 1f"),
    (0x0893, "   lsrs r3, r2, #2"),
    (0x009b, "1: lsls r3, r3, #2"),
    (0x469c, "   mov ip, r3"),
    (0xe002, "   b 3f"),
    (0x3a01, "2: subs r2, #1"),
    (0x5c8b, "   ldrb r3, [r1, r2]"),
    (0x5483, "   strb r3, [r0, r2]"),
    (0x4562, "3: cmp r2, ip"),
    (0xd1fa, "   bne 2b"),
    (0xe001, "   b 5f"),
    (0x588b, "4: ldr r3, [r1, r2]"),
    (0x5083, "   str r3, [r0, r2]"),
    (0x3a04, "5: subs r2, #4"),
    (0xd2fb, "   bhs 4b"),
    (0x4770, "   bx lr"),
];

/// Copies upwards. The last bytes are indexed from the end, so that one register both counts and indexes.
pub(crate) const COPY: Listing = &[
    (0x4684, "   mov ip, r0"),
    (0x0003, "   movs r3, r0"),
    (0x430b, "   orrs r3, r1"),
    (0x079b, "   lsls r3, r3, #30"),
    (0xd105, "   bne 3f"),
    (0xe001, "   b 2f"),
    (0xc908, "1: ldm r1!, {r3}"),
    (0xc008, "   stm r0!, {r3}"),
    (0x3a04, "2: subs r2, #4"),
    (0xd2fb, "   bhs 1b"),
    (0x3204, "   adds r2, #4"),
    (0x1880, "3: adds r0, r0, r2"),
    (0x1889, "   adds r1, r1, r2"),
    (0x4252, "   negs r2, r2"),
    (0xd003, "   beq 5f"),
    (0x5c8b, "4: ldrb r3, [r1, r2]"),
    (0x5483, "   strb r3, [r0, r2]"),
    (0x3201, "   adds r2, #1"),
    (0xd1fb, "   bne 4b"),
    (0x4660, "5: mov r0, ip"),
    (0x4770, "   bx lr"),
];

/// `__aeabi_memclr(to, count)`. `memset` must follow.
pub(crate) const CLEAR: Listing = &[(0x000a, "   movs r2, r1"), (0x2100, "   movs r1, #0"), (0xe7ff, "   b memset")];

/// `__aeabi_memset(to, count, byte)`. `memset` must follow.
pub(crate) const SET_COUNT_FIRST: Listing =
    &[(0x000b, "   movs r3, r1"), (0x0011, "   movs r1, r2"), (0x001a, "   movs r2, r3"), (0xe7ff, "   b memset")];

/// Stores bytes up to a word boundary, then words, then the bytes that are left.
pub(crate) const SET: Listing = &[
    (0x4684, "   mov ip, r0"),
    (0xb2c9, "   uxtb r1, r1"),
    (0x020b, "   lsls r3, r1, #8"),
    (0x4319, "   orrs r1, r3"),
    (0x040b, "   lsls r3, r1, #16"),
    (0x4319, "   orrs r1, r3"),
    (0x0783, "1: lsls r3, r0, #30"),
    (0xd104, "   bne 4f"),
    (0xe000, "   b 3f"),
    (0xc002, "2: stm r0!, {r1}"),
    (0x3a04, "3: subs r2, #4"),
    (0xd2fc, "   bhs 2b"),
    (0x3204, "   adds r2, #4"),
    (0x3a01, "4: subs r2, #1"),
    (0xd302, "   blo 5f"),
    (0x7001, "   strb r1, [r0]"),
    (0x3001, "   adds r0, #1"),
    (0xe7f3, "   b 1b"),
    (0x4660, "5: mov r0, ip"),
    (0x4770, "   bx lr"),
];
