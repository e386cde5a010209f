//! A second opinion on the STM32 parts, from the metadata in stm32-metapac.

use crate::banks::Bank;
use std::path::Path;

/// One arrangement of a chip's memory. Chips with a dual-bank option have two.
pub struct Arrangement {
    pub banks: Vec<Bank>,
    erase_sizes: Vec<Option<u64>>,
}

impl Arrangement {
    pub fn page_at(&self, address: u64) -> Option<u64> {
        self.erase_sizes[self.banks.iter().position(|bank| (bank.start..bank.end).contains(&address))?]
    }
}

pub fn read(root: &Path, chip: &str) -> Vec<Arrangement> {
    let path = |core| root.join(format!("src/chips/{}{core}/metadata.rs", chip.to_lowercase()));
    let Some(text) = ["", "-cm7", "-cm4"].iter().find_map(|core| std::fs::read_to_string(path(core)).ok()) else {
        return Vec::new();
    };
    let text: String = text.split_whitespace().collect();
    text.split("&[MemoryRegion{").skip(1).map(arrangement).collect()
}

fn arrangement(text: &str) -> Arrangement {
    let (banks, erase_sizes) = text.split("MemoryRegion{").filter_map(bank).unzip();
    Arrangement { banks, erase_sizes }
}

fn bank(text: &str) -> Option<(Bank, Option<u64>)> {
    let field = |name: &str| text.split_once(name)?.1.split([',', '}']).next();
    let start = u64::from_str_radix(field("address:0x")?, 16).ok()?;
    let end = start + field(",size:")?.parse::<u64>().ok()?;
    let flash = match field("kind:MemoryRegionKind::")? {
        "Flash" => true,
        "Ram" => false,
        _ => return None,
    };
    let name = field("name:")?.trim_matches('"').to_owned();
    // From 0x6000_0000 up there are only windows onto external memory.
    (start < 0x6000_0000)
        .then(|| (Bank { name, flash, start, end }, field("erase_size:").and_then(|size| size.parse().ok())))
}
