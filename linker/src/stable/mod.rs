//! Stable relinking. `--stable-from` keeps what has not changed at its address in an earlier image, so that an update
//! rewrites few pages of flash. No ABI covers this; `docs/updates.md` is the manual.
//!
//! The script must still be obeyed, so sections move only where it cannot tell the difference. The steps are:
//!
//! 1. Lay the program out as usual. This *plain layout* gives every section a size and an output section.
//! 2. `pairing` works out where each input section lay in the earlier image.
//! 3. `zones` finds the *zones*: runs of general rules, such as `*(.text .text.*)`, whose members may be reordered and
//!    may have holes between them.
//! 4. `spare_section` adds an output section such as `.spare.FLASH` for what no longer fits in its zone.
//! 5. `allocation` gives each member of a zone an address. A function that has to move can leave a jump behind.
//! 6. Those addresses are *pinned* in the section map, and a trial layout is made. Relaxation and veneers make sizes
//!    depend on addresses, so steps 5 and 6 repeat until the trial agrees with the allocation.
//!
//! Pairing is guesswork, but a wrong guess only makes the update larger. Whatever it says, each section gets bytes of
//! its own in a place that may hold it, and the pins are kept only if the last trial is valid and can be relocated.
//! Otherwise the section map is restored, and the link goes on with a warning.

mod allocation;
mod alternatives;
mod arena;
mod changes;
mod constants;
mod costs;
mod earlier;
mod holes;
mod jumps;
mod pairing;
mod pattern;
mod ranges;
mod spare_section;
mod zones;

use std::collections::BTreeSet;

pub(crate) use self::changes::measure;
pub(crate) use self::earlier::Earlier;
pub(crate) use self::holes::fill_holes;

use self::allocation::Allocator;
use self::alternatives::Alternatives;
use self::jumps::Jumps;
use self::pairing::Pairs;
use crate::base::diagnostic::{Diagnostic, Failure, Log, Result};
use crate::base::names::grouped;
use crate::base::store::FileStore;
use crate::emit::write::Image;
use crate::layout::{self, Layout};
use crate::model::plan::Plan;
use crate::passes::Sections;
use crate::passes::place::SectionMap;
use crate::passes::synthetic::Synthesized;

/// The section of defmt's strings. It is not loaded, yet code holds its addresses, as the numbers of its messages.
const LOG_STRINGS: &[u8] = b".defmt";
/// How many trial layouts may find that something has grown, or that a region is full.
const MOST_TRIALS: usize = 60;

/// Pins input sections to addresses in the section map. If that fails, it warns and leaves their order as it was.
pub(crate) fn pin<'a>(
    earlier: &Earlier,
    plan: &mut Plan<'a>,
    sections: &mut Sections<'a>,
    synthesized: &Synthesized,
    section_map: &mut SectionMap<'a>,
    relax: bool,
    (store, log): (&'a FileStore, &Log),
) -> Result<()> {
    let give_up = |reason: &str| log.warn(earlier.unstable(reason).note("the image is laid out afresh"));
    if let Some(reason) = earlier.obstacle(&sections.program, &sections.contents) {
        give_up(reason);
        return Ok(());
    }
    constants::separate(sections, section_map);

    let plain = Layout::new(plan, &sections.program, &sections.contents, synthesized, section_map).converge(relax)?;
    if layout::validate(&plain).is_err() {
        // The final layout will fail in the same way, and report the error.
        return Ok(());
    }
    if !earlier.starts_like(&plain) {
        give_up("the two images start at different addresses");
        return Ok(());
    }
    let alternatives = Alternatives::find(&plain, &sections.matches);
    let pairs = Pairs::find(earlier, &plain, &alternatives);
    let mut zones = zones::find(earlier, &plain, &sections.matches, (&pairs, &alternatives));
    let candidates = spare_section::assign(&plain, &mut zones);
    let mut jumps = Jumps::find(&plain, &pairs, &alternatives);
    let mut allocator = Allocator::new(&plain, (&pairs, &alternatives), &jumps, zones);
    allocator.add_spares(candidates.iter().map(|candidate| candidate.add(earlier, plan, section_map, store)));

    let (members, outputs, by_name) =
        (section_map.inputs.clone(), section_map.outputs.clone(), section_map.by_name.clone());
    let mut settle = || -> std::result::Result<Option<Diagnostic>, String> {
        let mut is_probe = true;
        for _ in 0..MOST_TRIALS {
            let allocation = if is_probe { allocator.probe() } else { allocator.allocate() };
            jumps.install(&allocation.jumps(), sections, store);
            allocator.pin(allocation, &jumps, section_map);
            (section_map.outputs, section_map.by_name) = (outputs.clone(), by_name.clone());
            allocator
                .shared_outputs()
                .for_each(|output| alternatives::admit(output, plan, &sections.program, section_map));
            spare_section::update_presence(plan, section_map);
            let layout = Layout::new(plan, &sections.program, &sections.contents, synthesized, section_map)
                .converge(relax)
                .map_err(trial_failure)?;
            let has_grown = allocator.learn(&layout, &jumps, is_probe);
            // What overflowed has raised the starts behind it, and only a probe lowers them again.
            is_probe = !is_probe && allocator.relieve_full_regions(&layout);
            if has_grown || is_probe {
                continue;
            }
            allocator.check_neighbours(&layout)?;
            layout::validate(&layout).and_then(|()| Image::build(&layout)).map_err(trial_failure)?;
            return Ok(mostly_moved(earlier, &layout, &pairs));
        }
        Err("the sizes of the code never settle".into())
    };
    match settle() {
        Ok(None) => {}
        Ok(Some(warning)) => log.warn(warning),
        Err(reason) => {
            jumps.install(&BTreeSet::new(), sections, store);
            (section_map.inputs, section_map.outputs, section_map.by_name) = (members, outputs, by_name);
            section_map.pins.clear();
            give_up(&reason);
        }
    }
    Ok(())
}

fn trial_failure(failure: Failure) -> String {
    format!("at the earlier addresses, {}", failure.0.first().map_or("the link fails", |error| &error.message))
}

/// Warns if less than half of the loaded bytes keep their addresses.
fn mostly_moved(earlier: &Earlier, layout: &Layout, pairs: &Pairs) -> Option<Diagnostic> {
    let (mut kept, mut total) = (0, 0);
    for output in layout.outputs().filter(|&id| layout.shape_of(id).is_loaded()) {
        for member in layout.inputs(output) {
            let size = u64::from(layout.extents[member].size);
            total += size;
            if pairs.address(member) == Some(layout.addresses.sections[member]) {
                kept += size;
            }
        }
    }
    (kept < total / 2).then(|| {
        earlier
            .unstable(&format!("only {} of {} bytes keep their addresses", grouped(kept), grouped(total)))
            .help("sections stay in place in general rules such as *(.text .text.*), without KEEP, SORT or SUBALIGN")
    })
}
