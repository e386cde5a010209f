//! Makes sure that `--optimize-size` never gives a larger image than a link without it.
//!
//! Each technique saves bytes by its own count, but none knows addresses. Alignment can take back more than was saved,
//! and a script can compute anything from a size. So the plain link is laid out too, and the smaller one is written.

use super::{Attempt, trial};
use crate::base::diagnostic::{Cause, Diagnostic};
use crate::layout::memory::region_at;
use crate::layout::{self, Layout};
use crate::model::options::Options;

/// The flash that an image takes.
#[derive(Clone, Copy)]
pub(super) struct FlashUse {
    /// The bytes of its loaded sections.
    bytes: u64,
    /// The same with the gaps between the sections of each region, which a raw image holds too.
    with_gaps: u64,
}

impl FlashUse {
    fn of(layout: &Layout) -> Self {
        let loaded = layout.occupied_outputs().filter(|&id| layout.shape_of(id).is_loaded());
        let mut loaded: Vec<_> = loaded.map(|id| layout.addresses.outputs[id]).collect();
        loaded.sort_by_key(|placed| placed.load_address);
        let gaps = loaded.windows(2).filter_map(|pair| {
            let [region, next] = [pair[0], pair[1]].map(|placed| region_at(layout, placed.load_address));
            (region? == next?).then(|| (pair[1].load_address - pair[0].load_address).saturating_sub(pair[0].size))
        });
        let bytes = loaded.iter().map(|placed| placed.size).fold(0, u64::saturating_add);
        Self { bytes, with_gaps: gaps.fold(bytes, u64::saturating_add) }
    }

    /// Fails if an image takes more than this, by either measure.
    pub(super) fn enforce(self, layout: &Layout) -> Result<(), Diagnostic> {
        let used = Self::of(layout);
        if used.bytes > self.bytes || used.with_gaps > self.with_gaps {
            return Err(Diagnostic::of(Cause::Grown, "the image is larger with --optimize-size"));
        }
        Ok(())
    }
}

/// The options of the plain link, if that may take the place of the one that was asked for.
pub(super) fn plain_options(options: &Options) -> Option<Options> {
    // Builds that link twice pass `--no-relax`. Their two links must not choose differently.
    let is_compared = options.optimize_size && !options.no_relax && !options.relocatable;
    is_compared.then(|| Options { optimize_size: false, ..options.clone() })
}

/// Lays a link out without a word. Gives nothing if that fails, or if the image does not fit.
pub(super) fn measure(attempt: Attempt) -> Option<FlashUse> {
    trial::lay_out(attempt, |layout, _| layout::validate(layout).ok().map(|()| FlashUse::of(layout)))?
}
