//! Which chips are listed, and the Rust target of each.

/// Description files of chips that need a boot header, a configuration block, external flash or another core to start.
#[rustfmt::skip]
const NO_PLAIN_BOOT: &[&str] = &[
    "CC13", "CC23", "CH32H4", "HPM", "iMX", "MEC17", "MIMXRT", "Nuclei", "OL23", "OpenTitan", "PSOC", "S32K",
    "SAM4_Dualcore", "SF32", "STM32N6", "T32C", "TLE98",
];

/// probe-rs does not record floating-point units. Soft float runs everywhere, so only these get hard float.
#[rustfmt::skip]
const WITH_FPU: &[&str] = &[
    "AT32A403", "AT32F402", "AT32F403", "AT32F405", "AT32F407", "AT32F413", "AT32F423", "AT32F43", "ATSAM4E",
    "ATSAMD5", "ATSAME5", "ATSAME7", "ATSAMG", "ATSAMV7", "EFM32", "EFR32", "GD32F30", "GD32F4", "LPC54", "LPC55",
    "MAX32", "MCXN", "MSP432", "nRF52832", "nRF52833", "nRF52840", "nRF53", "nRF54", "nRF91", "PAC55", "PIC32CX",
    "R7", "RP235", "STM32F", "STM32G4", "STM32H", "STM32L", "STM32U", "STM32WB", "TM4C", "VA416", "XMC4",
];

/// Cortex-M23 parts, which probe-rs does not tell from Cortex-M33.
const BASELINE: &[&str] = &["GD32E23", "R7FA0", "R7FA2"];

const RV32E: &[&str] = &["CH32V00", "CH32M00", "CH641"];

fn among(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

pub fn boots_plainly(file: &str) -> bool {
    !among(file, NO_PLAIN_BOOT)
}

pub fn triple(chip: &str, core: &str) -> Option<&'static str> {
    Some(match core {
        "armv6m" => "thumbv6m-none-eabi",
        "armv7m" => "thumbv7m-none-eabi",
        "armv7em" if among(chip, WITH_FPU) => "thumbv7em-none-eabihf",
        "armv7em" => "thumbv7em-none-eabi",
        "armv8m" if among(chip, BASELINE) => "thumbv8m.base-none-eabi",
        "armv8m" if among(chip, WITH_FPU) => "thumbv8m.main-none-eabihf",
        "armv8m" => "thumbv8m.main-none-eabi",
        "riscv" if among(chip, RV32E) => "riscv32e-unknown-none-elf",
        "riscv" => "riscv32imac-unknown-none-elf",
        _ => return None,
    })
}
