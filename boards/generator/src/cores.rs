//! What the sources say of a chip's core. The linker refuses objects on these facts, so none is a guess.

use crate::witnesses::Claim;

/// From the least to the most.
const ARCHITECTURES: &[&str] =
    &["rv32e", "rv32i", "armv6-m", "armv8-m.base", "armv7-m", "armv7e-m", "armv8-m.main", "armv8.1-m.main"];
const FPUS: &[&str] = &["none", "single", "double"];

/// The values of a board's `[core]`.
#[derive(Clone, Copy, Default)]
pub struct Core {
    pub architecture: Option<&'static str>,
    pub fpu: Option<&'static str>,
    pub lacks: Option<&'static str>,
}

impl Core {
    /// A Cortex-M by its number, such as `0plus` or `33`, and whether it has an FPU, if that is known.
    pub fn cortex(model: &str, has_fpu: Option<bool>) -> Self {
        let architecture = match model {
            "0" | "0+" | "0plus" => Some("armv6-m"),
            "3" => Some("armv7-m"),
            "4" | "7" => Some("armv7e-m"),
            "23" => Some("armv8-m.base"),
            "33" => Some("armv8-m.main"),
            "55" | "85" => Some("armv8.1-m.main"),
            _ => None,
        };
        let fpu = match (has_fpu, model) {
            (Some(false), _) => Some("none"),
            (Some(true), "4" | "33") => Some("single"),
            _ => None,
        };
        Self { architecture, fpu, lacks: None }
    }

    /// A RISC-V core by the `-march` that its vendor builds with, such as `rv32imac`.
    pub fn riscv(march: &str) -> Self {
        let letters = march.trim_start_matches("rv32").split(['_', 'x']).next().unwrap_or("");
        Self {
            architecture: Some(if letters.starts_with('e') { "rv32e" } else { "rv32i" }),
            fpu: (!letters.contains(['f', 'g'])).then_some("none"),
            lacks: (letters == "ec").then_some("M,Zmmul,A,Zaamo,Zalrsc"),
        }
    }

    /// Where sources differ the larger core counts, since a wrong refusal is worse than a missed one.
    pub fn agreed(probed: &str, is_confirmed: bool, claims: &[(&str, Claim)]) -> Self {
        // probe-rs has one word for all of Armv8-M and one for RISC-V, and misnames the cores of some rare chips.
        let probed = match probed {
            "armv6m" => Some("armv6-m"),
            "armv7m" => Some("armv7-m"),
            "armv7em" => Some("armv7e-m"),
            _ => None,
        };
        let cores = || claims.iter().map(|found| found.1.core);
        let rank = |order: &'static [&str]| move |value: &&str| order.iter().position(|other| other == value);
        let architectures = cores().filter_map(|core| core.architecture).chain(probed.filter(|_| is_confirmed));
        Self {
            architecture: architectures.max_by_key(rank(ARCHITECTURES)),
            fpu: cores().filter_map(|core| core.fpu).max_by_key(rank(FPUS)),
            lacks: cores().find_map(|core| core.lacks),
        }
    }
}
