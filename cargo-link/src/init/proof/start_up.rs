//! Which memory an image writes before `main`. A section's type cannot tell `.bss` from a variable that survives a reset.

use std::ops::Range;

use anyhow::{Result, anyhow};
use firmld_analysis::rehearsal::{Device, Ending, Rehearsal, Stored};
use firmld_analysis::report::{Memory, Report};
use firmld_isa::Arch;
use object::{Object, ObjectSection};

use super::image::{initial_stack_pointer, range_of, stored_range};

/// The instructions that one path may take, and the paths that are tried.
const BUDGET: u64 = 100_000;
const MOST_PATHS: usize = 50;

/// The outcome of the first path to `main`, or of the first path if none arrives.
pub struct StartUp {
    /// The stack pointer at the stack's first use.
    pub stack_top: Option<u64>,
    written: Vec<Range<u64>>,
}

impl StartUp {
    /// Runs an ELF from reset. `contents` has the bytes of the report's sections.
    pub fn rehearse(elf: &[u8], file: &object::File, report: &Report, contents: &[(Vec<u8>, u64)]) -> Result<Self> {
        let arch = Arch::of_elf(elf).map_err(|reason| anyhow!("it {reason}"))?;
        let attributes = file.section_by_name(".riscv.attributes").map(|section| section.data()).transpose()?;
        let is_ram = |index: Option<u32>| index.is_some_and(|index| report.regions[index as usize].kind == Memory::Ram);
        let stored = report.sections.iter().zip(contents).filter_map(|(section, (bytes, _))| {
            let is_flash = !is_ram(section.load_region.or(section.region));
            let is_code = section.executable && !section.writable && section.load_address.is_none();
            Some(Stored { address: stored_range(section)?.start, bytes, is_flash, is_code })
        });
        // A region that holds only the stack, or only copies, is not known as RAM.
        let holds_no_image = |range: &Range<u64>| {
            report.sections.iter().filter_map(stored_range).all(|stored| !range.contains(&stored.start))
        };
        let ram =
            report.regions.iter().filter(|region| region.kind == Memory::Ram || holds_no_image(&range_of(region)));
        let reset = report.vectors.iter().find(|vector| vector.index == 1).map(|vector| vector.address);
        let device = Device {
            decoder: arch.decoder_for(attributes.unwrap_or_default()),
            contents: stored.collect(),
            ram: ram.map(range_of).collect(),
            copied_code: Vec::new(),
            needs_alignment: false,
            entry: reset.unwrap_or(report.entry),
            stack_pointer: initial_stack_pointer(report),
        };

        let main = report.symbols.iter().find(|symbol| symbol.name == "main").map(|main| main.address);
        let mut rehearsal = Rehearsal::new(&device);
        let mut ending = rehearsal.run(main, BUDGET);
        let first = Self::of(&rehearsal);
        for _ in 0..MOST_PATHS {
            if ending == Ending::Arrived || main.is_none() || !rehearsal.backtrack(true) {
                break;
            }
            ending = rehearsal.run(main, BUDGET);
        }
        Ok(if ending == Ending::Arrived { Self::of(&rehearsal) } else { first })
    }

    fn of(rehearsal: &Rehearsal) -> Self {
        let written = rehearsal.trace().writes.iter().map(|write| write.range.clone());
        Self { stack_top: rehearsal.stack_top(), written: written.collect() }
    }

    /// Whether the byte at an address is written.
    pub fn writes(&self, address: u64) -> bool {
        self.written.iter().any(|range| range.contains(&address))
    }
}
