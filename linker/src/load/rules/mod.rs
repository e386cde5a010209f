//! Finds the rule of the plan that takes each input section.

mod files;
mod matcher;
pub mod order;
pub mod phantoms;
mod sieve;
mod trie;

pub use self::matcher::{Match, Matcher, Matches, match_rules};
