//! The Rust targets that firmld links.

use std::path::Path;

use crate::config::Config;

/// The instruction set of a bare-metal target, as far as choosing a machine needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// Armv6-M
    V6M,
    /// Armv7-M
    V7M,
    /// Armv7E-M
    V7EM,
    /// Armv8-M, baseline or mainline
    V8M,
    /// Armv8.1-M
    V81M,
    /// 32-bit RISC-V
    Rv32,
    /// 64-bit RISC-V
    Rv64,
}

impl Architecture {
    /// The architecture of a target, or `None` if firmld does not link for it.
    pub fn of(triple: &str) -> Option<Self> {
        let mut parts = triple.split('-');
        let first = parts.next()?;
        parts.find(|part| *part == "none")?;
        let prefixes = [
            ("thumbv6m", Self::V6M),
            ("thumbv7m", Self::V7M),
            ("thumbv7em", Self::V7EM),
            ("thumbv8m", Self::V8M),
            ("thumbv8.1m", Self::V81M),
            ("riscv32", Self::Rv32),
            ("riscv64", Self::Rv64),
        ];
        let found = prefixes.into_iter().find(|(prefix, _)| first.starts_with(prefix));
        found.map(|(_, architecture)| architecture)
    }
}

/// The target in `TRIPLE/PROFILE/NAME` or `TRIPLE/PROFILE/FOLDER/NAME`, if firmld links for it.
pub fn of_executable(executable: &Path) -> Option<String> {
    let folders = executable.ancestors().skip(2).take(2);
    let mut names = folders.filter_map(|folder| folder.file_name()?.to_str());
    // A host executable in a project that is named after a target has `target` in between.
    let name = names.find(|name| *name == "target" || Architecture::of(name).is_some())?;
    Architecture::of(name).map(|_| name.to_owned())
}

/// Says how to install a target that rustc knows, but has no libraries for.
pub fn missing(triple: &str, config: &Config) -> Option<String> {
    let answer = config.rustc().args(["--print", "target-libdir", "--target", triple]).output().ok()?;
    let is_missing = answer.status.success() && !Path::new(str::from_utf8(&answer.stdout).ok()?.trim_end()).exists();
    is_missing.then(|| format!("the Rust target {triple} is not installed\nhelp: run `rustup target add {triple}`"))
}

#[cfg(test)]
mod tests {
    use super::Architecture;

    #[test]
    fn only_bare_metal_microcontrollers_count() {
        assert_eq!(Architecture::of("thumbv8m.main-none-eabihf"), Some(Architecture::V8M));
        assert_eq!(Architecture::of("riscv32imc-unknown-none-elf"), Some(Architecture::Rv32));
        for other in ["riscv32imc-esp-espidf", "riscv64gc-unknown-linux-gnu", "armv7r-none-eabi"] {
            assert_eq!(Architecture::of(other), None);
        }
    }
}
