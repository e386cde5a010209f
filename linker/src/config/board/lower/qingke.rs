//! The vector table of WCH's QingKe cores, for a program with named handlers and no start-up file.
//!
//! The table starts the image, so its first entry is a jump over the rest. With the low two bits of `mtvec` set, the
//! other entries are the handlers' addresses. The code after the table writes what WCH's start-up files write, and
//! then runs on into the supplied reset code.

use firmld_grammar::build::{absolute, binary, label, padded_hex, symbol};
use firmld_grammar::{BinaryOp, SectionItem};

use super::{Body, Lowering};

const MTVEC: u32 = 0x305;
const ABSOLUTE_ADDRESSES: u32 = 3;
/// WCH's files keep the table at or near address 0, and do not say what alignment it needs. So this is generous.
const TABLE_ALIGN: u64 = 1024;

fn instruction(bits: u32, text: &'static str) -> [SectionItem; 2] {
    [SectionItem::Data(4, padded_hex(bits.into(), 8)), SectionItem::Comment(text)]
}

/// A jump forward by less than 2K.
fn jump(distance: u32) -> u32 {
    distance << 20 | 0x6f
}

fn write_csr(csr: u32) -> [SectionItem; 2] {
    instruction(csr << 20 | 0x2_9073, "csrw CSR, t0")
}

impl Lowering<'_> {
    pub(super) fn qingke_vectors(&mut self) -> Body {
        const SPIN: &str = "__firmld_unhandled";
        let needs = self.needs;
        let aligned = binary(BinaryOp::Equal, absolute("__firmld_vectors") % TABLE_ALIGN, 0);
        self.assert(
            aligned,
            "the vector table is not aligned to 1K",
            self.board.partition().map(|area| area.origin.origin),
        );

        // The code starts after the table and the default handler.
        let code = 4 * (needs.chip_interrupts + 1);
        let mut body = Body::from(instruction(jump(code), "j 1f"));
        let default = self.first_defined("Default_Handler", SPIN);
        for number in 1..needs.chip_interrupts {
            let handler = needs.named_handlers.iter().find(|handler| handler.number == number);
            body.push(self.address(handler.map_or(default.clone(), |handler| symbol(&handler.name))));
        }
        body.push(label(SPIN));
        body.extend(instruction(jump(0), "j ."));
        body.extend(instruction(0x297, "1: auipc t0, 0"));
        body.extend(instruction(ABSOLUTE_ADDRESSES.wrapping_sub(code) << 20 | 0x2_8293, "addi t0, t0, table + 3 - 1b"));
        body.extend(write_csr(MTVEC));
        for &(csr, value) in &needs.interrupt_set_up {
            body.extend(instruction(value << 20 | 0x293, "li t0, VALUE"));
            body.extend(write_csr(csr));
        }
        // Each interrupt is still disabled in the controller, until the program enables it there.
        body.extend(instruction(0x3004_6073, "csrsi mstatus, 8"));
        body
    }
}
