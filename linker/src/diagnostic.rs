//! Errors and warnings.

use std::ops::{Deref, DerefMut};
use std::sync::Mutex;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use firmld_grammar::Span;

use crate::store::Store;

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
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Whether it fails the link.
    pub is_error: bool,
    /// The name of its kind, such as `region-overflow`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// The culprit in a script or board file, and the words beside it.
    pub label: Option<(Span, String)>,
    /// Further facts.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
    /// The symbol or library that is missing, as `--error-handling-script` is told it.
    pub missing: Option<String>,
}

impl Diagnostic {
    /// A finding that fails the link.
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Finding {
            is_error: true,
            code,
            message,
            label: None,
            notes: Vec::new(),
            help: None,
            missing: None,
        }))
    }

    /// A finding that lets the link go on.
    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self::error(code, message).lenient()
    }

    /// The same finding, as a warning.
    pub fn lenient(mut self) -> Self {
        self.is_error = false;
        self
    }

    /// Points at the culprit.
    pub fn at(self, span: Span) -> Self {
        self.labelled(span, "")
    }

    /// Points at the culprit, with words beside it. What the linker makes has no place to point at.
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

    /// The text for a terminal or a log.
    pub fn render(&self, store: &Store, color: bool) -> String {
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let excerpt = self.label.as_ref().map(|(span, label)| {
            let source = store.source(span.source);
            let annotation = AnnotationKind::Primary
                .span(span.start as usize..span.end as usize)
                .label((!label.is_empty()).then_some(label.as_str()));
            Snippet::source(&source.text).path(source.name.as_str()).annotation(annotation)
        });
        let group = level
            .primary_title(&self.message)
            .id(self.code)
            .elements(excerpt)
            .elements(self.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

/// The errors that ended a link.
#[derive(Debug)]
pub struct Failure(pub Vec<Diagnostic>);

impl Failure {
    /// Fails if there are errors.
    pub fn unless_empty(errors: Vec<Diagnostic>) -> Result<()> {
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }

    /// Whether any error is of this kind.
    pub fn has(&self, code: &str) -> bool {
        self.0.iter().any(|error| error.code == code)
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
}

impl Log {
    /// Records a warning.
    pub fn warn(&self, warning: Diagnostic) {
        self.warnings.lock().unwrap().push(warning.lenient());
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
