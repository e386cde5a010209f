//! Counts defmt's log statements, each of which is a symbol whose name is JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;

use super::LogStatements;

/// The levels, the most severe first.
pub const LEVELS: [&str; 6] = ["error", "warn", "info", "debug", "trace", "println"];

#[derive(Deserialize)]
struct Statement<'a> {
    #[serde(borrow)]
    package: Cow<'a, str>,
    tag: &'a str,
}

/// The statements among the symbols of `.defmt`, by crate and level.
pub fn count<'a>(symbols: impl Iterator<Item = &'a [u8]>) -> Vec<LogStatements> {
    let mut counts = BTreeMap::new();
    for statement in symbols.filter_map(|name| serde_json::from_slice::<Statement>(name).ok()) {
        if let Some(level) = LEVELS.iter().position(|level| statement.tag.strip_prefix("defmt_") == Some(level)) {
            *counts.entry((statement.package.replace('-', "_"), level)).or_insert(0) += 1;
        }
    }
    counts
        .into_iter()
        .map(|((owner, level), count)| LogStatements { owner, level: LEVELS[level].to_owned(), count })
        .collect()
}
