//! Finds the rule of the plan that takes each input section.
//!
//! A *rule* is an input section description, such as `KEEP(*crt0.o(.text .text.*))`: a file pattern and a list of
//! section patterns. A section belongs to the first rule in the script that matches it (GNU ld manual, section 3.6.4.2,
//! "Input Section Wildcard Patterns"), and is an orphan if none does. It is a root of garbage collection if *any*
//! matching rule has `KEEP`, so the search cannot stop at the first match.
//!
//! Trying every pattern on every section is too slow: a link may have a hundred thousand sections, and a generated
//! script thousands of patterns. So `trie` indexes the patterns by their literal prefixes, and `prefilter` narrows down
//! those that share a prefix. Both only skip patterns that cannot match, so the result is that of trying them all,
//! which a test in `trie` checks. `files` tests file names, `matcher` adds `ONLY_IF_RO`, `ONLY_IF_RW` and
//! `OVERWRITE_SECTIONS`, and `order` sorts the sections that a rule has taken.

mod files;
mod matcher;
pub(crate) mod order;
mod prefilter;
mod trie;
pub(crate) mod unused_synthetic;

pub(crate) use self::matcher::{Match, Matcher, Matches, match_rules};
