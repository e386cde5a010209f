//! Tests an object's name against a rule's file pattern and exclusions.

use firmld_grammar::InputRule;
use foldhash::HashMap;

use super::order::starts_batch;
use super::prefilter::{GramCounts, MANY, Prefilter};
use crate::base::dialect::Dialect;
use crate::base::glob;
use crate::model::input::ObjectName;

pub(super) struct FileTests<'a> {
    dialect: Dialect,
    /// A prefilter for each long `EXCLUDE_FILE` list, by the list's address.
    long_lists: HashMap<usize, Prefilter<&'a str>>,
}

/// The strings in which the literal parts of a file pattern may occur: the path, and the member's name.
pub(super) fn spellings<'n>(name: ObjectName<'n>) -> [&'n [u8]; 2] {
    [name.path.as_bytes(), name.member.unwrap_or_default()]
}

impl<'a> FileTests<'a> {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self { dialect, long_lists: HashMap::default() }
    }

    /// Whether one of a rule's section patterns applies to an object.
    pub(super) fn admit(&mut self, rule: &'a InputRule, pattern: usize, name: ObjectName) -> bool {
        let covers_later = self.dialect.exclusion_covers_later_patterns();
        let first = (0..=pattern).rfind(|&index| !covers_later || starts_batch(rule, index)).unwrap_or(0);
        let mut lists = rule.patterns[first..=pattern].iter().rev().map(|pattern| &pattern.excluded_files);
        file_matches(&rule.file, name, self.dialect)
            && !self.excludes(&rule.excluded_files, name)
            && !lists.find(|list| !list.is_empty()).is_some_and(|list| self.excludes(list, name))
    }

    fn excludes(&mut self, list: &'a [String], name: ObjectName) -> bool {
        let dialect = self.dialect;
        let excludes = |pattern| is_excluded_by(pattern, name, dialect);
        if list.len() < MANY {
            return list.iter().map(String::as_str).any(excludes);
        }
        let prefilter = self.long_lists.entry(list.as_ptr().addr()).or_insert_with(|| prefilter_of(list));
        prefilter.passing(&spellings(name)).into_iter().any(excludes)
    }
}

fn prefilter_of(list: &[String]) -> Prefilter<&str> {
    let (counts, mut prefilter) = (GramCounts::of(list.iter().map(String::as_bytes)), Prefilter::new());
    for pattern in list {
        prefilter.add(counts.rarest(pattern.as_bytes()).map(|(_, gram)| gram), pattern.as_str());
    }
    prefilter
}

pub(super) fn is_excluded_by(pattern: &str, name: ObjectName, dialect: Dialect) -> bool {
    let names_archive = name.member.is_some() && glob::matches(pattern.as_bytes(), name.path.as_bytes());
    file_matches(pattern, name, dialect) || (names_archive && !dialect.file_patterns_see_joined_names())
}

pub(super) fn file_matches(pattern: &str, name: ObjectName, dialect: Dialect) -> bool {
    if pattern == "*" {
        return true;
    }
    let (pattern, path) = (pattern.as_bytes(), name.path.as_bytes());
    let after_drive = if matches!(pattern, [_, b':', b'/' | b'\\', ..]) { 2 } else { 0 };
    let colon = pattern.iter().skip(after_drive).position(|&byte| byte == b':');
    let parts = colon.map(|colon| (&pattern[..after_drive + colon], &pattern[after_drive + colon + 1..]));
    // A Windows path's backslashes are not escapes.
    let matches = |pattern, name| pattern == name || glob::matches(pattern, name);
    match (parts, name.member) {
        (Some((archive, b"")), Some(_)) => matches(archive, path),
        (Some((archive, own)), Some(member)) => matches(archive, path) && matches(own, member),
        (Some((archive, own)), None) => archive.is_empty() && matches(own, path),
        (None, None) => matches(pattern, path),
        (None, Some(member)) if dialect.file_patterns_see_joined_names() => {
            glob::matches(pattern, &[path, b":", member].concat())
        }
        (None, Some(member)) => pattern == path || matches(pattern, member),
    }
}
