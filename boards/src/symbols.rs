//! Works out the board's expressions, as far as that can be done without a program.

use crate::origin::ensure;
use crate::{Board, Bound, Expression, Located, Mistake, Named};
use std::collections::HashMap;

/// The longest chain of symbols that each read the next.
const MAX_DEPTH: usize = 32;

/// Simplifies the board's symbols and its stamps' addresses, and puts each symbol after those that it reads.
pub(crate) fn resolve(board: &mut Board) -> Result<(), Mistake> {
    let mut stamps = board.stamps.clone();
    let mut resolver = Resolver::new(board);
    for (name, _) in board.symbols.iter() {
        check_name(name)?;
        resolver.symbol(name, 0)?;
    }
    for point in stamps.0.iter_mut().flat_map(|(_, own)| [&mut own.from, &mut own.to, &mut own.at]).flatten() {
        *point = resolver.simplify(point, 0)?;
    }
    (board.symbols, board.stamps) = (Named(resolver.ordered), stamps);
    Ok(())
}

/// The value of an expression that cannot wait for the program.
pub(crate) fn constant(board: &Board, expression: &Located<Expression>) -> Result<u64, Mistake> {
    let simple = Resolver::new(board).simplify(expression, 0)?;
    simple.evaluate(&|_| None).map_err(|why| Mistake::new(expression.origin, why + " by the board"))
}

fn check_name(name: &Located<String>) -> Result<(), Mistake> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let rule = "a symbol starts with a letter or `_`, and may also hold digits, `.` and `$`";
    ensure(is_plain, name.origin, format!("`{name}` cannot be defined: {rule}"))
}

type Definition = (Located<String>, Located<Expression>);

struct Resolver<'b> {
    board: &'b Board,
    written: HashMap<&'b str, &'b Definition>,
    /// The symbols that are done, each with its value if that needs no program.
    known: HashMap<&'b str, Option<u64>>,
    ordered: Vec<Definition>,
}

impl<'b> Resolver<'b> {
    fn new(board: &'b Board) -> Self {
        let written = board.symbols.iter().map(|definition| (definition.0.as_str(), definition)).collect();
        Self { board, written, known: HashMap::new(), ordered: Vec::new() }
    }

    /// A symbol's value, if the board alone decides it.
    fn symbol(&mut self, name: &str, depth: usize) -> Result<Option<u64>, Mistake> {
        let Some(&(name, expression)) = self.written.get(name).as_ref() else { return Ok(None) };
        if let Some(&value) = self.known.get(name.as_str()) {
            return Ok(value);
        }
        let message = format!("`{name}` is defined by itself, or by a chain of over {MAX_DEPTH} symbols");
        ensure(depth <= MAX_DEPTH, expression.origin, message)?;
        let simple = self.simplify(expression, depth + 1)?;
        let value = if let Expression::Number(value) = *simple { Some(value) } else { None };
        self.known.insert(name, value);
        self.ordered.push((name.clone(), simple));
        Ok(value)
    }

    fn simplify(&mut self, expression: &Located<Expression>, depth: usize) -> Result<Located<Expression>, Mistake> {
        let mut simple = expression.clone();
        self.substitute(&mut simple.value, expression, depth)?;
        if simple.symbols().is_empty() {
            let value = simple.evaluate(&|_| None).map_err(|why| Mistake::new(expression.origin, why))?;
            simple.value = Expression::Number(value);
        }
        Ok(simple)
    }

    /// Puts numbers in place of the bounds and the board's constants in a part of `whole`.
    fn substitute(&mut self, part: &mut Expression, whole: &Located<Expression>, depth: usize) -> Result<(), Mistake> {
        let value = match part {
            Expression::Number(_) => None,
            Expression::Symbol(name) => self.symbol(name, depth)?,
            Expression::Bound(bound, name) => {
                Some(self.bound(*bound, &whole.with(name), self.is_in_one_alias(whole))?)
            }
            Expression::Binary(_, operands) => {
                return operands.iter_mut().try_for_each(|operand| self.substitute(operand, whole, depth));
            }
        };
        value.into_iter().for_each(|value| *part = Expression::Number(value));
        Ok(())
    }

    /// Whether all the addresses that an expression names are of partitions or reserved ranges in one security state.
    /// They are then at that state's alias. Otherwise all are at the image's, so that distances come out right.
    fn is_in_one_alias(&self, expression: &Expression) -> bool {
        let state = |name: &str| {
            let area = self.board.partitions.iter().chain(&self.board.reserved).find(|area| *area.name == name)?;
            Some(self.board.security_at(*area.origin)?.is_secure())
        };
        let states: Vec<_> = expression.addressed_areas().into_iter().map(state).collect();
        states.iter().all(|state| state.is_some() && *state == states[0])
    }

    fn bound(&self, bound: Bound, name: &Located<&str>, is_in_own_alias: bool) -> Result<u64, Mistake> {
        let Board { regions, reserved, partitions, .. } = self.board;
        let areas = regions.iter().map(|region| &region.area).chain(reserved).chain(partitions);
        let mut named = areas.clone().filter(|area| *area.name == **name);
        let area = named.next().ok_or_else(|| {
            let mistake =
                Mistake::new(name.origin, format!("there is no region, partition or reserved range `{name}`"));
            let is_minuend = |other: &str| name.strip_prefix(other).is_some_and(|rest| rest.starts_with('-'));
            if areas.clone().any(|area| is_minuend(&area.name)) {
                return mistake.help("to subtract, put a space before the `-`");
            }
            mistake.suggest(name, areas.map(|area| area.name.as_str()))
        })?;
        ensure(named.next().is_none(), name.origin, format!("{name} is both a region and a part of one"))?;
        let area = if is_in_own_alias { &self.board.in_own_alias(area) } else { area };
        Ok(match bound {
            Bound::Start => *area.origin,
            Bound::End => area.range().end,
            Bound::Length => *area.length,
        })
    }
}
