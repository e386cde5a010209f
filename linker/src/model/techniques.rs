//! The techniques of `--optimize-size`, by the names that `--size-without` takes.

/// A way in which `--optimize-size` saves flash. `docs/size.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Technique {
    /// `--icf=safe`, unless `--icf` asks for folding by itself.
    Folding,
    /// Literals share one pool.
    PooledLiterals,
    /// Sections change places within a rule.
    Order,
    /// RISC-V code relies on `gp`, which points where it gains most.
    GlobalPointer,
    /// Unwind tables that nothing reads are dropped.
    UnwindTables,
    /// Functions that end alike share their ending.
    SharedTails,
    /// Repeated sequences become functions.
    Outlining,
    /// RV32's calls to a distant function take two bytes, and go by way of a jump nearby.
    Springboards,
    /// RISC-V functions share the stores that save their registers.
    SharedPrologues,
    /// Arm's `movw` and `movt` become the load of a literal.
    LiteralLoads,
    /// Neighbouring Arm functions share the words of their literal pools.
    SharedLiterals,
    /// Branches take two bytes where that reaches.
    ShortBranches,
    /// RISC-V calls relax without `R_RISCV_RELAX`.
    UnmarkedCalls,
    /// Initial values are stored compressed.
    CompressedData,
    /// Small memory routines replace the toolchain's fast ones.
    CompactRoutines,
    /// Unused functions leave the sections that they share with others.
    DeadFunctions,
}

impl Technique {
    /// Every technique, with its name.
    pub const ALL: &[(&str, Self)] = &[
        ("folding", Self::Folding),
        ("pooled-literals", Self::PooledLiterals),
        ("order", Self::Order),
        ("gp", Self::GlobalPointer),
        ("unwind-tables", Self::UnwindTables),
        ("shared-tails", Self::SharedTails),
        ("outlining", Self::Outlining),
        ("springboards", Self::Springboards),
        ("shared-prologues", Self::SharedPrologues),
        ("literal-loads", Self::LiteralLoads),
        ("shared-literals", Self::SharedLiterals),
        ("short-branches", Self::ShortBranches),
        ("unmarked-calls", Self::UnmarkedCalls),
        ("compressed-data", Self::CompressedData),
        ("compact-routines", Self::CompactRoutines),
        ("dead-functions", Self::DeadFunctions),
    ];
}
