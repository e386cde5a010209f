//! Searching expressions.

use firmld_grammar::{Expr, ExprKind};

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
