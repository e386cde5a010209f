//! Undefined, discarded and duplicate symbols.

use std::process::Command;

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;

use crate::{assembled, compiled, link, records, refused};

const USER: &str = "\
void absent(void); extern int level; void handler(void);
static inline __attribute__((always_inline)) void step(void) {
    absent();
}
int other(int x) { return x * 3; }
void _start(void) {
    step();
    level = 2;
    for (;;) __asm__ volatile(\"nop\");
}
void (*const table[])(void) = {_start, handler};
";

#[test]
fn a_use_has_its_function_and_line() -> Result<()> {
    for (arch, compiler) in [
        (Arch::Thumbv6m, "gcc -Os -g -ffunction-sections -fdata-sections"),
        (Arch::Thumbv7m, "gcc -O2 -gdwarf-4 -gz"),
        (Arch::Thumbv7m, "clang -Os -g -ffunction-sections"),
        (Arch::Rv32, "gcc -Os -g -ffunction-sections"),
        (Arch::Rv64, "clang -O1 -g"),
    ] {
        let folder = compiled(arch, compiler, &[("a.c", USER)])?;
        let phrases = [
            "`_start` in a.o, at a.c:3",
            "used by `_start` in a.o, at a.c:8",
            "used by `table` in a.o, at a.c:11",
            "--> a.c:3:5",
            "3 |     absent();\n  |     ^^^^^^ used here",
            "{_start, handler};\n   |                                        ^^^^^^^ used here",
        ];
        let said = refused(link(&folder, "a.o")?, &phrases)?;
        // In DWARF 4, an empty range at 0 ends the list of inlined instructions early.
        ensure!(compiler.contains("dwarf-4") || said.contains("`step`, inlined into `_start`"), "{said}");
        std::fs::remove_file(folder.join("a.c"))?;
        let said = refused(link(&folder, "a.o")?, &phrases[..4])?;
        ensure!(!said.contains("absent();"), "{said}");
    }
    Ok(())
}

#[test]
fn a_use_without_debug_information_has_its_function() -> Result<()> {
    let folder = compiled(Arch::Rv32, "gcc -Os", &[("a.c", USER)])?;
    refused(link(&folder, "a.o")?, &["used by `_start` in a.o\n"]).map(drop)
}

#[test]
fn rust_has_lines_and_near_misses() -> Result<()> {
    let folder = Folder::new()?;
    let source = "#![no_std]
        unsafe extern \"C\" { safe fn tick() -> u32; }
        pub mod timer { #[inline(never)] pub fn tick() -> u32 { 1 } }
        pub fn poll() -> u32 {
            tick() + 1
        }";
    folder.write("app.rs", source)?;
    let flags = "--edition=2024 --target=thumbv7m-none-eabi --crate-type=lib --emit=obj -g -O -Clink-dead-code app.rs";
    folder.tool(Command::new("rustc").args(flags.split(' ')))?;
    let phrases = ["used by `app::poll` in app.o, at app.rs:5", "defines `app::timer::tick`", "no_mangle"];
    refused(link(&folder, "app.o")?, &phrases).map(drop)
}

#[test]
fn near_misses_are_named() -> Result<()> {
    let user = "void uart_init(void), hidden(void), in_cpp(void), Spi_Send(void), _write(void), unrelated(void);
        void _start(void) { uart_init(); hidden(); in_cpp(); Spi_Send(); _write(); unrelated(); }";
    let files = [
        ("a.c", user),
        ("b.c", "__attribute__((used)) static void hidden(void) {} void in_c(void) {} void spi_send(void) {}"),
        (
            "c.cpp",
            "void in_c(); void in_cpp() {} void _write() {} namespace hal { void put(int); void go() { in_c(); put(1); } }",
        ),
        ("d.cpp", "namespace hal { void put(char) {} }"),
        ("e.c", "void uart_inti(void) {}"),
    ];
    let folder = compiled(Arch::Rv32, "gcc -fno-exceptions", &files)?;
    folder.tool(Arch::Rv32.tool("ar").args(["rcs", "lib.a", "e.o"]))?;
    let phrases = [
        "lib.a(e.o) defines `uart_inti`\n",
        "did you mean `uart_inti`?",
        "did you mean `spi_send`?",
        "b.o defines `hidden` as a local symbol",
        "c.o defines `in_cpp()` with C++ linkage",
        "c.o defines `_write()` with C++ linkage",
        "b.o defines `in_c` with C linkage",
        "d.o defines `hal::put(char)`, with other parameters",
    ];
    let said = refused(link(&folder, "a.o b.o c.o d.o lib.a")?, &phrases)?;
    ensure!(said.matches("help:").count() == 7, "`unrelated` has no near miss: {said}");
    Ok(())
}

#[test]
fn a_discarded_definition_points_at_the_rule() -> Result<()> {
    let files = [
        ("a.c", "void gone(void);\nvoid _start(void) { gone(); gone(); }"),
        ("b.c", "void gone(void) {}"),
        ("link.ld", "SECTIONS {\n/DISCARD/ : { *(.text.gone) }\n}"),
    ];
    let folder = compiled(Arch::Rv32, "gcc -g -ffunction-sections", &files)?;
    let said = refused(link(&folder, "-T link.ld a.o b.o")?, &["link.ld:2:15", "discarded here", "at a.c:2"])?;
    ensure!(said.matches("error[").count() == 1, "{said}");
    Ok(())
}

#[test]
fn duplicates_have_both_lines() -> Result<()> {
    let files = [
        ("shared.h", "int in_header = 1;"),
        ("a.c", "#include \"shared.h\"\nint count = 1;\nvoid run(void)\n{\n}"),
        ("b.c", "#include \"shared.h\"\n\nvoid run(void) {}\n\nint count = 2;"),
    ];
    for (arch, compiler) in [(Arch::Thumbv7m, "gcc -g -Os"), (Arch::Rv32, "clang -g")] {
        let folder = compiled(arch, compiler, &files)?;
        let phrases = [
            "first in a.o, at a.c:2",
            "again in b.o, at b.c:5",
            "first in a.o, at a.c:3",
            "again in b.o, at b.c:3",
            "5 | int count = 2;",
            "shared.h:1",
            "one line is compiled into both",
        ];
        refused(link(&folder, "a.o b.o")?, &phrases)?;
    }
    Ok(())
}

/// Links references to the symbols, and requires each one's phrase in its own error.
fn require_causes(preamble: &str, causes: &[(&str, &str)]) -> Result<()> {
    let references: String = causes.iter().map(|(symbol, _)| format!("\n.word {symbol}")).collect();
    let folder = assembled(&format!("{preamble}{references}"))?;
    folder.write("link.ld", "SECTIONS { .text : { *(.text) } }")?;
    let errors = records(&refused(link(&folder, "-T link.ld a.o --error-format=json")?, &[])?)?;
    for (symbol, phrase) in causes {
        let own = errors.iter().find(|error| error["missing"] == *symbol).map(|error| error["rendered"].to_string());
        ensure!(own.as_ref().is_some_and(|text| text.contains(phrase)), "{symbol} lacks {phrase:?}: {own:?}");
    }
    Ok(())
}

#[test]
fn well_known_rust_symbols_have_causes() -> Result<()> {
    let causes = [
        ("_defmt_acquire", "no global logger"),
        ("_defmt_timestamp", "-Tdefmt.x"),
        ("_defmt_panic", "-Tdefmt.x"),
        ("_critical_section_1_0_acquire", "critical-section-single-core"),
        ("_embassy_time_now", "time driver"),
        ("main", "cortex_m_rt::entry"),
        ("__sidata", "cortex-m-rt's link.x"),
    ];
    require_causes(".global __RESET_VECTOR; __RESET_VECTOR:", &causes)?;
    require_causes(
        ".global _start_rust; _start_rust:",
        &[("main", "riscv_rt::entry"), ("_mp_hook", "riscv-rt's link.x")],
    )?;
    require_causes(".section .vector_table.interrupts, \"a\"", &[("USART1", "device.x")])
}

#[test]
fn well_known_c_symbols_have_causes() -> Result<()> {
    let causes = [
        ("main", "-nostartfiles"),
        ("_sbrk", "nosys.specs"),
        ("_exit", "--oslib"),
        ("stdout", "picolibc"),
        ("__dso_handle", "crtbegin.o"),
        ("end", "PROVIDE(end = .)"),
        ("__aeabi_uldivmod", "-lgcc"),
        ("__udivdi3", "-lgcc"),
        ("__aeabi_memcpy4", "`-lc`"),
        ("sqrtf", "`-lm`"),
        ("_Znwj", "-lstdc++"),
        ("__atomic_fetch_add_4", "atomic operation"),
    ];
    require_causes("", &causes)?;
    // Without cortex-m-rt, its symbols are anyone's.
    let said = refused(link(&assembled(".word __sidata")?, "a.o")?, &[])?;
    ensure!(!said.contains("link.x"), "{said}");
    Ok(())
}

#[test]
fn thousands_are_counted_and_json_lists_them_all() -> Result<()> {
    let folder = assembled(&(0..5000).map(|index| format!(".word missing_{index}\n")).collect::<String>())?;
    let said = refused(link(&folder, "a.o")?, &["and 4,980 more errors"])?;
    ensure!(said.matches("error[undefined-symbol]").count() == 20);
    ensure!(records(&link(&folder, "a.o --error-format=json")?.stderr)?.len() == 5000);
    Ok(())
}
