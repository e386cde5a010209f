//! Regions that probe-rs gets wrong, or that boot code makes unsafe. The result must still be confirmed.

use crate::region::Region;
use crate::text::begins;

/// The beginning of a chip's name, with `?` for any character, and regions that replace those of their names or are
/// added. `-NAME` removes one.
const REGIONS: &[(&str, &str)] = &[
    // External flash: the board decides the size, and nearly all have at least this.
    ("RP2", "FLASH:10000000:2M:4K"),
    ("fe310", "FLASH:20000000:4M:4K"),
    // probe-rs and stm32-metapac misplace the second bank.
    ("STM32U3???E", "FLASH:8000000:512K:4K"),
    ("STM32U3???G", "FLASH:8000000:1M:4K"),
    ("STM32U5F??I", "FLASH:8000000:2M:8K -FLASH2"),
    // ST's header has a gap between the two banks.
    ("STM32WBA50", "RAM:20000000:16K SRAM2:20010000:48K"),
    // GFXMMU is a window onto other memory.
    ("STM32U595ZIY", "-SRAM_GFXMM"),
    // The same chips without the suffix Q have this bank.
    ("STM32H7A3?G??Q", "FLASH2:8100000:512K:8K"),
    // The flash that runs without wait states, as ch32-data gives it and as on the other CH32V305 parts.
    ("CH32V305GB", "FLASH:0:128K:256"),
    // probe-rs gives less than the chip has.
    ("ATSAM3X4", "FLASH:80000:256K:256"),
    ("ATSAM3X8", "FLASH:80000:512K:256"),
    ("ATSAM3U4", "FLASH2:100000:128K:256"),
    ("GD32VF103CB", "RAM:20000000:32K"),
    ("LM3S1435", "RAM:20000000:32K"),
    ("LM3S6965", "RAM:20000000:64K"),
    ("R7FA4W1", "RAM:20000000:96K"),
    ("R7FA6E1", "RAM:20000000:256K"),
    ("nRF52832_xxAB", "FLASH:0:256K:4K"),
    ("nRF54L15", "FLASH:0:1524K:4K"),
    // Nordic's headers put the RISC-V core's saved context above these ends, and on the LM20A the protected keys too.
    ("nRF54L15", "RAM:20000000:0x3FE00"),
    ("nRF54LM20A", "RAM:20000000:0x7FD40"),
];

/// These erase rows of 256 bytes. Their flash algorithms give the far larger lock regions.
const SMALL_ROWS: &[&str] = &["ATSAMD1", "ATSAMD2", "ATSAMDA", "ATSAML2"];

pub fn apply(chip: &str, regions: &mut Vec<Region>) {
    for change in REGIONS.iter().filter(|row| begins(chip, row.0)).flat_map(|row| row.1.split(' ')) {
        if let Some(name) = change.strip_prefix('-') {
            regions.retain(|region| region.name != name);
            continue;
        }
        let right = Region::parse(change);
        match regions.iter_mut().find(|region| region.name == right.name) {
            Some(region) => *region = right,
            None => regions.push(right),
        }
    }
    if SMALL_ROWS.iter().any(|start| begins(chip, start)) {
        regions[0].detail = Some("256".into());
    }
}

/// Sets apart the RAM whose clock is off at reset, so that start-up code does not touch it.
pub fn mark_unclocked(chip: &str, regions: &mut Vec<Region>) {
    // NXP's start-up code enables all that follows SRAM0 before its first push.
    if begins(chip, "LPC546") {
        let ram = &mut regions[1];
        let end = std::mem::replace(&mut ram.end, ram.start + 0x1_0000);
        let rest = Region { name: "SRAM1".into(), start: ram.end, end, detail: Some("call".into()) };
        regions.push(rest);
    }
    // NXP's SystemInit enables this one.
    for region in regions.iter_mut().filter(|region| begins(chip, "LPC5410") && region.name == "SRAM2") {
        region.detail = Some("call".into());
    }
    // ST's headers give these an enable bit in RCC_AHB2ENR or RCC_AHB4ENR, which SystemInit sets only on request.
    let has_gated_sram4 = begins(chip, "STM32H7A") || begins(chip, "STM32H7B");
    for region in regions.iter_mut().filter(|_| begins(chip, "STM32H7")) {
        if region.start >> 24 == 0x30 || region.start >> 24 == 0x38 && has_gated_sram4 {
            region.detail = Some("call".into());
        }
    }
}
