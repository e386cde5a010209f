//! Expressions and assignments.

use std::sync::LazyLock;

use pest::pratt_parser::{Assoc, Op, PrattParser};

use crate::reader::{Pair, Reader, Result, Rule, take, unquoted};
use crate::{Assignment, BinaryOp, Expr, ExprKind, Fill, Name, Query, Span, SyntaxError, UnaryOp, number};

/// The most levels that an expression's tree has, so that it is safe to walk recursively.
pub const MAX_DEPTH: usize = 1000;

/// The most parentheses, calls, unary operators and `?:` that may enclose one another.
pub const MAX_NESTING: usize = 200;

/// C's precedence, loosest first.
static PRECEDENCE: LazyLock<PrattParser<Rule>> = LazyLock::new(|| {
    let left = |rule| Op::infix(rule, Assoc::Left);
    PrattParser::new()
        .op(Op::infix(Rule::choice, Assoc::Right))
        .op(left(Rule::either))
        .op(left(Rule::both))
        .op(left(Rule::or))
        .op(left(Rule::xor))
        .op(left(Rule::and))
        .op(left(Rule::equality))
        .op(left(Rule::comparison))
        .op(left(Rule::shift))
        .op(left(Rule::additive))
        .op(left(Rule::multiplicative))
        .op(Op::prefix(Rule::negate)
            | Op::prefix(Rule::not)
            | Op::prefix(Rule::complement)
            | Op::prefix(Rule::identity))
});

/// An expression and the number of levels in it.
struct Tree {
    expr: Expr,
    depth: usize,
}

impl Tree {
    fn leaf(span: Span, kind: ExprKind) -> Self {
        Self { expr: Expr::new(kind, span), depth: 1 }
    }

    fn node<const N: usize>(
        span: Span,
        children: [Tree; N],
        kind: impl FnOnce([Box<Expr>; N]) -> ExprKind,
    ) -> Result<Self> {
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        if depth > MAX_DEPTH {
            return Err(SyntaxError::new(span, format!("this expression is more than {MAX_DEPTH} operators deep")));
        }
        let kind = kind(children.map(|child| Box::new(child.expr)));
        Ok(Self { expr: Expr::new(kind, span), depth })
    }

    fn unary(span: Span, operator: UnaryOp, value: Tree) -> Result<Self> {
        Self::node(span, [value], |[value]| ExprKind::Unary(operator, value))
    }

    fn binary(span: Span, operator: BinaryOp, left: Tree, right: Tree) -> Result<Self> {
        Self::node(span, [left, right], |[left, right]| ExprKind::Binary(operator, left, right))
    }
}

fn binary_operator(text: &str) -> BinaryOp {
    BinaryOp::from_text(text).expect("the grammar has only these operators")
}

fn symbol(pair: &Pair) -> ExprKind {
    match pair.as_str() {
        "." | "\".\"" => ExprKind::Dot,
        "SIZEOF_HEADERS" | "sizeof_headers" => ExprKind::SizeOfHeaders,
        _ => ExprKind::Symbol(unquoted(pair)),
    }
}

impl Reader<'_> {
    /// Reads an `expr` or an `assertion`.
    pub(crate) fn expr(&self, pair: Pair) -> Result<Expr> {
        Ok(self.tree(pair, 0)?.expr)
    }

    /// The expression inside a clause such as `AT(address)`.
    pub(crate) fn argument(&self, clause: Pair) -> Result<Expr> {
        self.expr(take(&mut clause.into_inner()))
    }

    pub(crate) fn assignment(&self, pair: Pair) -> Result<Assignment> {
        let mut parts = pair.into_inner();
        let mut part = take(&mut parts);
        let mut scope = "";
        if part.as_rule() == Rule::scope {
            scope = part.as_str();
            part = take(&mut parts);
        }
        let next = take(&mut parts);
        let value = if next.as_rule() == Rule::update {
            let operator = binary_operator(next.as_str().trim_end_matches('='));
            let old = Tree::leaf(self.span(&part), symbol(&part));
            let change = self.tree(take(&mut parts), 0)?;
            let span = Span { end: change.expr.span.end, ..old.expr.span };
            Tree::binary(span, operator, old, change)?.expr
        } else {
            self.expr(next)?
        };
        Ok(Assignment {
            target: self.name(part),
            value,
            provide: scope.starts_with("PROVIDE"),
            hidden: scope.ends_with("HIDDEN"),
        })
    }

    /// Reads `name = 0x...;` or `PROVIDE(name = 0x...);` from the text of its one pair.
    pub(crate) fn address_line(&self, pair: &Pair) -> Result<Assignment> {
        let line = pair.as_span();
        let provide = line.as_str().ends_with(");");
        let head = line.as_str().trim_end_matches([';', ')', ' ']);
        let value_start = head.bytes().rposition(|byte| byte == b' ').map_or(0, |at| at + 1);
        let (head, digits) = head.split_at(value_start);
        let head = head.trim_end_matches(['=', ' ']);
        let name = match provide {
            true => head["PROVIDE".len()..].trim_start_matches(['(', ' ']),
            false => head,
        };
        let at = |offset, text: &str| self.range(line.start() + offset, line.start() + offset + text.len());
        let span = at(value_start, digits);
        Ok(Assignment {
            target: Name { span: at(head.len() - name.len(), name), ..name.into() },
            value: Expr::new(ExprKind::Number(self.literal(digits, span)?), span),
            provide,
            hidden: false,
        })
    }

    /// Reads `FILL(pattern)` or `= pattern`.
    pub(crate) fn fill(&self, clause: Pair) -> Result<Fill> {
        let pattern = take(&mut clause.into_inner());
        let mut terms = pattern.clone().into_inner();
        let first = take(&mut terms);
        let Some(bytes) = number::hex_bytes(first.as_str()).filter(|_| terms.is_empty()) else {
            return Ok(Fill { value: self.expr(pattern)?, literal: None });
        };
        let low_bits = bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let value = Expr::new(ExprKind::Number(low_bits), self.span(&first));
        Ok(Fill { value, literal: Some(bytes) })
    }

    pub(crate) fn number(&self, pair: &Pair) -> Result<u64> {
        self.literal(pair.as_str(), self.span(pair))
    }

    fn literal(&self, text: &str, span: Span) -> Result<u64> {
        let problem = match number::parse(text, self.0.leading_zero_is_octal) {
            Some(literal) if !literal.too_wide => return Ok(literal.value),
            Some(_) => "does not fit in 64 bits",
            None => "is not a number; the size suffixes are `K` and `M`",
        };
        Err(SyntaxError::new(span, format!("`{text}` {problem}")))
    }

    fn tree(&self, pair: Pair, nesting: usize) -> Result<Tree> {
        let span = self.span(&pair);
        match pair.as_rule() {
            _ if nesting > MAX_NESTING => Err(SyntaxError::too_nested(span)),
            Rule::number => Ok(Tree::leaf(span, ExprKind::Number(self.number(&pair)?))),
            Rule::symbol => Ok(Tree::leaf(span, symbol(&pair))),
            Rule::expr => self.operations(pair, nesting),
            Rule::query => Ok(Tree::leaf(span, self.query(pair)?)),
            Rule::call => self.call(pair, nesting + 1),
            _ => self.enclosure(pair, nesting + 1),
        }
    }

    fn operations(&self, pair: Pair, nesting: usize) -> Result<Tree> {
        let mut terms = pair.into_inner();
        if terms.len() == 1 {
            return self.tree(take(&mut terms), nesting);
        }
        // The Pratt parser recurses for each `?:` of a chain and each unary operator of a run.
        let (mut choices, mut run, mut deepest) = (0, 0, nesting);
        for term in terms.clone() {
            match term.as_rule() {
                Rule::choice => choices += 1,
                Rule::negate | Rule::not | Rule::complement | Rule::identity => run += 1,
                _ => run = 0,
            }
            deepest = deepest.max(nesting + choices + run);
            if deepest > MAX_NESTING {
                return Err(SyntaxError::too_nested(self.span(&term)));
            }
        }
        PRECEDENCE
            .map_primary(|operand| self.tree(operand, deepest))
            .map_prefix(|operator, value| self.prefixed(&operator, value?))
            .map_infix(|left, operator, right| self.joined(left?, operator, right?, deepest))
            .parse(terms)
    }

    fn prefixed(&self, operator: &Pair, mut value: Tree) -> Result<Tree> {
        let span = Span { end: value.expr.span.end, ..self.span(operator) };
        if let Some(operator) = UnaryOp::from_text(operator.as_str()) {
            return Tree::unary(span, operator, value);
        }
        // A unary `+` changes nothing.
        value.expr.span = span;
        Ok(value)
    }

    fn joined(&self, left: Tree, operator: Pair, right: Tree, nesting: usize) -> Result<Tree> {
        let span = Span { end: right.expr.span.end, ..left.expr.span };
        if operator.as_rule() != Rule::choice {
            return Tree::binary(span, binary_operator(operator.as_str()), left, right);
        }
        let then = self.tree(take(&mut operator.into_inner()), nesting)?;
        Tree::node(span, [left, then, right], |[condition, then, otherwise]| {
            ExprKind::Choice(condition, then, otherwise)
        })
    }

    /// Reads parentheses, `ASSERT` or `SEGMENT_START`, each of which holds one expression.
    fn enclosure(&self, pair: Pair, nesting: usize) -> Result<Tree> {
        let (span, rule) = (self.span(&pair), pair.as_rule());
        let mut parts = pair.into_inner();
        let first = take(&mut parts);
        if rule == Rule::segment_start {
            let default = self.tree(take(&mut parts), nesting)?;
            return Tree::node(span, [default], |[default]| ExprKind::SegmentStart(unquoted(&first), default));
        }
        let mut inner = self.tree(first, nesting)?;
        if rule == Rule::assertion {
            let message = unquoted(&take(&mut parts));
            return Tree::node(span, [inner], |[condition]| ExprKind::Assert(condition, message));
        }
        inner.expr.span = span;
        Ok(inner)
    }

    fn query(&self, pair: Pair) -> Result<ExprKind> {
        let mut parts = pair.into_inner();
        let (function, name) = (take(&mut parts), self.name(take(&mut parts)));
        match (Query::from_text(function.as_str()), name.text.as_str()) {
            (Some(query), _) => Ok(ExprKind::Query(query, name.text)),
            (None, "MAXPAGESIZE") => Ok(ExprKind::MaxPageSize),
            (None, "COMMONPAGESIZE") => Ok(ExprKind::CommonPageSize),
            (None, _) => Err(SyntaxError::new(name.span, "expected `MAXPAGESIZE` or `COMMONPAGESIZE`")),
        }
    }

    fn call(&self, pair: Pair, nesting: usize) -> Result<Tree> {
        let span = self.span(&pair);
        let mut parts = pair.into_inner();
        let function = take(&mut parts).as_str();
        let of_one =
            if matches!(function, "BLOCK" | "NEXT") { Some(UnaryOp::Align) } else { UnaryOp::from_text(function) };
        let of_two = BinaryOp::from_text(function);
        let arguments = match (of_one, of_two) {
            (Some(_), Some(_)) => "one or two arguments",
            (Some(_), None) => "one argument",
            (None, _) => "two arguments",
        };
        let first = self.tree(take(&mut parts), nesting)?;
        match (parts.len(), of_one, of_two) {
            (0, Some(operator), _) => Tree::unary(span, operator, first),
            (1, _, Some(operator)) => Tree::binary(span, operator, first, self.tree(take(&mut parts), nesting)?),
            _ => Err(SyntaxError::new(span, format!("`{function}` takes {arguments}"))),
        }
    }
}
