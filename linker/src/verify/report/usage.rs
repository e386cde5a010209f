//! How full each region is.

use crate::layout::Layout;
use firmld_analysis::report::RegionUse;

/// Each region's use, from its start to the end of the last thing in it, however that was placed.
pub(super) fn regions(layout: &Layout) -> Vec<RegionUse> {
    let (plan, addresses) = (layout.plan, &layout.addresses);
    let mut used: Vec<u64> = addresses.regions.iter().map(|region| region.used()).collect();
    for id in layout.outputs() {
        let (facts, placed) = (&layout.section_map.outputs[id], addresses.outputs[id]);
        let runs = Some(placed.address).filter(|_| facts.region.is_none() && !facts.shape.is_thread_zeros());
        let is_stored_apart =
            facts.load_region.is_none() && facts.shape.has_bytes() && placed.load_address != placed.address;
        let starts = runs.into_iter().chain(is_stored_apart.then_some(placed.load_address));
        for start in starts.filter(|_| placed.is_allocated && placed.size != 0) {
            if let Some(region) = addresses.regions.position(|region| region.contains(start)) {
                let end = (start - addresses.regions[region].origin).saturating_add(placed.size);
                used[region.index()] = used[region.index()].max(end);
            }
        }
    }
    let regions = plan.regions.iter().zip(&addresses.regions).zip(used);
    regions
        .map(|((region, placed), used)| RegionUse {
            name: region.name().to_owned(),
            origin: placed.origin,
            length: placed.length,
            used,
            ..RegionUse::default()
        })
        .collect()
}

/// `--print-memory-usage`, in GNU ld's form.
pub(super) fn table(regions: &[RegionUse]) -> String {
    let size = |bytes: u64| match [(30, "GB"), (20, "MB"), (10, "KB")]
        .into_iter()
        .find(|unit| bytes.trailing_zeros() >= unit.0)
    {
        Some((shift, unit)) => format!("{:10} {unit}", bytes >> shift),
        None => format!(" {bytes:10} B"),
    };
    let rows = regions.iter().map(|region| {
        let share =
            (region.length != 0).then(|| format!("    {:6.2}%", region.used as f64 * 100.0 / region.length as f64));
        format!("{:>16}: {}{}{}\n", region.name, size(region.used), size(region.length), share.unwrap_or_default())
    });
    "Memory region         Used Size  Region Size  %age Used\n".to_owned() + &rows.collect::<String>()
}
