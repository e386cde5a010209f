//! The map, and the error handling script.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::linker::Dialect;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::Project;

const SOURCE: &str = "
.section .text.start,\"ax\"; .globl start; start: .word member, provided, pool; .byte 1
.section .text.a_long_section_name,\"ax\"; .balign 8; .globl later; later: .word 2
.section .dropped,\"a\"; .word 3
.data; .globl cell; cell: .word 4
.comm pool, 12, 4";
const SCRIPT: &str = "
MEMORY { FLASH (rx) : ORIGIN = 0x1000, LENGTH = 4K  RAM (rw!x) : ORIGIN = 0x8000, LENGTH = 1K }
top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .text : { *(.text.start) *(SORT(.text.*) EXCLUDE_FILE(*b.o) .rodata) . = ALIGN(16); LONG(top) SHORT(7) } >FLASH =0xff
  .data : { first = .; *(.data) PROVIDE(provided = MAX(., 4)); PROVIDE(unused = 1); } >RAM AT>FLASH
  .bss : { *(COMMON) } >RAM
  /DISCARD/ : { *(.dropped) }
}
ASSERT(SIZEOF(.text) < 0x100, \"too large\")";

fn project(arch: Arch) -> Result<Project> {
    let member = ".section .text.member,\"ax\"; .globl member; member: .word cell";
    let project = Project::new(arch, &[("a.s", SOURCE), ("b.s", member), ("link.ld", SCRIPT)])?;
    project.gcc(if arch.is_arm() { "-c a.s b.s" } else { "-mno-relax -c a.s b.s" })?.success()?;
    project.tool("ar", "rcs libb.a b.o")?;
    Ok(project)
}

/// The lines of a map, less those about empty sections, attributes and GNU ld's own stubs.
fn telling_lines(map: &str) -> Vec<&str> {
    let (body, rest) = map.split_once("OUTPUT(").unwrap_or_default();
    let references = rest.split_once("Cross Reference Table").unwrap_or_default().1;
    let is_noise = |line: &&str| {
        let is_empty_section = line.split_whitespace().any(|word| word == "0x0");
        line.is_empty() || is_empty_section || line.starts_with(" .rela.")
    };
    body.lines().chain(references.lines()).filter(|line| !is_noise(line)).collect()
}

fn map_is_gnu(arch: Arch) -> Result<()> {
    let project = project(arch)?;
    let link = "-T link.ld a.o --start-group libb.a --end-group --cref -M";
    let wanted = project.run(Dialect::Gnu.oracle(arch), link)?.success()?.text();
    let map = project.run(Dialect::Gnu.firmld(arch), link)?.success()?.text();
    ensure!(telling_lines(&map).len() > 40 && telling_lines(&map) == telling_lines(&wanted), "{map}\nis not\n{wanted}");
    Ok(())
}

fn map_is_named_after_the_output() -> Result<()> {
    let project = project(Arch::Thumbv7m)?;
    for (argument, path) in [("tmp", "tmp/app.elf.map"), ("%", "app.elf.map"), ("%.txt", "app.elf.txt")] {
        let link = format!("-T link.ld a.o libb.a -o app.elf -Map={argument}");
        project.run(Dialect::Gnu.firmld(project.arch), &link)?.success()?;
        ensure!(project.text(path)?.contains("OUTPUT(app.elf elf32-littlearm)"));
    }
    Ok(())
}

fn error_script_is_told() -> Result<()> {
    let project = project(Arch::Thumbv7m)?;
    for (more, told) in [("", "undefined-symbol member\n"), ("-lnone", "missing-lib none\n")] {
        let link = format!("-T link.ld a.o --error-handling-script=echo {more}");
        let outcome = project.run(Dialect::Gnu.firmld(project.arch), &link)?;
        ensure!(outcome.status.code() == Some(1) && outcome.text() == told, "{outcome}");
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    vec![
        trial("map/arm", || map_is_gnu(Arch::Thumbv7m)),
        trial("map/rv32", || map_is_gnu(Arch::Rv32)),
        trial("map/rv64", || map_is_gnu(Arch::Rv64)),
        trial("map/names", map_is_named_after_the_output),
        trial("error-script", error_script_is_told),
    ]
}
