//! A diagnostic as text or as JSON.

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use super::excerpt::{Location, locations};
use crate::base::diagnostic::Diagnostic;
use crate::base::names::{printable, replace_commands};
use crate::base::store::FileStore;

/// Makes a text printable, and leaves out the middle of each overlong line.
fn readable(text: &str) -> String {
    const KEPT: usize = 500;
    let shorten = |line: &str| match line.len() > 3 * KEPT {
        true => {
            [&line[..line.floor_char_boundary(KEPT)], &line[line.ceil_char_boundary(line.len() - KEPT)..]].join("...")
        }
        false => line.to_owned(),
    };
    printable(text).split('\n').map(shorten).collect::<Vec<_>>().join("\n")
}

#[derive(Serialize)]
struct Record<'d> {
    level: &'d str,
    code: &'d str,
    message: &'d str,
    locations: &'d [Location<'d>],
    notes: &'d [String],
    help: Option<&'d str>,
    missing: Option<&'d str>,
    rendered: String,
}

impl Diagnostic {
    /// The text for a terminal or a log.
    pub fn render(&self, store: &FileStore, color: bool) -> String {
        self.render_at(&locations(self, store), color)
    }

    /// One line of JSON.
    pub fn to_json(&self, store: &FileStore, color: bool) -> String {
        let locations = &locations(self, store);
        let record = Record {
            level: if self.is_error { "error" } else { "warning" },
            code: self.code,
            message: &self.message,
            locations,
            notes: &self.notes,
            help: self.help.as_deref(),
            missing: self.missing.as_deref(),
            rendered: self.render_at(locations, color),
        };
        let json = serde_json::to_string(&record).expect("a record holds only strings and numbers");
        // `serde_json` escapes only the first 32 control characters, and a terminal acts on others too.
        replace_commands(&json, |character| format!("\\u{:04x}", u32::from(character))).into_owned()
    }

    fn render_at(&self, locations: &[Location], color: bool) -> String {
        let places = locations.iter().enumerate().map(|(index, location)| -> Element {
            let Some(excerpt) = &location.excerpt else {
                let origin = Origin::path(readable(location.file)).line(location.line);
                return match location.column {
                    Some(column) => origin.char_column(column).into(),
                    None => origin.into(),
                };
            };
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = (!location.label.is_empty()).then(|| readable(location.label));
            let snippet = Snippet::source(&excerpt.text).path(readable(location.file)).line_start(location.line);
            snippet.annotation(kind.span(excerpt.culprit.clone()).label(label)).into()
        });
        let level = if self.is_error { Level::ERROR } else { Level::WARNING };
        let group = level
            .primary_title(readable(&self.message))
            .id(self.code)
            .elements(places)
            .elements(self.notes.iter().map(|note| Level::NOTE.message(readable(note))))
            .elements(self.help.iter().map(|help| Level::HELP.message(readable(help))));
        let renderer = if color { Renderer::styled() } else { Renderer::plain() };
        // Excerpts are already cut to size, so the renderer must not cut them again.
        renderer.term_width(2000).render(&[group])
    }
}
