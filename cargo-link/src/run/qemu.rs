//! Chooses the QEMU machine that an image can boot on.

use std::process::Command;

use anyhow::{Context, Result};
use firmld_analysis::report::RegionUse;
use firmld_boards::Qemu;

use super::RunOptions;
use crate::target::Architecture::{self, Rv32, Rv64, V6M, V7EM, V7M, V8M, V81M};

const K: u64 = 1 << 10;
const M: u64 = 1 << 20;

struct Machine {
    name: &'static str,
    runs: &'static [Architecture],
    /// Origins and lengths. The machine boots from the start of the first.
    memory: &'static [(u64, u64)],
}

const M3: &[Architecture] = &[V6M, V7M];
const M4: &[Architecture] = &[V6M, V7M, V7EM];
const MPS2: &[(u64, u64)] = &[(0, 4 * M), (0x2000_0000, 4 * M), (0x2100_0000, 16 * M)];
const STM32: &[(u64, u64)] = &[(0x0800_0000, M), (0x2000_0000, 128 * K)];

/// The smallest machines come first.
#[rustfmt::skip]
const MACHINES: &[Machine] = &[
    Machine { name: "microbit", runs: &[V6M], memory: &[(0, 256 * K), (0x2000_0000, 16 * K)] },
    Machine { name: "lm3s6965evb", runs: M3, memory: &[(0, 256 * K), (0x2000_0000, 64 * K)] },
    Machine { name: "mps2-an385", runs: M3, memory: MPS2 },
    Machine { name: "mps2-an386", runs: M4, memory: MPS2 },
    Machine { name: "netduino2", runs: M3, memory: STM32 },
    Machine { name: "netduinoplus2", runs: M4, memory: STM32 },
    Machine { name: "mps2-an505", runs: &[V8M], memory: &[(0x1000_0000, 4 * M), (0x3000_0000, 32 * K), (0x3800_0000, 4 * M)] },
    Machine { name: "mps3-an547", runs: &[V8M, V81M], memory: &[(0, 512 * K), (0x2000_0000, 512 * K), (0x2100_0000, 4 * M)] },
    Machine { name: "virt", runs: &[Rv32, Rv64], memory: &[(0x8000_0000, 128 * M)] },
    Machine { name: "sifive_e", runs: &[Rv32, Rv64], memory: &[(0x2040_0000, 508 * M), (0x8000_0000, 16 * K)] },
];

impl Machine {
    fn holds(&self, region: &RegionUse) -> bool {
        let end = region.origin.saturating_add(region.length);
        self.memory.iter().any(|&(origin, length)| origin <= region.origin && end <= origin + length)
    }

    fn boots(&self, regions: &[RegionUse]) -> bool {
        let starts = regions.is_empty() || regions.iter().any(|region| region.origin == self.memory[0].0);
        starts && regions.iter().all(|region| region.used == 0 || self.holds(region))
    }
}

fn choose(architecture: Architecture, regions: &[RegionUse]) -> Option<&'static str> {
    // A region with nothing in it may still hold the stack, so the fewer are missing the better.
    MACHINES
        .iter()
        .filter(|machine| machine.runs.contains(&architecture) && machine.boots(regions))
        .min_by_key(|machine| regions.iter().filter(|region| !machine.holds(region)).count())
        .map(|machine| machine.name)
}

/// The QEMU command for a link, short of the ELF file's path.
pub fn for_elf(triple: &str, regions: &[RegionUse], board: Option<&Qemu>, options: &RunOptions) -> Result<Command> {
    let mut qemu = command(triple, regions, board, options)?;
    qemu.arg("-kernel");
    Ok(qemu)
}

/// The QEMU command for a machine that has nothing in its memory yet.
pub fn command(triple: &str, regions: &[RegionUse], board: Option<&Qemu>, options: &RunOptions) -> Result<Command> {
    let board = board.filter(|_| options.machine.is_none());
    let machine = options.machine.as_deref().or(board.map(|board| board.machine.as_str()));
    let architecture = Architecture::of(triple).with_context(|| format!("QEMU cannot run {triple}"))?;
    let machine = machine.or_else(|| choose(architecture, regions)).with_context(|| {
        format!(
            "no QEMU machine for {triple} has these memory regions\n\
             help: set `target.{triple}.runner` in .cargo/config.toml, or name a machine with `--machine`"
        )
    })?;
    let mut qemu = Command::new(match architecture {
        Rv32 => "qemu-system-riscv32",
        Rv64 => "qemu-system-riscv64",
        V6M | V7M | V7EM | V8M | V81M => "qemu-system-arm",
    });
    qemu.args(["-machine", machine]);
    let further: Vec<_> = board.iter().flat_map(|board| board.args.iter()).map(|word| word.as_str()).collect();
    if matches!(architecture, Rv32 | Rv64) && !further.contains(&"-bios") {
        qemu.args(["-bios", "none"]);
    }
    qemu.args(further);
    // Unlike `-nographic`, this leaves Ctrl-C working.
    qemu.args(["-display", "none", "-monitor", "none", "-serial", "stdio"]);
    qemu.args(["-semihosting-config", "enable=on,target=native"]);
    Ok(qemu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chooses_by_architecture_and_memory() {
        for (architecture, flash, ram, expected) in [
            (V6M, 0, 16 * K, Some("microbit")),
            (V6M, 0, 32 * K, Some("lm3s6965evb")),
            (V7M, 0, M, Some("mps2-an385")),
            (V7EM, 0, 16 * K, Some("mps2-an386")),
            (V7EM, 0x0800_0000, 128 * K, Some("netduinoplus2")),
            (V7M, 0x8000, 16 * K, None),
            (V6M, 0x1000_0000, 16 * K, None),
        ] {
            let regions = [(flash, 64 * K, 100), (0x2000_0000, ram, 0)].map(|facts| {
                let mut region = RegionUse::default();
                (region.origin, region.length, region.used) = facts;
                region
            });
            assert_eq!(choose(architecture, &regions), expected);
        }
    }
}
