//! The names of firmld's own findings, which `--allow` and `--deny` take.

/// The name of every check, which is the code of its findings and what `--allow` takes.
pub const CHECKS: &[&str] = &[
    "never-copied",
    "copy-source",
    "copy-alignment",
    "never-zeroed",
    "split-range",
    "dropped-values",
    "loaded-into-ram",
    "load-overflow",
    "empty-image",
    "unwind-bounds",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "thumb-bit",
    "stack-pointer",
    "unused-handler",
    "float-abi",
    "larger-core",
    "shadowed-script",
    "defmt-index",
    "reaches-flash",
];

/// The advice that does not come from a check of the finished image.
const OTHER_ADVICE: &[&str] = &[
    "back-reference",
    "relaxation-undone",
    "shared-memory",
    "attributes",
    "elf-headers",
    "stack-guard",
    "board",
    "budget",
];

/// The checks of start-up code and of fixed addresses, which are turned off for a module, since it has neither.
pub const IDLE_CHECKS: &[&str] = &[
    "never-copied",
    "copy-source",
    "copy-alignment",
    "never-zeroed",
    "split-range",
    "loaded-into-ram",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "stack-pointer",
];

/// Every name that `--allow` and `--deny` take.
pub fn names() -> impl Iterator<Item = &'static str> {
    CHECKS.iter().chain(OTHER_ADVICE).copied()
}
