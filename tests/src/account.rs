//! Holds a link's report against a count made from the image alone.

use crate::folder::Folder;
use crate::job::Job;
use anyhow::{Result, ensure};
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as Le, elf};
use serde::Deserialize;
use std::ops::Range;

#[derive(Deserialize)]
struct Report {
    regions: Vec<Region>,
    owners: Vec<Owner>,
    gaps: Vec<Gap>,
}

#[derive(Deserialize)]
struct Region {
    name: String,
    origin: u64,
    length: u64,
    used: u64,
    filler: u64,
    kind: String,
}

#[derive(Deserialize)]
struct Owner {
    flash: u64,
    ram: u64,
}

#[derive(Deserialize)]
struct Gap {
    region: usize,
    address: u64,
    size: u64,
}

/// Links a job, and checks that the owners add up to the regions and the regions to the image.
pub fn adds_up(job: &Job) -> Result<()> {
    let folder = Folder::new()?;
    folder.tool(job.firmld(&folder.join("a.elf")).arg("--report=a.json"))?;
    let report: Report = serde_json::from_slice(&folder.read("a.json")?)?;
    let used_in = |kind| report.regions.iter().filter(move |region| region.kind == kind && region.used != 0);
    let owned = report.owners.iter().fold([0, 0], |sum, owner| [sum[0] + owner.flash, sum[1] + owner.ram]);
    let used = ["flash", "ram"].map(|kind| used_in(kind).map(|region| region.used).sum::<u64>());
    ensure!(owned == used, "the owners have {owned:?}, and the regions {used:?}");

    let bytes = folder.read("a.elf")?;
    let is_wide = object::FileKind::parse(&*bytes)? == object::FileKind::Elf64;
    let taken = if is_wide { taken::<elf::FileHeader64<Le>>(&bytes)? } else { taken::<elf::FileHeader32<Le>>(&bytes)? };
    for (index, region) in report.regions.iter().enumerate() {
        let (mut end, mut counted, mut free) = (region.origin, 0, Vec::new());
        let limit = region.origin + region.length;
        for (range, align) in taken.iter().filter(|found| (region.origin..limit).contains(&found.0.start)) {
            if range.start.saturating_sub(end) >= *align.max(&16) {
                free.push(end..range.start);
                end = range.start;
            }
            counted += range.end.saturating_sub(end);
            end = end.max(range.end);
        }
        free.extend((end < limit).then_some(end..limit));
        let gaps = report.gaps.iter().filter(|gap| gap.region == index);
        let gaps: Vec<_> = gaps.map(|gap| gap.address..gap.address + gap.size).collect();
        let (name, reported) = (&region.name, region.used + region.filler);
        ensure!(counted == reported, "{name} holds {counted} bytes, and the report says {reported}");
        ensure!(gaps == free, "{name} is free at {free:x?}, and the report says {gaps:x?}");
    }

    // The binary of an image in several flashes would be mostly the distance between them.
    if let [flash] = used_in("flash").collect::<Vec<_>>()[..] {
        folder.tool(job.arch.tool("objcopy").args(["-O", "binary", "a.elf", "a.bin"]))?;
        let length = folder.read("a.bin")?.len() as u64;
        ensure!(length == flash.used, "the binary has {length} bytes, and the report says {}", flash.used);
    }
    Ok(())
}

/// The sorted addresses that sections run at and that segments store them at, with their alignments.
fn taken<Elf: FileHeader<Endian = Le>>(bytes: &[u8]) -> Result<Vec<(Range<u64>, u64)>> {
    let (file, mut taken) = (ElfFile::<Elf>::parse(bytes)?, Vec::new());
    for section in file.elf_section_table().iter().filter(|section| section.sh_flags(Le).contains(elf::SHF_ALLOC)) {
        let (stored, size, align) =
            (section.file_range(Le), section.sh_size(Le).into(), section.sh_addralign(Le).into());
        let copies = file.elf_program_headers().iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD);
        let copies = copies.filter_map(|segment| {
            let (start, length) = segment.file_range(Le);
            Some(stored?.0.checked_sub(start).filter(|within| *within < length)? + segment.p_paddr(Le).into())
        });
        if size != 0 && (stored.is_some() || !section.sh_flags(Le).contains(elf::SHF_TLS)) {
            taken.extend(copies.chain([section.sh_addr(Le).into()]).map(|start| (start..start + size, align)));
        }
    }
    taken.sort_by_key(|found| found.0.start);
    Ok(taken)
}
