//! Just enough of C headers and linker scripts to read addresses from them.

use regex::Regex;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($text:literal) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("the pattern is valid"));
        &*COMPILED
    }};
}
pub(crate) use pattern;

/// A file's text. A source that cannot be read would quietly unconfirm chips, so that stops the generator.
pub fn read(path: &Path) -> String {
    let bytes = std::fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The files under a folder whose names end in `ending`, sorted, each with the rest of its name in capitals.
pub fn files(folder: &Path, ending: &str) -> Vec<(String, PathBuf)> {
    let (mut found, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let entries = folder.read_dir().unwrap_or_else(|error| panic!("cannot list {}: {error}", folder.display()));
        for entry in entries.flatten() {
            if entry.path().is_dir() {
                folders.push(entry.path());
            } else if let Some(stem) = entry.file_name().to_string_lossy().strip_suffix(ending) {
                found.push((stem.to_uppercase(), entry.path()));
            }
        }
    }
    assert!(!found.is_empty(), "{} has no *{ending}", folder.display());
    found.sort();
    found
}

/// The first group of the first match.
pub fn capture<'t>(pattern: &Regex, text: &'t str) -> Option<&'t str> {
    Some(pattern.captures(text)?.get(1)?.as_str())
}

/// Whether `name` begins with `start`, in which `?` stands for any character. Letter case does not matter.
pub fn begins(name: &str, start: &str) -> bool {
    start.len() <= name.len()
        && start.bytes().zip(name.bytes()).all(|(want, have)| want == b'?' || want.eq_ignore_ascii_case(&have))
}

pub fn without_comments(text: &str) -> String {
    pattern!(r"(?s)/\*.*?\*/|//[^\n]*").replace_all(text, "").into_owned()
}

/// A number in decimal or hexadecimal, with a unit or with C's suffixes.
pub fn number(word: &str) -> Option<u64> {
    let word = word.trim().to_uppercase();
    let word = word.trim_end_matches(['U', 'L']).replace('_', "");
    match (word.strip_prefix("0X"), word.strip_suffix('K'), word.strip_suffix('M')) {
        (Some(digits), ..) => u64::from_str_radix(digits, 16).ok(),
        (_, Some(count), _) => Some(count.parse::<u64>().ok()? << 10),
        (.., Some(count)) => Some(count.parse::<u64>().ok()? << 20),
        _ => word.parse().ok(),
    }
}

/// The names that a header or a script defines. The first definition of each counts.
#[derive(Default)]
pub struct Names(HashMap<String, String>);

impl Names {
    pub fn of_header(text: &str) -> Self {
        let mut names = Self::default();
        for line in text.lines().filter_map(|line| line.trim_start().strip_prefix("#define")) {
            if let Some((name, value)) = line.trim_start().split_once(char::is_whitespace) {
                names.0.entry(name.into()).or_insert_with(|| value.split('/').next().unwrap_or("").into());
            }
        }
        names
    }

    /// Of `DEFINED(a) ? a : b`, it takes the default.
    fn of_script(text: &str) -> Self {
        let assignments = pattern!(r"(?m)^\s*(\w+)\s*=(?:[^;]*:)?([^;]*);").captures_iter(text);
        Self(assignments.map(|found| (found[1].into(), found[2].into())).collect())
    }

    /// The value of a sum of products. Anything else, such as parentheses that matter, has none.
    pub fn value(&self, expression: &str) -> Option<u64> {
        if pattern!(r"\)\s*\*|[-*]\s*\(.*[-+]").is_match(expression) {
            return None;
        }
        let plain = pattern!(r"\b_UL?_\b|[()\s]").replace_all(expression, "").replace('-', "+-");
        let factor = |word: &str| number(word).or_else(|| self.value(self.0.get(word)?));
        plain.split('+').try_fold(0u64, |sum, term| {
            let product: u64 = term.trim_start_matches('-').split('*').map(factor).product::<Option<_>>()?;
            if term.starts_with('-') { sum.checked_sub(product) } else { Some(sum + product) }
        })
    }

    pub fn range(&self, origin: &str, length: &str) -> Option<Range<u64>> {
        let origin = self.value(origin)?;
        Some(origin..origin + self.value(length)?)
    }
}

/// The regions of a linker script.
pub fn script_regions(path: &Path) -> Vec<Range<u64>> {
    let text = without_comments(&read(path));
    let names = Names::of_script(&text);
    let regions = pattern!(r"ORIGIN\s*=([^,\n]*),\s*LENGTH\s*=([^\n}]*)").captures_iter(&text);
    regions.filter_map(|found| names.range(&found[1], &found[2])).collect()
}
