//! Vendors' C headers.

use super::{Claim, Witness};
use crate::cores::Core;
use crate::text::{Names, capture, files, pattern, read};
use std::collections::HashMap;
use std::path::Path;

/// The core that a CMSIS device header configures.
pub fn cmsis_core(text: &str) -> Core {
    // A header for several chips or cores may give more than one answer, which is none.
    let only = |pattern: &regex::Regex| {
        let mut values = pattern.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()));
        values.next().filter(|first| values.all(|other| other == *first))
    };
    let model = only(pattern!(r#"#\s*include\s*["<]core_cm(\w+)\.h"#)).unwrap_or("");
    Core::cortex(model, only(pattern!(r"#\s*define\s+__FPU_PRESENT\s+\(?([01])")).map(|value| value == "1"))
}

/// The banks that a header gives as `X_SIZE` and `X` with another ending.
fn claim(path: &Path, banks: &[&str], address: &str) -> Claim {
    let text = read(path);
    let names = Names::of_header(&text);
    let range = |bank: &&str| names.range(&format!("{bank}_{address}"), &format!("{bank}_SIZE"));
    Claim::new(banks.iter().filter_map(range), cmsis_core(&text))
}

/// Whether a header is named after the chip, perhaps with a package or a revision.
fn is_named_after(header: &str, chip: &str) -> bool {
    header.strip_prefix(chip).is_some_and(|rest| !rest.starts_with(|letter: char| letter.is_ascii_digit()))
}

pub fn silabs(folder: &Path) -> Witness {
    let headers = files(folder, ".h");
    Box::new(move |chip| {
        let header = headers.iter().find(|header| is_named_after(&header.0, chip))?;
        Some(claim(&header.1, &["FLASH", "SRAM"], "BASE"))
    })
}

/// Finds the device header of a SAM part. Those in the folder `pio` have the same names.
pub fn microchip_headers(folder: &Path) -> impl Fn(&str) -> Option<std::path::PathBuf> + use<> {
    let mut headers = files(folder, ".h");
    headers.retain(|header| !header.1.parent().is_some_and(|parent| parent.ends_with("pio")));
    move |chip| {
        let name = chip.strip_prefix("AT").unwrap_or(chip);
        // A last letter M, S or U after the revision is a package.
        let names = [name, name.trim_end_matches(['M', 'S', 'U'])];
        let found = names.iter().find_map(|name| headers.iter().find(|header| is_named_after(&header.0, name)));
        Some(found?.1.clone())
    }
}

pub fn microchip(folder: &Path) -> Witness {
    const BANKS: &[&str] =
        &["FLASH", "IFLASH", "IFLASH0", "IFLASH1", "IRAM", "IRAM0", "IRAM1", "HRAMC0", "HMCRAMC0", "HSRAM"];
    let header = microchip_headers(folder);
    Box::new(move |chip| Some(claim(&header(chip)?, BANKS, "ADDR")))
}

pub fn holtek(folder: &Path) -> Witness {
    let mut chips = HashMap::new();
    for (_, path) in files(folder, "libcfg.h") {
        let text = read(&path);
        let names = Names::of_header(&text);
        let block = pattern!(r"USE_MEM_(\w+)\s+#define LIBCFG_FLASH_SIZE(.*)\s+#define LIBCFG_RAM_SIZE(.*)");
        for found in block.captures_iter(&text) {
            if let (Some(flash), Some(ram)) = (names.value(&found[2]), names.value(&found[3])) {
                chips.insert(found[1].to_owned(), Claim::of_sizes(flash, ram, Core::default()));
            }
        }
    }
    Box::new(move |chip| chips.get(chip.split('_').next()?).cloned())
}

/// The flash is external, so this confirms only that it fits the chip's window.
pub fn pico(folder: &Path) -> Witness {
    let folder = folder.to_owned();
    Box::new(move |chip| {
        let device = if chip == "RP2040" { chip } else { chip.starts_with("RP235").then_some("RP2350")? };
        let map = format!("src/{}/hardware_regs/include/hardware/regs/addressmap.h", device.to_lowercase());
        let names = Names::of_header(&read(&folder.join(map)).replace("_u(", "("));
        let flash = names.value("XIP_BASE")?..names.value("XIP_END").or(names.value("XIP_NOALLOC_BASE"))?;
        let core = if chip.ends_with("RISCV") {
            let flags: String = files(&folder.join("cmake"), ".cmake").iter().map(|file| read(&file.1)).collect();
            Core::riscv(capture(pattern!(r"-march=(rv32\w+)"), &flags)?)
        } else {
            cmsis_core(&read(
                &folder.join(format!("src/rp2_common/cmsis/stub/CMSIS/Device/{device}/Include/{device}.h")),
            ))
        };
        Some(Claim::new([flash, names.value("SRAM_BASE")?..names.value("SRAM_END")?], core))
    })
}
