//! Runs the grammar, and gives the other modules their means to read its pairs.

use pest::Parser;

use crate::{Name, Notation, Source, Span, SyntaxError};

#[derive(pest_derive::Parser)]
#[grammar = "script.pest"]
pub(crate) struct Grammar;

pub(crate) type Pair<'a> = pest::iterators::Pair<'a, Rule>;
pub(crate) type Pairs<'a> = pest::iterators::Pairs<'a, Rule>;
pub(crate) type Result<T> = std::result::Result<T, SyntaxError>;

/// Turns the pairs of one source into tree nodes.
pub(crate) struct Reader<'a>(pub Source<'a>);

impl Reader<'_> {
    /// Parses the source as `rule`, and builds a node from each of its statements.
    pub fn parse<T>(&self, rule: Rule, build: impl Fn(&Self, Pair) -> Result<T>) -> Result<Vec<T>> {
        if u32::try_from(self.0.text.len()).is_err() {
            return Err(SyntaxError::new(self.range(0, 0), "this script is larger than 4 GiB"));
        }
        let statements = Grammar::parse(rule, self.0.text).map_err(|error| self.out_of_stack(&error))?;
        self.check_syntax(&statements)?;
        self.each(statements, build)
    }

    /// Builds a node from each pair.
    pub fn each<T>(&self, pairs: Pairs, build: impl Fn(&Self, Pair) -> Result<T>) -> Result<Vec<T>> {
        let mut nodes = Vec::with_capacity(pairs.len());
        for pair in pairs {
            nodes.push(build(self, pair)?);
        }
        Ok(nodes)
    }

    pub fn range(&self, start: usize, end: usize) -> Span {
        Span { source: self.0.id, start: start as u32, end: end as u32 }
    }

    pub fn span(&self, pair: &Pair) -> Span {
        let span = pair.as_span();
        self.range(span.start(), span.end())
    }

    pub fn name(&self, pair: Pair) -> Name {
        Name { span: self.span(&pair), text: unquoted(&pair), notation: Notation::Plain }
    }

    /// The name that ends a construct such as `INCLUDE file` or `> region`.
    pub fn last_name(&self, pair: Pair) -> Name {
        self.name(take(&mut pair.into_inner().rev()))
    }
}

/// The next part of a construct whose syntax has been checked.
pub(crate) fn take<'a>(parts: &mut impl Iterator<Item = Pair<'a>>) -> Pair<'a> {
    parts.next().expect("the grammar requires this part")
}

/// The parts of a construct that follow its keyword.
pub(crate) fn after_keyword(pair: Pair) -> Pairs {
    let mut parts = pair.into_inner();
    parts.next();
    parts
}

/// The characters of a word or a string.
pub(crate) fn unquoted(pair: &Pair) -> String {
    let text = pair.as_str();
    match text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(inside) => inside.replace("\r\n", "\n"),
        None => text.to_owned(),
    }
}
