//! The wording of syntax errors.

use std::fmt;

use crate::Span;
use crate::reader::Reader;

/// Why a text is not a script.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// The culprit.
    pub span: Span,
    /// What is wrong, such as "this comment never ends".
    pub message: String,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into() }
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for SyntaxError {}

/// The first word of a text, or else its first character.
fn first_token(text: &str) -> &str {
    let in_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let end = match text.chars().next() {
        Some(first) if !in_word(first) => first.len_utf8(),
        _ => {
            text.char_indices().take(60).take_while(|&(_, c)| in_word(c)).last().map_or(0, |(at, c)| at + c.len_utf8())
        }
    };
    &text[..end]
}

impl Reader<'_> {
    /// The error for what stands here in the place of something else.
    #[cold]
    pub(crate) fn expected(&self, what: &str) -> SyntaxError {
        self.endless().unwrap_or_else(|| match first_token(self.rest) {
            "" => SyntaxError::new(self.previous_character(), format!("expected {what}, but the text ends")),
            found => {
                self.at_next_token(format!("expected {what}, found `{}`", found.replace(char::is_control, "\u{fffd}")))
            }
        })
    }

    /// The error for what is missing after the previous token, which may be many lines up.
    #[cold]
    pub(crate) fn lacks(&self, what: &str) -> SyntaxError {
        self.endless().unwrap_or_else(|| SyntaxError::new(self.previous_character(), format!("expected {what}")))
    }

    pub(crate) fn at_next_token(&self, message: impl Into<String>) -> SyntaxError {
        match first_token(self.rest).len() {
            0 => SyntaxError::new(self.previous_character(), message),
            length => SyntaxError::new(self.next_bytes(length), message),
        }
    }

    fn endless(&self) -> Option<SyntaxError> {
        if self.rest.starts_with("/*") {
            return Some(SyntaxError::new(self.next_bytes(2), "this comment never ends"));
        }
        let is_open_string = self.rest.strip_prefix('"').is_some_and(|text| !text.contains('"'));
        is_open_string.then(|| SyntaxError::new(self.next_bytes(1), "this string never ends"))
    }

    fn next_bytes(&self, count: usize) -> Span {
        self.range(self.position(), self.position() + count as u32)
    }

    fn previous_character(&self) -> Span {
        let before = &self.source.text[..self.since(0).end as usize];
        self.range(before.char_indices().next_back().map_or(0, |(at, _)| at as u32), before.len() as u32)
    }
}
