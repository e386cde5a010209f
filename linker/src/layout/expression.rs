//! Evaluates a script's expressions.
//!
//! A value is a plain number, an absolute address, or an address in an output section. In lld, the kind only decides
//! which section a symbol belongs to. In GNU ld it also changes the result, as its manual describes under "The Section
//! of an Expression":
//!
//! - Arithmetic on an address in a section works on the offset from that section's start.
//! - Outside output sections, a number counts as an absolute address.
//! - Inside one, an absolute symbol counts as a number, and a number that is assigned counts as an offset.
//!
//! `Value::number` always holds the whole address, so the offset is taken and the start added back around each
//! operation.

use firmld_grammar::{BinaryOp, Expr, ExprKind, Query, UnaryOp};
use object::elf;

use super::walk::Walk;
use super::{Base, SlotValue, Value};
use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::ids::{OutputId, SlotId};
use crate::model::symbols::Definition;

/// A value, or an error that a later walk may no longer have.
pub(super) type Evaluated = Result<Value, Diagnostic>;

/// The context in which an expression is evaluated.
#[derive(Clone, Copy, Default)]
pub(super) struct Scope {
    /// The output section that numbers are relative to.
    pub(super) section: Option<OutputId>,
    /// The symbol being assigned.
    pub(super) assigning: Option<SlotId>,
    /// Inside `MEMORY`: how many of the plan's assignments `DEFINED` takes into account.
    pub(super) assignments_seen: Option<usize>,
    /// Whether symbols have the values that the last walk ended with.
    pub(super) sees_final_values: bool,
}

fn number(number: u64) -> Value {
    Value { number, base: Base::Number }
}

fn absolute(number: u64) -> Value {
    Value { number, base: Base::Absolute }
}

/// Rounds up to a multiple, which need not be a power of two.
pub(super) fn align_up(value: u64, align: u64) -> u64 {
    match align {
        0 => value,
        _ if align.is_power_of_two() => value.wrapping_add(align - 1) & !(align - 1),
        _ => value.wrapping_add(align - 1) / align * align,
    }
}

pub(super) fn script_error(expression: &Expr, message: impl Into<String>) -> Diagnostic {
    Diagnostic::of(Cause::NoAddress, message).at(expression.span)
}

impl Walk<'_, '_> {
    fn is_section_relative(&self) -> bool {
        self.dialect.values_are_section_relative()
    }

    fn numbers_are_addresses(&self, scope: Scope) -> bool {
        self.is_section_relative() && scope.section.is_none() && !self.layout.plan.sane_expressions
    }

    /// The start of a value's section if arithmetic works on offsets, and otherwise 0.
    fn origin_of(&self, base: Base) -> u64 {
        match base {
            Base::Section(output) if self.is_section_relative() => self.layout.addresses.outputs[output].address,
            _ => 0,
        }
    }

    /// The address that a value means when it is assigned to `.` or to a symbol.
    pub(super) fn as_address(&self, value: Value, scope: Scope) -> Value {
        match (value.base, scope.section) {
            (Base::Number, Some(section)) if self.is_section_relative() => {
                let base = Base::Section(section);
                Value { number: self.origin_of(base).wrapping_add(value.number), base }
            }
            (Base::Number, _) => absolute(value.number),
            _ => value,
        }
    }

    /// An address of the same kind as `.`, which belongs to the current section. Between sections it is absolute in
    /// GNU ld, and belongs to the previous section in lld.
    fn address_in_scope(&self, address: u64, scope: Scope) -> Value {
        let section = scope.section.or(self.latest_output.filter(|_| !self.is_section_relative()));
        Value { number: address, base: section.map_or(Base::Absolute, Base::Section) }
    }

    pub(super) fn evaluate(&self, expression: &Expr, scope: Scope) -> Evaluated {
        let (options, arch) = (self.layout.program.options, self.layout.program.arch);
        let page_size = || if self.is_section_relative() { 0x1000 } else { arch.abi().max_page_size };
        Ok(match &expression.kind {
            ExprKind::Number(value) if self.numbers_are_addresses(scope) => absolute(*value),
            ExprKind::Number(value) => number(*value),
            ExprKind::Dot => self.address_in_scope(self.dot, scope),
            ExprKind::Symbol(name) => {
                let missing = || script_error(expression, format!("`{name}` is not defined, or depends on itself"));
                let value = self.read_symbol(name, scope).ok_or_else(missing)?.value;
                let is_number = value.base == Base::Absolute && !self.numbers_are_addresses(scope);
                if is_number { number(value.number) } else { value }
            }
            ExprKind::Unary(operator, operand) => self.unary(*operator, self.evaluate(operand, scope)?, scope),
            ExprKind::Binary(operator, left, right) => {
                let (left, right) = (self.evaluate(left, scope)?, self.evaluate(right, scope)?);
                self.binary(*operator, left, right, scope)
                    .ok_or_else(|| script_error(expression, "division by zero"))?
            }
            ExprKind::Choice(condition, then, otherwise) => {
                self.evaluate(if self.holds(condition, scope)? { then } else { otherwise }, scope)?
            }
            ExprKind::Query(query, name) => self.query(*query, name, expression, scope)?,
            ExprKind::SegmentStart(name, default) => {
                let start_of = |section: &str| options.section_starts.get(section.as_bytes()).copied();
                let start = start_of(&format!(".{name}")).or(start_of(name));
                match start
                    .or(options.image_base.filter(|_| name == "text-segment"))
                    .filter(|_| self.is_section_relative())
                {
                    Some(address) => self.address_in_scope(address, scope),
                    None => self.evaluate(default, scope)?,
                }
            }
            ExprKind::SizeOfHeaders => {
                let (encoder, declared) = (arch.encoder(), self.layout.plan.program_headers.len() as u64);
                let usual = arch.abi().usual_program_headers;
                let count = if declared == 0 { usual } else { declared };
                number(encoder.file_header_size() + encoder.program_header_size() * count)
            }
            ExprKind::MaxPageSize => number(options.max_page_size.unwrap_or_else(page_size)),
            ExprKind::CommonPageSize => number(options.common_page_size.unwrap_or(0x1000)),
            ExprKind::Assert(condition, message) => {
                if !self.holds(condition, scope)? {
                    let error =
                        Diagnostic::error("assertion", message.trim()).labelled(condition.span, "this is false");
                    return Err(error);
                }
                if self.is_section_relative() {
                    self.evaluate(condition, scope)?
                } else {
                    self.address_in_scope(self.dot, scope)
                }
            }
        })
    }

    fn holds(&self, condition: &Expr, scope: Scope) -> Result<bool, Diagnostic> {
        self.evaluate(condition, scope).map(|value| value.number != self.origin_of(value.base))
    }

    /// A symbol's value at this point of the walk. If the script assigns it only later, that is its value from the
    /// previous walk.
    pub(super) fn read_symbol(&self, name: &str, scope: Scope) -> Option<SlotValue> {
        let (layout, program) = (&*self.layout, self.layout.program);
        let symbol = &program.symbols[program.symbols.find_read(name)?];
        if let Some(slot) = symbol.slot {
            // The first `x = x + 1` must read the object's definition of `x`, or the value would grow with every walk.
            let is_first_change = !self.is_assigned[slot] && scope.assigning == Some(slot);
            if !is_first_change {
                return if scope.sees_final_values { self.before.slots[slot] } else { layout.addresses.slots[slot] };
            }
        }
        let value = match symbol.definition {
            Definition::None | Definition::Common => return None,
            Definition::Absolute => absolute(symbol.value),
            Definition::Section(section) => {
                let (section, offset) = layout.contents.locate(section, symbol.value)?;
                Value { number: layout.address_in(section, offset), base: Base::Section(layout.output_of[section]?) }
            }
        };
        let is_thumb = program.is_thumb(symbol.kind, symbol.value) && self.dialect.thumb_bit_is_a_property();
        Some(SlotValue {
            value: Value { number: value.number & !u64::from(is_thumb), ..value },
            kind: symbol.kind,
            is_thumb,
        })
    }

    /// The symbol type and Thumb bit that an assignment gives to its symbol. If the expression reads exactly one
    /// symbol, they are copied from that. Otherwise a symbol that an object defines as a Thumb function stays one,
    /// because a call through an even pointer would fault.
    pub(super) fn copied_type(&self, expression: &Expr, scope: Scope) -> (elf::SymbolType, bool) {
        let mut sources = Vec::new();
        self.collect_sources(expression, scope, &mut sources);
        if let [only] = sources[..] {
            let source = self.read_symbol(only, scope);
            return source.map_or((elf::STT_NOTYPE, false), |source| (source.kind, source.is_thumb));
        }
        let program = self.layout.program;
        let replaced = scope.assigning.map(|slot| &program.symbols[program.slots[slot].symbol]);
        let is_thumb = replaced.is_some_and(|symbol| program.is_thumb(symbol.kind, symbol.value));
        (if is_thumb { elf::STT_FUNC } else { elf::STT_NOTYPE }, is_thumb)
    }

    /// Lists the symbols from which an expression may copy a type. In lld, any arithmetic drops the type.
    fn collect_sources<'e>(&self, expression: &'e Expr, scope: Scope, sources: &mut Vec<&'e str>) {
        match &expression.kind {
            ExprKind::Symbol(name) => sources.push(name),
            ExprKind::Choice(condition, then, otherwise) => self.collect_sources(
                if self.holds(condition, scope).unwrap_or(false) { then } else { otherwise },
                scope,
                sources,
            ),
            ExprKind::Unary(_, operand) if self.is_section_relative() => self.collect_sources(operand, scope, sources),
            ExprKind::Binary(_, left, right) if self.is_section_relative() => {
                [left, right].iter().for_each(|part| self.collect_sources(part, scope, sources))
            }
            _ => {}
        }
    }

    fn is_defined(&self, name: &str, scope: Scope) -> bool {
        let program = self.layout.program;
        let Some(symbol) = program.symbols.find_read(name).map(|id| &program.symbols[id]) else { return false };
        let is_assigned = |slot: SlotId| match (scope.assignments_seen, program.slots[slot].first_assignment) {
            (_, None) => true,
            (Some(seen), Some(first)) => first.index() < seen,
            (None, _) => self.is_assigned[slot],
        };
        let is_dropped = matches!(symbol.definition, Definition::Section(section)
            if self.dialect.dropped_symbols_are_undefined() && self.layout.contents.locate(section, symbol.value).is_none());
        (symbol.definition != Definition::None && !is_dropped) || symbol.slot.is_some_and(is_assigned)
    }

    fn query(&self, query: Query, name: &str, expression: &Expr, scope: Scope) -> Evaluated {
        let (layout, addresses) = (&*self.layout, &self.layout.addresses);
        let region = || layout.plan.region_named(name, expression.span).map(|id| addresses.regions[id]);
        let output = layout.output_named(name);
        let placed = output.map(|id| addresses.outputs[id]);
        let missing = || script_error(expression, format!("there is no output section `{name}`"));
        let described = || layout.plan.outputs.position(|output| output.name == name.as_bytes());
        Ok(match query {
            Query::Defined => number(self.is_defined(name, scope).into()),
            Query::Origin if self.is_section_relative() => self.address_in_scope(region()?.origin, scope),
            Query::Origin => absolute(region()?.origin),
            Query::Length => number(region()?.length),
            Query::Addr => output
                .map(|id| Value { number: addresses.outputs[id].address, base: Base::Section(id) })
                .ok_or_else(missing)?,
            Query::LoadAddr => absolute(placed.ok_or_else(missing)?.load_address),
            // This is an error because, with 0 for a misspelt name, start-up code would silently copy nothing.
            Query::SizeOf | Query::AlignOf
                if output.is_none() && self.dialect.refuses_unknown_sections() && described().is_none() =>
            {
                return Err(missing());
            }
            Query::SizeOf
                if output.is_some()
                    && output == self.open_output
                    && self.dialect.size_of_current_section_grows()
                    && !scope.sees_final_values =>
            {
                number(self.dot.wrapping_sub(placed.unwrap_or_default().address))
            }
            Query::SizeOf => number(placed.unwrap_or_default().size),
            Query::AlignOf if output.is_none() && self.dialect.absent_sections_are_aligned() => {
                number(described().map_or(1, |id| addresses.outputs[id].align.max(1)))
            }
            Query::AlignOf => number(placed.unwrap_or_default().align),
        })
    }

    fn unary(&self, operator: UnaryOp, operand: Value, scope: Scope) -> Value {
        let origin = self.origin_of(operand.base);
        let value = operand.number.wrapping_sub(origin);
        let base = if self.is_section_relative() { operand.base } else { Base::Number };
        let with_base = |result: u64| Value { number: result.wrapping_add(origin), base };
        match operator {
            UnaryOp::Negate => with_base(value.wrapping_neg()),
            UnaryOp::Not => with_base((value == 0).into()),
            UnaryOp::Complement => with_base(!value),
            UnaryOp::Absolute => absolute(operand.number),
            UnaryOp::Align => self.address_in_scope(align_up(self.dot, value), scope),
            UnaryOp::Log2Ceil => number(value.checked_next_power_of_two().map_or(64, |power| power.ilog2().into())),
            UnaryOp::DataSegmentEnd => operand,
        }
    }

    /// Returns `None` for a division by zero.
    fn binary(&self, operator: BinaryOp, left: Value, right: Value, scope: Scope) -> Option<Value> {
        use BinaryOp::*;
        let base = match (left.base, right.base) {
            (Base::Number, base) | (base, Base::Number) => base,
            (one, other) if one == other => one,
            (Base::Section(_), _) if !self.is_section_relative() => left.base,
            (_, Base::Section(_)) if !self.is_section_relative() => right.base,
            _ => Base::Absolute,
        };
        let origin = self.origin_of(base);
        let [a, b] = [left, right]
            .map(|value| if value.base == base { value.number.wrapping_sub(origin) } else { value.number });
        let is_signed = self.dialect.division_is_signed();
        let truth = |holds: bool| Some(number(holds.into()));
        let result = match operator {
            Equal => return truth(a == b),
            NotEqual => return truth(a != b),
            Less => return truth(a < b),
            LessOrEqual => return truth(a <= b),
            Greater => return truth(a > b),
            GreaterOrEqual => return truth(a >= b),
            LogicalAnd => return truth(a != 0 && b != 0),
            LogicalOr => return truth(a != 0 || b != 0),
            DataSegmentAlign if self.is_section_relative() => {
                return Some(absolute(align_up(self.dot, left.number).wrapping_add(self.dot % left.number.max(1))));
            }
            DataSegmentAlign => return Some(self.address_in_scope(align_up(self.dot, a), scope)),
            DataSegmentRelroEnd => return Some(right),
            Divide | Remainder if b == 0 => return None,
            Divide if is_signed => (a as i64).wrapping_div(b as i64) as u64,
            Remainder if is_signed => (a as i64).wrapping_rem(b as i64) as u64,
            Divide => a / b,
            Remainder => a % b,
            Add => a.wrapping_add(b),
            Subtract => a.wrapping_sub(b),
            Multiply => a.wrapping_mul(b),
            ShiftLeft => a.wrapping_shl(b as u32),
            ShiftRight => a.wrapping_shr(b as u32),
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Max => a.max(b),
            Min => a.min(b),
            Align => align_up(a, b),
        };
        let both_are_addresses = left.base != Base::Number && right.base != Base::Number;
        let keeps_base = if self.is_section_relative() {
            !both_are_addresses || matches!(operator, Max | Min | Align)
        } else {
            matches!(operator, Add | And | Or | Xor | Align)
                || (operator == Subtract && !matches!(right.base, Base::Section(_)))
        };
        if keeps_base {
            return Some(Value { number: result.wrapping_add(origin), base });
        }
        Some(if self.numbers_are_addresses(scope) { absolute(result) } else { number(result) })
    }
}
