//! Expressions and input section descriptions, as GNU ld spells them in a map.

use firmld_grammar::{BinaryOp, Expr, ExprKind, InputRule, Order, Query, Sort, UnaryOp};

use super::text::Text;

impl Text {
    pub(super) fn expression(&mut self, expression: &Expr) -> &mut Self {
        match &expression.kind {
            ExprKind::Number(number) => self.hex(*number),
            ExprKind::Dot => self.put("."),
            ExprKind::Symbol(name) => self.put(name),
            ExprKind::Unary(operator, value) => self.put(unary(*operator)).put(" (").expression(value).put(")"),
            ExprKind::Binary(operator, left, right) => match binary(*operator) {
                function if function.starts_with(char::is_alphabetic) => {
                    self.put(function).put(" (").expression(left).put(", ").expression(right).put(")")
                }
                sign => self.put("(").expression(left).put(" ").put(sign).put(" ").expression(right).put(")"),
            },
            ExprKind::Choice(condition, then, otherwise) => {
                self.expression(condition).put("?").expression(then).put(":").expression(otherwise)
            }
            ExprKind::Query(function, name) => self.put(query(*function)).put(" (").put(name).put(")"),
            ExprKind::SegmentStart(name, default) => {
                self.put("SEGMENT_START (\"").put(name).put("\", ").expression(default).put(")")
            }
            ExprKind::SizeOfHeaders => self.put("SIZEOF_HEADERS"),
            ExprKind::MaxPageSize => self.put("CONSTANT (MAXPAGESIZE)"),
            ExprKind::CommonPageSize => self.put("CONSTANT (COMMONPAGESIZE)"),
            ExprKind::Assert(condition, message) => {
                self.put("ASSERT (").expression(condition).put(", ").put(message).put(")")
            }
        }
    }

    pub(super) fn rule(&mut self, rule: &InputRule) -> &mut Self {
        self.pattern(rule.file_order, &rule.excluded_files, &rule.file).put("(");
        for (index, pattern) in rule.patterns.iter().enumerate() {
            self.spaces(index.min(1)).pattern(pattern.order, &pattern.excluded_files, &pattern.glob);
        }
        self.put(")")
    }

    fn pattern(&mut self, order: Order, excluded: &[String], glob: &str) -> &mut Self {
        let sorts = order.first.into_iter().chain(order.second).map(|sort| match sort {
            Sort::Name => "SORT_BY_NAME(",
            Sort::Alignment => "SORT_BY_ALIGNMENT(",
            Sort::InitPriority => "SORT_BY_INIT_PRIORITY(",
            Sort::Never => "SORT_NONE(",
        });
        let wrappers: Vec<_> = sorts.chain(order.reverse.then_some("REVERSE(")).collect();
        self.put(wrappers.concat());
        if !excluded.is_empty() {
            self.put("EXCLUDE_FILE(").put(excluded.join(" ")).put(") ");
        }
        self.put(glob).put(")".repeat(wrappers.len()))
    }
}

fn unary(operator: UnaryOp) -> &'static str {
    match operator {
        UnaryOp::Negate => "-",
        UnaryOp::Not => "!",
        UnaryOp::Complement => "~",
        UnaryOp::Absolute => "ABSOLUTE",
        UnaryOp::Align => "ALIGN",
        UnaryOp::Log2Ceil => "LOG2CEIL",
        UnaryOp::DataSegmentEnd => "DATA_SEGMENT_END",
    }
}

fn binary(operator: BinaryOp) -> &'static str {
    match operator {
        BinaryOp::Add => "+",
        BinaryOp::Subtract => "-",
        BinaryOp::Multiply => "*",
        BinaryOp::Divide => "/",
        BinaryOp::Remainder => "%",
        BinaryOp::ShiftLeft => "<<",
        BinaryOp::ShiftRight => ">>",
        BinaryOp::And => "&",
        BinaryOp::Or => "|",
        BinaryOp::Xor => "^",
        BinaryOp::Equal => "==",
        BinaryOp::NotEqual => "!=",
        BinaryOp::Less => "<",
        BinaryOp::LessOrEqual => "<=",
        BinaryOp::Greater => ">",
        BinaryOp::GreaterOrEqual => ">=",
        BinaryOp::LogicalAnd => "&&",
        BinaryOp::LogicalOr => "||",
        BinaryOp::Max => "MAX",
        BinaryOp::Min => "MIN",
        BinaryOp::Align => "ALIGN",
        BinaryOp::DataSegmentAlign => "DATA_SEGMENT_ALIGN",
        BinaryOp::DataSegmentRelroEnd => "DATA_SEGMENT_RELRO_END",
    }
}

fn query(function: Query) -> &'static str {
    match function {
        Query::Addr => "ADDR",
        Query::LoadAddr => "LOADADDR",
        Query::SizeOf => "SIZEOF",
        Query::AlignOf => "ALIGNOF",
        Query::Origin => "ORIGIN",
        Query::Length => "LENGTH",
        Query::Defined => "DEFINED",
    }
}
