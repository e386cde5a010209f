//! Probes of how firmld's time grows with each kind of input for which a plain search would be quadratic.

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{self, Dialect};
use std::fs;
use std::process::Command;

use crate::timing::{median, milliseconds};

const COUNTS: [usize; 2] = [2_000, 16_000];
const RUNS: usize = 5;

/// Each text is repeated where it stands between `«` and `»`. There `#` is the repeat's number, and `~` the one before.
struct Probe {
    name: &'static str,
    arch: Arch,
    source: &'static str,
    script: &'static str,
    arguments: &'static str,
}

const PLAIN: Probe = Probe {
    name: "",
    arch: Arch::Thumbv7m,
    source: "«.section .text.f#,\"ax\"; .globl f#; .type f#, %function; f#: bx lr; .size f#, 2\n»",
    script: "SECTIONS { .text 0x1000 : { *(.text*) } }",
    arguments: "",
};

const PROBES: &[Probe] = &[
    Probe { name: "input sections", ..PLAIN },
    Probe { name: "objects", source: "", arguments: "«#.o »", ..PLAIN },
    Probe {
        name: "archives in a group",
        source: "",
        arguments: "-u link_last --start-group «#.a » --end-group",
        ..PLAIN
    },
    Probe { name: "output sections", script: "SECTIONS { «.o# : { *(.text.f#) }\n» }", ..PLAIN },
    Probe { name: "distinct patterns", script: "SECTIONS { .text : { «*(*.f# .text.f#.*)\n» } }", ..PLAIN },
    Probe { name: "repeats of a pattern", script: "SECTIONS { .text : { «*(.text*)\n» } }", ..PLAIN },
    Probe { name: "ONLY_IF_RO", script: "SECTIONS { «.o# : ONLY_IF_RO { *(.text.f#) }\n» }", ..PLAIN },
    Probe {
        name: "--section-start",
        script: "SECTIONS { «.o# : { *(.text.f#) }\n» }",
        arguments: "«--section-start=.o#=#0 »",
        ..PLAIN
    },
    Probe {
        name: "__start_ symbols",
        source: "«.section s#,\"a\"; .word __start_s~, __stop_s#\n»",
        arguments: "--gc-sections -u __start_s000000 -e 0",
        ..PLAIN
    },
    Probe {
        name: "veneers",
        source: "«.section .text.f#,\"ax\"; bl far#; .section .far,\"ax\"; .type far#, %function; far#: bx lr\n»",
        script: "SECTIONS { .text 0x1000 : { *(.text*) } .far 0x20000000 : { *(.far) } }",
        ..PLAIN
    },
    Probe {
        name: "orphans in RAM",
        source: ".globl _start, main; .thumb_func; _start: bl main; .thumb_func; main: b main
                 «.word v#; .pushsection .bss.v#; v#: .word 0; .popsection\n»",
        script: "MEMORY { FLASH : ORIGIN = 0, LENGTH = 1M RAM : ORIGIN = 0x20000000, LENGTH = 1M }
                 SECTIONS { .text : { *(.text) } > FLASH .bss : { *(.bss) } > RAM }",
        arguments: "--noinhibit-exec",
        ..PLAIN
    },
    Probe { name: "relaxed calls", arch: Arch::Rv32, source: "«f#: call f~\n»", ..PLAIN },
    Probe {
        name: "functions in a section",
        source: "«.globl f#; .type f#, %function; f#: push {lr}; bl f~; pop {pc}; .size f#, . - f#\n»",
        arguments: "--optimize-size",
        ..PLAIN
    },
    Probe { name: "stable namesakes", source: "", arguments: "«#.o » --stable-from=first.elf", ..PLAIN },
];

/// Each numbered object defines the symbol that the next one uses, so a group of them is searched from back to front.
const MEMBER: &str =
    ".globl link_222222; link_222222: .word link_111111; .type same, %object; same: .word 0; .size same, 4";

/// Prints the time of each probe at two sizes.
pub fn print() -> Result<()> {
    let [small, large] = COUNTS;
    println!("\n{:<24} | {small:>10}{large:>10}{:>10}", "growth (ms)", "ratio");
    let members = members(large)?;
    for probe in PROBES {
        let [small, large] = COUNTS.map(|count| time(probe, count, &members));
        let (small, large) = (small?, large?);
        println!("{:<24} | {small:>10.1}{large:>10.1}{:>10.1}", probe.name, large / small);
    }
    println!("\nLinear growth gives a ratio of {} at most, and quadratic growth up to its square.", large / small);
    Ok(())
}

fn number(index: usize) -> String {
    format!("{index:06}")
}

fn expand(text: &str, count: usize) -> String {
    let Some((before, rest)) = text.split_once('«') else { return text.to_owned() };
    let (repeated, after) = rest.split_once('»').unwrap_or((rest, ""));
    let repeat = |index: usize| repeated.replace('#', &number(index)).replace('~', &number(index.saturating_sub(1)));
    format!("{before}{}{after}", (0..count).map(repeat).collect::<String>())
}

/// Renaming the symbols in copies of one object and one archive is much quicker than assembling each.
fn members(count: usize) -> Result<Folder> {
    let folder = Folder::new()?;
    folder.write("member.s", MEMBER)?;
    folder.tool(PLAIN.arch.compiler("gcc").args(["-c", "member.s"]))?;
    folder.tool(Command::new(linker::firmld()).args(["ar", "rcs", "member.a", "member.o"]))?;
    for extension in ["o", "a"] {
        let template = folder.read(&format!("member.{extension}"))?;
        for index in 0..count {
            let mut bytes = template.clone();
            for at in 0..bytes.len().saturating_sub(5) {
                match &template[at..at + 6] {
                    b"222222" => bytes[at..at + 6].copy_from_slice(number(index).as_bytes()),
                    b"111111" => bytes[at..at + 6].copy_from_slice(number(index.saturating_sub(1)).as_bytes()),
                    _ => {}
                }
            }
            folder.write(&format!("{}.{extension}", number(index)), bytes)?;
        }
    }
    Ok(folder)
}

fn time(probe: &Probe, count: usize, folder: &Folder) -> Result<f64> {
    let prelude = if probe.arch.is_arm() { ".syntax unified; .thumb\n" } else { "" };
    folder.write("a.s", format!("{prelude}{}\n", expand(probe.source, count)))?;
    folder.tool(probe.arch.compiler("gcc").args(["-c", "a.s"]))?;
    folder.write("link.ld", expand(probe.script, count))?;
    let arguments = expand(probe.arguments, count).replace("link_last", &format!("link_{}", number(count - 1)));
    let mut link = Dialect::Gnu.firmld(probe.arch);
    link.args(["-T", "link.ld", "a.o", "@arguments", "-o", "out.elf"]).current_dir(folder.path());

    folder.write("arguments", arguments.replace("--stable-from=first.elf", ""))?;
    folder.tool(&mut link)?;
    fs::rename(folder.join("out.elf"), folder.join("first.elf"))?;
    folder.write("arguments", arguments)?;
    Ok(median((0..RUNS).map(|_| milliseconds(&mut link)).collect::<Result<_>>()?))
}
