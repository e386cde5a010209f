//! Other projects' lists of chips.

use super::st::Parts;
use super::{Claim, Witness};
use crate::cores::Core;
use crate::text::{Names, begins, capture, files, number, pattern, read};
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

fn attributes(tag: &str) -> HashMap<&str, &str> {
    let pairs = pattern!(r#"([\w-]+)="([^"]*)""#).captures_iter(tag);
    pairs.map(|found| found.extract().1).map(|[name, value]| (name, value)).collect()
}

/// modm's STM32 files. Each describes every combination of the parts of a name, and limits its tags to some.
pub fn modm(folder: &Path) -> Witness {
    let mut parts = Vec::new();
    for (_, path) in files(&folder.join("devices/stm32"), ".xml") {
        let text = read(&path);
        let tags = |start: &'static str| text.lines().filter(move |line| line.trim_start().starts_with(start));
        let device = attributes(tags("<device ").next().expect("a file has a device"));
        let values = |key: &str| device.get(key).copied().unwrap_or("").split('|');
        let memories: Vec<_> = tags("<memory ").map(attributes).collect();
        let kind = tags("<driver name=\"core\"").next().and_then(|tag| attributes(tag).get("type").copied());
        let core = match kind.and_then(|kind| kind.strip_prefix("cortex-m")) {
            Some("7fd") => Core::cortex("7", None),
            Some("7f") => Core { fpu: Some("single"), ..Core::cortex("7", None) },
            // It gives the STM32WL an FPU that ST's header denies, so it is no source for whether there is one.
            Some(model) => Core::cortex(model.trim_end_matches('f'), None),
            None => Core::default(),
        };
        let first_core = values("core").max().unwrap_or("");
        let listed: Vec<_> = tags("<valid-device>").filter_map(|tag| capture(pattern!(r">(\w+)"), tag)).collect();
        let mut choices = vec![Vec::new()];
        for key in ["name", "pin", "size", "package", "temperature", "variant"] {
            let longer = |choice: &Vec<_>| values(key).map(|value| [&choice[..], &[(key, value)]].concat()).collect();
            choices = choices.iter().flat_map::<Vec<_>, _>(longer).collect();
        }
        for mut choice in choices {
            let name = format!("stm32{}{}", device["family"], String::from_iter(choice.iter().map(|part| part.1)));
            if !listed.is_empty() && !listed.contains(&name.as_str()) || text.contains(&format!(">{name}</invalid")) {
                continue;
            }
            choice.push(("core", first_core));
            let applies = |memory: &&HashMap<&str, &str>| {
                choice.iter().all(|(key, value)| {
                    memory.get(&*format!("device-{key}")).is_none_or(|list| list.split('|').any(|own| own == *value))
                })
            };
            let range = |memory: &HashMap<&str, &str>| Names::default().range(memory.get("start")?, memory["size"]);
            // It lists the STM32F7's flash where the ITCM bus has it.
            let on_axi = |range: Range<u64>| match range.start {
                0x20_0000 => 0x800_0000..0x800_0000 + range.end - range.start,
                _ => range,
            };
            parts.push((name, Claim::new(memories.iter().filter(applies).filter_map(range).map(on_axi), core)));
        }
    }
    let parts = Parts::from_iter(parts);
    Box::new(move |chip| parts.get(chip).cloned())
}

/// PlatformIO's descriptions of bare chips.
pub fn platformio(folder: &Path) -> Witness {
    let boards = files(&folder.join("boards"), ".json");
    Box::new(move |chip| {
        let text = read(&boards.iter().find(|board| board.0.strip_prefix("GENERIC") == Some(chip))?.1);
        let field = |key: &str| Some(text.split_once(&format!("\"{key}\":"))?.1.split([',', '\n']).next()?.trim());
        let word = |key: &str| Some(field(key)?.trim_matches('"'));
        let core = match (word("march"), word("cpu")) {
            // It builds without the FPU even for WCH's cores that have one.
            (Some(march), _) if march.starts_with("rv32i") => Core { fpu: None, ..Core::riscv(march) },
            (Some(march), _) => Core::riscv(march),
            (None, cpu) => Core::cortex(cpu?.trim_start_matches("cortex-m"), None),
        };
        let (flash, ram) = (number(field("maximum_size")?)?, number(field("maximum_ram_size")?)?);
        Some(Claim::of_sizes(flash, ram, core))
    })
}

/// Whether a name matches a shell pattern whose only `*` is at its end.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*'], _) | ([], []) => true,
        ([b'[', rest @ ..], [letter, name @ ..]) => {
            let end = rest.iter().position(|&byte| byte == b']').unwrap_or(0);
            rest[..end].contains(letter) && matches(&rest[end + 1..], name)
        }
        ([first, rest @ ..], [letter, name @ ..]) => (*first == b'?' || first == letter) && matches(rest, name),
        _ => false,
    }
}

/// libopencm3's `devices.data`. A line that matches adds its values, and names the line to go on with.
pub fn libopencm3(folder: &Path) -> Witness {
    let text = read(&folder.join("ld/devices.data")).to_uppercase();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let lines: Vec<Vec<String>> = lines.map(|line| line.split_whitespace().map(String::from).collect()).collect();
    Box::new(move |chip| {
        let (mut name, mut values) = (chip.strip_prefix("AT").unwrap_or(chip), HashMap::new());
        for line in lines.iter().filter(|line| line.len() > 1) {
            if matches(line[0].as_bytes(), name.as_bytes()) {
                for (key, value) in line[2..].iter().filter_map(|word| word.split_once('=')) {
                    values.entry(key).or_insert(value);
                }
                name = if line[1] == "+" { name } else { &line[1] };
            }
        }
        let range = |(key, size): (&&str, &&str)| Names::default().range(values.get(&*format!("{key}_OFF"))?, size);
        let model = values.get("CPU")?.trim_start_matches("CORTEX-M").to_lowercase();
        let has_fpu = values.get("FPU").map(|fpu| *fpu != "SOFT");
        values.contains_key("ROM").then(|| Claim::new(values.iter().filter_map(range), Core::cortex(&model, has_fpu)))
    })
}

/// The Stellaris parts in Free Pascal's table of controllers.
pub fn free_pascal(folder: &Path) -> Witness {
    let text = read(&folder.join("compiler/arm/cpuinfo.pas"));
    let row = pattern!(r"'(LM3S\w+)';.*flashbase:\$(\w+);.*flashsize:\$(\w+);.*srambase:\$(\w+);.*sramsize:\$(\w+)");
    let mut chips = HashMap::new();
    for (_, [name, flash, flash_size, ram, ram_size]) in row.captures_iter(&text).map(|found| found.extract()) {
        let range = |(origin, length)| Names::default().range(&format!("0x{origin}"), &format!("0x{length}"));
        let ranges = [(flash, flash_size), (ram, ram_size)].into_iter().filter_map(range);
        chips.insert(name.to_owned(), Claim::new(ranges, Core::default()));
    }
    Box::new(move |chip| chips.get(chip).cloned())
}

/// Those of pyOCD's built-in targets that are named after one chip.
pub fn pyocd(folder: &Path) -> Witness {
    let targets = files(&folder.join("pyocd/target/builtin"), ".py");
    Box::new(move |chip| {
        let is_its =
            |file: &str| file.strip_prefix("TARGET_").is_some_and(|name| begins(chip, &name.replace('X', "?")));
        let text = read(&targets.iter().find(|target| is_its(&target.0))?.1);
        let regions = pattern!(r"Region\([^()]*?start\s*=\s*(\w+),\s*length\s*=\s*(\w+)").captures_iter(&text);
        let ranges = regions.filter_map(|found| Names::default().range(&found[1], &found[2]));
        (text.matches("MemoryMap(").count() == 1).then(|| Claim::new(ranges, Core::default()))
    })
}
