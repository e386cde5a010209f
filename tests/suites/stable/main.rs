//! `--stable-from`.

mod jumps;
mod namesakes;
mod program;
mod spilling;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;
use firmld_tests::process::Outcome;
use program::Program;
use serde_json::Value;

const PAGE: u64 = 128;
const FROM_ITSELF: &str = "--stable-from=app.elf";

struct Project {
    folder: Folder,
    arch: Arch,
    dialect: Dialect,
    program: Program,
}

impl Project {
    /// A folder with a plainly linked `app.elf`, whose script `adapt` has edited.
    fn new(arch: Arch, dialect: Dialect, adapt: impl Fn(String) -> String) -> Result<Self> {
        let project = Self { folder: Folder::new()?, arch, dialect, program: Program::new(7, 30) };
        let (flash, ram) = arch.flash_and_ram();
        let memory =
            format!("MEMORY {{ FLASH : ORIGIN = {flash}, LENGTH = 64K\n RAM : ORIGIN = {ram}, LENGTH = 64K }}\n");
        project.folder.write("link.ld", adapt(memory + include_str!("sections.ld")))?;
        project.compile("start.c", include_str!("start.c"))?;
        project.compile("app.c", &project.program.source())?;
        project.link("")?.silent_success()?;
        Ok(project)
    }

    fn compile(&self, name: &str, source: &str) -> Result<()> {
        self.folder.write(name, source)?;
        let flags = ["-c", "-O1", "-ffreestanding", "-ffunction-sections", "-fdata-sections", "-funwind-tables", name];
        self.folder.tool(self.arch.compiler("gcc").args(flags)).map(drop)
    }

    fn link(&self, options: &str) -> Result<Outcome> {
        let arguments = format!("-T link.ld --gc-sections app.o start.o -o app.elf --report=app.json {options}");
        let mut firmld = self.dialect.firmld(self.arch);
        self.folder.run(firmld.args(arguments.split_whitespace()).arg(format!("--erase-page={PAGE}")))
    }

    /// Grows an early function and its string, and links again.
    fn grow(&mut self, options: &str) -> Result<Outcome> {
        self.program.functions[2].factors.extend([3; 6]);
        self.program.functions[2].text += " and more";
        self.compile("app.c", &self.program.source())?;
        self.link(options)
    }

    fn image(&self) -> Result<Image> {
        Image::read(&self.folder.join("app.elf"))
    }

    fn boot(&self) -> Result<()> {
        self.arch.board().boot(&self.folder.join("app.elf")).map(drop)
    }

    fn figure(&self, name: &str) -> Result<u64> {
        let report: Value = serde_json::from_slice(&self.folder.read("app.json")?)?;
        report["update"][name].as_u64().ok_or_else(|| anyhow::anyhow!("the report has no {name}"))
    }
}

fn flash(image: &Image) -> BTreeMap<u64, u8> {
    let loaded = image.sections.iter().filter_map(|section| Some((section.load_address?, &section.bytes)));
    loaded.flat_map(|(start, bytes)| (start..).zip(bytes.iter().copied())).collect()
}

fn address(image: &Image, name: &str) -> Option<u64> {
    image.symbol(name).ok()
}

fn survives_twenty_edits(arch: Arch, dialect: Dialect) -> Result<()> {
    let mut project = Project::new(arch, dialect, |script| script)?;
    let (mut changed, mut pages) = (0, 0);
    for _ in 0..20 {
        project.program.edit();
        project.compile("app.c", &project.program.source())?;
        project.link(FROM_ITSELF)?.silent_success()?;
        project.boot()?;
        (changed, pages) = (changed + project.figure("changed_pages")?, pages + project.figure("pages")?);
    }
    ensure!(changed < pages / 3, "{changed} of {pages} pages changed");
    let before = flash(&project.image()?);
    project.link(FROM_ITSELF)?.silent_success()?;
    ensure!(before == flash(&project.image()?), "a link without an edit changes the image");
    Ok(())
}

#[test]
fn arm_boots_after_each_of_twenty_edits() -> Result<()> {
    survives_twenty_edits(Arch::Thumbv7m, Dialect::Lld)
}

#[test]
fn risc_v_boots_after_each_of_twenty_edits() -> Result<()> {
    survives_twenty_edits(Arch::Rv32, Dialect::Gnu)
}

#[test]
fn growth_goes_to_the_spare_section_and_is_reported() -> Result<()> {
    // The unwind index would grow, and move the initial values.
    let discard = |script: String| script.replace("*(.ARM.exidx*)", "").replace(".eh_frame", ".ARM.exidx*");
    let mut project = Project::new(Arch::Thumbv7m, Dialect::Lld, discard)?;
    let before = project.image()?;
    project.link(FROM_ITSELF)?.silent_success()?;
    assert_eq!([project.figure("changed_bytes")?, project.figure("flash_holes")?], [0, 0]);

    project.grow(FROM_ITSELF)?.silent_success()?;
    let after = project.image()?;
    after.section(".spare.FLASH")?;
    for name in ["_etext", "_stable", "_sinit", "_sidata", "_sbss", "f1", "f9", "f30", "c30", "digest"] {
        assert_eq!(address(&before, name).expect(name), address(&after, name).expect(name), "{name}");
    }
    let (old, new) = (flash(&before), flash(&after));
    let mut changed: Vec<_> =
        new.iter().filter(|(at, byte)| old.get(at) != Some(byte)).map(|(at, _)| at / PAGE).collect();
    assert_eq!(project.figure("changed_bytes")?, changed.len() as u64);
    changed.dedup();
    assert_eq!(project.figure("changed_pages")?, changed.len() as u64);
    let text = before.section(".rodata")?;
    let in_constants =
        changed.iter().filter(|&&page| (text.address..text.address + text.size).contains(&(page * PAGE)));
    assert!(in_constants.count() <= 2, "other strings moved");
    assert!(project.figure("flash_holes")? > 0);
    project.boot()
}

#[test]
fn an_image_that_knows_its_length_has_no_spare_section() -> Result<()> {
    let header = "KEEP(*(.vectors)) LONG(LOADADDR(.data) + SIZEOF(.data) - ORIGIN(FLASH))";
    let mut project = Project::new(Arch::Thumbv7m, Dialect::Gnu, |script| script.replace("KEEP(*(.vectors))", header))?;
    let before = project.image()?;
    project.grow(FROM_ITSELF)?.silent_success()?;
    let after = project.image()?;
    let end = flash(&after).last_key_value().map(|(address, _)| *address as u32 + 1);
    assert_eq!(after.section(".vectors")?.bytes.last_chunk().copied().map(u32::from_le_bytes), end);
    assert_eq!(address(&before, "f30"), address(&after, "f30"));
    project.boot()
}

#[test]
fn says_when_it_cannot_be_stable_and_links_correctly() -> Result<()> {
    let mut project = Project::new(Arch::Thumbv7m, Dialect::Gnu, |script| script)?;
    let script = String::from_utf8(project.folder.read("link.ld")?)?;
    project.folder.write("old.elf", project.folder.read("app.elf")?)?;
    project.folder.tool(project.arch.tool("strip").args(["old.elf", "-o", "bare.elf"]))?;
    project.grow("")?.silent_success()?;
    let tight = format!("LENGTH = {}\n", flash(&project.image()?).last_key_value().map_or(0, |last| last.0 + 17));
    for (script, options, reason) in [
        (script.replace("LENGTH = 64K\n", &tight), "--stable-from=old.elf", "FLASH is"),
        (script.replace("*(.text .text.*)", "KEEP(*(.text .text.*))"), "--stable-from=old.elf", "keep their addresses"),
        (script.clone(), "--stable-from=old.elf --optimize-size", "--optimize-size"),
        (script.clone(), "--stable-from=bare.elf", "no symbols"),
    ] {
        project.folder.write("link.ld", script)?;
        let said = project.link(options)?.success()?.stderr;
        assert!(said.contains("warning[unstable]") && said.contains(reason), "{reason}: {said}");
        project.boot()?;
    }
    std::fs::remove_file(project.folder.join("app.elf"))?;
    assert!(project.link(FROM_ITSELF)?.success()?.stderr.contains("no such image yet"));

    project.folder.write("cut.elf", &project.folder.read("old.elf")?[..200])?;
    for (file, complaint) in
        [("none", "cannot read"), ("link.ld", "not an ELF"), ("app.o", "object"), ("cut.elf", "damaged")]
    {
        let outcome = project.link(&format!("--stable-from={file}"))?;
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(complaint), "{}", outcome.stderr);
    }
    Ok(())
}

/// The two locals are told apart by their contents, and the hash of a Rust name counts for nothing.
#[test]
fn pairs_namesakes_and_names_whose_hash_changed() -> Result<()> {
    let (folder, arch) = (Folder::new()?, Arch::Rv32);
    let function = |name: &str, value: u32| {
        format!(
            ".section .text.{name},\"ax\"; .type {name}, @function; {name}: .fill 16, 4, {value}; .size {name}, 64\n"
        )
    };
    let rust = |hash: &str| format!("_ZN3app4work17h{}E", hash.repeat(16));
    folder.write("a.s", function("_start", 1) + ".globl _start")?;
    folder.write("b.s", function("local", 2) + &function(&rust("a"), 3))?;
    folder.write("c.s", function("local", 4))?;
    folder.write("d.s", function("new", 5) + &function(&rust("b"), 6) + &function("local", 2))?;
    folder.write("link.ld", "ENTRY(_start) SECTIONS { .text 0x1000 : { *(.text .text.*) } }")?;
    folder.tool(arch.compiler("gcc").args(["-c", "a.s", "b.s", "c.s", "d.s"]))?;
    for arguments in ["a.o b.o c.o", "a.o c.o d.o --stable-from=a.out"] {
        folder.run(Dialect::Gnu.firmld(arch).arg("-Tlink.ld").args(arguments.split(' ')))?.silent_success()?;
    }
    let image = Image::read(&folder.join("a.out"))?;
    assert_eq!(image.section(".text")?.bytes.iter().step_by(64).copied().collect::<Vec<_>>(), [1, 2, 6, 4, 5]);
    Ok(())
}

/// The numbers after a message is added, if the symbol between two levels has this name and the code holds `used`.
fn log_numbers(marker: &str, used: &str) -> Result<[Option<u64>; 7]> {
    let (folder, arch) = (Folder::new()?, Arch::Thumbv7m);
    let script = "SECTIONS { .text 0 : { *(.text) } .defmt 1 (INFO) : {
        *(.defmt.info.*) MARKER = .; *(.defmt.warn.*) end = .; } }";
    let message = |name: &str| format!(".section .defmt.{name},\"a\"; {}: .byte 0\n", &name[5..]);
    let source = ["info.a", "info.b", "warn.c", "warn.d", "warn.e"].map(message).concat()
        + &format!(".text; start: .word {used}\n");
    folder.write("link.ld", script.replace("MARKER", marker))?;
    for (source, options) in [(source.clone(), None), (message("info.new") + &source, Some("--stable-from=a.out"))] {
        folder.write("a.s", source)?;
        folder.tool(arch.compiler("gcc").args(["-c", "a.s"]))?;
        folder.run(Dialect::Gnu.firmld(arch).args(["-Tlink.ld", "a.o"]).args(options))?.silent_success()?;
    }
    let image = Image::read(&folder.join("a.out"))?;
    Ok(["a", "b", "new", "c", "d", "e", "end"].map(|name| address(&image, name)))
}

#[test]
fn log_messages_keep_their_numbers_and_any_levels_that_are_read() -> Result<()> {
    let (marker, within_levels) = ("__DEFMT_MARKER_WARN_START", [1, 2, 3, 6, 4, 5, 7].map(Some));
    assert_eq!(log_numbers(marker, "a, e")?, [1, 2, 6, 3, 4, 5, 7].map(Some));
    assert_eq!(log_numbers(marker, marker)?, within_levels);
    assert_eq!(log_numbers("warnings", "a, e")?, within_levels);
    Ok(())
}

#[test]
fn pages_are_the_boards_unless_an_option_says_otherwise() -> Result<()> {
    let (folder, arch) = (Folder::new()?, Arch::Thumbv7m);
    let board = r#"
        target = "thumbv7m-none-eabi"
        memory.FLASH = { kind = "flash", origin = 0, length = "65K", erase-page = ["1K", "8K"] }
        memory.RAM = { kind = "ram", origin = 0x2000_0000, length = "64K" }
    "#;
    folder.write("board.toml", board)?;
    let link = |value: u32, options: &str| -> Result<[Value; 2]> {
        let table = format!("const char table[10000] = {{ [1500] = {value}, [5000] = {value} }};");
        folder.write("a.c", table + "int main(void) { return *(const volatile char *)table; }")?;
        folder.tool(arch.compiler("gcc").args(["-c", "a.c"]))?;
        let arguments = format!("--board=board.toml a.o --report=a.json {options}");
        folder.run(Dialect::Gnu.firmld(arch).args(arguments.split_whitespace()))?.silent_success()?;
        let report: Value = serde_json::from_slice(&folder.read("a.json")?)?;
        Ok(["changed_pages", "pages"].map(|name| report["update"][name].clone()))
    };
    link(1, "")?;
    assert_eq!(link(2, "--stable-from=a.out")?, [1, 3]);
    assert_eq!(link(3, "--stable-from=a.out --erase-page=4096")?, [2, 3]);
    // The stack takes the rest of RAM, as it does in a plain link.
    assert_eq!(address(&Image::read(&folder.join("a.out"))?, "__stack"), Some(0x2001_0000));
    Ok(())
}
