//! TrustZone's gateways, in the non-secure callable partition.

use firmld_grammar::build::{align_to, fill, hex, keep};
use firmld_isa::arm::gateway::{ALIGN, SECTION};

use super::content::provided_label;
use super::{Body, Lowering, Storage};

/// The gateways, padded to the granule of the SAU, between the symbols that cortex-m-rt gives their bounds.
pub(super) fn bounded(gateways: Body) -> Body {
    [vec![provided_label("__veneer_base")], gateways, vec![align_to(ALIGN), provided_label("__veneer_limit")]].concat()
}

impl Lowering<'_> {
    /// The gateways start their partition, so they stay in place however the secure image grows.
    pub(super) fn gateways(&mut self) {
        let board = self.board;
        if let Some((name, _)) = board.security.first().filter(|_| board.partition().is_none()) {
            let message = "the board has TrustZone, so the image needs a partition: pass --partition";
            self.lowered.refusals.push((name.origin, message.into()));
        }
        let Some(partition) = board.gateways() else { return };
        // The linker's own come first, and then those written by hand.
        let body = bounded(vec![keep(SECTION), keep(&format!("{SECTION}.*"))]);
        let section = self.section(SECTION, self.memory.tail, Storage::InPlace, body);
        (section.origin, section.syntax.placement.fill) = (Some(partition.name.origin), Some(fill(0)));
        // GNU ld wants an address for this section before it has laid anything out.
        section.syntax.placement.address = Some(hex(*partition.origin));
    }
}
