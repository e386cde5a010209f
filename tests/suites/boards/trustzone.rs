//! A secure and a non-secure image in C, which boot together and call through a gateway.

use super::c::{PICOLIBC, compile};
use super::export::link_with_gnu;
use anyhow::{Result, ensure};
use firmld_linker::board::Runtime;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{Dialect, workspace};
use firmld_tests::process::words;
use firmld_tests::trial;
use libtest_mimic::Trial;

const ARCH: Arch = Arch::Thumbv8m;

pub fn trials() -> Vec<Trial> {
    vec![
        trial("trustzone::gnu", || boots(Dialect::Gnu, "")),
        trial("trustzone::lld", || boots(Dialect::Lld, "")),
        trial("trustzone::optimized", || boots(Dialect::Gnu, "--optimize-size")),
        trial("trustzone::checksum", checksum),
        trial("trustzone::exported", exported),
        trial("trustzone::merged", merged),
    ]
}

/// The two programs, compiled, on the example's board with some further lines.
struct Pair {
    folder: Folder,
    secure: Vec<String>,
    app: Vec<String>,
}

impl Pair {
    fn new(settings: &str) -> Result<Self> {
        let folder = Folder::new()?;
        folder.write("base.toml", std::fs::read(workspace().join("examples/trustzone/board.toml"))?)?;
        folder.write("board.toml", format!("extends = 'base.toml'\n{settings}"))?;
        let secure = compile(&folder, ARCH, "gcc", &format!("{PICOLIBC} -mcmse"), &["trustzone/secure.c"])?;
        let app = compile(&folder, ARCH, "gcc", PICOLIBC, &["trustzone/app.c"])?;
        Ok(Self { folder, secure, app })
    }

    fn link(&self, dialect: Dialect, inputs: &[String], options: &str) -> Result<()> {
        self.folder
            .run(dialect.firmld(ARCH).args(inputs).arg("--board=board.toml").args(words(options)?))?
            .silent_success()
    }

    fn link_secure(&self, dialect: Dialect, options: &str) -> Result<()> {
        self.link(dialect, &self.secure, &format!("--partition=secure --out-implib=gateways.o -o secure.elf {options}"))
    }

    fn link_app(&self, dialect: Dialect, options: &str) -> Result<()> {
        self.link(dialect, &self.app, &format!("--partition=app gateways.o -o app.elf {options}"))
    }

    /// Boots these files, each given as QEMU's loader takes it.
    fn boot(&self, files: &[&str]) -> Result<()> {
        let mut qemu = ARCH.board().command()?;
        files.iter().for_each(|file| _ = qemu.args(["-device", &format!("loader,file={file}")]));
        let printed = self.folder.run(&mut qemu)?.success()?.text();
        ensure!(printed == "balance=42\n", "it printed {printed:?}");
        Ok(())
    }
}

fn boots(dialect: Dialect, options: &str) -> Result<()> {
    let pair = Pair::new("stack.size = '4K'")?;
    pair.link_secure(dialect, &format!("{options} --flat-image=secure.hex"))?;
    pair.link_app(dialect, &format!("{options} --flat-image=app.hex"))?;
    let exported = pair.folder.tool(ARCH.tool("nm").args(["-n", "gateways.o"]))?.text();
    let addresses: Vec<_> = exported.lines().filter_map(|line| line.split(' ').next()).collect();
    ensure!(addresses == ["1003fc00", "1003fc08"], "the import library has\n{exported}");
    pair.boot(&["secure.hex", "app.hex"])
}

/// A checksum at the end of the secure image follows the gateways, and covers them.
fn checksum() -> Result<()> {
    for (settings, length) in [("", (255 << 10) + 32 + 32), ("image.length = '256K'", 256 << 10)] {
        let pair = Pair::new(&format!("stamp.sum.kind = 'sha256'\n{settings}"))?;
        pair.link_secure(Dialect::Gnu, "--flat-image=secure.bin")?;
        pair.link_app(Dialect::Gnu, "")?;
        let image = pair.folder.read("secure.bin")?;
        ensure!(image.len() == length, "the image has {} bytes", image.len());
        let (covered, stamp) = image.split_at(length - 32);
        pair.folder.write("covered", covered)?;
        let sum = pair.folder.tool(std::process::Command::new("sha256sum").arg("covered"))?.text();
        ensure!(
            sum.starts_with(&String::from_iter(stamp.iter().map(|byte| format!("{byte:02x}")))),
            "the sum is {sum}"
        );
        pair.boot(&["secure.elf", "app.elf"])?;
    }
    Ok(())
}

/// The two aliases are one flash: a raw image has no gap between them, and files that overlap in it are refused.
fn merged() -> Result<()> {
    let pair = Pair::new("")?;
    pair.link_secure(Dialect::Gnu, "--flat-image=secure.bin")?;
    pair.link_app(Dialect::Gnu, "--flat-image=app.bin")?;
    let merge = |arguments: &str| pair.folder.run(Dialect::Gnu.firmld(ARCH).arg("merge").args(words(arguments)?));
    let app = pair.folder.read("app.bin")?;
    for input in
        ["app.elf secure.elf", "app.bin@app secure.elf", "app.bin@0x10040000 secure.elf", "app.elf secure.bin@secure"]
    {
        merge(&format!("{input} -o all.hex -o all.bin"))?.silent_success()?;
        ensure!(pair.folder.read("all.bin")?[256 << 10..] == app, "{input} is misplaced");
        pair.boot(&["all.hex"])?;
        pair.boot(&["all.bin,force-raw=on,addr=0x10000000"])?;
    }
    for (inputs, complaint) in [
        ("secure.elf app.bin@0", "overlap at 0x10000000"),
        ("secure.elf app.elf app.bin@0x10040000", "overlap at 0x10040000"),
        ("app.elf", "nothing is at 0x10000000"),
        ("secure.elf app.bin@0x1007ff00", "runs past the end of app"),
    ] {
        let said = merge(&format!("{inputs} -o all.hex"))?.stderr;
        ensure!(said.contains(complaint), "of {inputs} it said:\n{said}");
    }
    Ok(())
}

/// GNU ld links the secure image with the board's script, and firmld the application with its import library.
fn exported() -> Result<()> {
    let pair = Pair::new("image.partition = 'secure'")?;
    link_with_gnu(
        &pair.folder,
        ARCH,
        Runtime::PICOLIBC,
        &pair.secure,
        "--cmse-implib --out-implib=gateways.o",
        "secure.elf",
    )?;
    pair.link_app(Dialect::Gnu, "")?;
    pair.boot(&["secure.elf", "app.elf"])
}
