//! Expressions.

use crate::reader::{Reader, Result, Word};
use crate::{BinaryOp, Expr, ExprKind, Fill, Query, Span, SyntaxError, UnaryOp, number, words};

/// The most levels that an expression's tree has, so that it is safe to walk recursively.
pub const MAX_DEPTH: usize = 1000;

/// The most parentheses, calls, unary operators and `?:` that may enclose one another.
pub const MAX_NESTING: usize = 200;

/// An expression and the number of levels in it.
pub(crate) struct Tree {
    pub expr: Expr,
    depth: usize,
}

impl Tree {
    fn leaf(span: Span, kind: ExprKind) -> Self {
        Self { expr: Expr { kind, span }, depth: 1 }
    }

    /// A symbol, or one of the words that are written like one.
    pub fn symbol(word: Word) -> Self {
        let kind = match word.text {
            "." | "\".\"" => ExprKind::Dot,
            "SIZEOF_HEADERS" | "sizeof_headers" => ExprKind::SizeOfHeaders,
            _ => ExprKind::Symbol(word.unquoted()),
        };
        Self::leaf(word.span, kind)
    }

    fn spanning(self, span: Span) -> Self {
        Self { expr: Expr { span, ..self.expr }, ..self }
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
        Ok(Self { expr: Expr { kind, span }, depth })
    }

    fn unary(span: Span, operator: UnaryOp, value: Tree) -> Result<Self> {
        Self::node(span, [value], |[value]| ExprKind::Unary(operator, value))
    }

    pub fn binary(span: Span, operator: BinaryOp, left: Tree, right: Tree) -> Result<Self> {
        Self::node(span, [left, right], |[left, right]| ExprKind::Binary(operator, left, right))
    }
}

/// An operator and its precedence in C, which is higher where it binds more tightly. `?` is not among them.
pub(crate) fn binary_operator(text: &str) -> Option<(BinaryOp, u8)> {
    Some(match text {
        "||" => (BinaryOp::LogicalOr, 1),
        "&&" => (BinaryOp::LogicalAnd, 2),
        "|" => (BinaryOp::Or, 3),
        "^" => (BinaryOp::Xor, 4),
        "&" => (BinaryOp::And, 5),
        "==" => (BinaryOp::Equal, 6),
        "!=" => (BinaryOp::NotEqual, 6),
        "<" => (BinaryOp::Less, 7),
        "<=" => (BinaryOp::LessOrEqual, 7),
        ">" => (BinaryOp::Greater, 7),
        ">=" => (BinaryOp::GreaterOrEqual, 7),
        "<<" => (BinaryOp::ShiftLeft, 8),
        ">>" => (BinaryOp::ShiftRight, 8),
        "+" => (BinaryOp::Add, 9),
        "-" => (BinaryOp::Subtract, 9),
        "*" => (BinaryOp::Multiply, 10),
        "/" => (BinaryOp::Divide, 10),
        "%" => (BinaryOp::Remainder, 10),
        _ => return None,
    })
}

/// What stands before a `(` in an expression.
enum Function {
    /// Its meanings with one value and with two.
    OfValues(Option<UnaryOp>, Option<BinaryOp>),
    OfName(Query),
    Constant,
    Assert,
    SegmentStart,
}

fn function(keyword: &str) -> Option<Function> {
    let (of_one, of_two) = (|one| Function::OfValues(Some(one), None), |two| Function::OfValues(None, Some(two)));
    Some(match keyword {
        "ALIGN" => Function::OfValues(Some(UnaryOp::Align), Some(BinaryOp::Align)),
        "BLOCK" | "NEXT" => of_one(UnaryOp::Align),
        "ABSOLUTE" => of_one(UnaryOp::Absolute),
        "LOG2CEIL" => of_one(UnaryOp::Log2Ceil),
        "DATA_SEGMENT_END" => of_one(UnaryOp::DataSegmentEnd),
        "MAX" => of_two(BinaryOp::Max),
        "MIN" => of_two(BinaryOp::Min),
        "DATA_SEGMENT_ALIGN" => of_two(BinaryOp::DataSegmentAlign),
        "DATA_SEGMENT_RELRO_END" => of_two(BinaryOp::DataSegmentRelroEnd),
        "ADDR" => Function::OfName(Query::Addr),
        "LOADADDR" => Function::OfName(Query::LoadAddr),
        "SIZEOF" => Function::OfName(Query::SizeOf),
        "ALIGNOF" => Function::OfName(Query::AlignOf),
        "ORIGIN" => Function::OfName(Query::Origin),
        "LENGTH" => Function::OfName(Query::Length),
        "DEFINED" => Function::OfName(Query::Defined),
        "CONSTANT" => Function::Constant,
        "ASSERT" => Function::Assert,
        "SEGMENT_START" => Function::SegmentStart,
        _ => return None,
    })
}

impl Reader<'_> {
    pub(crate) fn check_nesting(&mut self, nesting: usize) -> Result<()> {
        if nesting > MAX_NESTING { Err(self.at_next_token("this is nested too deeply")) } else { Ok(()) }
    }

    pub(crate) fn expr(&mut self) -> Result<Expr> {
        Ok(self.tree(0)?.expr)
    }

    /// The rest of a clause such as `AT(address)`.
    pub(crate) fn argument(&mut self) -> Result<Expr> {
        self.closed(Self::expr)
    }

    /// An expression in which a lone name stands for one of the `constants` of this `kind`.
    pub(crate) fn named_constant(&mut self, constants: fn(&str) -> Option<u64>, kind: &str) -> Result<Expr> {
        let mut value = self.expr()?;
        if let ExprKind::Symbol(word) = &value.kind {
            let unknown = || SyntaxError::new(value.span, format!("`{word}` is not a {kind}"));
            value.kind = ExprKind::Number(constants(word).ok_or_else(unknown)?);
        }
        Ok(value)
    }

    /// Reads `ASSERT(condition, message)` as a statement.
    pub(crate) fn assertion(&mut self) -> Result<Option<Expr>> {
        let start = self.position();
        self.eat_opening("ASSERT").then(|| Ok(self.asserted(start, 1)?.expr)).transpose()
    }

    /// Reads the pattern of `FILL(pattern)` or `= pattern`.
    pub(crate) fn fill(&mut self) -> Result<Fill> {
        let bare = self.attempt(|reader| {
            let word = reader.word(words::number).filter(|_| reader.word(words::infix).is_none())?;
            Some((word.span, number::hex_bytes(word.text)?))
        });
        let Some((span, bytes)) = bare else { return Ok(Fill { value: self.expr()?, literal: None }) };
        let low_bits = bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        Ok(Fill { value: Expr { kind: ExprKind::Number(low_bits), span }, literal: Some(bytes) })
    }

    pub(crate) fn value_of(&self, Word { text, span }: Word) -> Result<u64> {
        let problem = match number::parse(text, self.source.leading_zero_is_octal) {
            Some(literal) if !literal.too_wide => return Ok(literal.value),
            Some(_) => "does not fit in 64 bits",
            None => "is not a number; the size suffixes are `K` and `M`",
        };
        Err(SyntaxError::new(span, format!("`{text}` {problem}")))
    }

    pub(crate) fn tree(&mut self, nesting: usize) -> Result<Tree> {
        let (start, condition) = (self.position(), self.operations(nesting)?);
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.tree(nesting + 1)?;
        self.expect(":")?;
        let parts = [condition, then, self.tree(nesting + 1)?];
        Tree::node(self.since(start), parts, |[condition, then, otherwise]| {
            ExprKind::Choice(condition, then, otherwise)
        })
    }

    /// Reads operands and the binary operators between them.
    fn operations(&mut self, nesting: usize) -> Result<Tree> {
        // Left operands whose operators bind ever more tightly.
        let mut waiting: Vec<(Tree, (BinaryOp, u8))> = Vec::new();
        loop {
            let mut value = self.operand(nesting)?;
            let next = self.attempt(|reader| binary_operator(reader.word(words::infix)?.text));
            while let Some((left, (operator, _))) = waiting.pop_if(|(_, own)| next.is_none_or(|next| next.1 <= own.1)) {
                value = Tree::binary(Span { end: value.expr.span.end, ..left.expr.span }, operator, left, value)?;
            }
            let Some(next) = next else { return Ok(value) };
            waiting.push((value, next));
        }
    }

    fn operand(&mut self, nesting: usize) -> Result<Tree> {
        let start = self.position();
        self.check_nesting(nesting)?;
        if let Some(word) = self.word(words::number) {
            Ok(Tree::leaf(word.span, ExprKind::Number(self.value_of(word)?)))
        } else if let Some((keyword, function)) = self.opening(function) {
            self.call(keyword, function, nesting + 1)
        } else if let Some(word) = self.word(words::symbol) {
            Ok(Tree::symbol(word))
        } else if self.eat("(") {
            Ok(self.closed(|reader| reader.tree(nesting + 1))?.spanning(self.since(start)))
        } else {
            self.prefixed(nesting + 1)
        }
    }

    fn prefixed(&mut self, nesting: usize) -> Result<Tree> {
        let start = self.position();
        let operators =
            [("-", Some(UnaryOp::Negate)), ("!", Some(UnaryOp::Not)), ("~", Some(UnaryOp::Complement)), ("+", None)];
        let found = operators.into_iter().find(|(sign, _)| self.eat(sign));
        let (_, operator) = found.ok_or_else(|| self.expected("an expression"))?;
        let value = self.operand(nesting)?;
        match operator {
            Some(operator) => Tree::unary(self.since(start), operator, value),
            None => Ok(value.spanning(self.since(start))),
        }
    }

    fn call(&mut self, keyword: Word, function: Function, nesting: usize) -> Result<Tree> {
        let start = keyword.span.start;
        let kind = match function {
            Function::OfValues(of_one, of_two) => return self.applied(keyword, (of_one, of_two), nesting),
            Function::Assert => return self.asserted(start, nesting),
            Function::SegmentStart => return self.segment_start(start, nesting),
            Function::OfName(query) => ExprKind::Query(query, self.path_argument()?.text),
            Function::Constant => match self.path_argument()? {
                name if name.text == "MAXPAGESIZE" => ExprKind::MaxPageSize,
                name if name.text == "COMMONPAGESIZE" => ExprKind::CommonPageSize,
                name => return Err(SyntaxError::new(name.span, "expected `MAXPAGESIZE` or `COMMONPAGESIZE`")),
            },
        };
        Ok(Tree::leaf(self.since(start), kind))
    }

    fn applied(
        &mut self,
        keyword: Word,
        meanings: (Option<UnaryOp>, Option<BinaryOp>),
        nesting: usize,
    ) -> Result<Tree> {
        let (first, mut others) = (self.tree(nesting)?, Vec::new());
        while self.eat(",") {
            others.push(self.tree(nesting)?);
        }
        self.expect(")")?;
        let span = self.since(keyword.span.start);
        let arguments = match (others.pop(), meanings) {
            (None, (Some(operator), _)) => return Tree::unary(span, operator, first),
            (Some(last), (_, Some(operator))) if others.is_empty() => return Tree::binary(span, operator, first, last),
            (_, (None, _)) => "two arguments",
            (_, (_, None)) => "one argument",
            _ => "one or two arguments",
        };
        Err(SyntaxError::new(span, format!("`{}` takes {arguments}", keyword.text)))
    }

    fn asserted(&mut self, start: u32, nesting: usize) -> Result<Tree> {
        let condition = self.tree(nesting)?;
        self.expect(",")?;
        let message = self.closed(|reader| reader.word(words::path).ok_or_else(|| reader.expected("a message")))?;
        Tree::node(self.since(start), [condition], |[condition]| ExprKind::Assert(condition, message.unquoted()))
    }

    fn segment_start(&mut self, start: u32, nesting: usize) -> Result<Tree> {
        let name = self.name(words::path)?;
        self.expect(",")?;
        let default = self.closed(|reader| reader.tree(nesting))?;
        Tree::node(self.since(start), [default], |[default]| ExprKind::SegmentStart(name.text, default))
    }
}
