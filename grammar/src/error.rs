//! Finds and words syntax errors.

use std::fmt;

use pest::Parser;
use pest::error::InputLocation;

use crate::Span;
use crate::reader::{Grammar, Pair, Pairs, Reader, Result, Rule};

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

    pub(crate) fn too_nested(span: Span) -> Self {
        Self::new(span, "this is nested too deeply")
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for SyntaxError {}

/// What a `no_...` rule says.
fn complaint(rule: Rule) -> Option<&'static str> {
    Some(match rule {
        Rule::no_attribute => "expected `)` or a region attribute out of `rwxail!`",
        Rule::no_class_item => "expected an input section description or `}`",
        Rule::no_close => "expected `)`",
        Rule::no_close_brace => "expected `}`",
        Rule::no_close_bracket => "expected `]`",
        Rule::no_colon => "expected `:`",
        Rule::no_comma => "expected `,`",
        Rule::no_command => "expected a command or an assignment",
        Rule::no_end => "expected the end of the expression",
        Rule::no_equals => "expected `=`",
        Rule::no_expression => "expected an expression",
        Rule::no_header_end => "expected `;` after the program header",
        Rule::no_length => "expected `LENGTH`",
        Rule::no_message => "expected a message",
        Rule::no_name => "expected a name",
        Rule::no_open_brace => "expected `{`",
        Rule::no_origin => "expected `ORIGIN`",
        Rule::no_output_section => "expected an output section or an assignment",
        Rule::no_pattern => "expected a file pattern",
        Rule::no_region => "expected a memory region",
        Rule::no_section_colon => "expected `:` after the output section's name and address",
        Rule::no_semicolon => "expected `;` after the assignment",
        Rule::no_side => "expected `AFTER` or `BEFORE`",
        Rule::no_statement => "expected an input section description or an assignment",
        _ => return None,
    })
}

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
    /// An error swallows the rest of the text, so only the last statement can hold one.
    pub(crate) fn check_syntax(&self, statements: &Pairs) -> Result<()> {
        let Some(last) = statements.clone().next_back() else {
            return Ok(());
        };
        let pairs = || std::iter::once(last.clone()).chain(last.clone().into_inner().flatten());
        let Some((complaint, rest)) = pairs().find_map(|pair| Some((complaint(pair.as_rule())?, pair))) else {
            return Ok(());
        };
        let words = pairs().take_while(|pair| *pair != rest).filter(|pair| pair.clone().into_inner().is_empty());
        let last_word_end = words.last().map_or(last.as_span().start(), |word| word.as_span().end());
        Err(self.explain(complaint, &rest, last_word_end))
    }

    /// The last character before `end` that belongs to a token. Punctuation has no pairs, so it is sought from the end
    /// of the last word on: only there is it certain that `/*` or `#` starts a comment.
    fn previous_character(&self, last_word_end: usize, end: usize) -> Span {
        let marks = Grammar::parse(Rule::marks, &self.0.text[last_word_end..end]).into_iter().flatten();
        let last_mark = marks.flat_map(Pair::into_inner).next_back();
        let before = &self.0.text[..last_word_end + last_mark.map_or(0, |mark| mark.as_span().end())];
        self.range(before.char_indices().next_back().map_or(0, |(at, _)| at), before.len())
    }

    fn explain(&self, complaint: &str, rest: &Pair, last_word_end: usize) -> SyntaxError {
        let (start, text) = (rest.as_span().start(), rest.as_str());
        if text.starts_with("/*") {
            return SyntaxError::new(self.range(start, start + 2), "this comment never ends");
        }
        if text.strip_prefix('"').is_some_and(|text| !text.contains('"')) {
            return SyntaxError::new(self.range(start, start + 1), "this string never ends");
        }
        // What is missing belongs after the previous token, which may be many lines up.
        let previous = self.previous_character(last_word_end, start);
        match first_token(text) {
            _ if rest.as_rule() == Rule::no_semicolon => SyntaxError::new(previous, complaint),
            "" => SyntaxError::new(previous, format!("{complaint}, but the text ends")),
            found => SyntaxError::new(
                self.range(start, start + found.len()),
                format!("{complaint}, found `{}`", found.replace(char::is_control, "\u{fffd}")),
            ),
        }
    }

    /// The grammar matches every text, so pest fails only when its stack guard stops it.
    pub(crate) fn out_of_stack(&self, error: &pest::error::Error<Rule>) -> SyntaxError {
        let (InputLocation::Pos(start) | InputLocation::Span((start, _))) = error.location;
        SyntaxError::too_nested(self.range(start, start + first_token(&self.0.text[start..]).len()))
    }
}
