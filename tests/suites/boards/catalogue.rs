//! Every catalogue entry links a minimal program, and a CH32 gets its vector table.

use anyhow::{Context, Result, anyhow, ensure};
use firmld_linker::board::{Board, Runtime, script};
use firmld_linker::diagnostic::Log;
use firmld_linker::options::{self, Request};
use firmld_linker::store::FileStore;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::trial;
use libtest_mimic::Trial;
use std::collections::HashSet;

const PROGRAM: &str = r#"
    __attribute__((section(".boot2"))) const char boot2[] = "loader";
    __attribute__((section(".start_block"))) const char block[] = "image";
    int value = 1, zero;
    int main(void) { return value + zero; }
"#;
const SHARES: usize = 2;

pub fn trials() -> Vec<Trial> {
    let shares = (0..SHARES).map(|share| trial(format!("catalogue::{share}"), move || link_each(share)));
    shares.chain([trial("catalogue::ch32-vectors", ch32_vectors)]).collect()
}

/// QEMU has no such core, so the table and the code after it are held against the same text from the assembler.
fn ch32_vectors() -> Result<()> {
    const EXPECTED: &str = "
        .option norelax
        table: j 1f
        .rept 31; .word spin; .endr
        .word USART1_IRQHandler
        .rept 6; .word spin; .endr
        spin: j .
        1: lla t0, table + 3; csrw mtvec, t0; li t0, 3; csrw 0x804, t0; csrsi mstatus, 8
    ";
    let (folder, arch) = (Folder::new()?, Arch::Rv32);
    folder
        .write("main.c", "__attribute__((interrupt)) void USART1_IRQHandler(void) {} int main(void) { return 0; }")?;
    folder.write("expected.s", format!("{EXPECTED}\n"))?;
    folder.tool(arch.compiler("gcc").args(["-march=rv32e_zicsr", "-mabi=ilp32e", "-c", "main.c", "expected.s"]))?;
    super::c::link(&folder, arch, &["main.o".into(), "--gc-sections".into()], "CH32V003")?;
    folder.tool(arch.tool("ld").args([
        "-melf32lriscv",
        "-Ttext=0",
        "-e0",
        "-R",
        "out.elf",
        "expected.o",
        "-o",
        "expected.elf",
    ]))?;
    let bytes = |name: &str| -> Result<Vec<u8>> {
        folder.tool(arch.tool("objcopy").args(["-O", "binary", name, "flat"]))?;
        Ok(std::fs::read(folder.join("flat"))?)
    };
    let expected = bytes("expected.elf")?;
    ensure!(expected.len() == 46 * 4 && bytes("out.elf")?.starts_with(&expected));
    Ok(())
}

fn link_each(share: usize) -> Result<()> {
    let folder = Folder::new()?;
    folder.write("main.c", PROGRAM)?;
    for (arch, name) in [(Arch::Thumbv6m, "thumb"), (Arch::Rv32, "riscv32"), (Arch::Rv64, "riscv64")] {
        folder.tool(arch.compiler("gcc").args(["-Os", "-c", "main.c", "-o", name]))?;
    }
    folder.tool(Arch::Rv32.compiler("gcc").args([
        "-march=rv32ec",
        "-mabi=ilp32e",
        "-Os",
        "-c",
        "main.c",
        "-o",
        "riscv32e",
    ]))?;
    let entries = firmld_boards::catalogue::entries("");
    ensure!(entries.len() > 2000);
    // Most chips differ from another only in name, which no link sees.
    let mut layouts = HashSet::new();
    for entry in entries {
        let board: Board = firmld_boards::load(entry.name, |path| std::fs::read(path))?;
        let object =
            ["thumb", "riscv32e", "riscv32", "riscv64"].into_iter().find(|name| entry.target.starts_with(name));
        let object = object.context("the target is unknown")?;
        if !layouts.insert((object.to_owned(), script(&board, Runtime::PICOLIBC))) || layouts.len() % SHARES != share {
            continue;
        }
        let (input, output) = (folder.join(object).into(), folder.join("out.elf").into());
        let arguments = ["--board", entry.name, "--gc-sections", "--allow=unconfirmed-chip"].map(Into::into);
        let arguments = arguments.into_iter().chain([input, "-o".into(), output]);
        let Ok(Request::Link(options)) = options::parse(arguments) else { unreachable!("they are valid") };
        let (store, log) = (FileStore::default(), Log::default());
        let errors =
            firmld_linker::link(&options, &store, &log, &|| {}).err().into_iter().flat_map(|failure| failure.0);
        if let Some(finding) = errors.chain(log.warnings()).next() {
            return Err(anyhow!("{}: {}", entry.name, finding.render(&store, false)));
        }
    }
    Ok(())
}
