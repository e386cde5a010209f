//! Exported scripts, in GNU ld.

use super::c::{self, NEWLIB, PICOLIBC};
use super::{banks_board, boot_in_dirty_ram, load};
use anyhow::{Context, Result, ensure};
use firmld_linker::board::{Runtime, script};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::{Image, require_none};
use firmld_tests::linker::Dialect;
use firmld_tests::process::words;
use firmld_tests::trial;
use libtest_mimic::Trial;
use std::path::Path;

const RULES: &str = r#"
    [stack]
    size = "4K"
    position = "top"
    [rule]
    answer = { object = "hello.o", shape = ["data", "bss"], region = "RAM", align = 64, start-symbol = "first", end-symbol = "last" }
    library = { library = "libc*.a", shape = "bss", region = "RAM", mpu = true }
"#;

pub fn trials() -> Vec<Trial> {
    let cases = [
        ("picolibc", Arch::Thumbv6m, "qemu-microbit", "heap.size = 0", PICOLIBC, &["c/tls.c"][..], Runtime::PICOLIBC),
        ("picolibc-rv32", Arch::Rv32, "qemu-virt-rv32", "heap.size = 1024", PICOLIBC, &["c/tls.c"], Runtime::PICOLIBC),
        ("newlib", Arch::Thumbv7m, "qemu-mps2-an385", "", NEWLIB, &["c/hello.c"], Runtime::NEWLIB),
        ("rules", Arch::Thumbv7m, "qemu-mps2-an385", RULES, NEWLIB, &["c/hello.c"], Runtime::NEWLIB),
        ("cubemx", Arch::Thumbv7m, "qemu-mps2-an385", "", NEWLIB, &["c/hello.c", "c-boards/cubemx.c"], Runtime::CUBEMX),
    ];
    let cases = cases.map(|(name, arch, board, more, libc, sources, runtime)| {
        trial(format!("export::{name}"), move || {
            let folder = Folder::new()?;
            folder.write("board.toml", format!("extends = '{board}'\n{more}"))?;
            let arguments = c::compile(&folder, arch, "gcc", libc, sources)?;
            compare(&folder, arch, runtime, &arguments, "", |gnu| arch.board().boot(gnu).map(drop))
        })
    });
    let encodings = [("qemu-microbit", Arch::Thumbv6m), ("qemu-virt-rv32", Arch::Rv32), ("qemu-virt-rv64", Arch::Rv64)];
    let encodings =
        encodings.map(|(board, arch)| trial(format!("export::encodings::{board}"), move || assemble(board, arch)));
    cases.into_iter().chain(encodings).chain([trial("export::banks", banks)]).collect()
}

/// Links with GNU ld and the script of `board.toml`, passing the options that its first comment asks for.
pub fn link_with_gnu(
    folder: &Folder,
    arch: Arch,
    runtime: Runtime,
    arguments: &[String],
    more: &str,
    output: &str,
) -> Result<()> {
    let text = script(&load(folder)?, runtime);
    let asked = text.lines().filter_map(|line| line.strip_prefix(" * - Pass ")?.split([',', '.']).next());
    folder.write("exported.ld", &text)?;
    let mut ld = Dialect::Gnu.oracle(arch);
    ld.arg("-Texported.ld").args(arguments.iter().filter(|word| *word != "-Tpicolibc.ld")).args(words(more)?);
    folder.tool(ld.args(asked).args(["-o", output])).map(drop)
}

/// Requires that GNU ld with the script gives the addresses that firmld does with the board, and a working image.
pub fn compare(
    folder: &Folder,
    arch: Arch,
    runtime: Runtime,
    arguments: &[String],
    more: &str,
    boot: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    // The two linkers may rightly relax different calls.
    let arguments = [arguments, &["--no-relax".into()]].concat();
    link_with_gnu(folder, arch, runtime, &arguments, more, "gnu.elf")?;
    boot(&folder.join("gnu.elf"))?;
    c::link(folder, arch, &arguments, "board.toml")?;
    let (mut ours, mut theirs) = (Image::read(&folder.join("out.elf"))?, Image::read(&folder.join("gnu.elf"))?);
    let mut ignored = vec!["bytes *", "symbol __wrap_*"];
    if runtime.is_crate {
        // GNU ld keeps the unused strings of Rust's libraries, which moves what follows them.
        ignored.extend(["size .rodata", "load .data", "address .eh_frame", "load .eh_frame"]);
        let moved = ours.section(".rodata")?.address + 1..ours.section(".stack")?.address;
        [&mut ours, &mut theirs].into_iter().for_each(|image| image.symbols.retain(|own| !moved.contains(&own.value)));
    }
    let ignored = ignored.into_iter().map(glob::Pattern::new).collect::<Result<Vec<_>, _>>()?;
    require_none(&ours.differences(&theirs, &ignored))
}

/// Rules stand in for the lists, since GNU ld spills in a way of its own.
fn banks() -> Result<()> {
    let (folder, arch) = (Folder::new()?, Arch::Thumbv7m);
    let board = banks_board(arch).replace("options =", "# options =") + "[stack]\nsize = '3K'\n[heap]\nsize = '3K'";
    folder.write("board.toml", board.replace(r#"["RAM", "RAM2"]"#, "'RAM'").replace("[rule]", BY_NAME))?;
    let arguments = c::compile(&folder, arch, "gcc", NEWLIB, &["c-boards/banks.c"])?;
    compare(&folder, arch, Runtime::NEWLIB, &arguments, "", |gnu| {
        std::fs::copy(gnu, folder.join("out.elf"))?;
        boot_in_dirty_ram(&folder, arch)
    })
}

const BY_NAME: &str = "[rule]\nsecond = { symbol = ['values_2', 'zeros_?'], region = 'RAM2' }";

/// Each instruction in a script has its text beside it, and the assembler must agree.
fn assemble(board: &str, arch: Arch) -> Result<()> {
    let folder = Folder::new()?;
    folder.write("board.toml", format!("extends = '{board}'"))?;
    let (load_word, word) = if arch == Arch::Rv64 { ("ld", 8) } else { ("lw", 4) };
    let mut source = match arch.is_arm() {
        true => ".syntax unified\n".to_owned(),
        false => format!(".option norvc\n.option norelax\n.option arch, +zicsr, +zifencei\n.equ WORD, {word}\n"),
    };
    let mut bytes = Vec::<u8>::new();
    for line in script(&load(&folder)?, Runtime::NEWLIB).lines() {
        let Some((data, text)) = line.strip_suffix(" */").and_then(|line| line.split_once("/* ")) else { continue };
        source += &format!("{}\n", text.replace("LOAD", load_word));
        if let Some((width, digits)) = data.trim().trim_end_matches(");").split_once("(0x") {
            bytes.extend(&u32::from_str_radix(digits, 16)?.to_le_bytes()[..if width == "SHORT" { 2 } else { 4 }]);
        }
    }
    folder.write("code.s", source)?;
    folder.tool(arch.compiler("gcc").args(["-c", "code.s"]))?;
    folder.tool(arch.tool("objcopy").args(["-O", "binary", "code.o", "code.bin"]))?;
    ensure!(bytes.len() > 100, "the script has no code");
    (folder.read("code.bin")? == bytes).then_some(()).context("the encodings differ from their texts")
}
