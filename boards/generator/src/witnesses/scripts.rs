//! Vendors' linker scripts.

use super::headers::cmsis_core;
use super::{Claim, Witness};
use crate::cores::Core;
use crate::text::{begins, capture, files, pattern, read, script_regions};
use std::path::{Path, PathBuf};

/// The core according to the first header that `is_its` accepts.
fn core(headers: &[(String, PathBuf)], is_its: impl Fn(&str) -> bool) -> Core {
    headers.iter().find(|header| is_its(&header.0)).map_or(Core::default(), |header| cmsis_core(&read(&header.1)))
}

pub fn artery(folder: &Path) -> Witness {
    let (scripts, headers) = (files(folder, "_FLASH.ld"), files(folder, ".h"));
    Box::new(move |chip| {
        // In AT32F403AxG, the x is the pin count and G the size. A package and a temperature range follow.
        // The AT32F407AV has the AT32F407's scripts.
        let chip = chip.split('-').next()?.replace("F407AV", "F407V");
        let chip = chip.as_str();
        let is_its = |name: &str| chip.len() == name.len() + 2 && begins(chip, &name.replace('X', "?"));
        let (name, script) = scripts.iter().find(|script| is_its(&script.0))?;
        // A header is for a line or two, as in at32f435_437.h.
        let line = &name["AT32F".len()..name.len() - 2];
        let has_line = |header: &str| header.get(5..).is_some_and(|lines| lines.split('_').any(|own| own == line));
        let core = core(&headers, |header| begins(header, &name[..5]) && has_line(header) && !header.contains("CONF"));
        Some(Claim::new(script_regions(script), core))
    })
}

pub fn nxp(folder: &Path) -> Witness {
    let (scripts, headers) = (files(folder, "_flash.ld"), files(folder, ".h"));
    Box::new(move |chip| {
        // A chip with two cores has a script for each, and they share its memory out.
        let own = scripts.iter().filter(|script| script.0.split('_').next().is_some_and(|name| begins(chip, name)));
        let mut ranges: Vec<_> = own.flat_map(|script| script_regions(&script.1)).collect();
        // The LPC8xx scripts have no region between the vectors and the protection word.
        ranges.iter_mut().filter(|range| range.start == 0x2FC).for_each(|range| range.start = 0);
        let is_its = |header: &str| begins(chip, header.trim_end_matches("_CM33_CORE0").trim_end_matches("_COMMON"));
        (!ranges.is_empty()).then(|| Claim::new(ranges, core(&headers, is_its)))
    })
}

pub fn xmc(folder: &Path) -> Witness {
    let scripts = files(folder, ".ld");
    Box::new(move |chip| {
        // XMC4500-F100x1024 is linked with XMC4500x1024.ld.
        let name = format!("{}X{}", chip.split_once('-')?.0, chip.rsplit_once('X')?.1);
        let script = scripts.iter().find(|script| script.0 == name)?;
        Some(Claim::new(script_regions(&script.1), Core::default()))
    })
}

/// The name of the files in Nordic's MDK that describe a chip's first core, in capitals.
pub fn nordic_device(chip: &str) -> Option<String> {
    Some(match chip.split('_').next().filter(|name| name.starts_with("NRF"))? {
        name if name.starts_with("NRF51") => "NRF51".into(),
        "NRF52832" => "NRF52".into(),
        "NRF9151" | "NRF9161" => "NRF9120".into(),
        name if name.starts_with("NRF53") || name.starts_with("NRF54") => format!("{name}_APPLICATION"),
        name => name.into(),
    })
}

pub fn nordic(folder: &Path) -> Witness {
    let (scripts, headers) = (files(folder, ".ld"), files(folder, ".h"));
    Box::new(move |chip| {
        let device = nordic_device(chip)?;
        let names = [chip.into(), format!("{device}_XXAA"), device.replace("_APP", "_XXAA_APP")];
        let script = names.iter().find_map(|name| scripts.iter().find(|script| script.0 == *name))?;
        Some(Claim::new(script_regions(&script.1), core(&headers, |header| header == device)))
    })
}

pub fn mspm0(folder: &Path) -> Witness {
    let scripts = files(folder, "memory.x");
    Box::new(move |chip| {
        let is_its = |path: &Path| Some(begins(path.parent()?.file_name()?.to_str()?, chip));
        let script = scripts.iter().find(|script| chip.starts_with("MSPM0") && is_its(&script.1) == Some(true))?;
        Some(Claim::new(script_regions(&script.1), Core::default()))
    })
}

pub fn nuclei(folder: &Path) -> Witness {
    let folder = folder.join("SoC/gd32vf103");
    let script = &files(&folder, "gcc_gd32vf103xb_flashxip.ld")[0].1;
    let core = capture(pattern!(r"RISCV_ARCH \?= (\w+)"), &read(&folder.join("build.mk"))).map(Core::riscv);
    let claim = Claim::new(script_regions(script), core.unwrap_or_default());
    Box::new(move |chip| begins(chip, "GD32VF103?B").then(|| claim.clone()))
}
