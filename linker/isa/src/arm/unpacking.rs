//! The loop with which cortex-m-rt copies `.data`, and the decoder that can take its place.

use crate::routines::Listing;

/// Copies words from `r2` to the range from `r0` to `r1`.
pub const COPY_LOOP: Listing = &[
    (0x4281, "1: cmp r1, r0"),
    (0xd002, "   beq 2f"),
    (0xca08, "   ldm r2!, {r3}"),
    (0xc008, "   stm r0!, {r3}"),
    (0xe7fa, "   b 1b; 2:"),
];

/// Expands the stream at `r2` into the range from `r0` to `r1`, which is not empty. It uses no stack.
///
/// It first zeroes the range by words, since RAM with error correction may fault if a byte is stored into a word that
/// was never written.
pub const DECODER: Listing = &[
    (0x2300, "   movs r3, #0"),
    (0x3904, "1: subs r1, #4"),
    (0x600b, "   str r3, [r1]"),
    (0x4281, "   cmp r1, r0"),
    (0xd1fb, "   bne 1b"),
    (0x7811, "2: ldrb r1, [r2]"),
    (0x3201, "   adds r2, #1"),
    (0x0849, "   lsrs r1, r1, #1"),
    (0xd207, "   bcs 4f"),
    (0xd012, "   beq 6f"),
    (0x7813, "3: ldrb r3, [r2]"),
    (0x3201, "   adds r2, #1"),
    (0x7003, "   strb r3, [r0]"),
    (0x3001, "   adds r0, #1"),
    (0x3901, "   subs r1, #1"),
    (0xd1f9, "   bne 3b"),
    (0xe7f3, "   b 2b"),
    (0x7813, "4: ldrb r3, [r2]"),
    (0x3201, "   adds r2, #1"),
    (0x4694, "   mov ip, r2"),
    (0x1ac2, "   subs r2, r0, r3"),
    (0x7813, "5: ldrb r3, [r2]"),
    (0x3201, "   adds r2, #1"),
    (0x7003, "   strb r3, [r0]"),
    (0x3001, "   adds r0, #1"),
    (0x3901, "   subs r1, #1"),
    (0xd1f9, "   bne 5b"),
    (0x4662, "   mov r2, ip"),
    (0xe7e7, "   b 2b"),
    (0x4770, "6: bx lr"),
];

/// The bytes of 16-bit instructions.
pub fn encode(listing: Listing) -> Vec<u8> {
    listing.iter().flat_map(|&(bits, _)| (bits as u16).to_le_bytes()).collect()
}
