//! Keeps a board's image between MCUboot's header and its trailer. `emit/mcuboot.rs` writes the header.

use std::ops::Range;

use firmld_boards::Board;
use firmld_isa::Machine;

use crate::config::board::needs::Needs;

/// The header's size in MCUboot's own samples.
const USUAL_HEADER: u64 = 0x200;

/// The addresses that an image for MCUboot may use.
pub(super) fn body(board: &Board, needs: &Needs) -> Option<Range<u64>> {
    let slot = board.slot()?;
    let start = match &slot.settings.header_size {
        Some(size) => *slot.area.origin + size.0,
        None => {
            let for_table = match needs.arch.machine {
                Machine::Arm => needs.vector_table_size().next_power_of_two().max(USUAL_HEADER),
                Machine::RiscV => 1,
            };
            let align = board.vectors.align.as_ref().map_or(1, |align| align.0).max(for_table);
            slot.area.origin.saturating_add(USUAL_HEADER).checked_next_multiple_of(align).unwrap_or(u64::MAX)
        }
    };
    Some(start..slot.limit())
}
