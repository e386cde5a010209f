//! The processors under test, with their cross tools and emulated boards.

use crate::process::{self, Outcome};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::Command;

/// A processor and its ABI.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Arch {
    /// Cortex-M0.
    Thumbv6m,
    /// Cortex-M3.
    Thumbv7m,
    /// Cortex-M4 with the hard-float ABI.
    Thumbv7emHf,
    /// Cortex-M33.
    Thumbv8m,
    /// RV32IMAC.
    Rv32,
    /// RV64IMAC.
    Rv64,
}

impl Arch {
    /// Whether this is a Cortex-M.
    pub fn is_arm(self) -> bool {
        !matches!(self, Self::Rv32 | Self::Rv64)
    }

    fn triple(self) -> &'static str {
        if self.is_arm() { "arm-none-eabi" } else { "riscv64-unknown-elf" }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Thumbv6m => &["-mthumb", "-mcpu=cortex-m0"],
            Self::Thumbv7m => &["-mthumb", "-mcpu=cortex-m3"],
            Self::Thumbv7emHf => &["-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=hard"],
            Self::Thumbv8m => &["-mthumb", "-mcpu=cortex-m33"],
            Self::Rv32 => &["-march=rv32imac", "-mabi=ilp32"],
            Self::Rv64 => &["-march=rv64imac", "-mabi=lp64", "-mcmodel=medany"],
        }
    }

    /// Rust's name for this processor.
    pub fn rust_target(self) -> &'static str {
        match self {
            Self::Thumbv6m => "thumbv6m-none-eabi",
            Self::Thumbv7m => "thumbv7m-none-eabi",
            Self::Thumbv7emHf => "thumbv7em-none-eabihf",
            Self::Thumbv8m => "thumbv8m.main-none-eabi",
            Self::Rv32 => "riscv32imac-unknown-none-elf",
            Self::Rv64 => "riscv64imac-unknown-none-elf",
        }
    }

    /// A program of the GNU cross toolchain, such as `ar` or `objcopy`.
    pub fn tool(self, name: &str) -> Command {
        Command::new(format!("{}-{name}", self.triple()))
    }

    /// `gcc`, `g++` or `clang`, set to this processor.
    pub fn compiler(self, driver: &str) -> Command {
        let mut command = if driver == "clang" {
            let mut clang = Command::new("clang-19");
            clang.arg(format!("--target={}", self.triple()));
            clang
        } else {
            self.tool(driver)
        };
        command.args(self.flags());
        command
    }

    /// A QEMU board with this processor.
    pub fn board(self) -> Board {
        Board(match self {
            Self::Thumbv6m => "qemu-system-arm -M microbit",
            Self::Thumbv7m => "qemu-system-arm -M mps2-an385",
            Self::Thumbv7emHf => "qemu-system-arm -M mps2-an386",
            Self::Thumbv8m => "qemu-system-arm -M mps2-an505",
            Self::Rv32 => "qemu-system-riscv32 -M virt -bios none",
            Self::Rv64 => "qemu-system-riscv64 -M virt -bios none",
        })
    }

    /// Where that board starts, and where it has RAM. It does not hold for the Cortex-M33's.
    pub fn flash_and_ram(self) -> (u32, u32) {
        if self.is_arm() { (0, 0x2000_0000) } else { (0x8000_0000, 0x8040_0000) }
    }
}

/// The start of a QEMU command line: the program and its machine.
#[derive(Clone, Copy)]
pub struct Board(pub &'static str);

impl Board {
    /// The command line, less the image, with semihosting output sent to the given QEMU character device.
    pub fn command_line(self, console: &str) -> String {
        format!(
            "{} -display none -monitor none -serial none -nic none -chardev {console},id=out \
             -semihosting-config enable=on,target=native,chardev=out",
            self.0
        )
    }

    /// QEMU, less the image, with semihosting output on stdout.
    pub fn command(self) -> Result<Command> {
        let words = process::words(&self.command_line("stdio"))?;
        let mut qemu = Command::new(&words[0]);
        qemu.args(&words[1..]);
        Ok(qemu)
    }

    /// Runs an ELF file or a flat binary, which must exit with status 0.
    pub fn boot(self, image: &Path) -> Result<Outcome> {
        process::run(self.command()?.arg("-kernel").arg(image))?.success()
    }
}
