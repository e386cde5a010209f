//! The board of a link.

use firmld_boards::{Board, Origin};
use firmld_grammar::{Command, InputRule, Span};

use crate::base::diagnostic::Diagnostic;

/// The board of a link.
#[derive(Debug)]
pub struct LoadedBoard {
    /// What it says.
    pub board: Board,
    /// The id of the first of its files among the link's sources.
    pub first_source: u32,
    /// What the scripts that it replaces say, and it cannot.
    pub leftovers: Leftovers,
}

/// What remains of the scripts that a board replaces, once the board has taken over all that it can.
#[derive(Clone, Debug, Default)]
pub struct Leftovers {
    /// The commands that the link still reads, such as assignments.
    pub commands: Vec<Command>,
    /// The input sections whose place no rule of the board gives, each with the error for a link that has them.
    pub unplaced: Vec<(Vec<InputRule>, Diagnostic)>,
    /// Warnings of what the board cannot follow.
    pub warnings: Vec<Diagnostic>,
}

/// The declarations and budgets of `--stack-file`.
#[derive(Debug)]
pub struct LoadedStackFile {
    /// What it says.
    pub file: firmld_boards::StackFile,
    /// The id of the first of its files among the link's sources.
    pub first_source: u32,
}

impl LoadedBoard {
    /// A place in the board's files, for a diagnostic.
    pub fn span(&self, origin: Origin) -> Span {
        span_of(self.first_source, origin)
    }

    /// Whether a span lies in one of its files.
    pub fn holds(&self, span: Span) -> bool {
        (self.first_source..self.first_source + self.board.sources.len() as u32).contains(&span.source)
    }

    /// An error at a place in its files.
    pub fn error(&self, origin: Origin, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error("board", message).at(self.span(origin))
    }
}

/// The span of a place in files that were registered from `first_source` on.
pub(crate) fn span_of(first_source: u32, origin: Origin) -> Span {
    Span { source: first_source + origin.file as u32, start: origin.start as u32, end: origin.end as u32 }
}
