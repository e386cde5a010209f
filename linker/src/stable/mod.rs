//! `--stable-from`: keeps what has not changed at its address in an earlier image. `docs/updates.md` is the manual.
//!
//! The earlier ELF has no table of its placement, so `pairing` recovers one from symbols and contents. That is
//! guesswork, and a wrong guess costs only stability: `allocation` gives each section bytes of its own within a
//! zone that may hold it or a spare section, and the result is used only once a trial layout has confirmed every size.

mod allocation;
mod alternatives;
mod changes;
mod constants;
mod costs;
mod earlier;
mod holes;
mod jumps;
mod pairing;
mod pattern;
mod ranges;
mod room;
mod spare;
mod zones;

use std::collections::BTreeSet;

pub(crate) use self::changes::measure;
pub(crate) use self::earlier::Earlier;
pub(crate) use self::holes::spare_pages;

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
use crate::passes::synthetic::Assembled;

/// The section of defmt's strings. It is not loaded, yet code holds its addresses, as the numbers of its messages.
const LOG_STRINGS: &[u8] = b".defmt";
/// How many trial layouts may find that something has grown, or that a region is full.
const MOST_TRIALS: usize = 60;

/// Pins the outline's sections to addresses. Where that fails, it warns and leaves the order as it is.
pub(crate) fn pin<'a>(
    earlier: &Earlier,
    plan: &mut Plan<'a>,
    sections: &mut Sections<'a>,
    assembled: &Assembled,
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

    let plain = layout::converge(plan, &sections.program, (&sections.contents, assembled), section_map, relax)?;
    if layout::validate(&plain).is_err() {
        // The link itself reports that.
        return Ok(());
    }
    if !earlier.starts_like(&plain) {
        give_up("the two images start at different addresses");
        return Ok(());
    }
    let alternatives = Alternatives::find(&plain, &sections.matches);
    let pairs = Pairs::find(earlier, &plain, &alternatives);
    let mut zones = zones::find(earlier, &plain, &sections.matches, (&pairs, &alternatives));
    let offers = spare::offer(&plain, &mut zones);
    let mut jumps = Jumps::find(&plain, &pairs, &alternatives);
    let mut allocator = Allocator::new(&plain, (&pairs, &alternatives), &jumps, zones);
    allocator.add_spares(offers.iter().map(|offer| offer.add(earlier, plan, section_map, store)));

    let (members, outputs, by_name) =
        (section_map.members.clone(), section_map.outputs.clone(), section_map.by_name.clone());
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
            spare::show_the_filled(plan, section_map);
            let layout = layout::converge(plan, &sections.program, (&sections.contents, assembled), section_map, relax)
                .map_err(in_trial)?;
            let has_grown = allocator.learn(&layout, &jumps, is_probe);
            // What overflowed has raised the starts behind it, and only a probe lowers them again.
            is_probe = !is_probe && allocator.relieve_full_regions(&layout);
            if has_grown || is_probe {
                continue;
            }
            allocator.check_neighbours(&layout)?;
            layout::validate(&layout).and_then(|()| Image::build(&layout)).map_err(in_trial)?;
            return Ok(mostly_moved(earlier, &layout, &pairs));
        }
        Err("the sizes of the code never settle".into())
    };
    match settle() {
        Ok(warning) => warning.into_iter().for_each(|warning| log.warn(warning)),
        Err(reason) => {
            jumps.install(&BTreeSet::new(), sections, store);
            (section_map.members, section_map.outputs, section_map.by_name) = (members, outputs, by_name);
            section_map.pins.clear();
            give_up(&reason);
        }
    }
    Ok(())
}

fn in_trial(failure: Failure) -> String {
    format!("at the earlier addresses, {}", failure.0.first().map_or("the link fails", |error| &error.message))
}

/// The warning for a layout that is sound, and yet keeps too little to be called stable.
fn mostly_moved(earlier: &Earlier, layout: &Layout, pairs: &Pairs) -> Option<Diagnostic> {
    let (mut kept, mut total) = (0, 0);
    for output in layout.outputs().filter(|&id| layout.shape_of(id).is_loaded()) {
        for member in layout.section_map.members_of(&layout.plan.outputs[output]) {
            let size = u64::from(layout.extents[member].size);
            total += size;
            kept += if pairs.address(member) == Some(layout.addresses.sections[member]) { size } else { 0 };
        }
    }
    (kept < total / 2).then(|| {
        earlier
            .unstable(&format!("only {} of {} bytes keep their addresses", grouped(kept), grouped(total)))
            .help("sections stay in place in general rules such as *(.text .text.*), without KEEP, SORT or SUBALIGN")
    })
}
