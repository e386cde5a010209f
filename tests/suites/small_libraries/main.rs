//! What `--optimize-size` does to libraries: compact memory routines, dead functions, and cortex-m-rt's data.

mod data;
mod dead;
mod routines;

use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use firmld_tests::arch::Arch;
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;
use firmld_tests::run_trials;

fn main() -> ExitCode {
    run_trials(routines::trials().into_iter().chain(dead::trials()).chain(data::trials()).collect())
}

/// A folder with start-up code and a script.
struct Project {
    folder: Folder,
    arch: Arch,
}

impl Project {
    /// `in_ram` are the script's rules for code that runs from RAM.
    fn new(arch: Arch, in_ram: &str) -> Result<Self> {
        let (project, (flash, ram)) = (Self { folder: Folder::new()?, arch }, arch.flash_and_ram());
        let entry = if arch.is_arm() { "reset_handler" } else { "_start" };
        let script = format!(
            "MEMORY {{ FLASH (rx) : ORIGIN = {flash}, LENGTH = 256K  RAM (rwx) : ORIGIN = {ram}, LENGTH = 16K }}
            ENTRY({entry})
            SECTIONS {{
                .vectors : {{ KEEP(*(.vectors)) }} > FLASH
                .data : ALIGN(8) {{ data_start = .; {in_ram} *(.data* .sdata*) . = ALIGN(8); data_end = .; }} > RAM AT> FLASH
                .text : {{ *(.text .text.*) *(.rodata* .srodata* .ARM.extab*) }} > FLASH
                .ARM.exidx : {{ __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }} > FLASH
                .bss : {{ bss_start = .; *(.bss* .sbss* COMMON) bss_end = .; }} > RAM
                data_load = LOADADDR(.data); stack_top = ORIGIN(RAM) + LENGTH(RAM);
            }}"
        );
        project.folder.write("link.ld", script)?;
        project.compile("start", include_str!("start.c"), "")?;
        Ok(project)
    }

    fn compile(&self, name: &str, source: &str, flags: &str) -> Result<()> {
        let file = format!("{name}.c");
        self.folder.write(&file, source)?;
        let mut gcc = self.arch.compiler("gcc");
        self.folder
            .tool(gcc.args(["-O2", "-g", "-ffreestanding", "-c", &file]).args(flags.split_whitespace()))
            .map(drop)
    }

    /// The path of one of gcc's libraries.
    fn library(&self, name: &str) -> Result<String> {
        Ok(self
            .folder
            .tool(self.arch.compiler("gcc").arg(format!("-print-file-name={name}")))?
            .text()
            .trim()
            .to_owned())
    }

    /// Links without a word of complaint, and boots the image. The report is `report.json`.
    fn run(&self, output: &str, arguments: &str) -> Result<Image> {
        let mut firmld = Dialect::Gnu.firmld(self.arch);
        firmld.args(["-Tlink.ld", "--gc-sections", "--optimize-size", "--report=report.json", "start.o", "-o", output]);
        self.folder.run(firmld.args(arguments.split_whitespace()).arg(self.library("libgcc.a")?))?.silent_success()?;
        self.arch.board().boot(&self.folder.join(output))?;
        Image::read(&self.folder.join(output))
    }

    /// Whether the latest report has these words.
    fn reports(&self, words: &str) -> Result<bool> {
        Ok(String::from_utf8(self.folder.read("report.json")?)?.contains(words))
    }

    /// Stops at each address once, and requires that gdb finds its way back to `main`. Returns the backtraces.
    fn backtraces(&self, image: &str, addresses: impl Iterator<Item = u64>) -> Result<String> {
        let stop = |address| format!("tbreak *{address:#x}\ncommands\nbacktrace\ncontinue\nend\n");
        let (qemu, stops) = (self.arch.board().command_line("null"), String::from_iter(addresses.map(stop)));
        let script =
            format!("target remote | {qemu} -gdb stdio -S -kernel {image}\ntbreak main\ncontinue\n{stops}continue\n");
        self.folder.write("stops.gdb", script)?;
        let session =
            self.folder.run(Command::new("gdb-multiarch").args(["-batch", "-nx", "-x", "stops.gdb", image]))?.text();
        let mut traces = session.split("\n#0 ").skip(1).peekable();
        traces.peek().with_context(|| format!("nothing stopped:\n{session}"))?;
        ensure!(traces.all(|trace| trace.contains(" main (")), "gdb is lost:\n{session}");
        Ok(session)
    }
}

/// The size of a function, if the image has it.
fn size_of(image: &Image, name: &str) -> Option<u64> {
    image.symbols.iter().find(|symbol| symbol.name == name).map(|symbol| symbol.size)
}
