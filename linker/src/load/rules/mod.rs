//! Finds the rule of the plan that takes each input section.

mod files;
mod matcher;
pub(crate) mod order;
pub(crate) mod phantoms;
mod sieve;
mod trie;

pub(crate) use self::matcher::{Match, Matcher, Matches, match_rules};
