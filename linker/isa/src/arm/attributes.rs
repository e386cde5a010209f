//! Merges Arm's build attributes.

use crate::attributes::{Conflict, Contributor, Subject, Tags, disagreement, unknown_tag};

const CPU_NAME: u64 = 5;
const CPU_ARCH: u64 = 6;
/// `Tag_CPU_arch_profile`
pub const PROFILE: u64 = 7;
/// `Tag_ARM_ISA_use`
pub const ARM_INSTRUCTIONS: u64 = 8;
const FP_ARCH: u64 = 10;
const R9_USE: u64 = 14;
const WRITABLE_DATA: u64 = 15;
const WCHAR_SIZE: u64 = 18;
const FP_NUMBER_MODEL: u64 = 23;
const ALIGN_PRESERVED: u64 = 25;
const ENUM_SIZE: u64 = 26;
const HARD_FP_USE: u64 = 27;
const FP_ARGUMENTS: u64 = 28;
const OPTIMISATION_GOALS: [u64; 2] = [30, 31];

const HALF_FORMAT: u64 = 38;
const MVE_ARCH: u64 = 48;
const BTI_USE: u64 = 74;

const SINGLE_PRECISION_ONLY: u64 = 1;
const STATIC_BASE: u64 = 1;
const R9_UNUSED: u64 = 3;
const FROM_STATIC_BASE: u64 = 2;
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

/// The bits in the widest floats that code with these attributes may have instructions for, or 0.
pub fn float_width(tags: &Tags) -> u32 {
    match (tags.number(FP_ARCH), tags.number(HARD_FP_USE)) {
        (0, _) => 0,
        (_, SINGLE_PRECISION_ONLY) => 32,
        _ => 64,
    }
}

/// Whether a compiler gave these attributes. An assembler says nothing of C's types and numbers.
pub fn is_compiled(tags: &Tags) -> bool {
    [WCHAR_SIZE, FP_NUMBER_MODEL, ENUM_SIZE].iter().any(|&tag| tags.number(tag) != 0)
}

/// Whether code with these attributes may use the M-profile vector extension.
pub fn has_vector_extension(tags: &Tags) -> bool {
    tags.number(MVE_ARCH) != 0
}

/// Whether code with these attributes marks the targets of indirect branches.
pub fn has_landing_pads(tags: &Tags) -> bool {
    tags.number(BTI_USE) != 0
}

/// The first way in which the objects cannot work together, by the "Addenda to the ABI for the Arm Architecture".
/// The passing of floats is a check of its own.
pub fn conflict(inputs: &[Contributor]) -> Option<Conflict> {
    // The addenda give no other numbers below 64 a meaning.
    let is_known = |tag| matches!(tag, 4..=32 | 34 | 36 | 38 | 42 | 44 | 46 | 48 | 50 | 52);
    let halves = |tags: &Tags| match tags.number(HALF_FORMAT) {
        0 => None,
        1 => Some("IEEE"),
        _ => Some("alternative"),
    };
    let r9 = |tags: &Tags| match tags.number(R9_USE) {
        _ if tags.number(WRITABLE_DATA) == FROM_STATIC_BASE => Some("the static base"),
        R9_UNUSED => None,
        STATIC_BASE => Some("the static base"),
        0 => Some("an ordinary register"),
        _ => Some("the thread pointer"),
    };
    unknown_tag(inputs, is_known)
        .or_else(|| disagreement(inputs, "the format of __fp16", halves))
        .or_else(|| disagreement(inputs, "the use of r9", r9))
}

/// The types that differ in size. They matter only if such values pass between the objects.
pub fn type_sizes(inputs: &[Contributor]) -> impl Iterator<Item = Conflict> {
    let enums = |tags: &Tags| match tags.number(ENUM_SIZE) {
        1 => Some("the smallest that fits"),
        2 => Some("32 bits"),
        _ => None,
    };
    let wide_characters = |tags: &Tags| Some(tags.number(WCHAR_SIZE)).filter(|&size| size != 0);
    let enums = disagreement(inputs, "the size of an enum", enums).map(|conflict| {
        let help = "build all with the same -fshort-enums, or pass --no-enum-size-warning";
        Conflict { subject: Subject::EnumSize, help, ..conflict }
    });
    let wide_characters = disagreement(inputs, "the size of wchar_t", wide_characters).map(|conflict| {
        let help = "build all with the same -fshort-wchar, or pass --no-wchar-size-warning";
        Conflict { subject: Subject::WcharSize, help, ..conflict }
    });
    enums.into_iter().chain(wide_characters)
}

/// The image's attributes and `e_flags`, and any conflict in the passing of floats.
pub fn merge_attributes(inputs: &[Contributor]) -> (Tags, u32, Option<Conflict>) {
    let mut merged = Tags::default();
    for (_, tags) in inputs {
        for (&tag, &value) in &tags.numbers {
            let old = merged.numbers.entry(tag).or_insert(value);
            *old = match tag {
                WCHAR_SIZE | ENUM_SIZE | PROFILE if *old != 0 => *old,
                ALIGN_PRESERVED | WRITABLE_DATA => value.min(*old),
                R9_USE if *old == R9_UNUSED => value,
                R9_USE => *old,
                FP_ARCH => merge_fp_arch(*old, value),
                _ if OPTIMISATION_GOALS.contains(&tag) && *old != value => 0,
                _ => value.max(*old),
            };
        }
    }
    // A missing attribute is 0, which for these two says more than any other value.
    for tag in [R9_USE, WRITABLE_DATA].into_iter().filter(|&tag| inputs.iter().any(|(_, tags)| tags.number(tag) == 0)) {
        merged.numbers.remove(&tag);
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
    let conflict = with(true).zip(with(false)).map(|((hard, _), (soft, _))| Conflict {
        subject: Subject::FloatAbi,
        message: "the objects disagree on how floating-point arguments are passed".to_owned(),
        notes: vec![
            format!("{hard} passes them in VFP registers (hard float)"),
            format!("{soft} passes them in integer registers (soft float)"),
        ],
        help: "build all with the same -mfloat-abi, or pass --no-warn-mismatch if no float crosses between them",
    });
    let is_hard = with(true).is_some() || (with(false).is_none() && merged.number(FP_ARGUMENTS) == IN_FP_REGISTERS);
    merged.numbers.insert(FP_ARGUMENTS, is_hard.into());
    let (eabi_5, soft_float, hard_float) = (0x0500_0000, 0x200, 0x400);
    (merged, eabi_5 | if is_hard { hard_float } else { soft_float }, conflict)
}

/// The later version with the larger register file. From version 3 on, an odd value has 32 registers.
fn merge_fp_arch(one: u64, other: u64) -> u64 {
    let latest = one.max(other);
    let has_all_registers = |arch: u64| arch >= 3 && arch % 2 == 1;
    if latest.is_multiple_of(2) && has_all_registers(one.min(other)) { latest - 1 } else { latest }
}
