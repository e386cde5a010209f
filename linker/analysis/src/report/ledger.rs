//! Adds a report's parts up, so that the owners' bytes are exactly the regions' bytes.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Gap, Index, Memory, Owner, RegionUse, Report};

/// A region with less than this left is full.
const FULL_WITHIN: u64 = 64;

/// What the sums need besides the report's regions, sections and parts.
#[derive(Default)]
pub struct Ledger {
    /// Data that a script itself writes: its section, address and size.
    pub script_data: Vec<(Index, u64, u64)>,
    /// The sections that the linker has made for one purpose, each with the name of its owner.
    pub whole_sections: Vec<(Index, &'static str)>,
    /// Each section's alignment. A smaller gap before it is padding, and a larger one is free.
    pub alignments: HashMap<Index, u64>,
}

/// The addresses that a section takes in one region: where it runs, or where it is stored.
struct Stay {
    section: Index,
    start: u64,
    size: u64,
}

/// Bytes of a section that have an owner: address, size, owner, and whether that is a guess.
type Holding = (u64, u64, Index, bool);

impl Ledger {
    /// Fills in the use of the regions, the gaps and the owners' sums, and sorts the owners.
    pub fn settle(&self, report: &mut Report) {
        add_implied_regions(report);
        let [padding, script, reserved] = ["(padding)", "(script)", "(reserved)"].map(|name| {
            report.owners.push(Owner { name: name.into(), ..Owner::default() });
            report.owners.len() as Index - 1
        });
        let mut holdings: Vec<Vec<Holding>> = vec![Vec::new(); report.sections.len()];
        for part in report.parts.iter().filter(|part| part.size != 0) {
            holdings[part.section as usize].push((part.address, part.size, part.owner, part.approximate));
        }
        for &(section, name) in &self.whole_sections {
            let owner = report.owners.iter().position(|owner| owner.name == name).unwrap_or_else(|| {
                report.owners.push(Owner { name: name.into(), ..Owner::default() });
                report.owners.len() - 1
            });
            let own = &report.sections[section as usize];
            holdings[section as usize].push((own.address, own.size, owner as Index, false));
        }
        for &(section, address, size) in &self.script_data {
            holdings[section as usize].push((address, size, script, false));
        }
        holdings.iter_mut().for_each(|holdings| holdings.sort_unstable());

        for index in 0..report.regions.len() {
            let stays = stays_in(report, index as Index);
            let RegionUse { origin, length, kind, .. } = report.regions[index];
            let is_full = stays.iter().map(|stay| stay.size).fold(FULL_WITHIN, u64::saturating_add) > length;
            let fits = stays.iter().all(|stay| stay.start.saturating_sub(origin).saturating_add(stay.size) <= length);
            let empty = stays.iter().filter(|stay| holdings[stay.section as usize].is_empty() && is_full && fits);
            let filler = empty
                .filter(|_| kind == Memory::Ram && !report.regions[index].implied)
                .max_by_key(|stay| stay.size)
                .map(|stay| stay.section);

            // Where sections overlap, as overlays do, the first one has the bytes.
            let mut cursor = origin;
            for stay in &stays {
                let align = self.alignments.get(&stay.section).copied().unwrap_or(1);
                if stay.start.saturating_sub(cursor) >= align.max(16) && fits {
                    report.gaps.push(Gap { region: index as Index, address: cursor, size: stay.start - cursor });
                    cursor = stay.start;
                }
                let section = &mut report.sections[stay.section as usize];
                section.filler |= Some(stay.section) == filler;
                let (shift, end) = (stay.start.wrapping_sub(section.address), stay.start.saturating_add(stay.size));
                let is_reserving =
                    |gap: u64| gap >= align.max(16) && (!section.loaded || holdings[stay.section as usize].is_empty());
                let mut charge = |upto: u64, owner: Option<(Index, bool)>| {
                    let size = upto.saturating_sub(cursor);
                    cursor += size;
                    let region = &mut report.regions[index];
                    if owner.is_none() && section.filler {
                        return region.filler += size;
                    }
                    let (owner, is_guess) =
                        owner.unwrap_or((if is_reserving(size) { reserved } else { padding }, false));
                    let owner = &mut report.owners[owner as usize];
                    region.used += size;
                    // The account of a layout that is refused can pass even a 64-bit address space.
                    let total = if kind == Memory::Flash { &mut owner.flash } else { &mut owner.ram };
                    *total = total.saturating_add(size);
                    owner.approximate = owner.approximate.saturating_add(if is_guess { size } else { 0 });
                };
                charge(stay.start, Some((padding, false)));
                for &(address, size, owner, is_guess) in &holdings[stay.section as usize] {
                    let start = address.wrapping_add(shift).min(end);
                    charge(start, None);
                    charge(start.saturating_add(size).min(end), Some((owner, is_guess)));
                }
                charge(end, None);
            }
            let rest = origin.saturating_add(length).saturating_sub(cursor);
            report.gaps.extend((rest != 0).then_some(Gap { region: index as Index, address: cursor, size: rest }));
        }
        sort_owners(report);
    }
}

fn stays_in(report: &Report, region: Index) -> Vec<Stay> {
    let places = report.sections.iter().zip(0..).filter(|found| found.0.size != 0).flat_map(|(own, section)| {
        let places = [(own.region, Some(own.address)), (own.load_region, own.load_address)];
        places
            .into_iter()
            .filter(|place| place.0 == Some(region))
            .filter_map(move |place| Some(Stay { section, start: place.1?, size: own.size }))
    });
    let mut stays: Vec<_> = places.collect();
    stays.sort_by_key(|stay| (stay.start, Reverse(stay.size)));
    stays
}

/// Gives the sections that lie in no region one for each cluster of them.
fn add_implied_regions(report: &mut Report) {
    /// Sections further apart than this are in different memories.
    const NEAR: u64 = 1 << 20;
    let stores: Vec<_> = report.sections.iter().filter_map(|section| section.load_address).collect();
    let mut outside = Vec::new();
    for (index, section) in report.sections.iter().enumerate().filter(|found| found.1.size != 0) {
        // Compilers mark some tables writable that stay in flash.
        let stays_in_flash =
            section.name.ends_with("_array") || stores.iter().any(|stored| stored.abs_diff(section.address) < NEAR);
        let is_ram = section.writable && !stays_in_flash || !section.loaded || section.load_address.is_some();
        if section.region.is_none() {
            outside.push((section.address, if is_ram { Memory::Ram } else { Memory::Flash }, index, false));
        }
        if let (Some(stored), None) = (section.load_address, section.load_region) {
            outside.push((stored, Memory::Flash, index, true));
        }
    }
    outside.sort_by_key(|found| found.0);
    for (start, kind, index, is_stored) in outside {
        let continues = |last: &RegionUse| {
            last.implied && last.kind == kind && start.saturating_sub(last.origin.saturating_add(last.length)) < NEAR
        };
        if !report.regions.last().is_some_and(continues) {
            let name = format!("({} at {start:#x})", if kind == Memory::Flash { "flash" } else { "RAM" });
            report.regions.push(RegionUse { name, origin: start, kind, implied: true, ..RegionUse::default() });
        }
        let (section, last) = (&mut report.sections[index], report.regions.len() - 1);
        let region = &mut report.regions[last];
        region.length = region.length.max((start - region.origin).saturating_add(section.size));
        *if is_stored { &mut section.load_region } else { &mut section.region } = Some(last as Index);
    }
}

/// Puts the largest first, and drops those with nothing.
fn sort_owners(report: &mut Report) {
    let mut has_parts = vec![false; report.owners.len()];
    report.parts.iter().for_each(|part| has_parts[part.owner as usize] = true);
    let mut new_index = vec![0; report.owners.len()];
    let mut owners: Vec<_> = report
        .owners
        .drain(..)
        .enumerate()
        .filter(|(old, owner)| has_parts[*old] || owner.flash != 0 || owner.ram != 0)
        .collect();
    owners.sort_by(|(_, one), (_, other)| (other.flash, other.ram, &one.name).cmp(&(one.flash, one.ram, &other.name)));
    for (old, owner) in owners {
        new_index[old] = report.owners.len() as Index;
        report.owners.push(owner);
    }
    report.parts.iter_mut().for_each(|part| part.owner = new_index[part.owner as usize]);
}
