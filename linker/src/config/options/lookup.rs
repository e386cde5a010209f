//! Finds the row that an argument names.

use super::table::{Effect, Row, Takes, spellings};

/// An option that an argument names.
pub(super) struct Found<'a> {
    pub row: &'static Row,
    /// Its full spelling, for messages.
    pub name: &'static str,
    /// The value in the same argument.
    pub value: Option<&'a [u8]>,
}

fn bare(name: &str) -> &[u8] {
    name.trim_start_matches('-').as_bytes()
}

fn split_value(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|&byte| byte == b'=') {
        Some(at) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

fn exact<'a>(word: &[u8], value: Option<&'a [u8]>) -> Option<Found<'a>> {
    let matches = |name| match bare(name) {
        [family @ .., b'*'] => word.starts_with(family),
        name => name == word,
    };
    spellings().find(|(name, _)| matches(name)).map(|(name, row)| Found { row, name, value })
}

/// The long options that start with `word`. A refused one never makes another ambiguous.
fn abbreviated<'a>(word: &[u8], value: Option<&'a [u8]>) -> Vec<Found<'a>> {
    let mut found: Vec<Found> = spellings()
        .filter(|(name, _)| !word.is_empty() && !name.starts_with("-z ") && bare(name).starts_with(word))
        // GNU ld has no `--start-lib` or `--end-lib`, so there `--start` and `--end` abbreviate the group options.
        .filter(|(name, _)| !name.ends_with("-lib"))
        .map(|(name, row)| Found { row, name, value })
        .collect();
    let usable = |found: &Found| !matches!(found.row.effect, Effect::Refused(_));
    if found.iter().any(usable) {
        found.retain(usable);
    }
    found.dedup_by(|a, b| std::ptr::eq(a.row, b.row));
    found
}

/// Reads `-Lfolder` and the like.
fn joined(text: &[u8]) -> Option<Found<'_>> {
    let (letter, value) = text.split_at_checked(1)?;
    let found = exact(letter, Some(value).filter(|value| !value.is_empty()))?;
    // Otherwise a misspelt `-fatal-warnings` would be refused as `-f`.
    let refused = matches!(found.row.effect, Effect::Refused(_));
    (value.is_empty() || matches!(found.row.takes, Takes::Value(_)) && !refused).then_some(found)
}

/// Reads `-sx` as `-s -x`.
fn bundled(text: &[u8]) -> Option<Vec<Found<'_>>> {
    text.chunks(1).map(|letter| exact(letter, None).filter(|found| found.row.takes == Takes::Nothing)).collect()
}

/// The options in an argument that starts with a dash, by the rules of GNU's `getopt_long_only`.
pub(super) fn options(arg: &[u8]) -> Result<Vec<Found<'_>>, String> {
    let (text, one_dash) = arg.strip_prefix(b"--").map_or((&arg[1..], true), |text| (text, false));
    let (word, value) = split_value(text);
    let short = || joined(text).filter(|_| one_dash);
    // `-lc` is no abbreviation, and both linkers read `-omagic` as `-o magic`.
    let never_long = word.len() == 1 || matches!(word, b"omagic" | b"output" | b"library");
    let never_abbreviated = text.first().is_some_and(|letter| b"lLmoz".contains(letter))
        // The other linkers have no `--uf2-family`, so to them `-uf` is `-u f`.
        || text.starts_with(b"uf");
    let mut found = if never_long { short() } else { None };
    found = found.or_else(|| exact(word, value));
    if never_abbreviated {
        found = found.or_else(short);
    }
    if let Some(found) = found {
        return Ok(vec![found]);
    }
    let candidates = abbreviated(word, value);
    if candidates.len() == 1 {
        return Ok(candidates);
    }
    if let Some(found) = short().map(|found| vec![found]).or_else(|| bundled(text).filter(|_| one_dash)) {
        return Ok(found);
    }
    let given = String::from_utf8_lossy(arg);
    if candidates.is_empty() {
        return Err(unknown(&given, word));
    }
    let names: Vec<String> = candidates.iter().map(|found| format!("`{}`", found.name)).collect();
    Err(format!("`{given}` is ambiguous: it starts {}", names.join(", ")))
}

/// The option `-z keyword`.
pub(super) fn keyword(text: &[u8]) -> Result<Found<'_>, String> {
    let (word, value) = split_value(text);
    let word = [b"z ", word].concat();
    exact(&word, value).ok_or_else(|| unknown(&format!("-z {}", String::from_utf8_lossy(text)), &word))
}

fn unknown(given: &str, word: &[u8]) -> String {
    if given.starts_with("-Wl,") {
        return format!("unknown option `{given}`; `-Wl,` is for a compiler driver, so pass what follows it");
    }
    let word = String::from_utf8_lossy(word);
    let nearest = spellings()
        .filter(|(_, row)| !matches!(row.effect, Effect::Refused(_)))
        .map(|(name, _)| (strsim::osa_distance(&word, name.trim_start_matches('-')), name))
        .min_by_key(|(distance, _)| *distance)
        .filter(|(distance, _)| *distance <= word.len() / 3);
    match nearest {
        Some((_, name)) => format!("unknown option `{given}`; did you mean `{name}`?"),
        None => format!("unknown option `{given}`; `--help` lists the options"),
    }
}
