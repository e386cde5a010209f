//! Tells whether an address lies in flash or in RAM. A script does not say, so this is inferred from what the region
//! holds, its name and its attributes.

use std::ops::Range;
use std::sync::OnceLock;

use super::{Layout, PlacedOutput};
use crate::base::ids::{IndexVec, RegionId, SectionId};
use crate::base::names::is_in_family;

/// A kind of memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It keeps its contents without power.
    Flash,
    /// It loses its contents without power.
    Ram,
}

/// Each region's kind outside the architecture's addresses for RAM, and inside them. It is found on first use, which
/// must follow the last change of an address.
pub(super) type RegionKinds = OnceLock<IndexVec<RegionId, [Option<Kind>; 2]>>;

/// The smallest region that holds an address.
pub(crate) fn region_at(layout: &Layout, address: u64) -> Option<RegionId> {
    let holding = layout.addresses.regions.iter_enumerated().filter(|(_, region)| region.contains(address));
    holding.min_by_key(|(_, region)| region.length).map(|(id, _)| id)
}

/// The first address of a range that no region holds.
pub(crate) fn first_unmapped(layout: &Layout, range: Range<u64>) -> Option<u64> {
    let mut address = range.start;
    while address < range.end {
        let Some(region) = region_at(layout, address).map(|id| layout.addresses.regions[id]) else {
            return Some(address);
        };
        address = region.origin.saturating_add(region.length).max(address.checked_add(1)?);
    }
    None
}

/// The kind of memory at an address, or `None` if nothing indicates it.
pub(crate) fn kind_at(layout: &Layout, address: u64) -> Option<Kind> {
    let id = region_at(layout, address)?;
    // Checks ask this for each section, and the answer takes a look at every section.
    let kinds = layout.region_kinds.get_or_init(|| {
        let kinds = |id| [false, true].map(|is_sram_address| kind_of(layout, id, is_sram_address));
        layout.addresses.regions.indices().map(kinds).collect()
    });
    kinds[id][usize::from(layout.program.arch.abi().ram_addresses.contains(&address))]
}

/// The strongest evidence is tested first.
fn kind_of(layout: &Layout, id: RegionId, is_sram_address: bool) -> Option<Kind> {
    let declared = layout.plan.regions[id].declared;
    let name = declared.name.text.to_lowercase();
    let named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let attributes = declared.attributes.split('!').next().unwrap_or_default();
    let region = layout.addresses.regions[id];
    let holds_variables = layout.occupied_outputs().any(|output| {
        let (placed, shape) = (layout.addresses.outputs[output], layout.section_map.outputs[output].shape);
        let is_bss =
            |input: SectionId| is_in_family(layout.program.sections[input].name, &[b".bss", b".sbss", b"COMMON"]);
        let is_zeroed = || {
            let output = &layout.plan.outputs[output];
            output.name == b".bss"
                || !shape.has_bytes() && layout.section_map.inputs_of(output).next().is_some_and(is_bss)
        };
        shape.is_writable() && region.contains(placed.address) && (placed.load_address != placed.address || is_zeroed())
    });
    // Whether it stores a section that runs in another region, or runs one that another region stores.
    let has_half_of_copy = |half: fn(&PlacedOutput) -> u64| {
        let loaded = layout.occupied_outputs().filter(|&output| layout.shape_of(output).has_bytes());
        let mut placements = loaded.map(|output| &layout.addresses.outputs[output]);
        placements.any(|placed| {
            region.contains(half(placed)) && region.contains(placed.address) != region.contains(placed.load_address)
        })
    };
    // RRAM, MRAM and FRAM keep their contents as flash does.
    let has_flash_name =
        named(&["flash", "rom", "rram", "mram", "fram", "nvm"]) && !named(&["ccmram", "tcmram", "frame"]);
    let has_ram_name = !has_flash_name && named(&["ram", "tcm", "ccm"]);
    if holds_variables || has_ram_name {
        Some(Kind::Ram)
    } else if has_flash_name || (!attributes.is_empty() && !attributes.contains('w')) {
        Some(Kind::Flash)
    } else if attributes.contains('w') && (is_sram_address || has_half_of_copy(|placed| placed.address)) {
        Some(Kind::Ram)
    } else {
        has_half_of_copy(|placed| placed.load_address).then_some(Kind::Flash)
    }
}
