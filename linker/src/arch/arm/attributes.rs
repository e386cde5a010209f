//! Merges Arm's build attributes.

use crate::arch::attributes::{Contributor, Tags};
use crate::diagnostic::{Diagnostic, Log};
use crate::dialect::Dialect;
use crate::options::Options;

const CPU_NAME: u64 = 5;
const CPU_ARCH: u64 = 6;
pub(super) const PROFILE: u64 = 7;
pub(super) const ARM_INSTRUCTIONS: u64 = 8;
const FP_ARCH: u64 = 10;
const WCHAR_SIZE: u64 = 18;
const FP_NUMBER_MODEL: u64 = 23;
const ALIGN_PRESERVED: u64 = 25;
const ENUM_SIZE: u64 = 26;
const FP_ARGUMENTS: u64 = 28;
const OPTIMISATION_GOALS: [u64; 2] = [30, 31];

const IN_FP_REGISTERS: u64 = 1;
const WITH_EITHER_CONVENTION: u64 = 3;

/// An M-profile architecture. A later one runs the code of an earlier one, except that
/// `V8Baseline` and the two `V7` each have instructions that the other lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named after its architecture")]
pub enum Core {
    V6,
    V8Baseline,
    V7,
    V7E,
    V8Mainline,
    V81Mainline,
}

impl std::fmt::Display for Core {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let names = ["Armv6-M", "Armv8-M Baseline", "Armv7-M", "Armv7E-M", "Armv8-M Mainline", "Armv8.1-M"];
        out.write_str(names[*self as usize])
    }
}

impl Core {
    /// The least architecture that runs Thumb code with these attributes.
    pub fn of(tags: &Tags) -> Self {
        match tags.number(CPU_ARCH) {
            8 | 10 => Self::V7,
            13 => Self::V7E,
            16 => Self::V8Baseline,
            14 | 15 | 17..=20 => Self::V8Mainline,
            21.. => Self::V81Mainline,
            _ => Self::V6,
        }
    }

    /// Whether it has the whole of Thumb-2.
    pub fn has_thumb2(self) -> bool {
        self >= Self::V7
    }

    /// Whether it has `MOVW` and `MOVT`.
    pub fn has_wide_moves(self) -> bool {
        self >= Self::V8Baseline
    }
}

/// The image's attributes and `e_flags`.
pub fn merge_attributes(inputs: &[Contributor], options: &Options, log: &Log) -> Result<(Tags, u32), Diagnostic> {
    let mut merged = Tags::default();
    for (_, tags) in inputs {
        for (&tag, &value) in &tags.numbers {
            let old = merged.numbers.entry(tag).or_insert(value);
            *old = match tag {
                WCHAR_SIZE | ENUM_SIZE | PROFILE if *old != 0 => *old,
                ALIGN_PRESERVED => value.min(*old),
                FP_ARCH => merge_fp_arch(*old, value),
                _ if OPTIMISATION_GOALS.contains(&tag) && *old != value => 0,
                _ => value.max(*old),
            };
        }
    }
    let cores = || inputs.iter().map(|(_, tags)| Core::of(tags));
    if let Some((_, largest)) = inputs.iter().rev().max_by_key(|(_, tags)| (Core::of(tags), tags.number(CPU_ARCH))) {
        let needs_both =
            cores().any(|core| core == Core::V8Baseline) && matches!(Core::of(largest), Core::V7 | Core::V7E);
        merged.numbers.insert(CPU_ARCH, if needs_both { 17 } else { largest.number(CPU_ARCH) });
        merged.texts.extend(largest.texts.get(&CPU_NAME).map(|name| (CPU_NAME, name.clone())));
    }

    let passes_floats = |(_, tags): &&Contributor| {
        tags.number(FP_NUMBER_MODEL) != 0 && tags.number(FP_ARGUMENTS) != WITH_EITHER_CONVENTION
    };
    let with = |hard: bool| {
        inputs.iter().filter(passes_floats).find(|(_, t)| (t.number(FP_ARGUMENTS) == IN_FP_REGISTERS) == hard)
    };
    if let (Some((hard, _)), Some((soft, _)), false) =
        (with(true), with(false), options.allow_mismatch || options.allows("float-abi"))
    {
        let finding = Diagnostic::error("float-abi", "the objects disagree on how floating-point arguments are passed")
            .note(format!("{} passes them in VFP registers (hard float)", hard.name))
            .note(format!("{} passes them in integer registers (soft float)", soft.name))
            .help("build all with the same -mfloat-abi, or pass --no-warn-mismatch if no float crosses between them");
        match options.dialect {
            Dialect::Gnu => return Err(finding),
            Dialect::Lld => log.warn(finding),
        }
    }
    let is_hard = with(true).is_some() || (with(false).is_none() && merged.number(FP_ARGUMENTS) == IN_FP_REGISTERS);
    merged.numbers.insert(FP_ARGUMENTS, is_hard.into());
    let (eabi_5, soft_float, hard_float) = (0x0500_0000, 0x200, 0x400);
    Ok((merged, eabi_5 | if is_hard { hard_float } else { soft_float }))
}

/// The later version with the larger register file. From version 3 on, an odd value has 32 registers.
fn merge_fp_arch(one: u64, other: u64) -> u64 {
    let latest = one.max(other);
    let has_all_registers = |arch: u64| arch >= 3 && arch % 2 == 1;
    if latest.is_multiple_of(2) && has_all_registers(one.min(other)) { latest - 1 } else { latest }
}
