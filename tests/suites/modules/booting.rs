//! Modules that run in QEMU.

use std::ffi::CString;
use std::process::Command;

use anyhow::{Context, Result, anyhow};
use firmld_device::loader::{Export, Loader, Module};
use firmld_tests::arch::Arch;
use firmld_tests::linker::{Dialect, firmld, workspace};
use object::{Object, ObjectSymbol};

use crate::{compiled, link};

const EXAMPLE_PRINTS: &str = "\
copy 0: counter=101 sum=1001 visits=1 -> 101
copy 1: counter=120 sum=1020 visits=1 -> 120
copy 0: counter=103 sum=1003 visits=2 -> 103
copy 1: counter=150 sum=1050 visits=2 -> 150
bye
bye
copy 0: greeter total=0x65 -> 101
copy 1: greeter total=0x78 -> 120
copy 0: greeter total=0x67 -> 103
copy 1: greeter total=0x96 -> 150
host_calls=4
the host does not export `host_calls`
";

fn example(arch: Arch, name: &str) -> Result<()> {
    let triple = arch.rust_target();
    let build = firmld_tests::cache(&format!("modules-{name}"))?;
    // Neither Make nor Cargo sees that the linker has changed, and the host includes what it links.
    for stale in [build.join(name), build.join(triple)].iter().filter(|path| path.exists()) {
        std::fs::remove_dir_all(stale)?;
    }
    let settings =
        [format!("ARCH={name}"), format!("BUILD={}", build.display()), format!("FIRMLD={}", firmld().display())];
    firmld_tests::process::tool(Command::new("make").args(settings).current_dir(workspace().join("examples/modules")))?;
    assert_eq!(arch.board().boot(&build.join(triple).join("release/host"))?.text(), EXAMPLE_PRINTS);
    Ok(())
}

#[test]
fn the_example_runs_on_cortex_m() -> Result<()> {
    example(Arch::Thumbv7m, "arm")
}

#[test]
fn the_example_runs_on_rv32() -> Result<()> {
    example(Arch::Rv32, "rv32")
}

/// Returns 0 if every kind of reference arrives.
const MODULE: &str = r#"
int weigh(int, int, int, int, int), in_rom(int, int, int, int, int), absent(void) __attribute__((weak));
extern int host_data[];
extern char script_address[], script_size[], __start_table[] __attribute__((visibility("hidden")));
__attribute__((section("table"), used)) char letters[4] = "abc";
char *volatile pointers[] = {(char *)&host_data[1], script_address, script_size, "merged", &"merged"[2]};
int zeros[3];
__thread int shared = 5;
static __thread int *own = zeros + 1, fresh;
__attribute__((noinline)) int tail(int a) { return in_rom(a, 0, 0, 0, 0); }
int _start(void) {
    if (weigh(1, 2, 3, 4, 5) != 54321 || in_rom(5, 4, 3, 2, 1) != 12345 || tail(7) != 7) return 1;
    if (absent || host_data[1] != 8 || pointers[0] != (char *)&host_data[1]) return 2;
    if (script_address != letters + 1 || pointers[1] != letters + 1 || __start_table[2] != 'c') return 3;
    if ((long)pointers[2] != 4 || pointers[3][0] != 'm' || pointers[4][0] != 'r') return 4;
    return shared++ != 5 || own++ != zeros + 1 || fresh++ || zeros[2] ? 5 : 0;
}"#;

/// The loader has run on the build machine, and left its results in `loaded.h`.
const HOST: &str = r#"
#include "loaded.h"
char memory[4096] __attribute__((aligned(32))) = {1, MEMORY}, block[64] __attribute__((aligned(16))) = {BLOCK};
int (*volatile entry)(void) = (int (*)(void))ENTRY;
int host_data[] = {7, 8};
int weigh(int a, int b, int c, int d, int e) { return a + 10 * b + 100 * c + 1000 * d + 10000 * e; }
#ifdef __arm__
void *__tls_get_addr(long *index) { return index[0] == 1 ? block + index[1] : 0; }
int main(void) {
    long status[] = {0x20026, entry()};
    register long call __asm__("r0") = 0x20, *argument __asm__("r1") = status;
    __asm__ volatile("bkpt 0xab" : : "r"(call), "r"(argument) : "memory");
}
#else
void *__tls_get_addr(long *index) { return index[0] == 1 ? block + index[1] + 0x800 : 0; }
int main(void) { int status = entry(); *(volatile int *)0x100000 = status ? status << 16 | 0x3333 : 0x5555; for (;;); }
#endif"#;

/// Leaves every table an orphan, starts above 0, and invites relaxation to `gp` and to address 0.
const SCRIPT: &str = "ENTRY(_start) SECTIONS { . = 0x120; .text : { *(.text*) *(.rodata*) }
    .data : { __global_pointer$ = .; *(.data* .sdata*) *(.dynamic) } .bss : { *(.sbss* .bss*) } }";

fn runs(arch: Arch, board: &str, compiler: &str, dialect: Dialect, flags: &str) -> Result<()> {
    let folder = compiled(arch, compiler, MODULE)?;
    folder.write("link.ld", SCRIPT)?;
    folder.write("symbols.ld", "script_address = ADDR(table) + 1; script_size = SIZEOF(table);")?;
    folder.write("host.c", HOST)?;
    let build_host = |memory: &[u8], block: &[u8], entry: usize| {
        let list = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte},")).collect::<String>();
        folder.write(
            "loaded.h",
            format!("#define MEMORY {}\n#define BLOCK {}\n#define ENTRY {entry}", list(memory), list(block)),
        )?;
        folder.tool(arch.compiler("gcc").args(["-c", "-O1", "host.c"]))?;
        folder.tool(Dialect::Gnu.firmld(arch).args(["--board", board, "host.o", "-o", "host.elf"]))?;
        folder.read("host.elf")
    };
    // The second build differs only in the values of its variables.
    let host = build_host(&[], &[1], 1)?;
    let host = object::File::parse(&*host)?;
    let address = |name: &str| {
        let symbol = host.symbol_by_name(name).with_context(|| format!("the host lacks {name}"));
        symbol.map(|symbol| symbol.address() as usize)
    };
    let file = link(&folder, arch, dialect, &format!("symbols.ld --defsym=in_rom={} {flags}", address("weigh")? & !1))?;
    let export = |name: &str| {
        let own = Box::leak(CString::new(name)?.into_boxed_c_str());
        Ok(Export::new(own, address(name)? as *const ()))
    };
    let exports = ["weigh", "host_data", "__tls_get_addr"].into_iter().map(export).collect::<Result<Vec<_>>>()?;
    let mut memory = vec![0xaa; 4095];
    let loaded = Module::parse(&file)
        .and_then(|module| Loader::new(&[&exports]).load_at(&module, &mut memory, address("memory").unwrap() + 1))
        .map_err(|error| anyhow!("{error}"))?;
    let (block, entry) = (loaded.tls.context("there is no TLS")?.template.to_vec(), loaded.entry().addr());
    build_host(&memory, &block, entry)?;
    arch.board().boot(&folder.join("host.elf")).map(drop)
}

#[test]
fn every_kind_of_reference_arrives_on_v6m() -> Result<()> {
    runs(Arch::Thumbv6m, "qemu-microbit", "gcc", Dialect::Gnu, "-T link.ld")
}

#[test]
fn every_kind_of_reference_arrives_from_clang_in_the_least_space() -> Result<()> {
    runs(Arch::Thumbv7m, "qemu-mps2-an385", "clang", Dialect::Lld, "--gc-sections --optimize-size")
}

#[test]
fn every_kind_of_reference_arrives_on_rv32_after_relaxation() -> Result<()> {
    runs(Arch::Rv32, "qemu-virt-rv32", "gcc", Dialect::Gnu, "-T link.ld --gc-sections --optimize-size")
}

#[test]
fn every_kind_of_reference_arrives_on_rv64() -> Result<()> {
    runs(Arch::Rv64, "qemu-virt-rv64", "gcc", Dialect::Lld, "-z relro")
}
