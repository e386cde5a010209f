//! Writes the catalogue's tables. docs/catalogue.md describes them, and how to run this.

mod banks;
mod confirm;
mod cores;
mod corrections;
mod interrupts;
mod metapac;
mod probe;
mod region;
mod tables;
mod target;
mod text;
mod witnesses;

use anyhow::{Context, Result, bail};
use banks::Bank;
use cores::Core;
use region::{Region, size};
use std::{collections::BTreeMap, fs, path::Path};
use tables::Chip;

/// `NAME:origin:length[:pages]` for each region. The last page size repeats, so it has no count.
fn describe(regions: &[Bank], page_at: impl Fn(u64) -> Option<u64>) -> Vec<String> {
    let describe = |bank: &Bank| {
        let mut text = format!("{}:{:x}:{}", bank.name, bank.start, size(bank.end - bank.start));
        let runs = banks::pages(bank, &page_at);
        for (index, &(count, page)) in runs.iter().enumerate() {
            let count = if count > 1 && index + 1 < runs.len() { format!("{count}*") } else { String::new() };
            text += &format!("{}{count}{}", if index == 0 { ':' } else { ',' }, size(page));
        }
        text
    };
    regions.iter().map(describe).collect()
}

/// Compares an STM32 with stm32-metapac, whose figures are used where they differ.
fn cross_check(root: &Path, chip: &str, ours: Vec<String>) -> Vec<String> {
    let theirs: Vec<_> = metapac::read(root, chip)
        .iter()
        .filter_map(|memory| Some(describe(&banks::regions(chip, memory.banks.clone())?, |at| memory.page_at(at))))
        .collect();
    let facts = |regions: &[String], fields| -> Vec<String> {
        regions.iter().map(|region| region.split(':').skip(1).take(fields).collect::<Vec<_>>().join(":")).collect()
    };
    let agrees = |fields| theirs.iter().find(|other| facts(other, fields) == facts(&ours, fields));
    match agrees(2).or(theirs.first()) {
        Some(other) if agrees(3).is_none() => other.clone(),
        _ => ours,
    }
}

struct Sources<'p> {
    root: &'p Path,
    witnesses: Vec<(&'static str, witnesses::Witness)>,
    interrupts: interrupts::Sources,
}

/// A chip's entry, unless it is one that the catalogue leaves out.
fn chip(sources: &Sources, family: &probe::Family, variant: &probe::Variant) -> Option<Chip> {
    let name = Some(variant.name.as_str()).filter(|name| !name.contains([' ', '(']) && !name.contains("SELFDEBUG"))?;
    let target = target::triple(name, &variant.cores[0].kind)?;
    let mut banks = banks::regions(name, banks::usable(variant))?;
    let seen_at = banks[0].start;
    banks::adjust(name, target, &mut banks[0]);
    let moved = seen_at - banks[0].start;
    let mut described = describe(&banks, |address| family.page_at(variant, address + moved));
    if name.starts_with("STM32") {
        described = cross_check(&sources.root.join("stm32-metapac"), name, described);
    }
    let mut regions: Vec<_> = described.iter().map(|text| Region::parse(text)).collect();
    corrections::apply(name, &mut regions);

    let capitals = name.to_uppercase();
    let claims = sources.witnesses.iter().filter_map(|(source, witness)| Some((*source, witness(&capitals)?)));
    let claims: Vec<_> = claims.collect();
    let confirmed_by = confirm::confirm(name, &mut regions, &claims);
    corrections::mark_unclocked(name, &mut regions);
    let core = Core::agreed(&variant.cores[0].kind, confirmed_by.is_some(), &claims);
    Some(Chip {
        name: name.into(),
        packages: if name == "RP235x" { " A B".into() } else { String::new() },
        target: if core.fpu == Some("none") { target.trim_end_matches("hf") } else { target },
        regions,
        confirmed_by,
        core,
        secure_offsets: claims.iter().find_map(|found| found.1.secure_offsets),
        interrupt_set_up: sources.interrupts.set_up(&capitals),
        interrupts: sources.interrupts.rows(&capitals),
    })
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [root, output] = arguments.iter().map(Path::new).collect::<Vec<_>>()[..] else {
        bail!("usage: firmld-catalogue-generator SOURCES OUTPUT_DIRECTORY");
    };
    let sources = Sources { root, witnesses: witnesses::open(root), interrupts: interrupts::Sources::open(root) };
    let mut files: Vec<_> =
        text::files(&root.join("probe-rs/targets"), ".yaml").into_iter().map(|file| file.1).collect();
    files.retain(|path| path.file_name().is_some_and(|name| target::boots_plainly(&name.to_string_lossy())));
    files.sort();
    let mut chips = BTreeMap::new();
    for path in files {
        let family: probe::Family =
            serde_yaml_ng::from_slice(&fs::read(&path)?).with_context(|| path.display().to_string())?;
        for variant in &family.variants {
            let Some(mut chip) = chip(&sources, &family, variant) else { continue };
            let packages = variant.package_variants.iter();
            for package in packages.filter(|package| !package.contains(' ') && **package != variant.name) {
                if let Some(suffix) = package.strip_prefix(&variant.name) {
                    chip.packages += &format!(" {suffix}");
                } else {
                    let twin = Chip { name: package.clone(), packages: String::new(), ..chip.clone() };
                    chips.entry(package.to_uppercase()).or_insert(twin);
                }
            }
            chips.insert(chip.name.to_uppercase(), chip);
        }
    }
    let chips: Vec<_> = chips.into_values().collect();
    let confirmed = chips.iter().filter(|chip| chip.confirmed_by.is_some()).count();
    println!("{} chips, {confirmed} confirmed", chips.len());
    tables::write(&chips, output)
}
