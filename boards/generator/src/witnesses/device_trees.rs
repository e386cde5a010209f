//! Device trees.

use super::{Claim, Witness};
use crate::cores::Core;
use crate::text::{Names, begins, capture, files, pattern, read};
use std::path::{Path, PathBuf};

/// A file after all that it includes, so that the last value of a property counts.
fn expanded(path: &Path, trees: &[(String, PathBuf)]) -> String {
    let text = read(path);
    let included = pattern!(r#"#include ["<](?:.*/)?(\S+)\.dtsi"#).captures_iter(&text);
    let included = included.filter_map(|found| trees.iter().find(|tree| tree.0.eq_ignore_ascii_case(&found[1])));
    included.map(|tree| expanded(&tree.1, trees)).collect::<String>() + &text
}

fn claim(text: &str) -> Claim {
    let text = pattern!(r"DT_SIZE_([KM])\((\d+)\)").replace_all(text, "$2$1");
    let nodes = pattern!(r"\b(flash0|sram0)\b[^{};]*\{[^{}]*?reg = <(\w+) (\w+)>").captures_iter(&text);
    let nodes: std::collections::HashMap<_, _> =
        nodes.map(|found| (found[1].to_owned(), Names::default().range(&found[2], &found[3]))).collect();
    // The RA8's second core is a smaller one.
    let model = capture(pattern!(r#""arm,cortex-m(\d+)"#), &text).unwrap_or("");
    Claim::new(nodes.into_values().flatten(), Core::cortex(model, None))
}

/// Zephyr's trees for Renesas RA, and for the nRF5340.
pub fn zephyr(folder: &Path) -> Witness {
    let trees = files(&folder.join("dts/arm/renesas/ra"), ".dtsi");
    let nrf5340 = claim(&read(&files(&folder.join("dts"), "nrf5340_cpuapp_qkaa.dtsi")[0].1));
    Box::new(move |chip| {
        if chip.starts_with("NRF5340") {
            return Some(nrf5340.clone());
        }
        // The ninth letter is the size of flash, so a file with an x there is for no one chip.
        let is_its = |name: &str| {
            name.get(..9).is_some_and(|name| !name.ends_with('X') && begins(chip, &name.replace('X', "?")))
        };
        // A whole part's file includes the general ones. One with `_` is for one core's share.
        let text = expanded(
            &trees
                .iter()
                .filter(|tree| is_its(&tree.0))
                .min_by_key(|tree| (tree.0.contains('_'), tree.0.contains('X')))?
                .1,
            &trees,
        );
        Some(claim(&text))
    })
}

/// SiFive's tree for the FE310. Its flash is external, so this confirms only that it fits the chip's window.
pub fn sifive(folder: &Path) -> Witness {
    let text = read(&folder.join("bsp/sifive-hifive1/core.dts"));
    let ranges = pattern!(r"reg = <(?:\w+ \w+ )?(\w+) (\w+)>").captures_iter(&text);
    let ranges = ranges.filter_map(|found| Names::default().range(&found[1], &found[2]));
    let claim =
        Claim::new(ranges, capture(pattern!(r#"riscv,isa = "(\w+)"#), &text).map(Core::riscv).unwrap_or_default());
    Box::new(move |chip| chip.starts_with("FE310").then(|| claim.clone()))
}
