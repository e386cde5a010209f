//! The Rust targets that firmld links.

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
