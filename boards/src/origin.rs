//! Where a value was written, and what is wrong with it.

use serde::{Deserialize, Deserializer};
use std::{fmt, ops::Range};

/// The size limit of one board file. Each file's spans are shifted by a multiple of it, so that they still tell the
/// file once all files are merged into one table.
pub(crate) const FILE_SPACE: usize = 1 << 20;

/// A place in one of a board's sources. Origins sort the extending file before the extended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// An index into the sources. 0 is the board that was asked for.
    pub file: usize,
    /// The offset of the first byte in [`Source::text`].
    pub start: usize,
    /// The offset after the last byte.
    pub end: usize,
}

impl Origin {
    pub(crate) fn from_shifted(span: Range<usize>) -> Self {
        Self { file: span.start / FILE_SPACE, start: span.start % FILE_SPACE, end: span.end % FILE_SPACE }
    }
}

/// A value and where it was written. Equality looks at the value only.
#[derive(Clone, Debug)]
pub struct Located<T> {
    /// The value.
    pub value: T,
    /// Where it was written, or for a default, what it follows from.
    pub origin: Origin,
}

impl<T> Located<T> {
    pub(crate) fn with<U>(&self, value: U) -> Located<U> {
        Located { value, origin: self.origin }
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T> std::ops::Deref for Located<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: fmt::Display> fmt::Display for Located<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.value.fmt(f)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = toml::Spanned::<T>::deserialize(deserializer)?;
        Ok(Self { origin: Origin::from_shifted(spanned.span()), value: spanned.into_inner() })
    }
}

/// One text in a chain of `extends`.
#[derive(Clone, Debug)]
pub struct Source {
    /// The path, or a catalogue name in angle brackets.
    pub name: String,
    /// The file it was read from, for dependency lists. Catalogue entries have none.
    pub path: Option<std::path::PathBuf>,
    /// The text that origins refer to.
    pub text: String,
}

/// Why a board was refused.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// What is wrong.
    pub message: String,
    /// Where, unless the name given to [`load`](crate::load) is itself at fault.
    pub origin: Option<Origin>,
    /// How to fix it.
    pub help: Option<String>,
    /// The texts read so far, which `origin` refers to.
    pub sources: Vec<Source>,
}

impl Mistake {
    pub(crate) fn new(origin: impl Into<Option<Origin>>, message: impl Into<String>) -> Self {
        Self { message: message.into(), origin: origin.into(), help: None, sources: Vec::new() }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Offers the choice nearest to `word`, or else all of them.
    pub(crate) fn suggest<'a>(self, word: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<_> = choices.into_iter().collect();
        match nearest(word, choices.iter().copied()) {
            Some(choice) => self.help(format!("did you mean `{choice}`?")),
            None if choices.is_empty() => self,
            None => self.help(format!("the choices are `{}`", choices.join("`, `"))),
        }
    }

    /// The source's name and the line, counted from 1.
    pub fn line(&self) -> Option<(&str, usize)> {
        let origin = self.origin?;
        let source = self.sources.get(origin.file)?;
        Some((&source.name, 1 + source.text.bytes().take(origin.start).filter(|&byte| byte == b'\n').count()))
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((name, line)) = self.line() {
            write!(f, "{name}:{line}: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Mistake {}

/// The choice that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let limit = word.len().div_ceil(3);
    choices
        .filter(|choice| choice.len().abs_diff(word.len()) <= limit)
        .map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), choice))
        .filter(|&(distance, _)| distance <= limit)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, choice)| choice)
}

/// Refuses the board unless `holds`.
pub(crate) fn ensure(holds: bool, origin: Origin, message: impl Into<String>) -> Result<(), Mistake> {
    if holds { Ok(()) } else { Err(Mistake::new(origin, message)) }
}
