//! Building and searching expressions.

use firmld_grammar::{Assignment, BinaryOp, Expr, ExprKind, Name, Query, Span};

/// Calls `visit` on an expression and on each of its parts.
pub(crate) fn visit<'a>(expression: &'a Expr, each: &mut impl FnMut(&'a ExprKind)) {
    each(&expression.kind);
    match &expression.kind {
        ExprKind::Unary(_, only) | ExprKind::SegmentStart(_, only) | ExprKind::Assert(only, _) => visit(only, each),
        ExprKind::Binary(_, left, right) => [left, right].iter().for_each(|part| visit(part, each)),
        ExprKind::Choice(condition, then, otherwise) => {
            [condition, then, otherwise].iter().for_each(|part| visit(part, each))
        }
        _ => {}
    }
}

/// Whether any part of an expression passes a test.
pub(crate) fn contains(expression: &Expr, test: impl Fn(&ExprKind) -> bool) -> bool {
    let mut found = false;
    visit(expression, &mut |part| found |= test(part));
    found
}

/// Makes syntax that points at one place.
#[derive(Clone, Copy, Default)]
pub(crate) struct Builder(pub Span);

impl Builder {
    /// Any expression.
    pub(crate) fn expr(self, kind: ExprKind) -> Expr {
        Expr { kind, span: self.0 }
    }

    /// A name.
    pub(crate) fn name(self, text: impl Into<String>) -> Name {
        Name { text: text.into(), span: self.0 }
    }

    /// A function of a section's or region's name.
    pub(crate) fn query(self, query: Query, name: &str) -> Expr {
        self.expr(ExprKind::Query(query, name.to_owned()))
    }

    /// An operator on two values.
    pub(crate) fn binary(self, operator: BinaryOp, left: Expr, right: Expr) -> Expr {
        self.expr(ExprKind::Binary(operator, Box::new(left), Box::new(right)))
    }

    /// The end of a section, measured from its `ADDR` or `LOADADDR`.
    pub(crate) fn end_of(self, start: Query, section: &str) -> Expr {
        self.binary(BinaryOp::Add, self.query(start, section), self.query(Query::SizeOf, section))
    }

    /// `PROVIDE(target = value)`
    pub(crate) fn provide(self, target: impl Into<String>, value: Expr) -> Assignment {
        Assignment { target: self.name(target), value, provide: true, hidden: false }
    }
}
