//! Links with a board in place of a script.

#[path = "boards/c.rs"]
mod c;
#[path = "boards/catalogue.rs"]
mod catalogue;
#[path = "boards/export.rs"]
mod export;
#[path = "boards/rust.rs"]
mod rust;
#[path = "boards/stamps.rs"]
mod stamps;
#[path = "boards/tools.rs"]
mod tools;
#[path = "boards/trustzone.rs"]
mod trustzone;

use anyhow::{Result, ensure};
use firmld_linker::board::Board;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let groups = [
        catalogue::trials(),
        rust::trials(),
        c::trials(),
        export::trials(),
        stamps::trials(),
        tools::trials(),
        trustzone::trials(),
    ];
    firmld_tests::run_trials(groups.into_iter().flatten().collect())
}

fn workload(path: &str) -> PathBuf {
    firmld_tests::root().join("workloads").join(path)
}

fn load(folder: &Folder) -> Result<Board> {
    Ok(firmld_boards::load(folder.join("board.toml"), |path| std::fs::read(path))?)
}

/// A board for the programs that check their banks. Their statics do not fit in the first.
fn banks_board(arch: Arch) -> String {
    let (flash, ram) = arch.flash_and_ram();
    let (second, late) = (ram + 0x1_0000, ram + 0x2_0000);
    format!(
        r#"
        [memory]
        FLASH = {{ kind = "flash", origin = {flash}, length = "256K" }}
        RAM = {{ kind = "ram", origin = {ram}, length = "24K" }}
        RAM2 = {{ kind = "ram", origin = {second}, length = "48K" }}
        LATE = {{ kind = "ram", origin = {late}, length = "4K", init = "call" }}

        [reserved]
        options = {{ origin = {}, length = 256 }}
        mailbox = {{ origin = "end of RAM", length = 16 }}

        [place]
        data = ["RAM", "RAM2"]
        bss = ["RAM", "RAM2"]

        [rule]
        fast = {{ symbol = ["fast", "*::fast"], region = "RAM2" }}
        late = {{ symbol = "*LATE_*", region = "LATE", mpu = true }}
        kept = {{ symbol = "*KEPT", region = "RAM", no-init = true }}
        "#,
        flash + 0x800
    )
}

/// Boots the flashed bytes of `out.elf`. Given the ELF file, QEMU would zero the statics itself.
fn boot_in_dirty_ram(folder: &Folder, arch: Arch) -> Result<()> {
    let (flash, ram) = arch.flash_and_ram();
    folder.tool(arch.tool("objcopy").args(["-O", "binary", "out.elf", "out.bin"]))?;
    folder.write("dirt", [0xa5; 0x3_0000])?;
    let mut qemu = arch.board().command()?;
    for (file, address) in [("out.bin", flash), ("dirt", ram)] {
        qemu.args(["-device", &format!("loader,force-raw=on,file={file},addr={address:#x}")]);
    }
    let printed = folder.run(&mut qemu)?.success()?.text();
    ensure!(printed == "initialised\n", "it printed {printed:?}");
    Ok(())
}
