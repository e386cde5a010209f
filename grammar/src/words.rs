//! The words of a script, and what lies between them. Where a word ends depends on what is expected
//! there, so there is no lexer that runs ahead of the grammar.

use winnow::Parser;
use winnow::combinator::{alt, dispatch, fail, not, opt, peek, repeat};
use winnow::error::EmptyError;
use winnow::stream::AsChar;
use winnow::token::{any, none_of, one_of, take_till, take_while};

type Passed = winnow::Result<(), EmptyError>;

/// Passes over one word.
pub(crate) trait Form<'a, T = ()>: Parser<&'a str, T, EmptyError> {}

impl<'a, T, P: Parser<&'a str, T, EmptyError>> Form<'a, T> for P {}

/// GNU ld skips what editors leave behind: no-break and zero-width spaces, and the end mark of DOS.
fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r' | '\u{a0}' | '\u{200b}' | '\u{feff}' | '\x1a')
}

fn is_delimiter(c: char) -> bool {
    matches!(c, '(' | ')' | ';' | ',' | '{' | '}' | '"') || is_blank(c)
}

fn is_symbol_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '$' | '\\')
}

fn symbol_chars(text: &mut &str) -> Passed {
    take_while(1.., is_symbol_char).void().parse_next(text)
}

fn one_or_more<'a>(part: impl Form<'a>) -> impl Form<'a> {
    repeat(1.., part)
}

/// Blanks and comments, if there are any.
pub(crate) fn space(text: &mut &str) {
    while {
        *text = text.trim_start_matches(is_blank);
        text.starts_with(['/', '#']) && opt(comment).parse_next(text).is_ok_and(|found| found.is_some())
    } {}
}

fn comment(text: &mut &str) -> Passed {
    // Both linkers read `//name = 1;` as an assignment, and vendors' scripts hold such lines.
    let assignment = (target, take_while(0.., ' '), '=', take_till(0.., ['\n', ';']), ';');
    let line_start = alt(('#'.void(), ("//", not(assignment)).void()));
    alt((("/*", comment_end).void(), (line_start, take_till(0.., '\n')).void())).parse_next(text)
}

/// Licences fill half of many scripts, and hold few slashes.
fn comment_end(text: &mut &str) -> Passed {
    let (slash, _) = text.match_indices('/').find(|&(at, _)| text[..at].ends_with('*')).ok_or(EmptyError)?;
    *text = &text[slash + 1..];
    Ok(())
}

pub(crate) fn string(text: &mut &str) -> Passed {
    ('"', take_till(0.., '"'), '"').void().parse_next(text)
}

/// `FFh` is a number to both linkers, but `feed` and `FCB` only to GNU ld, where nobody means that.
pub(crate) fn number(text: &mut &str) -> Passed {
    let digits = || take_while(1.., AsChar::is_hex_digit);
    let end = || not(one_of(is_symbol_char));
    dispatch! { peek(any);
        '0'..='9' => take_while(1.., |c: char| c.is_ascii_alphanumeric()).void(),
        '$' => ('$', digits(), opt(one_of(['k', 'K', 'm', 'M'])), end()).void(),
        _ => (digits(), one_of(['h', 'H']), end()).void(),
    }
    .parse_next(text)
}

/// A symbol in an expression, where `a-b` and `a/b` are arithmetic.
pub(crate) fn symbol(text: &mut &str) -> Passed {
    alt((symbol_chars, string)).parse_next(text)
}

/// A symbol before `=`, where they are names.
pub(crate) fn target(text: &mut &str) -> Passed {
    let sign = (one_of(['-', '/', '+', '~', '[', ']', ':', '@']), not(one_of(['=', '*'])));
    alt((one_or_more(alt((symbol_chars, sign.void()))), string)).parse_next(text)
}

/// The operator of `+=` and its relatives.
pub(crate) fn update(text: &mut &str) -> Passed {
    (alt((one_of(['+', '-', '*', '/', '&', '|', '^']).void(), "<<".void(), ">>".void())), '=').void().parse_next(text)
}

/// An operator between two values.
pub(crate) fn infix(text: &mut &str) -> Passed {
    dispatch! { any;
        '+' | '-' | '*' | '%' | '^' | '?' => winnow::combinator::empty,
        // A fill may be followed by `/DISCARD/`.
        '/' => not(alt(("*", "DISCARD/"))),
        first @ ('<' | '>') => opt(one_of([first, '='])).void(),
        first @ ('&' | '|') => opt(first).void(),
        '=' | '!' => '='.void(),
        _ => fail,
    }
    .parse_next(text)
}

/// What may be a keyword.
pub(crate) fn capitals(text: &mut &str) -> Passed {
    take_while(1.., ('A'..='Z', '0'..='9', '_')).void().parse_next(text)
}

/// What may be a keyword that needs no `(` after it.
pub(crate) fn keyword(text: &mut &str) -> Passed {
    (capitals, not(bare_name)).void().parse_next(text)
}

fn bare_name(text: &mut &str) -> Passed {
    let other = (not("/*"), none_of((is_delimiter, ':', '=', '>')));
    one_or_more(alt((symbol_chars, other.void()))).parse_next(text)
}

/// The name of a region, a program header or an entry point.
pub(crate) fn name(text: &mut &str) -> Passed {
    alt((bare_name, string)).parse_next(text)
}

/// An output section's name, which holds colons only if another one follows it.
pub(crate) fn section_name(text: &mut &str) -> Passed {
    let tail = (one_or_more((':', bare_name).void()), peek((take_while(1.., is_blank), ':')));
    alt(((bare_name, opt(tail)).void(), string)).parse_next(text)
}

/// A path or a message.
pub(crate) fn path(text: &mut &str) -> Passed {
    alt((one_or_more(alt((symbol_chars, (not("/*"), none_of(is_delimiter)).void()))), string)).parse_next(text)
}

/// The letters of a region's attributes.
pub(crate) fn attributes(text: &mut &str) -> Passed {
    take_while(1.., |c: char| "rwxail!".contains(c.to_ascii_lowercase())).void().parse_next(text)
}

/// The start of a list of section patterns, which is not that of a set in a file pattern.
pub(crate) fn open_bracket(text: &mut &str) -> Passed {
    ('[', peek(one_of(is_blank))).void().parse_next(text)
}

/// `/*` is a wildcard in `lib/*.o`.
pub(crate) fn file_pattern(text: &mut &str) -> Passed {
    let part = alt((symbol_chars, glob_set, none_of(is_delimiter).void()));
    alt(((not("/*"), one_or_more(part)).void(), string)).parse_next(text)
}

/// `/*` starts a comment in `.text/* code */`.
pub(crate) fn section_pattern(text: &mut &str) -> Passed {
    let other = (not(("/*", not(one_of([')', '.'])))), none_of(is_delimiter));
    let part = alt((symbol_chars, glob_set, other.void()));
    alt(((not(alt(("/*", "]"))), one_or_more(part)).void(), string)).parse_next(text)
}

fn glob_set(text: &mut &str) -> Passed {
    let is_member = |c| c == ',' || !(is_delimiter(c) || matches!(c, '[' | ']'));
    ('[', take_while(1.., is_member), ']').void().parse_next(text)
}
