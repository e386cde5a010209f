//! The linker script language: the union of GNU ld's and lld's grammars.
//!
//! `words.rs` has the forms of words. The grammar descends recursively, and never goes back by more than a
//! few of them: once the first words of a construct are seen, a part that is missing is an error.

mod assignment;
mod commands;
mod constants;
mod error;
mod expression;
mod inputs;
mod number;
mod reader;
mod sections;
mod tree;
mod words;

pub use error::SyntaxError;
pub use expression::{MAX_DEPTH, MAX_NESTING};
pub use tree::*;

use reader::{Reader, STATEMENT_ENDS};

/// A text to parse.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// The text, which may have a byte order mark and CRLF line ends.
    pub text: &'a str,
    /// The number that its spans carry.
    pub id: u32,
    /// Whether `010` is 8, as in GNU ld, or 10, as in lld.
    pub leading_zero_is_octal: bool,
}

/// Parses a whole script, or a file included at the top level.
pub fn parse_script(source: Source) -> Result<Vec<Command>, SyntaxError> {
    Reader::parse(source, |reader| reader.list(&[';'], Reader::command), "a command or an assignment")
}

/// Parses a file included in `MEMORY`.
pub fn parse_memory_items(source: Source) -> Result<Vec<MemoryItem>, SyntaxError> {
    Reader::parse(source, |reader| reader.list(STATEMENT_ENDS, Reader::memory_item), "a memory region")
}

/// Parses a file included in `SECTIONS`.
pub fn parse_sections_items(source: Source) -> Result<Vec<SectionsItem>, SyntaxError> {
    let expected = "an output section or an assignment";
    Reader::parse(source, |reader| reader.list(STATEMENT_ENDS, Reader::sections_item), expected)
}

/// Parses a file included in an output section.
pub fn parse_section_items(source: Source) -> Result<Vec<SectionItem>, SyntaxError> {
    let expected = "an input section description or an assignment";
    Reader::parse(source, |reader| reader.list(STATEMENT_ENDS, Reader::section_item), expected)
}

/// Parses the `name=value` of `--defsym`.
pub fn parse_defsym(source: Source) -> Result<Assignment, SyntaxError> {
    Reader::parse(source, Reader::definition, "the end of the expression")
}
