//! Errors and warnings. `explain` renders them.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use firmld_grammar::Span;

use super::ids::RegionId;

/// How many errors are shown, and so how many are worth explaining in depth.
pub const MOST_SHOWN: usize = 20;

/// The result of a stage.
pub type Result<T> = std::result::Result<T, Failure>;

/// One error or warning. It is boxed, so that a result that succeeds stays small.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic(Box<Finding>);

impl Deref for Diagnostic {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.0
    }
}

impl DerefMut for Diagnostic {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.0
    }
}

/// What a diagnostic says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// Whether it fails the link.
    pub is_error: bool,
    /// The name of its kind, such as `region-overflow`.
    pub code: &'static str,
    /// What a later stage may act on.
    pub cause: Option<Cause>,
    /// What is wrong.
    pub message: String,
    /// The culprit in a script or board file, and the words beside it.
    pub label: Option<(Span, String)>,
    /// The culprits in the program's source, and the words beside each.
    pub lines: Vec<(SourceLine, &'static str)>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
    /// The symbol or library that is missing, as `--error-handling-script` is told it.
    pub missing: Option<String>,
}

/// The causes of findings that a later stage acts on. No decision rests on a finding's words or code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// A symbol is not defined. An archive that was searched too early may still define it.
    UndefinedSymbol,
    /// A reference does not reach. It might if no instruction were shortened.
    OutOfRange,
    /// Relaxation was turned off because a reference did not reach.
    RelaxationUndone,
    /// Rewritten code could not be shown to behave as its original, so none is rewritten.
    RewritingUndone,
    /// The image is larger with `--optimize-size` than without. The link runs again, and nobody sees this.
    Grown,
    /// An address is unknown, or cannot be written down. Not even `--noinhibit-exec` then gives an image.
    NoAddress,
    /// A region is too small. A later stage adds what fills it.
    Overflow(RegionId),
}

/// A place in a source file, as debug information gives it.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceLine {
    /// The file.
    pub path: String,
    /// The line, from 1.
    pub line: usize,
    /// The byte in that line, from 1, if it is known.
    pub column: Option<usize>,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.path, self.line)
    }
}

impl Diagnostic {
    /// A finding that fails the link.
    #[cold]
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self(Box::new(Finding { is_error: true, code, message: message.into(), ..Finding::default() }))
    }

    /// An error that a later stage may act on.
    #[cold]
    pub fn of(cause: Cause, message: impl Into<String>) -> Self {
        let code = match cause {
            Cause::UndefinedSymbol => "undefined-symbol",
            Cause::OutOfRange => "out-of-range",
            Cause::RelaxationUndone => "relaxation-undone",
            Cause::RewritingUndone => "rewriting-undone",
            Cause::NoAddress => "script",
            Cause::Overflow(_) | Cause::Grown => "region-overflow",
        };
        let mut error = Self::error(code, message);
        error.cause = Some(cause);
        error
    }

    /// A finding that lets the link go on.
    #[cold]
    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self::error(code, message).lenient()
    }

    /// The same finding, as a warning.
    pub fn lenient(mut self) -> Self {
        self.is_error = false;
        self
    }

    /// The same finding, with another code.
    pub fn renamed(mut self, code: &'static str) -> Self {
        self.code = code;
        self
    }

    /// Points at the culprit.
    pub fn at(self, span: Span) -> Self {
        self.labelled(span, "")
    }

    /// Points at the culprit, with words beside it. An empty span, as for what the linker generates, is ignored.
    pub fn labelled(mut self, span: Span, label: impl Into<String>) -> Self {
        self.label = (span != Span::default()).then(|| (span, label.into()));
        self
    }

    /// Adds a fact.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Offers a fix.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

/// The errors that ended a link.
#[derive(Debug)]
pub struct Failure(pub Vec<Diagnostic>);

impl Failure {
    /// Whether a region is too small.
    pub(crate) fn is_overflow(&self) -> bool {
        self.0.iter().any(|error| matches!(error.cause, Some(Cause::Overflow(_))))
    }

    /// Fails if there are errors.
    pub fn unless_empty(errors: Vec<Diagnostic>) -> Result<()> {
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }

    /// The first error that has this cause.
    pub fn caused_by(&self, cause: Cause) -> Option<&Diagnostic> {
        self.0.iter().find(|error| error.cause == Some(cause))
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        Self(vec![error])
    }
}

/// What a link has to say besides its errors.
#[derive(Debug, Default)]
pub struct Log {
    warnings: Mutex<Vec<Diagnostic>>,
    traces: Mutex<Vec<String>>,
    /// The kinds of warning that are dropped.
    allowed: Mutex<Vec<&'static str>>,
}

impl Log {
    /// Drops later warnings of these kinds.
    pub fn allow(&self, codes: &[&'static str]) {
        self.allowed.lock().unwrap().extend(codes);
    }

    /// Records a warning.
    pub fn warn(&self, warning: Diagnostic) {
        if !self.allowed.lock().unwrap().contains(&warning.code) {
            self.warnings.lock().unwrap().push(warning.lenient());
        }
    }

    /// Fails if there are errors. With `--noinhibit-exec` they are `tolerated`, and become warnings.
    pub fn fail_unless_tolerated(&self, errors: Vec<Diagnostic>, tolerated: bool) -> Result<()> {
        if !tolerated {
            return Failure::unless_empty(errors);
        }
        errors.into_iter().for_each(|error| self.warn(error));
        Ok(())
    }

    /// Removes the warnings that pass a test, and returns them as errors.
    pub fn escalate(&self, test: impl Fn(&Diagnostic) -> bool) -> Vec<Diagnostic> {
        let mut chosen: Vec<_> = self.warnings.lock().unwrap().extract_if(.., |warning| test(warning)).collect();
        chosen.iter_mut().for_each(|warning| warning.is_error = true);
        chosen
    }

    /// Records a line that an option asked for.
    pub fn trace(&self, line: String) {
        self.traces.lock().unwrap().push(line);
    }

    /// Forgets an attempt that failed.
    pub fn clear(&self) {
        self.warnings.lock().unwrap().clear();
        self.traces.lock().unwrap().clear();
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.warnings.lock().unwrap().clone()
    }

    /// The lines so far.
    pub fn traces(&self) -> Vec<String> {
        self.traces.lock().unwrap().clone()
    }
}
