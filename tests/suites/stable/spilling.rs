//! Code that fills one region and spills into the next.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;

use crate::{FROM_ITSELF, Project, address, flash};

const SPILL: &str = "--enable-non-contiguous-regions";

/// Links the program plainly, with its code in a first region that has `room` bytes more than that code needs, and
/// what does not fit there behind everything else.
fn split(arch: Arch, dialect: Dialect, room: i64) -> Result<Project> {
    let project = Project::new(arch, dialect, |script| script)?;
    let image = project.image()?;
    let text = image.section(".text")?;
    let (origin, _) = arch.flash_and_ram();
    let origin = u64::from(origin);
    let length = (text.address + text.size - origin).saturating_add_signed(room);
    let script = String::from_utf8(project.folder.read("link.ld")?)?
        .replace(
            &format!("FLASH : ORIGIN = {origin},"),
            &format!("LOW : ORIGIN = {origin}, LENGTH = {length}\n FLASH : ORIGIN = {origin} + 16K,"),
        )
        .replace("(*(.vectors)) } > FLASH", "(*(.vectors)) } > LOW")
        .replace("_etext = .; } > FLASH", "} > LOW")
        .replace("  .bss (NOLOAD)", "  .more : { *(.text .text.*) } > FLASH\n  .bss (NOLOAD)");
    project.folder.write("link.ld", script)?;
    project.link(SPILL)?.silent_success()?;
    Ok(project)
}

/// How many of the program's functions are no longer where they were.
fn moved(before: &Image, after: &Image) -> usize {
    let has_moved = |name: &String| address(before, name).zip(address(after, name)).is_some_and(|(a, b)| a != b);
    (1..60).map(|number| format!("f{number}")).filter(has_moved).count()
}

#[test]
fn boots_after_each_edit_with_a_full_region() -> Result<()> {
    for (arch, dialect) in [(Arch::Thumbv7m, Dialect::Lld), (Arch::Rv32, Dialect::Gnu)] {
        let (mut project, mut count) = (split(arch, dialect, -1500)?, 0);
        for _ in 0..12 {
            let before = project.image()?;
            project.program.edit();
            project.compile("app.c", &project.program.source())?;
            project.link(&format!("{SPILL} {FROM_ITSELF}"))?.silent_success()?;
            project.boot()?;
            count += moved(&before, &project.image()?);
        }
        ensure!(count <= 24, "{count} functions moved");
        let before = flash(&project.image()?);
        project.link(&format!("{SPILL} {FROM_ITSELF}"))?.silent_success()?;
        ensure!(before == flash(&project.image()?), "a link without an edit changes the image");
    }
    Ok(())
}

/// The plain layout has no use for the second section, first because all fits, and then because all fits again.
#[test]
fn uses_an_output_section_that_a_plain_link_leaves_empty() -> Result<()> {
    for dialect in [Dialect::Gnu, Dialect::Lld] {
        let mut project = split(Arch::Thumbv7m, dialect, 100)?;
        let (before, program) = (project.image()?, project.program.clone());
        assert!(before.section(".more").is_err());
        project.grow(&format!("{SPILL} {FROM_ITSELF}"))?.silent_success()?;
        project.boot()?;
        let grown = project.image()?;
        assert_eq!(address(&grown, "f3"), Some(grown.section(".more")?.address | 1));
        assert_eq!(moved(&before, &grown), 1);

        project.compile("app.c", &program.source())?;
        project.link(&format!("{SPILL} {FROM_ITSELF}"))?.silent_success()?;
        project.boot()?;
        assert_eq!(moved(&grown, &project.image()?), 0);
    }
    Ok(())
}

#[test]
fn only_what_has_grown_crosses_a_reserved_range() -> Result<()> {
    // The range lies early in one board, so that the constants and initial values follow it, and late in the other.
    for reserved in [0x1000, 0x7c00] {
        let (folder, arch) = (Folder::new()?, Arch::Thumbv7m);
        let board = format!(
            r#"target = "thumbv7m-none-eabi"
            memory.FLASH = {{ kind = "flash", origin = 0, length = "48K" }}
            memory.RAM = {{ kind = "ram", origin = 0x2000_0000, length = "64K" }}
            reserved.settings = {{ origin = {reserved}, length = "1K" }}"#
        );
        folder.write("board.toml", board)?;
        let link = |extra: u32, options: &str| -> Result<Image> {
            let step = |number: u32| {
                let size = if number == 5 { 1000 + extra } else { 1000 };
                format!("void step{number}(void) {{ __asm__(\".fill {size} / 2, 2, 0xbf00\"); }}\n")
            };
            let calls: String = (0..36).map(|number| format!("step{number}();")).collect();
            let data = format!("volatile char data[{}] = {{ 1 }};", 4 + 10 * extra);
            let main = format!("{data} int main(void) {{ {calls} return data[0]; }}");
            folder.write("a.c", (0..36).map(step).collect::<String>() + &main)?;
            folder.tool(arch.compiler("gcc").args(["-c", "-O0", "-ffunction-sections", "a.c"]))?;
            let arguments = format!("--board=board.toml a.o {options}");
            folder.run(Dialect::Gnu.firmld(arch).args(arguments.split_whitespace()))?.silent_success()?;
            Image::read(&folder.join("a.out"))
        };
        let (before, after) = (link(0, "")?, link(100, "--stable-from=a.out")?);
        let has_moved = |number: &u32| [&before, &after].map(|image| address(image, &format!("step{number}")));
        let moved: Vec<_> = (0..36).filter(|number| has_moved(number)[0] != has_moved(number)[1]).collect();
        assert!(moved.contains(&5) && moved.len() <= 3, "{moved:?}");
        assert_eq!(flash(&after).range(reserved..reserved + 1024).next(), None);
    }
    Ok(())
}
