//! C programs with neither script nor start-up file, and with the start-up files of vendors.

use super::{banks_board, boot_in_dirty_ram, workload};
use anyhow::{Context, Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{Dialect, workspace};
use firmld_tests::process::words;
use firmld_tests::trial;
use libtest_mimic::Trial;

pub const NEWLIB: &str = "--specs=rdimon.specs --specs=nano.specs";
pub const PICOLIBC: &str = "--specs=picolibc.specs --oslib=semihost --crt0=hosted";

pub fn trials() -> Vec<Trial> {
    let banks = [
        ("newlib", Arch::Thumbv7m, NEWLIB, None),
        ("newlib-with-fpu", Arch::Thumbv7emHf, NEWLIB, None),
        ("picolibc-arm", Arch::Thumbv7m, PICOLIBC, None),
        ("picolibc-rv32", Arch::Rv32, PICOLIBC, None),
        ("picolibc-rv64", Arch::Rv64, PICOLIBC, None),
        ("cmsis", Arch::Thumbv7m, NEWLIB, Some("c-boards/cmsis.c")),
        ("cubemx", Arch::Thumbv7m, NEWLIB, Some("c-boards/cubemx.c")),
        ("own-vectors", Arch::Thumbv7m, NEWLIB, Some("c/startup.c")),
    ];
    let banks = banks.map(|(name, arch, libc, start_up)| {
        trial(format!("c::banks::{name}"), move || {
            let folder = Folder::new()?;
            folder.write("board.toml", banks_board(arch))?;
            let flags = format!("{libc} {}", if start_up.is_some() { "-DOWN_VECTORS" } else { "" });
            let sources: Vec<_> = ["c-boards/banks.c"].into_iter().chain(start_up).collect();
            link(&folder, arch, &compile(&folder, arch, "gcc", &flags, &sources)?, "board.toml")?;
            boot_in_dirty_ram(&folder, arch)
        })
    });
    let tls = "answer=42 erange=1 aligned=1\n";
    let plain = [
        ("tls-m0", Arch::Thumbv6m, "gcc", PICOLIBC, "c/tls.c", "qemu-microbit", tls),
        ("tls-rv64", Arch::Rv64, "gcc", PICOLIBC, "c/tls.c", "qemu-virt-rv64", tls),
        ("newlib-m0", Arch::Thumbv6m, "gcc", NEWLIB, "c/hello.c", "qemu-microbit", "answer=42\n"),
        (
            "exceptions",
            Arch::Thumbv7m,
            "g++",
            "--specs=rdimon.specs",
            "c/streams.cpp",
            "qemu-mps2-an385",
            "answer=42\n",
        ),
    ];
    let plain = plain.map(|(name, arch, driver, flags, source, board, expected)| {
        trial(format!("c::{name}"), move || {
            let folder = Folder::new()?;
            link(&folder, arch, &compile(&folder, arch, driver, flags, &[source])?, board)?;
            let printed = arch.board().boot(&folder.join("out.elf"))?.text();
            ensure!(printed == expected, "it printed {printed:?}");
            Ok(())
        })
    });
    banks.into_iter().chain(plain).collect()
}

/// Compiles workloads' sources, and returns the arguments that the driver would give its linker.
pub fn compile(folder: &Folder, arch: Arch, driver: &str, flags: &str, sources: &[&str]) -> Result<Vec<String>> {
    let flags = words(&format!("{flags} -Os -ffunction-sections -fdata-sections -fno-use-linker-plugin -Wno-psabi"))?;
    let (mut compiler, mut linker) = (arch.compiler(driver), arch.compiler(driver));
    let sources = sources.iter().map(|source| workload(source));
    compiler.args(&flags).arg("-I").arg(workspace().join("boards/device")).arg("-c").args(sources.clone());
    folder.tool(&mut compiler)?;
    let objects = sources.filter_map(|source| Some(source.with_extension("o").file_name()?.to_owned()));
    let commands = folder.tool(linker.args(&flags).args(objects).args(["-Wl,--gc-sections", "-###"]))?.stderr;
    Ok(words(commands.lines().rfind(|line| line.starts_with(' ')).context("the driver runs no linker")?)?.split_off(1))
}

/// Makes `out.elf`, in silence.
pub fn link(folder: &Folder, arch: Arch, arguments: &[String], board: &str) -> Result<()> {
    folder.run(Dialect::Gnu.firmld(arch).args(arguments).args(["--board", board, "-o", "out.elf"]))?.silent_success()
}
