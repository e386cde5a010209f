//! The syntax tree. It records what a script says; what that means is the linker's business.

use crate::{BinaryOp, Query, Sort, UnaryOp};

/// A byte range of one source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// The number that the caller gave the text.
    pub source: u32,
    /// Offset of the first byte.
    pub start: u32,
    /// Offset after the last byte.
    pub end: u32,
}

/// How a name or number of a built tree is printed. It changes no meaning, and the parser does not record it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Notation {
    /// A bare name, or a decimal number.
    #[default]
    Plain,
    /// A name in quotes.
    Quoted,
    /// A hexadecimal number of at least so many digits.
    Hex(u8),
}

/// A name, path, pattern or message, without its quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    /// The characters.
    pub text: String,
    /// Where they stand.
    pub span: Span,
    /// How they are printed.
    pub notation: Notation,
}

/// A command at the top level of a script.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `symbol = value;` and its relatives.
    Assign(Assignment),
    /// `ASSERT(condition, message)`, as an [`ExprKind::Assert`].
    Assert(Expr),
    /// `ENTRY(symbol)`
    Entry(Name),
    /// `EXTERN(symbols)`
    Extern(Vec<Name>),
    /// `INCLUDE file`
    Include(Name),
    /// `INPUT(files)`, with `AS_NEEDED` flattened. A library keeps its `-l`.
    Input(Vec<Name>),
    /// `GROUP(files)`, in the same form as `Input`.
    Group(Vec<Name>),
    /// `STARTUP(file)`
    Startup(Name),
    /// `SEARCH_DIR(folder)`
    SearchDir(Name),
    /// `OUTPUT(file)`
    Output(Name),
    /// `OUTPUT_FORMAT(default)` or `OUTPUT_FORMAT(default, big, little)`
    OutputFormat(Vec<Name>),
    /// `OUTPUT_ARCH(name)`
    OutputArch(Name),
    /// `TARGET(format)`
    Target(Name),
    /// `MEMORY { ... }`
    Memory(Vec<MemoryItem>),
    /// `REGION_ALIAS(alias, region)`
    RegionAlias(Name, Name),
    /// `PHDRS { ... }`
    Phdrs(Vec<ProgramHeader>),
    /// `SECTIONS { ... }`
    Sections(Vec<SectionsItem>),
    /// `OVERWRITE_SECTIONS { ... }`
    OverwriteSections(Vec<OutputSection>),
    /// `INSERT AFTER section`
    InsertAfter(Name),
    /// `INSERT BEFORE section`
    InsertBefore(Name),
    /// `NOCROSSREFS(sections)`
    NoCrossRefs(Vec<Name>),
    /// `NOCROSSREFS_TO(target sections)`
    NoCrossRefsTo(Vec<Name>),
    /// `LD_FEATURE(name)`
    Feature(Name),
    /// `FORCE_COMMON_ALLOCATION`
    ForceCommonAllocation,
    /// `FORCE_GROUP_ALLOCATION`
    ForceGroupAllocation,
    /// A command that has no meaning for firmware, such as `VERSION { ... }`, by its keyword.
    Unsupported(Name),
}

/// An entry of `MEMORY`.
#[derive(Clone, Debug, PartialEq)]
pub enum MemoryItem {
    /// A region.
    Region(RegionDeclaration),
    /// `INCLUDE file`
    Include(Name),
}

/// `name (attributes) : ORIGIN = origin, LENGTH = length`
#[derive(Clone, Debug, PartialEq)]
pub struct RegionDeclaration {
    /// The region's name.
    pub name: Name,
    /// Lower-case letters out of `rwxail!`, without spaces.
    pub attributes: String,
    /// The first address.
    pub origin: Expr,
    /// The size in bytes.
    pub length: Expr,
}

/// An entry of `PHDRS`.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgramHeader {
    /// The name that sections use after a colon.
    pub name: Name,
    /// The `p_type`; names such as `PT_LOAD` become their numbers.
    pub kind: Expr,
    /// Whether `FILEHDR` or `PHDRS` asks for the ELF headers to be loaded.
    pub holds_headers: bool,
    /// `AT(address)`
    pub load_address: Option<Expr>,
    /// `FLAGS(flags)`
    pub flags: Option<Expr>,
}

/// A statement inside `SECTIONS`.
#[derive(Clone, Debug, PartialEq)]
pub enum SectionsItem {
    /// An assignment.
    Assign(Assignment),
    /// An [`ExprKind::Assert`].
    Assert(Expr),
    /// `ENTRY(symbol)`
    Entry(Name),
    /// `INCLUDE file`
    Include(Name),
    /// An output section, or `/DISCARD/`.
    Section(Box<OutputSection>),
    /// `OVERLAY ... { ... }`
    Overlay(Box<Overlay>),
    /// `CLASS(name) { ... }`
    Class(SectionClass),
}

/// One of lld's section classes: input sections that are matched here, and placed where the class is referred to.
#[derive(Clone, Debug, PartialEq)]
pub struct SectionClass {
    /// The class's name.
    pub name: Name,
    /// The input section descriptions between the braces.
    pub rules: Vec<InputRule>,
}

/// `CLASS(name)` in the place of an input section description.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassReference {
    /// The whole description.
    pub span: Span,
    /// The class's name.
    pub name: Name,
    /// `KEEP(...)`
    pub keep: bool,
    /// `sh_flags` that `INPUT_SECTION_FLAGS` requires.
    pub with_flags: u64,
    /// `sh_flags` that `INPUT_SECTION_FLAGS` forbids.
    pub without_flags: u64,
}

/// An output section description.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutputSection {
    /// The section's name.
    pub name: Name,
    /// Where it goes.
    pub placement: Placement,
    /// The type in parentheses.
    pub kind: SectionKind,
    /// `ALIGN(n)`
    pub align: Option<Expr>,
    /// `ALIGN_WITH_INPUT`
    pub align_with_input: bool,
    /// `SUBALIGN(n)`
    pub subalign: Option<Expr>,
    /// `ONLY_IF_RO` or `ONLY_IF_RW`
    pub constraint: Option<Constraint>,
    /// The statements between the braces.
    pub body: Vec<SectionItem>,
}

/// The clauses that output sections and overlays share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// The address before the colon. `BLOCK(n)` is `ALIGN(n)`.
    pub address: Option<Expr>,
    /// `AT(address)`
    pub load_address: Option<Expr>,
    /// `> region`
    pub region: Option<Name>,
    /// `AT> region`
    pub load_region: Option<Name>,
    /// `:name` for each program header.
    pub program_headers: Vec<Name>,
    /// `= fill`
    pub fill: Option<Fill>,
}

/// The type of an output section.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SectionKind {
    /// None given.
    #[default]
    Normal,
    /// `(NOLOAD)`
    NoLoad,
    /// `(INFO)`, `(COPY)`, `(DSECT)` or `(OVERLAY)`
    NotAllocated,
    /// `(READONLY)`, or `(READONLY (TYPE = type))`
    ReadOnly(Option<Expr>),
    /// `(TYPE = type)`; names such as `SHT_NOTE` become their numbers.
    Typed(Expr),
}

/// A condition on an output section's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// `ONLY_IF_RO`
    ReadOnly,
    /// `ONLY_IF_RW`
    ReadWrite,
}

/// Sections that share a run address.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// The keyword.
    pub span: Span,
    /// Where the overlay goes.
    pub placement: Placement,
    /// `NOCROSSREFS`
    pub no_cross_refs: bool,
    /// `SUBALIGN(n)`
    pub subalign: Option<Expr>,
    /// The members, which have only a name, a body, program headers and a fill.
    pub sections: Vec<OutputSection>,
}

/// A fill pattern.
#[derive(Clone, Debug, PartialEq)]
pub struct Fill {
    /// The expression. A literal wider than 64 bits keeps its low bits here.
    pub value: Expr,
    /// The big-endian bytes of a bare `0x` literal, leading zeros included.
    pub literal: Option<Vec<u8>>,
}

/// A statement inside an output section.
#[derive(Clone, Debug, PartialEq)]
pub enum SectionItem {
    /// An assignment.
    Assign(Assignment),
    /// An [`ExprKind::Assert`].
    Assert(Expr),
    /// `INCLUDE file`
    Include(Name),
    /// An input section description.
    Inputs(InputRule),
    /// `CLASS(name)`
    Class(ClassReference),
    /// `BYTE`, `SHORT`, `LONG`, `QUAD` or `SQUAD`: the width in bytes, and the value.
    Data(u8, Expr),
    /// `ASCIZ "text"`, with escapes resolved and the final zero added.
    Bytes(Vec<u8>),
    /// `FILL(pattern)`
    Fill(Fill),
    /// `CONSTRUCTORS`, sorted or not, or `CREATE_OBJECT_SYMBOLS`, which do nothing in ELF.
    Constructors,
    /// A comment in a built tree. The parser drops those of a text.
    Comment(&'static str),
}

/// An input section description, such as `KEEP(*libc.a:(.text .text.*))`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputRule {
    /// The whole description.
    pub span: Span,
    /// `KEEP(...)`
    pub keep: bool,
    /// The file pattern, which may have the form `archive:member`.
    pub file: String,
    /// The sort around the file pattern.
    pub file_order: Order,
    /// `EXCLUDE_FILE` before the file pattern.
    pub excluded_files: Vec<String>,
    /// `sh_flags` that `INPUT_SECTION_FLAGS` requires.
    pub with_flags: u64,
    /// `sh_flags` that `INPUT_SECTION_FLAGS` forbids.
    pub without_flags: u64,
    /// The section patterns. A bare file pattern has the one pattern `*`.
    pub patterns: Vec<SectionPattern>,
}

/// One pattern of an input section description.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SectionPattern {
    /// The glob.
    pub glob: String,
    /// The `EXCLUDE_FILE` directly before it.
    pub excluded_files: Vec<String>,
    /// The sorts around it.
    pub order: Order,
    /// Whether it shares its `SORT(...)` with the pattern before it, as lld allows.
    pub continues_sort: bool,
}

/// The sorts around a pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// The outer sort.
    pub first: Option<Sort>,
    /// The inner sort, which breaks ties.
    pub second: Option<Sort>,
    /// `REVERSE(...)`, which sorts by name where no sort is given.
    pub reverse: bool,
}

/// An assignment. `a += b` is held as `a = a + b`.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The symbol, or `.` for the location counter.
    pub target: Name,
    /// The value.
    pub value: Expr,
    /// `PROVIDE` or `PROVIDE_HIDDEN`
    pub provide: bool,
    /// `HIDDEN` or `PROVIDE_HIDDEN`
    pub hidden: bool,
}

/// An expression.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    /// What it computes.
    pub kind: ExprKind,
    /// Where it stands.
    pub span: Span,
    /// How its number, or the name that it queries, is printed.
    pub notation: Notation,
}

/// The forms of an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// A number, with its suffix applied.
    Number(u64),
    /// `.`
    Dot,
    /// A symbol's value.
    Symbol(String),
    /// An operator or function of one value.
    Unary(UnaryOp, Box<Expr>),
    /// An operator or function of two values.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `condition ? then : otherwise`
    Choice(Box<Expr>, Box<Expr>, Box<Expr>),
    /// A function of a name.
    Query(Query, String),
    /// `SEGMENT_START(name, default)`
    SegmentStart(String, Box<Expr>),
    /// `SIZEOF_HEADERS`
    SizeOfHeaders,
    /// `CONSTANT(MAXPAGESIZE)`
    MaxPageSize,
    /// `CONSTANT(COMMONPAGESIZE)`
    CommonPageSize,
    /// `ASSERT(condition, message)`
    Assert(Box<Expr>, String),
}
