//! The names of firmld's own findings, which `--allow` and `--deny` take.

/// The name of every check, which is the code of its findings and what `--allow` takes.
pub const CHECKS: &[&str] = &[
    "never-copied",
    "copy-source",
    "copy-alignment",
    "never-zeroed",
    "split-range",
    "constructors",
    "bad-access",
    "global-pointer",
    "thread-pointer",
    "trap-vector",
    "heap-overlap",
    "dropped-values",
    "loaded-into-ram",
    "load-overflow",
    "stored-askew",
    "reserved-region",
    "not-allocated",
    "boot-section-missing",
    "empty-image",
    "unwind-bounds",
    "vectors-missing",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "thumb-bit",
    "stack-pointer",
    "unused-handler",
    "mangled-handler",
    "weak-handler",
    "float-abi",
    "larger-core",
    "board-core",
    "unconfirmed-chip",
    "chip-setting",
    "shadowed-script",
    "defmt-index",
    "reaches-flash",
    "outside-slot",
    "slot-entry",
];

/// The advice that does not come from a check of the finished image.
const OTHER_ADVICE: &[&str] = &[
    "back-reference",
    "relaxation-undone",
    "rewriting-undone",
    "shared-memory",
    "attributes",
    "elf-headers",
    "stack-guard",
    "board",
    "budget",
    "first-stage",
    "other-chip",
];

/// The checks of fixed addresses, which are turned off for a module, since it has none.
pub const IDLE_CHECKS: &[&str] = &[
    "loaded-into-ram",
    "boot-section-missing",
    "vectors-missing",
    "vectors-collected",
    "vectors-displaced",
    "vectors-alignment",
    "stack-pointer",
];

/// Every name that `--allow` and `--deny` take.
pub fn names() -> impl Iterator<Item = &'static str> {
    CHECKS.iter().chain(OTHER_ADVICE).copied()
}
