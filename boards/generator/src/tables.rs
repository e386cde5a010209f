//! Writes the tables. What chips share is stored once, in a row that they name by number.

use crate::cores::Core;
use crate::region::Region;
use anyhow::Result;
use std::{fs, path::Path};

#[derive(Clone)]
pub struct Chip {
    pub name: String,
    /// The suffixes that it is sold with, each after a space.
    pub packages: String,
    pub target: &'static str,
    pub regions: Vec<Region>,
    pub confirmed_by: Option<&'static str>,
    pub core: Core,
    pub secure_offsets: Option<[u64; 2]>,
    pub interrupt_set_up: Option<String>,
    pub interrupts: Vec<String>,
}

/// Writes each distinct row after its number, and returns the way to find that number.
fn share(path: &Path, rows: impl Iterator<Item = String>) -> Result<impl Fn(&String) -> String> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows.dedup();
    assert!(rows.len() <= 1000, "the numbers have three digits");
    fs::write(path, String::from_iter(rows.iter().enumerate().map(|(number, row)| format!("{number:03} {row}\n"))))?;
    Ok(move |row: &String| format!("{:03}", rows.partition_point(|other| other < row)))
}

pub fn write(chips: &[Chip], folder: &Path) -> Result<()> {
    let paths = ["layouts.txt", "traits.txt", "interrupts.txt"].map(|name| folder.join(name));
    let layout =
        |chip: &Chip| chip.regions.iter().fold(chip.target.to_owned(), |row, region| format!("{row} {region}"));
    let layout_number = share(&paths[0], chips.iter().map(layout))?;
    let interrupts_number = share(&paths[2], chips.iter().flat_map(|chip| chip.interrupts.clone()))?;
    let traits = |chip: &Chip| {
        let secure = chip.secure_offsets.map(|[flash, ram]| format!("{flash:x},{ram:x}"));
        let facts = [
            chip.confirmed_by,
            chip.core.architecture,
            chip.core.fpu,
            chip.core.lacks,
            secure.as_deref(),
            chip.interrupt_set_up.as_deref(),
        ];
        let facts = facts.map(|fact| fact.unwrap_or("-").to_owned());
        facts.into_iter().chain(chip.interrupts.iter().map(&interrupts_number)).collect::<Vec<_>>().join(" ")
    };
    let traits_number = share(&paths[1], chips.iter().map(traits))?;
    let row = |chip: &Chip| {
        format!("{} {} {}{}\n", chip.name, layout_number(&layout(chip)), traits_number(&traits(chip)), chip.packages)
    };
    Ok(fs::write(folder.join("chips.txt"), String::from_iter(chips.iter().map(row)))?)
}
