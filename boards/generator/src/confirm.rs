//! Holds a chip's regions against what second sources claim.
//!
//! A chip is confirmed if one source has memory at the origins of both FLASH and RAM. Every region that this source
//! knows is then cut to what both have. Of several such sources the one that cuts least counts, since the memory that
//! it leaves has two sources behind it.

use crate::region::Region;
use crate::witnesses::{Claim, Memory};

/// Claims that look like slips, since they contradict the part number or the part's twins in the same source. They
/// cut nothing, and confirm nothing.
const DOUBTED: &[(&str, &str)] = &[
    ("platform-gd32", "GD32F101VI"),
    ("platform-gd32", "GD32F105RG"),
    ("platform-gd32", "GD32F450VK"),
    ("mspm0-data", "MSPM0G1507"),
];

/// This source counts whatever the others say, since its scripts leave out the memory that the boot ROM uses.
const OVERRULING: &str = "nxp";

impl Claim {
    /// Where this source ends the memory that a region starts in.
    fn end_of(&self, region: &Region) -> Option<u64> {
        match &self.memory {
            Memory::Sizes { flash, .. } if region.name == "FLASH" => Some(region.start + flash),
            Memory::Sizes { ram, .. } if region.name == "RAM" => Some(region.start + ram),
            Memory::Sizes { .. } => None,
            Memory::Ranges(ranges) => {
                let step = |end: &u64| ranges.iter().find(|range| range.contains(end)).map(|range| range.end);
                std::iter::successors(step(&region.start), step).last()
            }
        }
    }
}

/// Cuts the regions, and returns the name of the source that confirms them.
pub fn confirm(chip: &str, regions: &mut [Region], claims: &[(&'static str, Claim)]) -> Option<&'static str> {
    let has_both = |claim: &Claim| regions[..2].iter().all(|region| claim.end_of(region).is_some());
    let cut = |claim: &Claim| -> u64 {
        regions.iter().filter_map(|region| Some(region.end.saturating_sub(claim.end_of(region)?))).sum()
    };
    let usable = claims.iter().filter(|(source, claim)| has_both(claim) && !DOUBTED.contains(&(source, chip)));
    let Some((source, claim)) = usable.min_by_key(|found| (found.0 != OVERRULING, cut(&found.1))) else {
        claims.iter().for_each(|(source, _)| eprintln!("{chip}: {source} does not confirm it"));
        return None;
    };
    for region in regions {
        let Some(end) = claim.end_of(region).filter(|&end| end != region.end) else { continue };
        let verb = if end < region.end { "cuts" } else { "would extend" };
        eprintln!("{chip}: {source} {verb} {region} to {}", crate::region::size(end - region.start));
        region.end = region.end.min(end);
    }
    Some(source)
}
