//! A build that links twice, as Zephyr's does. The first link lists each interrupt's handler and argument in a
//! section of its own. The build turns those addresses into plain numbers in a table, and links again with the list
//! discarded. Nothing but the discarded list then refers to the handlers, and every address must stay.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::{Dialect, OPTIMIZE_SIZE};
use std::process::Command;

const INTERRUPTS: usize = 6;

/// Two handlers are identical, two are worth rewriting, and each argument is a string that nothing else uses.
const DRIVERS: &str = r#"
struct entry { void (*handler)(const char *); const char *argument; };
extern const struct entry table[];
volatile int hits[8];
#define CONNECT(n, body) \
    static void handler##n(const char *name) { body; } \
    __attribute__((used, section(".list"))) static const struct entry entry##n = { handler##n, "device " #n };
CONNECT(0, hits[0] += *name)
void unused(void) { hits[7] = *(volatile const char *)"never printed"; }
CONNECT(1, hits[1] -= name[1])
CONNECT(2, hits[2]++)
CONNECT(3, hits[2]++)
__attribute__((noinline)) void between(void) { hits[6] = *(volatile const char *)"in use"; }
#define STIR between(); hits[0] ^= hits[1] << 3; hits[2] += hits[3] >> 2; hits[4] -= hits[5] * hits[6];
CONNECT(4, STIR STIR STIR hits[4] *= name[2])
CONNECT(5, STIR STIR STIR between())
void _start(void) { between(); table[hits[0]].handler(table[hits[0]].argument); }
"#;

fn script(list: &str) -> String {
    format!(
        "ENTRY(_start) SECTIONS {{ .text 0x1000 : {{ *(.text*) }} .rodata : {{ *(.rodata* .srodata*) }}
         .table : {{ *(.table) }} .bss 0x20000000 : {{ *(.bss* .sbss*) }} {list} }}"
    )
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks::<4>().0.iter().map(|word| u32::from_le_bytes(*word).into()).collect()
}

/// Runs both passes, and checks each entry of the final table against the final image.
fn check(arch: Arch, linker: impl Fn() -> Command) -> Result<()> {
    let folder = Folder::new()?;
    let link = |table: &[u64], list: &str| {
        let numbers: Vec<_> = table.iter().map(u64::to_string).collect();
        let definition =
            format!("__attribute__((section(\".table\"))) const unsigned table[] = {{{}}};", numbers.join(","));
        folder.write("table.c", definition)?;
        folder.write("drivers.c", DRIVERS)?;
        folder.write("link.ld", script(list))?;
        let flags = ["-Os", "-ffunction-sections", "-fno-toplevel-reorder", "-fno-ipa-icf", "-c"];
        folder.tool(arch.compiler("gcc").args(flags).args(["drivers.c", "table.c"]))?;
        folder.tool(linker().args(["--gc-sections", "-T", "link.ld", "drivers.o", "table.o", "-o", "out.elf"]))?;
        Image::read(&folder.join("out.elf"))
    };
    let first = link(&[1; 2 * INTERRUPTS], ".list 0xffff0000 : { KEEP(*(.list)) }")?;
    let last = link(&words(&first.section(".list")?.bytes), "/DISCARD/ : { KEEP(*(.list)) }")?;

    let (table, strings) = (words(&last.section(".table")?.bytes), last.section(".rodata")?);
    ensure!(table.len() == 2 * INTERRUPTS && last.symbol("unused").is_err());
    for (number, &[handler, argument]) in table.as_chunks::<2>().0.iter().enumerate() {
        ensure!(handler == last.symbol(&format!("handler{number}"))?, "interrupt {number} goes to {handler:#x}");
        let text = argument.checked_sub(strings.address).and_then(|offset| strings.bytes.get(offset as usize..));
        let is_right = text.is_some_and(|text| text.starts_with(format!("device {number}\0").as_bytes()));
        ensure!(is_right, "interrupt {number} gets the argument {argument:#x}");
    }
    ensure!(table[4] != table[6], "two handlers whose addresses are taken were folded");
    Ok(())
}

#[test]
fn each_entry_of_the_interrupt_table_is_right() -> Result<()> {
    for arch in [Arch::Thumbv7m, Arch::Rv32] {
        for dialect in [Dialect::Gnu, Dialect::Lld] {
            check(arch, || dialect.oracle(arch))?;
            check(arch, || dialect.firmld(arch))?;
            for relaxation in ["--relax", "--no-relax"] {
                check(arch, || {
                    let mut optimizing = dialect.firmld(arch);
                    optimizing.args([OPTIMIZE_SIZE, relaxation]);
                    optimizing
                })?;
            }
        }
    }
    Ok(())
}
