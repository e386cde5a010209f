//! Without a board, `.data` is compressed only where start-up copies it as cortex-m-rt does, and then starts right.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;
use firmld_tests::trial;
use libtest_mimic::Trial;

use crate::Project;

const SCRIPT: &str = "
MEMORY { FLASH : ORIGIN = 0, LENGTH = 256K  RAM : ORIGIN = 0x20000000, LENGTH = 16K }
ENTRY(Reset)
SECTIONS {
    .vectors : { LONG(ORIGIN(RAM) + LENGTH(RAM)) KEEP(*(.vectors)) } > FLASH
    .text : { *(.Reset) *(.text*) *(.rodata*) . = ALIGN(4); } > FLASH
    .data : ALIGN(4) { __sdata = .; *(.data*) . = ALIGN(4); } > RAM AT> FLASH
    .more : { *(.more) } > RAM AT> FLASH
    __edata = .; __sidata = LOADADDR(.data);
    .bss (NOLOAD) : { *(.bss*) } > RAM
}";

const PROGRAM: &str = r#"
#define ROW(n) n, n + 1, 7, 7, 7, n * 1000003
#define TABLE { ROW(1), ROW(2), [300] = ROW(3), [594] = ROW(4) }
volatile unsigned table[600] = TABLE, *volatile last = &table[599];
static const unsigned expected[600] = TABLE, *volatile constant = expected;
extern char __sidata[];
void Reset(void);
__attribute__((section(".vectors"), used)) static void *const vectors[15] = { Reset };
__asm__(".syntax unified; .pushsection .Reset,\"ax\"; .globl Reset; .thumb_func\n"
        "Reset: ldr r0, =__sdata; ldr r1, =__edata; ldr r2, =__sidata\n"
        "1: cmp r1, r0; beq 2f; ldm r2!, {r3}; stm r0!, {r3}; b 1b\n"
        "2: /* then */ bl main; udf #0; .ltorg; .size Reset, . - Reset; .popsection");
/* more */
int main(void) {
    long block[2] = { 0x20026, last != &table[599] };
    for (int i = 0; i < 600; i++) block[1] |= table[i] != constant[i];
    /* check */
    register long call __asm__("r0") = 0x20, *arguments __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(arguments) : "memory");
}"#;

pub fn trials() -> Vec<Trial> {
    let links = [(Arch::Thumbv6m, Dialect::Lld), (Arch::Thumbv7m, Dialect::Gnu)];
    links.map(|(arch, dialect)| trial(format!("compressed data on {arch:?}"), move || check(arch, dialect))).into()
}

fn check(arch: Arch, dialect: Dialect) -> Result<()> {
    let project = Project { folder: Folder::new()?, arch };
    let is_compressed = |edits: &[(&str, &str)], arguments: &[&str]| -> Result<bool> {
        project.compile(
            "main",
            &edits.iter().fold(PROGRAM.to_owned(), |text, (old, new)| text.replace(old, new)),
            "",
        )?;
        project.folder.write("link.ld", SCRIPT)?;
        let mut firmld = dialect.firmld(arch);
        firmld.args(["-Tlink.ld", "--optimize-size", "--report=report.json", "main.o", "-o", "out.elf"]);
        project.folder.run(firmld.args(arguments))?.silent_success()?;
        arch.board().boot(&project.folder.join("out.elf"))?;
        let is_small = Image::read(&project.folder.join("out.elf"))?.flash_bytes() < 3000;
        ensure!(is_small == project.reports("compressed data")?, "the report is wrong after {edits:?}");
        Ok(is_small)
    };
    ensure!(is_compressed(&[], &[])?);
    ensure!(!is_compressed(&[], &["--size-without=compressed-data"])?);
    ensure!(!is_compressed(&[], &["--defsym=image_end=__sidata+4"])?);
    let obstacles: [&[_]; 4] = [
        &[("/* check */", "block[1] |= *(volatile unsigned *)__sidata == 0xdeadbeef;")],
        &[
            ("/* more */", "__attribute__((section(\".more\"))) volatile int more = 5;"),
            ("/* check */", "block[1] |= more != 5;"),
        ],
        &[("beq 2f", "bls 2f")],
        // The rehearsal then finds another value at `main`, and so proves nothing.
        &[("/* then */", "ldr r0, =scratch; str r0, [r0];"), ("/* more */", "int scratch = 1;")],
    ];
    for edits in obstacles {
        ensure!(!is_compressed(edits, &[])?, "{edits:?}");
    }
    Ok(())
}
