//! The names of interrupt handlers, from the vendors' own start-up files and headers.

use crate::text::{begins, files, pattern, read, without_comments};
use crate::witnesses::st::{Parts, arduino_parts};
use crate::witnesses::{headers::microchip_headers, scripts::nordic_device};
use std::path::{Path, PathBuf};

/// The beginning of a chip's name and its start-up file, as ch32-data assigns them. The first that matches counts.
const WCH: &[(&str, &str)] = &[
    ("CH32V003", "startup_ch32v00x.S"),
    ("CH32V00", "startup_ch32v00X.S"),
    ("CH32M00", "startup_ch32v00X.S"),
    ("CH32V103", "startup_ch32v10x_3v3.S"),
    ("CH32V203RB", "startup_ch32v20x_D8.S"),
    ("CH32V203", "startup_ch32v20x_D6.S"),
    ("CH32V208", "startup_ch32v20x_D8W.S"),
    ("CH32V303", "startup_ch32v30x_D8.S"),
    ("CH32V3", "startup_ch32v30x_D8C.S"),
    ("CH32L103", "startup_ch32l103.S"),
    ("CH32X03", "startup_ch32x035.S"),
];

/// A handler's name for each interrupt, or nothing where the number is reserved.
type Table = Vec<Option<String>>;

type FindHeader = Box<dyn Fn(&str) -> Option<PathBuf>>;

pub struct Sources {
    root: PathBuf,
    st_parts: Parts<(u64, u64, String)>,
    st_files: Vec<(String, PathBuf)>,
    other_files: Vec<(String, PathBuf)>,
    microchip_header: FindHeader,
}

impl Sources {
    pub fn open(root: &Path) -> Self {
        let both = |folders: [&str; 2], ending| folders.map(|folder| files(&root.join(folder), ending)).concat();
        Self {
            root: root.into(),
            st_parts: arduino_parts(&root.join("stm32duino")),
            st_files: both(["stm32duino", "cmsis-h7rs"], ".s"),
            other_files: both(["nrfx", "wch"], ".S"),
            microchip_header: Box::new(microchip_headers(&root.join("microchip"))),
        }
    }

    /// The rows of `interrupts.txt` for a chip, whose name is in capitals. There is one for each way of naming.
    pub fn rows(&self, chip: &str) -> Vec<String> {
        let tables = match chip {
            "RP2040" => self.pico("RP2040"),
            "RP235X" => self.pico("RP2350"),
            _ if chip.starts_with("ATSAM") => Vec::from_iter(self.microchip(chip)),
            _ => Vec::from_iter(self.start_up_file(chip).map(|path| assembled(path))),
        };
        tables.iter().filter(|table| table.iter().any(Option::is_some)).map(row).collect()
    }

    /// The vendor's own CSRs that a start-up file writes, as `CSR=VALUE`, if its table holds addresses.
    pub fn set_up(&self, chip: &str) -> Option<String> {
        let text = without_comments(&read(self.start_up_file(chip).filter(|_| chip.starts_with("CH32"))?));
        let writes = pattern!(r"li\s+t0,\s*0x0*(\w+)\s+csrw\s+0x(\w+),\s*t0").captures_iter(&text);
        let writes: Vec<_> = writes.map(|found| format!("{}={}", &found[2], &found[1])).collect();
        pattern!(r"ori\s+t0,\s*t0,\s*3\s+csrw\s+mtvec").is_match(&text).then(|| writes.join(","))
    }

    fn start_up_file(&self, chip: &str) -> Option<&PathBuf> {
        if let Some(device) = nordic_device(chip) {
            return Some(&self.other_files.iter().find(|file| file.0 == format!("GCC_STARTUP_{device}"))?.1);
        }
        if let Some((_, name)) = WCH.iter().find(|row| chip.starts_with(row.0)) {
            return self.other_files.iter().map(|file| &file.1).find(|path| path.ends_with(name));
        }
        // A part that the list lacks takes the file for its whole line, if there is such a file.
        let listed = self.st_parts.get(chip).map(|part| part.2.as_str());
        let is_listed = |line: &str| Some(line) == listed;
        let is_whole_line = |line: &str| line.strip_suffix("XX").is_some_and(|line| begins(chip, line));
        let find = |is_its: &dyn Fn(&str) -> bool| {
            self.st_files
                .iter()
                .find(|file| file.0.strip_prefix("STARTUP_").is_some_and(|line| is_its(line.trim_end_matches("_CM4"))))
        };
        Some(&find(&is_listed).or_else(|| find(&is_whole_line))?.1)
    }

    /// The header has a structure with a field for each vector, whose comment gives the interrupt's number.
    fn microchip(&self, chip: &str) -> Option<Table> {
        let text = read(&(self.microchip_header)(chip)?);
        let fields = pattern!(r"void\s*\*\s*(?:pfn(\w+_Handler)|pvReserved\w+);\s*/\*\s*(\d+) ").captures_iter(&text);
        Some(numbered(fields.filter_map(|found| Some((found[2].parse().ok()?, found.get(1)?.as_str().into())))))
    }

    /// The SDK's own names, and the CMSIS names that it can give them.
    fn pico(&self, device: &str) -> Vec<Table> {
        let text = read(&self.root.join("pico-sdk/src/rp2_common/cmsis/include/cmsis/rename_exceptions.h"));
        let own = text.split(&format!("#if PICO_{device}")).nth(1).and_then(|rest| rest.split("#endif").next());
        let renames = pattern!(r"#define isr_irq(\d+) (\w+)").captures_iter(own.unwrap_or(""));
        let cmsis = numbered(renames.filter_map(|found| Some((found[1].parse().ok()?, found[2].into()))));
        let plain = (0..cmsis.len()).map(|number| Some(format!("isr_irq{number}"))).collect();
        vec![cmsis, plain]
    }
}

fn numbered(names: impl Iterator<Item = (usize, String)>) -> Table {
    let mut table = Table::new();
    for (number, name) in names {
        table.resize(table.len().max(number + 1), None);
        table[number] = Some(name);
    }
    table
}

/// The entries of an assembly file's table: on Cortex-M those after SysTick's, and on WCH's cores all.
fn assembled(path: &Path) -> Table {
    let text = without_comments(&read(path));
    let entry = pattern!(r"^\s*(?:\.word|\.long|j)\s+(\w+)\s*$");
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let is_system_tick = |line: &&str| entry.captures(line).is_some_and(|found| &found[1] == "SysTick_Handler");
    let Some(system_tick) = lines.iter().position(is_system_tick) else { return Table::new() };
    // SysTick is WCH's number 12.
    let first = if text.contains("mtvec") { system_tick - 12 } else { system_tick + 1 };
    let mut table = Table::new();
    for line in &lines[first..] {
        assert!(!line.trim_start().starts_with('#'), "{} has a conditional table", path.display());
        let Some(found) = entry.captures(line) else { break };
        table.push(found[1].ends_with("Handler").then(|| found[1].to_owned()));
    }
    // ST ends some tables with a word for booting from RAM.
    while table.pop_if(|last| last.is_none()).is_some() {}
    table
}

/// The ending that the names share, and then each without it. `-` stands for nothing.
fn row(table: &Table) -> String {
    let is_shared = |ending: &&str| table.iter().flatten().all(|name| name.ends_with(ending));
    let ending = ["_IRQHandler", "_Handler", "Handler"].into_iter().find(is_shared);
    let stems = table.iter().map(|name| name.as_deref().map(|name| &name[..name.len() - ending.map_or(0, str::len)]));
    [ending].into_iter().chain(stems).map(|word| word.unwrap_or("-")).collect::<Vec<_>>().join(" ")
}
