//! ST's part numbers, and the list of them in the STM32 core for Arduino.

use super::headers::cmsis_core;
use super::{Claim, Witness};
use crate::cores::Core;
use crate::text::{Names, begins, files, number, pattern, read};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

/// Values by part. Package and temperature range do not matter, but a letter after them can: an STM32L151C8TxA has
/// more RAM than an STM32L151C8Tx.
pub struct Parts<T>(BTreeMap<(String, String), T>);

fn key(part: &str) -> Option<(String, String)> {
    let part = part.to_uppercase();
    let length = if part.starts_with("STM32WBA") { 12 } else { 11 };
    Some((part.get(..length)?.into(), part.get(length + 2..).unwrap_or("").into()))
}

impl<T> FromIterator<(String, T)> for Parts<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(parts: I) -> Self {
        Self(parts.into_iter().filter_map(|(part, value)| Some((key(&part)?, value))).collect())
    }
}

impl<T> Parts<T> {
    pub fn get(&self, chip: &str) -> Option<&T> {
        let key = key(chip)?;
        let nearest = || self.0.range((key.0.clone(), String::new())..).next().filter(|found| found.0.0 == key.0);
        self.0.get(&key).or_else(|| Some(nearest()?.1))
    }
}

/// A part's bytes of flash and of RAM, and the name of its CMSIS files.
pub fn arduino_parts(folder: &Path) -> Parts<(u64, u64, String)> {
    let entry = pattern!(r"GENERIC_(\w+)\.upload.maximum_size=(\d+)\s+.*data_size=(\d+)\s+.*\s+.*product_line=(\w+)");
    let text: String = files(&folder.join("variants"), "boards_entry.txt").iter().map(|file| read(&file.1)).collect();
    let part = |found: regex::Captures| {
        Some((format!("STM32{}", &found[1]), (number(&found[2])?, number(&found[3])?, found[4].to_uppercase())))
    };
    entry.captures_iter(&text).filter_map(part).collect()
}

/// What a CMSIS header says of a line of parts. Only those with TrustZone give the sizes of their banks.
struct Line {
    core: Core,
    flash: Option<u64>,
    banks: Vec<Range<u64>>,
    secure_offsets: Option<[u64; 2]>,
}

fn line(path: &Path) -> Line {
    // The registers' bits, which are most of a header, come last.
    let text = read(path);
    let text = text.split("_Pos ").next().unwrap_or("");
    let names = Names::of_header(text);
    let banks =
        (1..=6).filter_map(|number| names.range(&format!("SRAM{number}_BASE_NS"), &format!("SRAM{number}_SIZE")));
    let offset = |bank| names.value(&format!("{bank}_BASE_S - {bank}_BASE_NS"));
    Line {
        core: cmsis_core(text),
        flash: names.value("FLASH_BASE_NS"),
        banks: banks.filter(|bank| bank.start >> 24 == 0x20).collect(),
        secure_offsets: offset("FLASH").zip(offset("SRAM1")).map(Into::into),
    }
}

pub fn stm32duino(folder: &Path) -> Witness {
    let parts = arduino_parts(folder);
    let headers = files(&folder.join("system/Drivers/CMSIS/Device/ST"), ".h");
    let lines: BTreeMap<_, _> = headers.into_iter().map(|(name, path)| (name, line(&path))).collect();
    Box::new(move |chip| {
        let (flash, ram, name) = parts.get(chip)?;
        let Line { core, flash: origin, banks, secure_offsets } = lines.get(name)?;
        // The list adds up the banks, which says nothing of any one of them if there may be gaps. That is so on the
        // H7, and on a part that has less than its header describes.
        let has_less = *ram < banks.iter().map(|bank| bank.end - bank.start).sum();
        let claim = match origin.filter(|_| !banks.is_empty()) {
            _ if chip.starts_with("STM32H7") || has_less => Claim::new([], *core),
            Some(origin) => Claim::new(banks.iter().cloned().chain(Some(origin..origin + flash)), *core),
            None => Claim::of_sizes(*flash, *ram, *core),
        };
        Some(Claim { secure_offsets: *secure_offsets, ..claim })
    })
}

/// ST's headers for the STM32H7R and H7S, which give the banks as shipped.
pub fn stm32h7rs(folder: &Path) -> Witness {
    const BANKS: &[&str] = &["FLASH", "ITCM", "DTCM", "SRAM1_AXI", "SRAM2_AXI", "SRAM3_AXI", "SRAM4_AXI"];
    let claim = |path: &Path| {
        let text = read(path);
        let names = Names::of_header(&text);
        let range = |bank: &&str| names.range(&format!("{bank}_BASE"), &format!("{bank}_SIZE"));
        Claim::new(BANKS.iter().filter_map(range), cmsis_core(&text))
    };
    let lines: Vec<_> = files(folder, "xx.h").into_iter().map(|(name, path)| (name, claim(&path))).collect();
    Box::new(move |chip| Some(lines.iter().find(|line| begins(chip, &line.0))?.1.clone()))
}
