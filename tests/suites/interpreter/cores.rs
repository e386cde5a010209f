//! The cores that are compared, and how a program is built and run for each.

use anyhow::{Context, Result};
use firmld_tests::arch::{Arch, Board};
use firmld_tests::folder::Folder;
use firmld_tests::image::Image;
use firmld_tests::linker::Dialect;

const ARM: [&str; 4] =
    [include_str!("armv6m.txt"), include_str!("armv7m.txt"), include_str!("armv8m.txt"), include_str!("armv81m.txt")];
const RISCV: [&str; 2] = [include_str!("rv32.txt"), include_str!("rv64.txt")];

/// Where in the state the stack pointer starts. The registers lie there, and the scratch area above them.
pub const STACK: u64 = 128;

#[derive(Clone, Copy)]
pub struct Core {
    pub name: &'static str,
    pub arch: Arch,
    /// The compiler's option that chooses it.
    option: &'static str,
    board: Board,
    pub grammars: &'static [&'static str],
    code: u64,
    /// The address of the memory that a sequence works on.
    pub state: u64,
}

pub fn all() -> [Core; 6] {
    let core = |name, arch: Arch, option, grammars| {
        let (code, state) = arch.flash_and_ram();
        Core { name, arch, option, board: arch.board(), grammars, code: code.into(), state: state.into() }
    };
    let m33 = core("armv8m", Arch::Thumbv8m, "-mcpu=cortex-m33", &ARM[..3]);
    let m55 = core("armv8.1m", Arch::Thumbv8m, "-mcpu=cortex-m55", &ARM);
    [
        core("armv6m", Arch::Thumbv6m, "-mcpu=cortex-m0", &ARM[..1]),
        core("armv7m", Arch::Thumbv7m, "-mcpu=cortex-m3", &ARM[..2]),
        Core { code: 0x1000_0000, state: 0x3800_0000, ..m33 },
        Core { board: Board("qemu-system-arm -M mps3-an547"), ..m55 },
        core("rv32", Arch::Rv32, "-march=rv32imac_zba_zbb_zbs", &RISCV[..1]),
        core("rv64", Arch::Rv64, "-march=rv64imac_zba_zbb_zbs", &RISCV),
    ]
}

impl Core {
    pub fn word_size(self) -> usize {
        if self.arch == Arch::Rv64 { 8 } else { 4 }
    }

    /// The bytes of a sequence's state: room for pushes, the registers and the scratch area.
    pub fn state_size(self) -> usize {
        STACK as usize + if self.arch.is_arm() { 64 } else { 64 * self.word_size() } + 272
    }

    /// Links the sequences with the code that feeds them. `with_zc` chooses Zcb and Zcmp over their expansions.
    pub fn build(self, folder: &Folder, sequences: &str, with_zc: bool) -> Result<Image> {
        let driver = if self.arch.is_arm() { include_str!("arm.s") } else { include_str!("riscv.s") };
        let (state, size, word) = (self.state, self.state_size(), self.word_size());
        let constants = format!("STATE = {state}; STACK = {STACK}; SIZE = {size}; WORD = {word}");
        let switch = if with_zc { "ZC = 1" } else { "" };
        folder.write("a.s", format!("{constants}\n{switch}\n{driver}{sequences}call finish\n"))?;
        folder.tool(self.arch.compiler("clang").args([self.option, "-Wa,--no-warn", "-c", "a.s"]))?;
        folder.write("link.ld", format!("SECTIONS {{ .text {} : {{ *(.text) }} }}", self.code))?;
        folder.tool(Dialect::Lld.oracle(self.arch).args(["-T", "link.ld", "a.o", "-o", "a.elf"]))?;
        Image::read(&folder.join("a.elf"))
    }

    /// Runs what was built last, and gives the states that the sequences leave. They end at the first that faults.
    pub fn emulate(self, folder: &Folder, before: &[u8]) -> Result<Vec<u8>> {
        folder.write("before", before)?;
        let outcome = folder.run(self.board.command()?.args(["-kernel", "a.elf"]))?;
        folder.read("after").with_context(|| format!("QEMU gave {outcome}"))
    }
}
