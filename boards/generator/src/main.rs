//! Writes `chips.txt` and `layouts.txt`. docs/catalogue.md describes the tables and how to run this.

mod banks;
mod corrections;
mod metapac;
mod probe;
mod target;

use anyhow::{Context, Result, bail};
use banks::Bank;
use std::{collections::BTreeMap, fs, path::Path};

fn size(bytes: u64) -> String {
    match bytes.trailing_zeros() {
        20.. => format!("{}M", bytes >> 20),
        10.. => format!("{}K", bytes >> 10),
        _ => bytes.to_string(),
    }
}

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

/// Compares an STM32 with stm32-metapac, and returns the verdict and the regions to list.
fn cross_check(root: &Path, chip: &str, ours: Vec<String>) -> (&'static str, Vec<String>) {
    let theirs: Vec<_> = metapac::read(root, chip)
        .iter()
        .filter_map(|memory| Some(describe(&banks::regions(chip, memory.banks.clone())?, |at| memory.page_at(at))))
        .collect();
    let facts = |regions: &[String], fields| -> Vec<String> {
        regions.iter().map(|region| region.split(':').skip(1).take(fields).collect::<Vec<_>>().join(":")).collect()
    };
    let agrees = |fields| theirs.iter().find(|other| facts(other, fields) == facts(&ours, fields));
    let (verdict, chosen) = match (theirs.first(), agrees(2)) {
        (None, _) => return ("not in stm32-metapac", ours),
        _ if agrees(3).is_some() => return ("agree", ours),
        (_, Some(other)) => ("differ in erase pages", other),
        (Some(other), None) if facts(&other[..2], 2) == facts(&ours[..2], 2) => ("differ in further banks", other),
        (Some(other), None) => ("differ in FLASH or RAM", other),
    };
    eprintln!("{chip}: {} => {}", ours.join(" "), chosen.join(" "));
    (verdict, chosen.clone())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [probe_rs, metapac, output] = &arguments.iter().map(Path::new).collect::<Vec<_>>()[..] else {
        bail!("usage: firmld-catalogue-generator PROBE_RS_SOURCE STM32_METAPAC_SOURCE OUTPUT_DIRECTORY");
    };
    let mut files =
        fs::read_dir(probe_rs.join("targets"))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut chips = BTreeMap::new();
    let mut verdicts = BTreeMap::<_, usize>::new();
    for path in
        files.iter().filter(|path| path.file_name().is_some_and(|name| target::boots_plainly(&name.to_string_lossy())))
    {
        let family: probe::Family =
            serde_yaml_ng::from_slice(&fs::read(path)?).with_context(|| path.display().to_string())?;
        for variant in &family.variants {
            let name = variant.name.as_str();
            let Some(target) = target::triple(name, &variant.cores[0].kind) else { continue };
            let Some(mut regions) = banks::regions(name, banks::usable(variant)) else { continue };
            if name.contains([' ', '(']) || name.contains("SELFDEBUG") {
                continue;
            }
            let seen_at = regions[0].start;
            banks::adjust(name, target, &mut regions[0]);
            let moved = seen_at - regions[0].start;
            let mut regions = describe(&regions, |address| family.page_at(variant, address + moved));
            if name.starts_with("STM32") {
                let verdict;
                (verdict, regions) = cross_check(metapac, name, regions);
                *verdicts.entry(verdict).or_default() += 1;
            }
            corrections::apply(name, &mut regions);
            let layout = format!("{target} {}", regions.join(" "));
            let mut suffixes = if name == "RP235x" { " A B".to_owned() } else { String::new() };
            for package in variant.package_variants.iter().filter(|package| !package.contains(' ') && *package != name)
            {
                match package.strip_prefix(name) {
                    Some(suffix) => suffixes += &format!(" {suffix}"),
                    None => {
                        _ = chips.entry(package.to_uppercase()).or_insert((
                            package.clone(),
                            layout.clone(),
                            String::new(),
                        ))
                    }
                }
            }
            chips.insert(name.to_uppercase(), (name.to_owned(), layout, suffixes));
        }
    }
    let mut layouts: Vec<_> = chips.values().map(|chip| &chip.1).collect();
    layouts.sort();
    layouts.dedup();
    let number = |layout| layouts.partition_point(|other| *other < layout);
    let rows = chips.values().map(|(name, layout, suffixes)| format!("{name} {:03}{suffixes}\n", number(layout)));
    fs::write(output.join("chips.txt"), rows.collect::<String>())?;
    let rows = layouts.iter().map(|layout| format!("{:03} {layout}\n", number(layout)));
    fs::write(output.join("layouts.txt"), rows.collect::<String>())?;
    println!("{} chips, {} layouts; STM32: {verdicts:?}", chips.len(), layouts.len());
    Ok(())
}
