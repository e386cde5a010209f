//! The signs that a boot ROM, a host processor or a debugger loads the image.
//!
//! The checks take an image to start from flash with nothing in RAM. A loader breaks that assumption, and a script
//! cannot say that there is one.

use firmld_boards::conventions::RESOURCE_TABLE;

use std::ops::Range;

use super::Subject;
use crate::base::ids::OutputId;
use crate::layout::PlacedOutput;
use crate::layout::memory::{Kind, kind_at};

/// Two views of one memory, such as cached and uncached or secure and non-secure, lie a multiple of this apart.
pub(super) const ALIAS_STEP: u64 = 1 << 20;

impl Subject<'_> {
    /// The stack pointer and the address that a Cortex-M takes from its vector table.
    pub(super) fn reset(&self) -> Option<[u64; 2]> {
        let table = self.any_vector_table.as_ref()?;
        let offset = table.address.checked_sub(self.layout.addresses.outputs[table.output].address)?;
        let (words, _) = self.image.sections[table.output].get(offset as usize..)?.as_chunks();
        Some(words.first_chunk()?.map(|word| u32::from_le_bytes(word).into()))
    }

    /// The output section that holds the first instruction.
    fn entry_output(&self) -> Option<PlacedOutput> {
        let entry = self.reset().map_or(self.layout.entry().0, |[_, reset]| reset) & !1;
        let mut outputs = self.outputs().map(|id| self.layout.addresses.outputs[id]);
        outputs.find(|placed| (placed.address..placed.end()).contains(&entry))
    }

    /// What to add to the entry point's address to find where it is stored, unless it is stored where it runs.
    /// No code of the image can have moved it, so a loader has, or else the memory appears at both addresses.
    pub(super) fn entry_shift(&self) -> Option<u64> {
        self.entry_output().map(|placed| placed.load_address.wrapping_sub(placed.address)).filter(|&shift| shift != 0)
    }

    /// Whether the entry point is stored in RAM, where only a loader can have put it.
    pub(super) fn is_stored_in_ram(&self) -> bool {
        self.entry_output().is_some_and(|placed| kind_at(self.layout, placed.load_address) == Some(Kind::Ram))
    }

    /// Whether the entry point runs in the flash that it is stored in, perhaps through another view of it.
    pub(super) fn boots_from_flash(&self) -> bool {
        let is_in_flash = |placed: PlacedOutput| kind_at(self.layout, placed.address) == Some(Kind::Flash);
        self.entry_output().is_some_and(is_in_flash)
            && self.entry_shift().is_none_or(|shift| shift.is_multiple_of(ALIAS_STEP))
    }

    /// Whether the image boots from flash and stores nothing in RAM, so that nothing suggests a loader.
    pub(super) fn has_no_loader(&self) -> bool {
        let is_in_ram = |(_, stored): (_, Range<u64>)| kind_at(self.layout, stored.start) == Some(Kind::Ram);
        *self.has_no_loader.get_or_init(|| self.boots_from_flash() && !self.stored().any(is_in_ram))
    }

    /// Whether a host processor puts this section in its place.
    pub(super) fn is_written_by_host(&self, output: OutputId) -> bool {
        self.layout.plan.outputs[output].name == RESOURCE_TABLE.as_bytes()
    }
}
