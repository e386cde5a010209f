//! What other tools, and cores with few extensions, make of a board's image.

use anyhow::{Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::Dialect;
use firmld_tests::process::words;
use firmld_tests::trial;
use libtest_mimic::Trial;

const MAIN: &str = "int main(void) { return 0; }";

pub fn trials() -> Vec<Trial> {
    vec![trial("tools::size", size), trial("tools::fence", fence), trial("tools::uf2", uf2), trial("tools::mve", mve)]
}

/// Links one C file as `out`.
fn link(arch: Arch, dialect: Dialect, source: &str, flags: &str, options: &str) -> Result<Folder> {
    let folder = Folder::new()?;
    folder.write("a.c", source)?;
    folder.tool(arch.compiler("gcc").args(words(flags)?).args(["-c", "a.c"]))?;
    folder.run(dialect.firmld(arch).args(words(options)?).args(["a.o", "-o", "out"]))?.success()?;
    Ok(folder)
}

fn has_word(folder: &Folder, word: u32) -> Result<bool> {
    Ok(folder.read("out")?.windows(4).any(|bytes| bytes == word.to_le_bytes()))
}

fn size() -> Result<()> {
    for dialect in [Dialect::Gnu, Dialect::Lld] {
        let folder = link(Arch::Thumbv7m, dialect, MAIN, "", "--board=qemu-lm3s6965evb")?;
        let table = folder.tool(Arch::Thumbv7m.tool("size").arg("out"))?.text();
        let sizes: Vec<u64> = table.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        ensure!(sizes[0] < 1024 && sizes[2] == 64 * 1024, "the stack does not count as bss:\n{table}");
    }
    Ok(())
}

/// `fence.i` is an extension, which only an image with code in RAM needs.
fn fence() -> Result<()> {
    for (attribute, is_needed) in [("", false), ("__attribute__((section(\".ramfunc\")))", true)] {
        let source = format!("{attribute} {MAIN}");
        let folder = link(Arch::Rv32, Dialect::Gnu, &source, "", "--board=qemu-sifive-e --oformat=binary")?;
        ensure!(has_word(&folder, 0x100f)? == is_needed, "{source}");
    }
    Ok(())
}

/// Integer vector instructions need the bits of CPACR that enable the FPU.
fn mve() -> Result<()> {
    for (cpu, is_needed) in [("cortex-m55+nofp+nomve", false), ("cortex-m55+nofp", true)] {
        let (flags, options) = (format!("-mcpu={cpu} -mfloat-abi=softfp"), "--board=board.toml --oformat=binary");
        let folder = Folder::new()?;
        folder.write("board.toml", "memory.RAM = { kind = 'ram', origin = 0, length = '4K' }")?;
        folder.write("a.c", MAIN)?;
        folder.tool(std::process::Command::new("arm-none-eabi-gcc").args(words(&flags)?).args(["-c", "a.c"]))?;
        folder.run(Dialect::Gnu.firmld(Arch::Thumbv8m).args(words(options)?).args(["a.o", "-o", "out"]))?.success()?;
        ensure!(has_word(&folder, 0xf << 20)? == is_needed, "{cpu}");
    }
    Ok(())
}

/// The RP2040's boot ROM finds the sector to erase by a block's number, so its images start at a whole sector.
fn uf2() -> Result<()> {
    for (family, first) in [(0xe48b_ff56u32, 0x1000_8000u32), (0x68ed_2b88, 0x1000_8100)] {
        let options = format!("-Ttext=0x10008100 -e main --oformat=uf2 --uf2-family={family}");
        let folder = link(Arch::Thumbv6m, Dialect::Gnu, MAIN, "", &options)?;
        ensure!(folder.read("out")?[12..16] == first.to_le_bytes(), "{family:#x}");
    }
    Ok(())
}
