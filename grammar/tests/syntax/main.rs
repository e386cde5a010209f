//! What the parser makes of scripts, through its public interface.

mod classes;
mod errors;
mod oddities;
mod trees;

use firmld_grammar::*;

fn source(text: &str) -> Source<'_> {
    Source { text, id: 7, leading_zero_is_octal: true }
}

fn script(text: &str) -> Vec<Command> {
    parse_script(source(text)).unwrap_or_else(|error| panic!("`{text}`: {error:?}"))
}

fn covered(text: &str, span: Span) -> &str {
    assert_eq!(span.source, 7);
    &text[span.start as usize..span.end as usize]
}

/// A node's debug form without spans and wrappers, so that it can be compared and searched.
fn shape(node: &impl std::fmt::Debug) -> String {
    let full = format!("{node:?}").replace(", notation: Plain", "").replace(", span: Span {", "span: Span {");
    let mut pieces = full.split("span: Span {");
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        text += piece.split_once('}').unwrap().1;
    }
    text.replace("Expr { kind: ", "{").replace("Name { text: ", "{").replace(" }", "}")
}
