//! Arithmetic on numbers, the bounds of regions and partitions, and symbols.
//!
//! ```text
//! sum     = product { ("+" | "-") product }
//! product = operand { ("*" | "/") operand }
//! operand = size | ("start" | "end" | "length") "of" name | symbol | "(" sum ")"
//! ```
//!
//! A name or a symbol may hold `-`, so a subtraction from one needs a space.

use crate::parse_size;

/// This bounds the depth of the tree, and so the recursion of everything that walks it.
const MOST_OPERANDS: usize = 100;

/// An address or a size. Those of a [`Board`](crate::Board) have no [`Self::Bound`] left, and are a [`Self::Number`]
/// unless they need a symbol of the program.
#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    /// A number.
    Number(u64),
    /// The value of a symbol.
    Symbol(String),
    /// A bound of the region, partition or reserved range of this name.
    Bound(Bound, String),
    /// An operator, with its left and right operands.
    Binary(Operator, Box<[Expression; 2]>),
}

/// What an expression asks of a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// Its first address.
    Start,
    /// The address after its last.
    End,
    /// Its size.
    Length,
}

/// An operator of arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which rounds down.
    Divide,
}

impl Expression {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if let Ok(number) = parse_size(text) {
            return Ok(Self::Number(number));
        }
        let mut parser = Parser { rest: text, operands: 0 };
        let expression = parser.sum()?;
        if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("`+`, `-`, `*` or `/`")) }
    }

    /// The symbols that it reads.
    pub fn symbols(&self) -> Vec<&str> {
        match self {
            Self::Number(_) | Self::Bound(..) => Vec::new(),
            Self::Symbol(name) => vec![name],
            Self::Binary(_, operands) => operands.iter().flat_map(Self::symbols).collect(),
        }
    }

    /// The ranges whose start or end it reads.
    pub(crate) fn addressed_areas(&self) -> Vec<&str> {
        match self {
            Self::Number(_) | Self::Symbol(_) | Self::Bound(Bound::Length, _) => Vec::new(),
            Self::Bound(_, name) => vec![name],
            Self::Binary(_, operands) => operands.iter().flat_map(Self::addressed_areas).collect(),
        }
    }

    /// Its value, given those of the symbols, or why it has none.
    pub fn evaluate(&self, symbol: &dyn Fn(&str) -> Option<u64>) -> Result<u64, String> {
        let value = self.signed(symbol)?;
        u64::try_from(value).map_err(|_| match value {
            ..0 => format!("the result is negative: -{:#x}", value.unsigned_abs()),
            _ => TOO_LARGE.into(),
        })
    }

    /// A sum may pass below zero on its way.
    fn signed(&self, symbol: &dyn Fn(&str) -> Option<u64>) -> Result<i128, String> {
        match self {
            Self::Number(number) => Ok((*number).into()),
            Self::Symbol(name) => symbol(name).map(i128::from).ok_or_else(|| format!("`{name}` is not defined")),
            Self::Bound(_, name) => Err(format!("there is no region, partition or reserved range `{name}`")),
            Self::Binary(operator, operands) => {
                let (left, right) = (operands[0].signed(symbol)?, operands[1].signed(symbol)?);
                let result = match operator {
                    Operator::Add => left.checked_add(right),
                    Operator::Subtract => left.checked_sub(right),
                    Operator::Multiply => left.checked_mul(right),
                    Operator::Divide if right == 0 => return Err("division by zero".into()),
                    Operator::Divide if left < 0 || right < 0 => return Err("division of a negative number".into()),
                    Operator::Divide => Some(left / right),
                };
                result.ok_or_else(|| TOO_LARGE.into())
            }
        }
    }
}

const TOO_LARGE: &str = "the result has more than 64 bits";

struct Parser<'t> {
    rest: &'t str,
    operands: usize,
}

impl<'t> Parser<'t> {
    fn sum(&mut self) -> Result<Expression, String> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Result<Expression, String> {
        self.chain([('*', Operator::Multiply), ('/', Operator::Divide)], Self::operand)
    }

    /// Operators of one precedence, which bind from left to right.
    fn chain(
        &mut self,
        operators: [(char, Operator); 2],
        operand: fn(&mut Self) -> Result<Expression, String>,
    ) -> Result<Expression, String> {
        let mut left = operand(self)?;
        while let Some(&(_, operator)) = operators.iter().find(|(sign, _)| self.skip(*sign)) {
            left = Expression::Binary(operator, Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression, String> {
        self.operands += 1;
        if self.operands > MOST_OPERANDS {
            return Err(format!("an expression has at most {MOST_OPERANDS} operands"));
        }
        if self.skip('(') {
            let inner = self.sum()?;
            return if self.skip(')') { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            // A space may come before the unit.
            return parse_size(self.take_until(|next| "+-*/()".contains(next)).trim_end()).map(Expression::Number);
        }
        let word = self.word().ok_or_else(|| self.expected("a number, a symbol or `start of NAME`"))?;
        let bound = match word {
            "start" => Bound::Start,
            "end" => Bound::End,
            "length" => Bound::Length,
            _ => return Ok(Expression::Symbol(word.into())),
        };
        // Without `of`, it is a symbol, such as newlib's `end`.
        let after_word = self.rest;
        if self.word() != Some("of") {
            self.rest = after_word;
            return Ok(Expression::Symbol(word.into()));
        }
        let name = self.word().ok_or_else(|| self.expected("a region, partition or reserved range"))?;
        Ok(Expression::Bound(bound, name.into()))
    }

    /// Skips white space, and then `sign` if that comes next.
    fn skip(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn word(&mut self) -> Option<&'t str> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with('-') {
            return None;
        }
        Some(self.take_until(|next| next.is_whitespace() || "+*/()".contains(next))).filter(|word| !word.is_empty())
    }

    fn take_until(&mut self, is_end: impl Fn(char) -> bool) -> &'t str {
        let (taken, rest) = self.rest.split_at(self.rest.find(is_end).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before `{rest}`"),
        }
    }
}
