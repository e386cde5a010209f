//! Links that a compiler or a build system drives, and the map: what needs more than one command.

#[path = "drivers/builds.rs"]
mod builds;
#[path = "drivers/lto.rs"]
mod lto;
#[path = "drivers/reports.rs"]
mod reports;

use std::process::{Command, ExitCode};

use anyhow::Result;
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::linker::gcc_dir;
use firmld_tests::process::{Outcome, words};

const SCRIPT: &str = "
MEMORY { FLASH (rx) : ORIGIN = 0x1000, LENGTH = 64K  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K }
ENTRY(start)
SECTIONS {
  .text : { *(.text .text.*) *(.rodata* .srodata*) } >FLASH
  .data : { *(.data* .sdata*) } >RAM AT>FLASH
  .bss : { *(.bss* .sbss*) *(COMMON) } >RAM
  /DISCARD/ : { *(.ARM.exidx* .eh_frame) }
}";

/// A folder of sources, with a `tmp` folder for the tools' temporary files.
struct Project {
    folder: Folder,
    arch: Arch,
}

impl Project {
    fn new(arch: Arch, files: &[(&str, &str)]) -> Result<Self> {
        let folder = Folder::new()?;
        folder.make_parent("tmp/file")?;
        folder.write("link.ld", SCRIPT)?;
        files.iter().try_for_each(|(name, text)| folder.write(name, text))?;
        Ok(Self { folder, arch })
    }

    fn run(&self, mut command: Command, arguments: &str) -> Result<Outcome> {
        self.folder.run(command.args(words(arguments)?).env("TMPDIR", self.folder.join("tmp")))
    }

    fn gcc(&self, arguments: &str) -> Result<Outcome> {
        self.run(self.arch.compiler("gcc"), arguments)
    }

    fn tool(&self, name: &str, arguments: &str) -> Result<Outcome> {
        self.run(self.arch.tool(name), arguments)?.success()
    }

    /// The option that makes gcc link with firmld.
    fn switch(&self) -> Result<String> {
        Ok(format!("-B{}", gcc_dir(&self.folder)?))
    }

    fn text(&self, name: &str) -> Result<String> {
        Ok(String::from_utf8(self.folder.read(name)?)?)
    }
}

fn main() -> ExitCode {
    firmld_tests::run_trials([lto::trials(), reports::trials(), builds::trials()].into_iter().flatten().collect())
}
