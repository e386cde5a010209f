//! The operators, functions and sort keys, each with the one spelling that the parser and the printer share.

macro_rules! spelled {
    ($(#[$about:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $variant,)*
        }

        impl $name {
            /// How a script writes it.
            pub fn text(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }

            pub(crate) fn from_text(text: &str) -> Option<Self> {
                match text { $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

spelled! {
    /// Operators and functions of one value. `BLOCK` and `NEXT` are read as `ALIGN`.
    UnaryOp {
        Negate = "-",
        Not = "!",
        Complement = "~",
        Absolute = "ABSOLUTE",
        Align = "ALIGN",
        Log2Ceil = "LOG2CEIL",
        DataSegmentEnd = "DATA_SEGMENT_END",
    }
}

spelled! {
    /// Operators and functions of two values.
    BinaryOp {
        Add = "+",
        Subtract = "-",
        Multiply = "*",
        Divide = "/",
        Remainder = "%",
        ShiftLeft = "<<",
        ShiftRight = ">>",
        And = "&",
        Or = "|",
        Xor = "^",
        Equal = "==",
        NotEqual = "!=",
        Less = "<",
        LessOrEqual = "<=",
        Greater = ">",
        GreaterOrEqual = ">=",
        LogicalAnd = "&&",
        LogicalOr = "||",
        Max = "MAX",
        Min = "MIN",
        Align = "ALIGN",
        DataSegmentAlign = "DATA_SEGMENT_ALIGN",
        DataSegmentRelroEnd = "DATA_SEGMENT_RELRO_END",
    }
}

spelled! {
    /// Functions of a section's, region's or symbol's name.
    Query {
        Addr = "ADDR",
        LoadAddr = "LOADADDR",
        SizeOf = "SIZEOF",
        AlignOf = "ALIGNOF",
        Origin = "ORIGIN",
        Length = "LENGTH",
        Defined = "DEFINED",
    }
}

spelled! {
    /// A sort key. `SORT` is read as `SORT_BY_NAME`.
    Sort {
        Name = "SORT_BY_NAME",
        Alignment = "SORT_BY_ALIGNMENT",
        InitPriority = "SORT_BY_INIT_PRIORITY",
        Never = "SORT_NONE",
    }
}
