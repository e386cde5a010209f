//! The linker script language: the union of GNU ld's and lld's grammars.
//!
//! `script.pest` recognises the text, and the private modules turn its pairs into the tree. [`build`] makes a tree
//! without a text, and [`print`] turns parts of a tree back into text.

pub mod build;
mod commands;
mod constants;
mod error;
mod expression;
mod inputs;
mod number;
mod operators;
pub mod print;
mod reader;
mod sections;
mod tree;

pub use error::SyntaxError;
pub use expression::{MAX_DEPTH, MAX_NESTING};
pub use operators::{BinaryOp, Query, Sort, UnaryOp};
pub use tree::*;

use reader::{Reader, Rule};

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
    Reader(source).parse(Rule::script, Reader::command)
}

/// Parses a file included in `MEMORY`.
pub fn parse_memory_items(source: Source) -> Result<Vec<MemoryItem>, SyntaxError> {
    Reader(source).parse(Rule::memory_file, Reader::memory_item)
}

/// Parses a file included in `SECTIONS`.
pub fn parse_sections_items(source: Source) -> Result<Vec<SectionsItem>, SyntaxError> {
    Reader(source).parse(Rule::sections_file, Reader::sections_item)
}

/// Parses a file included in an output section.
pub fn parse_section_items(source: Source) -> Result<Vec<SectionItem>, SyntaxError> {
    Reader(source).parse(Rule::section_file, Reader::section_item)
}

/// Parses the `name=value` of `--defsym`.
pub fn parse_defsym(source: Source) -> Result<Assignment, SyntaxError> {
    let mut definitions = Reader(source).parse(Rule::defsym, Reader::assignment)?;
    Ok(definitions.swap_remove(0))
}
