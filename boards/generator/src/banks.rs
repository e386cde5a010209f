//! From a debugger's memory map to the regions that a linker can use.

use crate::probe::{Memory, Variant};

/// Where Cortex-M's code bus ends. An unaligned access cannot cross it, so banks are not merged across it.
const SRAM_BASE: u64 = 0x2000_0000;

const NOT_PROGRAM_MEMORY: &[&str] = &["ALIAS", "OTP", "BOOTROM", "UICR", "EEPROM", "USB", "BKP", "BACKUP"];

#[derive(Clone, PartialEq)]
pub struct Bank {
    pub name: String,
    pub flash: bool,
    pub start: u64,
    pub end: u64,
}

/// The banks that the first core can use.
pub fn usable(variant: &Variant) -> Vec<Bank> {
    let chip = variant.name.as_str();
    let mut banks = Vec::new();
    for memory in &variant.memory_map {
        let (area, flash) = match memory {
            Memory::Nvm(area) => (area, true),
            Memory::Ram(area) => (area, false),
            Memory::Generic(area) if chip.starts_with("GD32F4") && area.range.start == 0x1000_0000 => (area, false),
            Memory::Generic(area) if area.name == "SRAM1" || area.name == "SRAM2" => (area, false),
            Memory::Generic(_) => continue,
        };
        let start = area.range.start;
        let alias = match start {
            // probe-rs takes the nRF52's code-bus view of RAM for the original.
            SRAM_BASE => false,
            0x80_0000 if chip.starts_with("nRF52") => true,
            0x2100_0000.. if chip.starts_with("RP2") => true,
            _ => area.is_alias,
        };
        if !alias && area.cores.contains(&variant.cores[0].name) {
            banks.push(Bank { name: area.name.to_uppercase(), flash, start, end: area.range.end });
        }
    }
    banks
}

/// Merges adjacent banks and names them, FLASH and RAM first. A chip without both has no regions.
pub fn regions(chip: &str, mut banks: Vec<Bank>) -> Option<Vec<Bank>> {
    banks.retain(|bank| bank.start < bank.end && !NOT_PROGRAM_MEMORY.iter().any(|word| bank.name.contains(word)));
    // `_ICODE` is a second view of a bank if that bank is also on the system bus.
    let seen_twice = banks.iter().any(|bank| bank.name.ends_with("_DCODE") || bank.name == "SRAM2");
    banks.retain(|bank| !(seen_twice && bank.name.ends_with("_ICODE")));
    // The STM32WB's radio core owns most of SRAM2.
    if chip.starts_with("STM32WB") && !chip.starts_with("STM32WBA") && !chip.starts_with("STM32WB0") {
        banks.retain(|bank| bank.flash || bank.start == SRAM_BASE);
    }
    banks.sort_by_key(|bank| bank.start);
    let mut merged: Vec<Bank> = Vec::new();
    for bank in banks {
        match merged.last_mut() {
            Some(last)
                if last.flash == bank.flash
                    && (bank.start < last.end || bank.start == last.end && bank.start != SRAM_BASE) =>
            {
                last.end = last.end.max(bank.end);
            }
            _ => merged.push(bank),
        }
    }
    let (flash, mut ram): (Vec<_>, Vec<_>) = merged.into_iter().partition(|bank| bank.flash);

    let mut regions = vec![Bank { name: "FLASH".into(), ..flash.first()?.clone() }];
    // DMA cannot reach a DTCM that stands alone, so it is the main RAM only when there is nothing larger.
    let main = (0..ram.len()).max_by_key(|&index| {
        let bank = &ram[index];
        (bank.start == SRAM_BASE && !bank.name.contains("DTCM"), bank.end - bank.start, u64::MAX - bank.start)
    })?;
    regions.push(Bank { name: "RAM".into(), ..ram.remove(main) });
    let second_banks = flash.into_iter().skip(1).filter(|bank| bank.name.starts_with("BANK_2"));
    for bank in second_banks.chain(ram) {
        let name = match bank.name.as_str() {
            _ if bank.flash => "FLASH2".into(),
            name if name.starts_with("CCM") || chip.starts_with("GD32F4") => "CCM".into(),
            name if name.is_empty() || name.starts_with("IRAM") || name == "RAM" => format!("RAM{}", regions.len()),
            name => name.trim_end_matches("_ICODE").replace(' ', "_"),
        };
        regions.push(Bank { name, ..bank });
    }
    Some(regions)
}

/// Where firmware is linked otherwise than the debugger sees the chip.
pub fn adjust(chip: &str, target: &str, flash: &mut Bank) {
    if chip.starts_with("CH") && target.starts_with("riscv") {
        // These start at address 0, and their runtimes are linked there.
        (flash.start, flash.end) = (0, flash.end - flash.start);
    }
}

/// The runs of equal erase pages in a bank, as count and size, or nothing if its first page is unknown.
pub fn pages(bank: &Bank, page_at: impl Fn(u64) -> Option<u64>) -> Vec<(u64, u64)> {
    let mut runs: Vec<(u64, u64)> = Vec::new();
    let mut address = bank.start;
    while bank.flash && address < bank.end {
        let Some(size) = page_at(address).or(runs.last().map(|run| run.1)).filter(|&size| size > 0) else { break };
        match runs.last_mut() {
            Some(run) if run.1 == size => run.0 += 1,
            _ => runs.push((1, size)),
        }
        address += size;
    }
    runs
}
