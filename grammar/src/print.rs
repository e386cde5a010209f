//! Prints expressions and input section descriptions, for a script or for a map.

use crate::{BinaryOp, Expr, ExprKind, InputRule, Notation, Order, Sort};

/// How an expression is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// As a person writes a script.
    Script,
    /// As GNU ld writes a map: in hexadecimal, with brackets around every operation, and a space after a function.
    Map,
}

/// A name as a script has it.
pub fn name(text: &str, notation: Notation) -> String {
    if notation == Notation::Quoted { format!("\"{text}\"") } else { text.into() }
}

/// The text of an expression.
pub fn expression(whole: &Expr, style: Style) -> String {
    let is_map = style == Style::Map;
    let part = |part: &Expr| expression(part, style);
    let call = |function: &str, arguments: &[String]| {
        format!("{function}{}({})", if is_map { " " } else { "" }, arguments.join(", "))
    };
    let operand =
        |own: &Expr| if !is_map && needs_brackets(own, whole) { format!("({})", part(own)) } else { part(own) };
    let notation = |in_script| if is_map { Notation::Plain } else { in_script };
    match &whole.kind {
        ExprKind::Number(number) => match whole.notation {
            _ if is_map => format!("{number:#x}"),
            Notation::Hex(digits) => format!("0x{number:0digits$x}", digits = digits.into()),
            Notation::Plain | Notation::Quoted => number.to_string(),
        },
        ExprKind::Dot => ".".into(),
        ExprKind::Symbol(symbol) => symbol.clone(),
        ExprKind::Unary(operator, value) if is_map || is_function(operator.text()) => {
            call(operator.text(), &[part(value)])
        }
        ExprKind::Unary(operator, value) => format!("{}{}", operator.text(), operand(value)),
        ExprKind::Binary(operator, left, right) => match operator.text() {
            function if is_function(function) => call(function, &[part(left), part(right)]),
            sign if is_map => format!("({} {sign} {})", part(left), part(right)),
            sign => format!("{} {sign} {}", operand(left), operand(right)),
        },
        ExprKind::Choice(condition, then, otherwise) => {
            let gap = if is_map { "" } else { " " };
            format!("{}{gap}?{gap}{}{gap}:{gap}{}", operand(condition), part(then), part(otherwise))
        }
        ExprKind::Query(function, subject) => call(function.text(), &[name(subject, notation(whole.notation))]),
        ExprKind::SegmentStart(segment, default) => {
            call("SEGMENT_START", &[name(segment, Notation::Quoted), part(default)])
        }
        ExprKind::SizeOfHeaders => "SIZEOF_HEADERS".into(),
        ExprKind::MaxPageSize => call("CONSTANT", &["MAXPAGESIZE".into()]),
        ExprKind::CommonPageSize => call("CONSTANT", &["COMMONPAGESIZE".into()]),
        ExprKind::Assert(condition, message) => {
            call("ASSERT", &[part(condition), name(message, notation(Notation::Quoted))])
        }
    }
}

fn is_function(operator: &str) -> bool {
    operator.starts_with(char::is_alphabetic)
}

/// An operation within another has brackets, unless it is arithmetic within a comparison, or a condition.
fn needs_brackets(part: &Expr, whole: &Expr) -> bool {
    use BinaryOp::*;
    match (&part.kind, &whole.kind) {
        (ExprKind::Binary(..), ExprKind::Choice(..)) => false,
        (
            ExprKind::Binary(Add | Subtract | Multiply | Divide | Remainder, ..),
            ExprKind::Binary(Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, ..),
        ) => false,
        (ExprKind::Binary(operator, ..), _) => !is_function(operator.text()),
        (kind, _) => matches!(kind, ExprKind::Choice(..)),
    }
}

/// The files and the patterns of an input section description, without its `KEEP` and its flags.
pub fn selection(rule: &InputRule) -> String {
    let patterns: Vec<_> = rule.patterns.iter().map(|own| pattern(own.order, &own.excluded_files, &own.glob)).collect();
    format!("{}({})", pattern(rule.file_order, &rule.excluded_files, &rule.file), patterns.join(" "))
}

fn pattern(order: Order, excluded: &[String], glob: &str) -> String {
    let sorts = order.first.into_iter().chain(order.second).map(Sort::text).chain(order.reverse.then_some("REVERSE"));
    let excluded = if excluded.is_empty() { String::new() } else { format!("EXCLUDE_FILE({}) ", excluded.join(" ")) };
    sorts.rfold(excluded + glob, |inner, sort| format!("{sort}({inner})"))
}
