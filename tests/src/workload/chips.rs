//! Programs on published HALs, linked by the chip's name alone and compared with rust-lld's image from their scripts.
//!
//! The layouts differ, so only what something outside the program depends on is compared: where the image starts, the
//! vector table, the headers that a boot ROM or picotool reads, and the memory in which each function and variable lies.

use super::rust;
use crate::arch::Arch;
use crate::folder::Folder;
use crate::image::{Image, Symbol, require_none};
use crate::job::Job;
use crate::linker::Dialect;
use crate::process::{run, tool, words};
use crate::trial;
use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use object::Architecture;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;

/// What a chip's ROM reads, beyond a vector table.
#[derive(Clone, Copy, PartialEq)]
pub enum Rom {
    /// Nothing.
    Plain,
    /// The RP2040's second stage, in the first 256 bytes.
    SecondStage,
    /// The RP2350's image definition and picotool's header, in the first 4 KiB.
    ImageDefinition,
}

const SECOND_STAGE: u64 = 256;
const SEARCHED: u64 = 4096;
/// The first and last words of a block and of picotool's header, as rp235x-hal and rp-binary-info have them.
const BLOCK: [u32; 2] = [0xffff_ded3, 0xab12_3579];
const BINARY_INFO: [u32; 2] = [0x7188_ebf2, 0xe71a_a390];

/// A test for each package of `workloads/chips`.
pub fn trials() -> Vec<Trial> {
    use {Arch::*, Rom::*};
    let chips = [
        ("chips/stm32f4", Thumbv7emHf, "STM32F407VG", Plain),
        ("chips/stm32h7", Thumbv7emHf, "STM32H743ZI", Plain),
        ("chips/nrf52840", Thumbv7emHf, "nRF52840_xxAA", Plain),
        ("chips/rp2040", Thumbv6m, "RP2040", SecondStage),
        ("chips/rp2350", Thumbv8m, "RP235x", ImageDefinition),
        ("chips/rp2350-riscv", Rv32, "RP235x_riscv", ImageDefinition),
        ("chips/samd21", Thumbv6m, "ATSAMD21G18A", Plain),
    ];
    let test = |(name, arch, chip, rom)| {
        let workload = rust(name, arch, name, "dev");
        trial(format!("{name}/links-by-name"), move || links_by_name(&workload.job()?, chip, rom))
    };
    chips.map(test).into()
}

/// Links a job with a chip's name in place of its scripts, and compares the image with the job's reference.
pub fn links_by_name(job: &Job, chip: &str, rom: Rom) -> Result<()> {
    let arguments = words(&fs::read_to_string(job.arguments())?)?;
    agrees(job, &without_scripts(&arguments), chip, rom).context("with no script")?;
    // This is what `cargo link --board` passes. A board refuses a memory.x that lays out RISC-V's reset code.
    if job.reference()?.architecture == Architecture::Arm && job.dialect == Dialect::Lld {
        agrees(job, &arguments, chip, rom).context("beside the scripts")?;
    }
    Ok(())
}

/// A board reads a `memory.x` on the search path, so its folder goes too.
fn without_scripts(arguments: &[String]) -> Vec<String> {
    let (mut kept, mut words) = (Vec::new(), arguments.iter());
    while let Some(word) = words.next() {
        let word = if word == "-L" { format!("-L{}", words.next().map_or("", String::as_str)) } else { word.clone() };
        let has_memory = word.strip_prefix("-L").is_some_and(|folder| Path::new(folder).join("memory.x").exists());
        kept.extend((!word.starts_with("-T") && !has_memory).then_some(word));
    }
    kept
}

fn agrees(job: &Job, arguments: &[String], chip: &str, rom: Rom) -> Result<()> {
    let folder = Folder::new()?;
    let (output, report) = (folder.join("out.elf"), folder.join("report.json"));
    tool(job.firmld(&output).arg(format!("--report={}", report.display())))?;
    let regions = regions(&report)?;
    let mut firmld = job.dialect.firmld(job.arch);
    run(firmld.args(arguments).arg(format!("--board={chip}")).arg("-o").arg(&output))?.silent_success()?;

    let (own, named) = (job.reference()?, Image::read(&output)?);
    let (wanted, found) = (facts(&own, &regions, rom)?, facts(&named, &regions, rom).context("by name")?);
    // Scripts keep default handlers that nothing uses, and a board has code of its own.
    let is_spare = |name: &str| name.starts_with("function ") && !found.contains_key(name);
    let differs = |(name, value): (&String, &String)| {
        let other = found.get(name);
        (other != Some(value) && !is_spare(name)).then(|| format!("{name} is {value} by script, and {other:?} by name"))
    };
    require_none(&Vec::from_iter(wanted.iter().filter_map(differs)))
}

/// The regions that the scripts declare.
fn regions(report: &Path) -> Result<Vec<(String, Range<u64>)>> {
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
    let region = |region: &serde_json::Value| {
        let origin = region["origin"].as_u64()?;
        Some((region["name"].as_str()?.to_owned(), origin..origin + region["length"].as_u64()?))
    };
    report["regions"].as_array().and_then(|all| all.iter().map(region).collect()).context("the report has no regions")
}

/// What must be equal in both images, by name.
fn facts(image: &Image, regions: &[(String, Range<u64>)], rom: Rom) -> Result<BTreeMap<String, String>> {
    let region_at =
        |address| regions.iter().find(|region| region.1.contains(&address)).map_or("none", |region| &region.0);
    let flash = Flash::of(image)?;
    let mut facts = BTreeMap::from([("the image's start".to_owned(), format!("{:#x}", flash.start))]);

    let mut homes: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    let is_placed = |symbol: &&Symbol| symbol.size != 0 && !symbol.name.starts_with(".L");
    for symbol in image.symbols.iter().filter(is_placed) {
        let kind = if symbol.is_function { "function" } else { "variable" };
        homes.entry(format!("{kind} {}", symbol.name)).or_default().insert(region_at(symbol.value));
    }
    facts.extend(homes.into_iter().map(|(name, regions)| (name, format!("in {regions:?}"))));

    if image.architecture == Architecture::Arm {
        let table = flash.start + if rom == Rom::SecondStage { SECOND_STAGE } else { 0 };
        let top = u64::from(flash.word(table)?);
        ensure!(top % 8 == 0, "the stack pointer {top:#x} is not aligned");
        facts.insert("the stack".to_owned(), format!("in {}", region_at(top - 1)));
        let section = image.allocated().find(|section| section.address == table).context("no section is the table")?;
        // Zeros at the end may be padding.
        let length = section.bytes.chunks(4).rposition(|word| word != [0; 4]).map_or(0, |last| last as u64 + 1);
        for slot in 1..length {
            facts.insert(format!("vector {slot}"), function_at(image, flash.word(table + 4 * slot)?));
        }
    } else {
        facts.insert("the entry".to_owned(), format!("{:#x}", image.entry));
        let top = image.symbol("_stack_start").or_else(|_| image.symbol("_stack_top"))?;
        facts.insert("the stack".to_owned(), format!("in {}", region_at(top - 1)));
    }
    match rom {
        Rom::Plain => {}
        Rom::SecondStage => {
            drop(facts.insert("the second stage".to_owned(), hex::encode(flash.bytes(flash.start, SECOND_STAGE)?)))
        }
        Rom::ImageDefinition => {
            facts.insert("the image definition".to_owned(), format!("{:x?}", flash.header(BLOCK)?));
            facts.insert("picotool's entries".to_owned(), binary_info(image, &flash)?);
        }
    }
    Ok(facts)
}

/// A function by the first of its names, since a handler has many and not every image lists them all.
fn function_at(image: &Image, address: u32) -> String {
    let here = image.symbols.iter().filter(|symbol| symbol.is_function && symbol.value == u64::from(address));
    let defined = here.filter(|symbol| symbol.size != 0).map(|symbol| &symbol.name).min();
    defined.cloned().unwrap_or_else(|| format!("{address:#x}"))
}

/// The entries that picotool's header leads to. Its table of copied memory must describe `.data`.
fn binary_info(image: &Image, flash: &Flash) -> Result<String> {
    let [start, end, table] = flash.header(BINARY_INFO)?[..] else {
        anyhow::bail!("picotool's header has a wrong size")
    };
    let data = image.section(".data")?;
    let mapping = [flash.word(table.into())?, flash.word(u64::from(table) + 4)?].map(u64::from);
    ensure!(
        [data.load_address, Some(data.address)] == mapping.map(Some),
        "picotool is told that .data is {mapping:x?}"
    );
    let name = |address: u32| {
        let entry = u64::from(flash.word(address.into())?);
        let symbol = image.symbols.iter().find(|symbol| symbol.value == entry && symbol.size != 0);
        Ok(symbol.context("an entry points at no variable")?.name.clone())
    };
    let names: Vec<_> = (start..end).step_by(4).map(name).collect::<Result<_>>()?;
    ensure!(!names.is_empty(), "picotool finds no entry");
    Ok(names.join(" "))
}

/// What is written to the chip.
struct Flash<'a> {
    image: &'a Image,
    start: u64,
}

impl<'a> Flash<'a> {
    fn of(image: &'a Image) -> Result<Self> {
        let start = image.allocated().filter_map(|section| section.load_address).min();
        Ok(Self { image, start: start.context("nothing is loaded")? })
    }

    fn bytes(&self, address: u64, length: u64) -> Result<&'a [u8]> {
        let found = self.image.allocated().find_map(|section| {
            let offset = address.checked_sub(section.load_address?)? as usize;
            section.bytes.get(offset..offset + length as usize)
        });
        found.with_context(|| format!("nothing is stored at {address:#x}"))
    }

    fn word(&self, address: u64) -> Result<u32> {
        Ok(u32::from_le_bytes(self.bytes(address, 4)?.try_into()?))
    }

    /// The words between two markers, where a boot ROM looks for them.
    fn header(&self, [first, last]: [u32; 2]) -> Result<Vec<u32>> {
        let words = (self.start..self.start + SEARCHED).step_by(4).map(|address| self.word(address).unwrap_or(0));
        let rest: Vec<_> = words.skip_while(|&word| word != first).skip(1).collect();
        let length = rest.iter().position(|&word| word == last);
        Ok(rest[..length.with_context(|| format!("the first 4 KiB have no header that starts with {first:#x}"))?]
            .to_vec())
    }
}
