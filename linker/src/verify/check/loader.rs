//! The signs that a boot ROM, a host processor or a debugger loads the image.
//!
//! The checks take an image to start from flash with nothing in RAM. A loader breaks that assumption, and a script
//! cannot say that there is one.

use super::Subject;
use crate::base::ids::OutputId;
use crate::layout::PlacedOutput;
use crate::layout::memory::{Kind, kind_at};

/// Linux's remoteproc finds this section by name, and writes it to its run address itself.
const RESOURCE_TABLE: &[u8] = b".resource_table";

impl Subject<'_> {
    /// The output section that holds the entry point.
    fn entry_output(&self) -> Option<PlacedOutput> {
        let entry = self.layout.entry().0 & !1;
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

    /// Whether a host processor puts this section in its place.
    pub(super) fn is_written_by_host(&self, output: OutputId) -> bool {
        self.layout.plan.outputs[output].name == RESOURCE_TABLE
    }
}
