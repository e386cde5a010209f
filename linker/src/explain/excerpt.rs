//! The few characters of a file that a diagnostic shows.

use std::ops::Range;
use std::path::Path;

use firmld_grammar::Span;
use serde::Serialize;

use super::near;
use crate::base::diagnostic::{Diagnostic, SourceLine};
use crate::base::names::printable;
use crate::base::store::FileStore;

/// An excerpt with a longer line than this, in bytes, is cut down to the culprit's surroundings.
const LONGEST_LINE: usize = 130;
const MOST_LINES: usize = 12;
/// How many characters are then kept before the culprit, of it, and after it.
const KEPT: usize = 40;

/// A place that a diagnostic points at.
#[derive(Serialize)]
pub(super) struct Location<'d> {
    pub file: &'d str,
    pub line: usize,
    pub column: Option<usize>,
    pub label: &'d str,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
}

/// Printable text that starts on the location's line.
pub(super) struct Excerpt {
    pub text: String,
    pub culprit: Range<usize>,
}

/// Everything that a diagnostic points at, the main place first.
pub(super) fn locations<'d>(diagnostic: &'d Diagnostic, store: &'d FileStore) -> Vec<Location<'d>> {
    let in_script = diagnostic.label.iter().map(|(span, label)| in_script(*span, label, store));
    let subject = diagnostic.missing.as_ref().map(|name| near::identifier(name.as_bytes()));
    let in_source = diagnostic.lines.iter().map(|(line, label)| in_source(line, label, subject.as_deref(), store));
    in_script.chain(in_source).collect()
}

fn in_script<'d>(span: Span, label: &'d str, store: &'d FileStore) -> Location<'d> {
    let source = store.source(span.source);
    let start = source.text.floor_char_boundary(span.start as usize);
    let end = source.text.ceil_char_boundary(span.end as usize).max(start);
    let before = &source.text[..start];
    let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
    let column = Some(last_line(before).chars().count() + 1);
    Location { file: &source.name, line, column, label, excerpt: Some(cut(&source.text, start..end)) }
}

fn in_source<'d>(at: &'d SourceLine, label: &'d str, subject: Option<&str>, store: &FileStore) -> Location<'d> {
    let mut location = Location { file: &at.path, line: at.line, column: at.column, label, excerpt: None };
    let bytes = store.peek(Path::new(&at.path));
    if let Some(line) = bytes.as_ref().and_then(|bytes| bytes.split(|&byte| byte == b'\n').nth(at.line - 1)) {
        let line = String::from_utf8_lossy(line);
        let line = last_line(line.trim_end());
        let culprit = culprit_in(line, at.column, subject);
        location.column = Some(line[..culprit.start].chars().count() + 1);
        location.excerpt = Some(cut(line, culprit));
    }
    location
}

/// The subject's name if the line spells it, or else the word at the column, or else the whole line.
fn culprit_in(line: &str, column: Option<usize>, subject: Option<&str>) -> Range<usize> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let mentions = subject.filter(|name| !name.is_empty()).into_iter().flat_map(|name| line.match_indices(name));
    let named = mentions
        .map(|(start, name)| start..start + name.len())
        .filter(|found| !line[..found.start].ends_with(is_in_word) && !line[found.end..].starts_with(is_in_word))
        .min_by_key(|found| found.start.abs_diff(column.unwrap_or(0)));
    let at_column = || {
        let start = column? - 1;
        let rest = line.get(start..).filter(|rest| !rest.is_empty())?;
        let word = rest.find(|character| !is_in_word(character)).unwrap_or(rest.len());
        Some(start..start + rest.ceil_char_boundary(word.max(1)))
    };
    named.or_else(at_column).unwrap_or(line.len() - line.trim_start().len()..line.len())
}

fn last_line(text: &str) -> &str {
    text.rsplit('\n').next().unwrap_or(text).trim_start_matches('\u{feff}')
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or(text)
}

/// The lines that hold `culprit` or, if those are too much to read, the surroundings of its start.
fn cut(text: &str, culprit: Range<usize>) -> Excerpt {
    let (before, after) = (last_line(&text[..culprit.start]), first_line(&text[culprit.end..]));
    let whole = &text[culprit.start - before.len()..culprit.end + after.len()];
    let is_readable = whole.lines().enumerate().all(|(index, line)| index < MOST_LINES && line.len() <= LONGEST_LINE);
    let culprit = &text[culprit];
    let parts = if is_readable {
        [before, culprit, after].map(str::to_owned)
    } else {
        let start_of = |part: &str| match part.char_indices().nth(KEPT) {
            Some((end, _)) => format!("{}...", &part[..end]),
            None => part.to_owned(),
        };
        let before = match before.char_indices().nth_back(KEPT) {
            // The renderer counts the blanks for the column, and shows them as an ellipsis.
            Some((start, _)) if start > KEPT => " ".repeat(before[..start].chars().count()) + &before[start..],
            _ => before.to_owned(),
        };
        let shown = start_of(first_line(culprit));
        let after = if shown == culprit { start_of(after) } else { String::new() };
        [before, shown, after]
    };
    let [before, culprit, after] = parts.map(|part| printable(&part.replace("\r\n", "\n")).into_owned());
    Excerpt { culprit: before.len()..before.len() + culprit.len(), text: before + &culprit + &after }
}
