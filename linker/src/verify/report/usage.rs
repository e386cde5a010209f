//! How full each region is.

use crate::layout::Layout;
use crate::verify::account::filler;

/// Each region's use, from its start to the end of the last thing in it, however that was placed, less its filler.
fn bytes_used(layout: &Layout) -> Vec<u64> {
    let addresses = &layout.addresses;
    let mut used: Vec<u64> = addresses.regions.iter().map(|region| region.used()).collect();
    for id in layout.occupied_outputs() {
        let (facts, placed) = (&layout.section_map.outputs[id], addresses.outputs[id]);
        let runs = Some(placed.address).filter(|_| facts.region.is_none() && !facts.shape.is_thread_zeros());
        let is_stored_apart =
            facts.load_region.is_none() && facts.shape.has_bytes() && placed.load_address != placed.address;
        for start in runs.into_iter().chain(is_stored_apart.then_some(placed.load_address)) {
            if let Some(region) = addresses.regions.position(|region| region.contains(start)) {
                let end = (start - addresses.regions[region].origin).saturating_add(placed.size);
                used[region.index()] = used[region.index()].max(end);
            }
        }
    }
    for id in layout.occupied_outputs() {
        if let Some(region) = layout.section_map.outputs[id].region {
            let unused = filler(layout, layout.plan.outputs[id].name, addresses.outputs[id].size);
            used[region.index()] = used[region.index()].saturating_sub(unused);
        }
    }
    used
}

/// `--print-memory-usage`, in GNU ld's form.
pub(super) fn table(layout: &Layout) -> String {
    let size = |bytes: u64| match [(30, "GB"), (20, "MB"), (10, "KB")]
        .into_iter()
        .find(|unit| bytes.trailing_zeros() >= unit.0)
    {
        Some((shift, unit)) => format!("{:10} {unit}", bytes >> shift),
        None => format!(" {bytes:10} B"),
    };
    let regions = layout.plan.regions.iter().zip(&layout.addresses.regions);
    let rows = regions.zip(bytes_used(layout)).map(|((region, placed), used)| {
        let share = (placed.length != 0).then(|| format!("    {:6.2}%", used as f64 * 100.0 / placed.length as f64));
        format!("{:>16}: {}{}{}\n", region.name(), size(used), size(placed.length), share.unwrap_or_default())
    });
    "Memory region         Used Size  Region Size  %age Used\n".to_owned() + &rows.collect::<String>()
}
