//! Rust programs on unmodified runtimes.

use super::{banks_board, boot_in_dirty_ram, export, workload};
use anyhow::{Result, ensure};
use firmld_linker::board::Runtime;
use firmld_tests::arch::{Arch, Board};
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::{CARGO_JSON, cargo, cargo_executable, firmld};
use firmld_tests::process::{run, words};
use firmld_tests::{cache, trial};
use libtest_mimic::Trial;
use sha2::{Digest, Sha256};
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

const SIFIVE_E: Board = Board("qemu-system-riscv32 -M sifive_e");
const LM3S: Board = Board("qemu-system-arm -M lm3s6965evb");

pub fn trials() -> Vec<Trial> {
    let mut trials = vec![
        trial("rust::m3-hello", || hello("m3-hello", Arch::Thumbv7m, "qemu-lm3s6965evb", LM3S)),
        trial("rust::rv32-hello", || hello("rv32-hello", Arch::Rv32, "qemu-virt-rv32", Arch::Rv32.board())),
    ];
    for (name, arch) in [("arm", Arch::Thumbv7m), ("riscv", Arch::Rv32)] {
        trials.push(trial(format!("rust::banks::{name}"), move || banks(arch)));
        trials.push(trial(format!("rust::overflow::{name}"), move || overflow(arch)));
        trials.push(trial(format!("rust::stamps::{name}"), move || stamps(arch)));
    }
    trials
}

/// Has Cargo link a program with firmld and a board, as `out.elf`. Returns the linker's other arguments.
fn build(folder: &Folder, package: &Path, program: &str, arch: Arch, board: &Path) -> Result<Vec<String>> {
    // One build of a package would remove the objects of another.
    static CARGO: Mutex<()> = Mutex::new(());
    let _only_build = CARGO.lock();
    let target = arch.rust_target();
    let mut rustc = cargo(package);
    rustc.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS").env("DEFMT_LOG", "info");
    rustc.args(["rustc", "--quiet", "--locked", "--release", "--bin", program, "--target", target, CARGO_JSON]);
    rustc.arg("--target-dir").arg(cache("cargo")?).args(["--", "-Csave-temps", "-Dlinker-messages"]);
    // The folder is new, so Cargo sees new flags and links again.
    rustc.arg(format!("--print=link-args={}", folder.join("command").display()));
    rustc.args([format!("-Clinker={}", firmld().display()), format!("-Clink-arg=--board={}", board.display())]);
    fs::copy(cargo_executable(&mut rustc)?, folder.join("out.elf"))?;
    let command = words(&fs::read_to_string(folder.join("command"))?)?.into_iter().skip_while(|word| word != "-flavor");
    Ok(command.skip(2).filter(|word| !word.starts_with("--board")).collect())
}

fn relink(folder: &Folder, arguments: &[String], more: &str) -> Result<Vec<u8>> {
    let mut linker = Command::new(firmld());
    folder
        .run(linker.args(["-flavor", "gnu"]).args(arguments).args(words(more)?).args(["-o", "out.elf"]))?
        .silent_success()?;
    folder.read("out.elf")
}

fn hello(name: &str, arch: Arch, board: &str, machine: Board) -> Result<()> {
    let (folder, copy) = (Folder::new()?, cache(&format!("{name}-without-scripts"))?);
    fs::create_dir_all(copy.join("src"))?;
    for file in ["Cargo.toml", "Cargo.lock", "src/main.rs"] {
        fs::copy(workload(name).join(file), copy.join(file))?;
    }
    let arguments = build(&folder, &copy, name, arch, Path::new(board))?;
    machine.boot(&folder.join("out.elf"))?;
    let has_logs = Image::read(&folder.join("out.elf"))?.section(".defmt").is_ok();
    ensure!(has_logs == arch.is_arm(), "only m3-hello uses defmt");

    let (plain, defmt) = (folder.read("out.elf")?, if has_logs { "-Tdefmt.x" } else { "" });
    let with_flags = relink(&folder, &arguments, &format!("--board={board} -Tmemory.x -Tlink.x {defmt}"))?;
    ensure!(with_flags == plain, "the usual flags change the image");

    folder.write("board.toml", format!("extends = '{board}'"))?;
    let runtime = if arch.is_arm() { Runtime::CORTEX_M_RT } else { Runtime::RISCV_RT };
    export::compare(&folder, arch, runtime, &arguments, defmt, |gnu| machine.boot(gnu).map(drop))
}

fn banks(arch: Arch) -> Result<()> {
    let folder = Folder::new()?;
    folder.write("board.toml", banks_board(arch))?;
    let arguments = build(&folder, &workload("banks"), "banks", arch, &folder.join("board.toml"))?;
    boot_in_dirty_ram(&folder, arch)?;

    // Everything of the program's own crate but its hook runs from RAM.
    folder.write(
        "crate.toml",
        "extends = 'board.toml'\nrule.own = { crate = 'banks', shape = 'code', region = 'RAM2' }",
    )?;
    relink(&folder, &arguments, "--board=crate.toml")?;
    let image = Image::read(&folder.join("out.elf"))?;
    ensure!(image.section(".own")?.size > 200 && image.section(".text")?.size > 200, "the crate is not set apart");
    boot_in_dirty_ram(&folder, arch)
}

fn stamps(arch: Arch) -> Result<()> {
    let (folder, (flash, ram)) = (Folder::new()?, arch.flash_and_ram());
    let board = format!(
        "memory.FLASH = {{ kind = 'flash', origin = {flash}, length = '256K' }}\n\
         memory.RAM = {{ kind = 'ram', origin = {ram}, length = '16K' }}\n\
         partition.app.origin = 'start of FLASH'\n\
         image.partition = 'app'\n\
         rule.crc = {{ symbol = 'IMAGE_CRC', position = 'end' }}\n\
         [stamp]\n\
         length = {{ kind = 'length', at = 'IMAGE_LENGTH' }}\n\
         plain = {{ kind = 'length', at = 'PLAIN' }}\n\
         hash = {{ kind = 'sha256', at = 'IMAGE_HASH' }}\n\
         crc = {{ kind = 'crc32', at = 'IMAGE_CRC' }}"
    );
    folder.write("board.toml", board)?;
    let arguments = build(&folder, &workload("banks"), "stamps", arch, &folder.join("board.toml"))?;
    // Blank stamps are equal constants, which must not be folded into one.
    for more in ["", "--optimize-size --icf=all"] {
        relink(&folder, &arguments, &format!("--board=board.toml {more}"))?;
        folder.tool(arch.tool("objcopy").args(["-Obinary", "out.elf", "out.bin"]))?;
        let covered = Image::read(&folder.join("out.elf"))?.symbol("IMAGE_HASH")? - u64::from(flash);
        let hash = hex::encode(Sha256::digest(&folder.read("out.bin")?[..covered as usize]));
        let printed = arch.board().boot(&folder.join("out.elf"))?.text();
        ensure!(printed == hash, "it read the hash {printed:?}, and not {hash}");
    }
    Ok(())
}

fn overflow(arch: Arch) -> Result<()> {
    let folder = Folder::new()?;
    let (board, machine, flash, ram) = match arch.is_arm() {
        true => ("qemu-mps2-an385", arch.board(), 0, 0x2000_0000u32),
        false => ("qemu-sifive-e", SIFIVE_E, 0x2040_0000, 0x8000_0000),
    };
    let arguments = build(&folder, &workload("banks"), "overflow", arch, Path::new(board))?;
    machine.boot(&folder.join("out.elf"))?;

    let aliases = [("FLASH", "TEXT RODATA"), ("RAM", "DATA BSS HEAP STACK")].into_iter().filter(|_| !arch.is_arm());
    let aliases =
        aliases.flat_map(|(to, all)| all.split(' ').map(move |own| format!("REGION_ALIAS(REGION_{own}, {to});")));
    let memory = format!("MEMORY {{ FLASH : ORIGIN = {flash}, LENGTH = 1M RAM : ORIGIN = {ram}, LENGTH = 16K }}");
    folder.write("memory.x", memory + &aliases.collect::<String>())?;
    let scripts = if arch.is_arm() { "-Tlink.x" } else { "-Tmemory.x -Tlink.x" };
    relink(&folder, &arguments, &format!("{scripts} --stack-guard"))?;
    machine.boot(&folder.join("out.elf"))?;
    let top = Image::read(&folder.join("out.elf"))?.symbol("_stack_start")?;
    ensure!(top > u64::from(ram) + 15 * 1024, "the stack ends at {top:#x}, and does not take the rest");

    relink(&folder, &arguments, scripts)?;
    let unguarded = run(machine.command()?.arg("-kernel").arg(folder.join("out.elf")))?;
    ensure!(!unguarded.status.success(), "the statics survive even without a guard");
    Ok(())
}
