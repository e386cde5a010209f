//! The closed list of places where GNU ld and lld disagree. `docs/dialects.md` describes each.

/// Whose behaviour a link follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// GNU ld's.
    #[default]
    Gnu,
    /// lld's.
    Lld,
}
