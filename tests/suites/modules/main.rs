//! `-pie` and the loader.

mod booting;
mod damage;
mod headers;

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::{Dialect, workspace};
use firmld_tests::process::words;

/// The example's C module.
fn counter() -> Result<String> {
    Ok(std::fs::read_to_string(workspace().join("examples/modules/counter.c"))?)
}

/// Compiles a source to `module.o`.
fn compiled(arch: Arch, compiler: &str, source: &str) -> Result<Folder> {
    let folder = Folder::new()?;
    folder.write("module.c", source)?;
    folder.tool(arch.compiler(compiler).args(["-c", "-Os", "-g", "-fPIC", "-ffunction-sections", "module.c"]))?;
    Ok(folder)
}

/// Links `module.o` to `module.elf`, silently.
fn link(folder: &Folder, arch: Arch, dialect: Dialect, flags: &str) -> Result<Vec<u8>> {
    folder.run(dialect.firmld(arch).args(words(&format!("-pie module.o -o module.elf {flags}"))?))?.silent_success()?;
    folder.read("module.elf")
}
