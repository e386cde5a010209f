//! Makes syntax trees without a text.
//!
//! A number converts to an expression, and so does a symbol's name. Rust's operators stand for the script's, so
//! `absolute(".") + 4` is `ABSOLUTE(.) + 4`. A new node has no place in any file, until `locate` gives it one.

use crate::{Assignment, BinaryOp, Expr, ExprKind, Fill, InputRule, Name, Notation, OutputSection, Query};
use crate::{SectionItem, SectionPattern, Sort, Span, UnaryOp};

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self::new(kind, Span::default())
    }
}

impl From<u64> for Expr {
    fn from(number: u64) -> Self {
        ExprKind::Number(number).into()
    }
}

impl From<&str> for Expr {
    fn from(symbol: &str) -> Self {
        if symbol == "." { ExprKind::Dot } else { ExprKind::Symbol(symbol.into()) }.into()
    }
}

impl<T: AsRef<str>> From<T> for Name {
    fn from(text: T) -> Self {
        Self { text: text.as_ref().into(), ..Self::default() }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $operator:ident),*) => {$(
        impl<T: Into<Expr>> std::ops::$trait<T> for Expr {
            type Output = Self;
            fn $method(self, right: T) -> Self {
                binary(BinaryOp::$operator, self, right)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Subtract, Div div Divide, Rem rem Remainder, BitAnd bitand And, BitOr bitor Or);

/// A name that is printed in quotes, as one that a user chose must be.
pub fn quoted(text: &str) -> Name {
    Name { notation: Notation::Quoted, ..text.into() }
}

/// A symbol's value, as the left side of an operator.
pub fn symbol(name: &str) -> Expr {
    name.into()
}

/// A number that is printed in hexadecimal, with at least so many digits.
pub fn padded_hex(number: u64, digits: u8) -> Expr {
    Expr { notation: Notation::Hex(digits), ..number.into() }
}

/// A number that is printed in hexadecimal.
pub fn hex(number: u64) -> Expr {
    padded_hex(number, 1)
}

/// An operator or function of one value.
pub fn unary(operator: UnaryOp, value: impl Into<Expr>) -> Expr {
    ExprKind::Unary(operator, Box::new(value.into())).into()
}

/// An operator or function of two values.
pub fn binary(operator: BinaryOp, left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
    ExprKind::Binary(operator, Box::new(left.into()), Box::new(right.into())).into()
}

/// `ABSOLUTE(value)`
pub fn absolute(value: impl Into<Expr>) -> Expr {
    unary(UnaryOp::Absolute, value)
}

/// `MAX(left, right)`
pub fn max(left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
    binary(BinaryOp::Max, left, right)
}

/// `condition ? then : otherwise`
pub fn choice(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    ExprKind::Choice(condition.into(), then.into(), otherwise.into()).into()
}

/// A function of a section's, region's or symbol's name.
pub fn query(function: Query, name: impl Into<Name>) -> Expr {
    let Name { text, notation, .. } = name.into();
    Expr { notation, ..ExprKind::Query(function, text).into() }
}

/// The end of a section, measured from its `ADDR` or `LOADADDR`.
pub fn end_of(start: Query, section: &str) -> Expr {
    query(start, section) + query(Query::SizeOf, section)
}

/// A fill pattern of four equal bytes.
pub fn fill(byte: u8) -> Fill {
    Fill { value: padded_hex(u32::from_ne_bytes([byte; 4]).into(), 8), literal: Some(vec![byte; 4]) }
}

/// `target = value;`
pub fn assignment(target: impl Into<Name>, value: impl Into<Expr>) -> Assignment {
    Assignment { target: target.into(), value: value.into(), provide: false, hidden: false }
}

/// `PROVIDE(target = value);`
pub fn provide(target: impl Into<Name>, value: impl Into<Expr>) -> Assignment {
    Assignment { provide: true, ..assignment(target, value) }
}

/// `target = value;` in an output section.
pub fn assign(target: impl Into<Name>, value: impl Into<Expr>) -> SectionItem {
    SectionItem::Assign(assignment(target, value))
}

/// `name = .;`
pub fn label(name: impl Into<Name>) -> SectionItem {
    assign(name, ".")
}

/// `. = ALIGN(align);`
pub fn align_to(align: impl Into<Expr>) -> SectionItem {
    assign(".", unary(UnaryOp::Align, align))
}

/// `. += bytes;`
pub fn reserve(bytes: u64) -> SectionItem {
    assign(".", symbol(".") + bytes)
}

/// Moves the location counter to an address, unless it is already past it.
pub fn advance_to(address: Expr) -> SectionItem {
    assign(".", absolute(max(absolute("."), address)))
}

/// `file(globs)`, where the globs have spaces between them.
pub fn input_rule(file: &str, globs: &str) -> InputRule {
    let patterns = globs.split(' ').map(|glob| SectionPattern { glob: glob.into(), ..Default::default() });
    InputRule { file: file.into(), patterns: patterns.collect(), ..Default::default() }
}

/// `*(globs)`
pub fn inputs(globs: &str) -> SectionItem {
    SectionItem::Inputs(input_rule("*", globs))
}

/// `KEEP(*(globs))`
pub fn keep(globs: &str) -> SectionItem {
    SectionItem::Inputs(InputRule { keep: true, ..input_rule("*", globs) })
}

/// `KEEP(*(globs))`, with a sort around the first glob.
pub fn keep_sorted(sort: Sort, globs: &str) -> SectionItem {
    let mut rule = InputRule { keep: true, ..input_rule("*", globs) };
    rule.patterns[0].order.first = Some(sort);
    SectionItem::Inputs(rule)
}

impl Expr {
    /// An expression at a place in a file.
    pub fn new(kind: ExprKind, span: Span) -> Self {
        Self { kind, span, notation: Notation::Plain }
    }

    /// Points it and all its parts at one place.
    pub fn locate(&mut self, span: Span) {
        self.span = span;
        let parts = match &mut self.kind {
            ExprKind::Unary(_, only) | ExprKind::SegmentStart(_, only) | ExprKind::Assert(only, _) => vec![only],
            ExprKind::Binary(_, left, right) => vec![left, right],
            ExprKind::Choice(condition, then, otherwise) => vec![condition, then, otherwise],
            _ => Vec::new(),
        };
        parts.into_iter().for_each(|part| part.locate(span));
    }
}

impl Assignment {
    /// Points it and all its parts at one place.
    pub fn locate(&mut self, span: Span) {
        self.target.span = span;
        self.value.locate(span);
    }
}

impl OutputSection {
    /// Points its name, its addresses, its alignment and its statements at one place.
    pub fn locate(&mut self, span: Span) {
        self.name.span = span;
        let clauses = [&mut self.placement.address, &mut self.placement.load_address, &mut self.align];
        clauses.into_iter().flatten().for_each(|clause| clause.locate(span));
        for item in &mut self.body {
            match item {
                SectionItem::Assign(assignment) => assignment.locate(span),
                SectionItem::Assert(value) | SectionItem::Data(_, value) => value.locate(span),
                SectionItem::Inputs(rule) => rule.span = span,
                _ => {}
            }
        }
    }
}
