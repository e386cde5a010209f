//! The one layout model. Scripts, boards, `--defsym` and the default layout all lower into it.

use firmld_grammar::{
    Assignment, Constraint, Expr, Fill, InputRule, Name, Placement, ProgramHeader, SectionKind, Span,
};
use foldhash::HashMap;

use crate::base::diagnostic::{Cause, Diagnostic};
use crate::base::ids::{AssignmentId, IndexVec, OutputId, RegionId, RuleId};
use crate::base::store::InputFile;

/// Where everything should go.
#[derive(Default)]
pub struct Plan<'a> {
    /// The statements outside output sections, in layout order.
    pub statements: Vec<Statement<'a>>,
    /// The memory regions.
    pub regions: IndexVec<RegionId, MemoryRegion<'a>>,
    /// Regions by their names and aliases.
    pub region_names: HashMap<&'a str, RegionId>,
    /// The output sections.
    pub outputs: IndexVec<OutputId, Output<'a>>,
    /// The input section descriptions.
    pub rules: IndexVec<RuleId, Rule<'a>>,
    /// Every assignment, in the order of reading.
    pub assignments: IndexVec<AssignmentId, &'a Assignment>,
    /// `PHDRS`
    pub program_headers: Vec<&'a ProgramHeader>,
    /// The symbol or number at which the image starts.
    pub entry: Option<&'a str>,
    /// References that are forbidden.
    pub barriers: Vec<Barrier<'a>>,
    /// `LD_FEATURE("SANE_EXPR")`
    pub sane_expressions: bool,
    /// Whether an input that does not fit in its region moves to the next rule that matches it, in a
    /// later output section. Inputs stay first-fit in order, whatever the dialect.
    pub spills: bool,
    /// The rules that stand for one of lld's section classes, each with the name of its class.
    pub classes: HashMap<RuleId, &'a str>,
    /// Whether the built-in layout is used.
    pub has_default_layout: bool,
    /// The machine that the built-in layout was chosen for.
    pub default_layout_machine: Option<firmld_isa::Machine>,
    /// The names under which rules match the sections that have an `InputSection::stand_in`.
    pub stand_ins: Vec<&'a [u8]>,
    /// `OUTPUT`
    pub output_path: Option<&'a str>,
    /// `OUTPUT_FORMAT`
    pub output_format: Option<&'a Name>,
    /// `OUTPUT_ARCH`
    pub output_arch: Option<&'a Name>,
    /// `FORCE_COMMON_ALLOCATION`, which matters to a partial link.
    pub allocate_commons: bool,
    /// `FORCE_GROUP_ALLOCATION`, which matters to a partial link.
    pub dissolve_groups: bool,
    /// The scripts that were read.
    pub scripts: Vec<&'a std::path::Path>,
}

/// Whether an entry of `PHDRS` is `PT_LOAD`.
pub(crate) fn is_load(header: &ProgramHeader) -> bool {
    header.kind.kind == firmld_grammar::ExprKind::Number(object::elf::PT_LOAD.0.into())
}

/// A statement outside output sections.
#[derive(Clone, Copy)]
pub enum Statement<'a> {
    /// An assignment.
    Assign(AssignmentId),
    /// An assertion.
    Assert(&'a Expr),
    /// An output section.
    Output(OutputId),
}

/// A memory region.
pub struct MemoryRegion<'a> {
    /// Its name, attributes and bounds.
    pub declared: &'a firmld_grammar::RegionDeclaration,
    /// How many assignments were read before it.
    pub assignments_before: usize,
}

impl<'a> MemoryRegion<'a> {
    /// The name under which it was declared.
    pub fn name(&self) -> &'a str {
        &self.declared.name.text
    }
}

/// An output section.
#[derive(Clone)]
pub struct Output<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Where it is described; empty for an orphan.
    pub span: Span,
    /// Its addresses, regions, program headers and fill.
    pub placement: &'a Placement,
    /// Its type.
    pub kind: &'a SectionKind,
    /// `ALIGN`
    pub align: Option<&'a Expr>,
    /// `ALIGN_WITH_INPUT`
    pub align_with_input: bool,
    /// `SUBALIGN`
    pub subalign: Option<&'a Expr>,
    /// `ONLY_IF_RO` or `ONLY_IF_RW`
    pub constraint: Option<Constraint>,
    /// Its place in an `OVERLAY`.
    pub overlay: Option<OverlayMember>,
    /// Whether the linker chooses its place. That is so if it was made for sections that no rule matches, or if it
    /// comes from `OVERWRITE_SECTIONS` and replaces no other.
    pub is_orphan: bool,
    /// Whether it stands in `OVERWRITE_SECTIONS`.
    pub overwrites: bool,
    /// What it holds.
    pub items: Vec<Item<'a>>,
}

static NO_PLACEMENT: Placement = Placement {
    address: None,
    load_address: None,
    region: None,
    load_region: None,
    program_headers: Vec::new(),
    fill: None,
};

impl<'a> Output<'a> {
    /// An empty section with no clauses.
    pub fn plain(name: &'a [u8]) -> Self {
        Self {
            name,
            span: Span::default(),
            placement: &NO_PLACEMENT,
            kind: &SectionKind::Normal,
            align: None,
            align_with_input: false,
            subalign: None,
            constraint: None,
            overlay: None,
            is_orphan: false,
            overwrites: false,
            items: Vec::new(),
        }
    }

    /// Whether it is `/DISCARD/`.
    pub fn discards(&self) -> bool {
        self.name == b"/DISCARD/"
    }

    /// Whether it has data commands, such as `LONG`.
    pub fn has_data(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::Data(..) | Item::Bytes(_)))
    }

    /// Its rules, in order.
    pub fn rules(&self) -> impl DoubleEndedIterator<Item = RuleId> {
        self.items.iter().filter_map(|item| match item {
            Item::Rule(rule) => Some(*rule),
            _ => None,
        })
    }
}

/// The place of an output section in an `OVERLAY`.
#[derive(Clone, Copy)]
pub struct OverlayMember {
    /// The member whose address all share.
    pub first: OutputId,
    /// Whether the location counter moves past the largest member after this one.
    pub is_last: bool,
}

/// A statement inside an output section.
#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// An assignment.
    Assign(AssignmentId),
    /// An assertion.
    Assert(&'a Expr),
    /// The sections that a rule takes.
    Rule(RuleId),
    /// A value of so many bytes.
    Data(u8, &'a Expr),
    /// Literal bytes.
    Bytes(&'a [u8]),
    /// The pattern for later gaps.
    Fill(&'a Fill),
}

/// An input section description.
pub struct Rule<'a> {
    /// The output section that it stands in.
    pub output: OutputId,
    /// What it matches. The rule that holds an output's orphans has no pattern.
    pub pattern: Option<&'a InputRule>,
}

/// `NOCROSSREFS` or `NOCROSSREFS_TO`: output sections that may not refer to each other.
pub struct Barrier<'a> {
    /// Their names.
    pub sections: Vec<&'a Name>,
    /// Whether only references to the first are forbidden.
    pub only_to_first: bool,
}

impl<'a> Plan<'a> {
    /// Every expression that is not an assignment's value.
    pub fn other_expressions(&self) -> Vec<&'a Expr> {
        let mut found = Vec::new();
        for region in &self.regions {
            found.extend([&region.declared.origin, &region.declared.length]);
        }
        for header in &self.program_headers {
            found.extend(header.load_address.iter().chain(&header.flags));
        }
        for statement in &self.statements {
            if let Statement::Assert(condition) = statement {
                found.push(*condition);
            }
        }
        for output in &self.outputs {
            let placement = output.placement;
            found.extend(placement.address.iter().chain(&placement.load_address));
            found.extend(placement.fill.as_ref().map(|fill| &fill.value));
            found.extend(output.align.into_iter().chain(output.subalign));
            found.extend(output.items.iter().filter_map(|item| match *item {
                Item::Assert(value) | Item::Data(_, value) => Some(value),
                Item::Fill(fill) => Some(&fill.value),
                _ => None,
            }));
        }
        found
    }

    /// Looks a region up by its name or an alias.
    pub fn region_named(&self, name: &str, span: Span) -> Result<RegionId, Diagnostic> {
        self.region_names.get(name).copied().ok_or_else(|| {
            let declared: Vec<_> = self.regions.iter().map(MemoryRegion::name).collect();
            let error =
                Diagnostic::of(Cause::NoAddress, format!("there is no region `{name}`")).renamed("unknown-region");
            error.at(span).note(match declared.is_empty() {
                true => "no MEMORY command was read".to_owned(),
                false => format!("the regions are {}", declared.join(", ")),
            })
        })
    }

    /// The output sections in layout order.
    pub fn outputs_in_order(&self) -> impl DoubleEndedIterator<Item = OutputId> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Output(id) => Some(*id),
            _ => None,
        })
    }
}

/// One step of symbol resolution. Their order decides which archive members are used.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// An object file.
    Object(&'a InputFile),
    /// An archive whose members are loaded when needed, or an object that is.
    Archive(&'a InputFile),
    /// An archive whose members are all loaded.
    WholeArchive(&'a InputFile),
    /// A file whose bytes become a section.
    Binary(&'a InputFile),
    /// An image whose symbols are used.
    JustSymbols(&'a InputFile),
    /// The start of a group, whose archives are searched repeatedly until no more members are extracted.
    StartGroup,
    /// The end of a group.
    EndGroup,
    /// An assignment, which defines one symbol and may need others.
    Assignment(AssignmentId),
    /// A symbol that `EXTERN` asks for.
    Extern(&'a str),
    /// A placeholder for a file that was not found when its name was read.
    Vacant,
}
