//! Works out what each output section is like before it has an address: its type, flags and alignment, and whether it
//! exists at all.

use firmld_grammar::{Assignment, BinaryOp, Expr, ExprKind, Query, SectionKind, UnaryOp};
use firmld_isa::arm::EXECUTE_ONLY;
use foldhash::{HashMap, HashSet};
use object::elf;

use super::{RuleInputs, orphans, regions};
use crate::base::diagnostic::{Log, Result};
use crate::base::dialect::Dialect;
use crate::base::ids::{AssignmentId, IndexVec, OutputId, RegionId, RuleId, SectionId};
use crate::load::rules::Matches;
use crate::model::contents::Contents;
use crate::model::input::{Shape, Status};
use crate::model::plan::{Item, Output, Plan, Statement};
use crate::model::program::Program;
use crate::model::syntax::{contains, visit};

/// The output sections and their input sections.
#[derive(Default)]
pub struct SectionMap<'a> {
    /// The sections of each rule.
    pub inputs: RuleInputs,
    /// The facts of each output section.
    pub outputs: IndexVec<OutputId, OutputFacts>,
    /// The output section that each name means in an expression.
    pub by_name: HashMap<&'a [u8], OutputId>,
    /// The rules whose input sections have fixed addresses, which `--stable-from` has chosen.
    pub pins: HashMap<RuleId, Pins>,
}

/// The fixed addresses of a rule's input sections.
pub struct Pins {
    /// One for each input section.
    pub addresses: Vec<u64>,
    /// Where `.` is after them.
    pub end: u64,
}

/// What is known about an output section before it has an address.
#[derive(Clone)]
pub struct OutputFacts {
    /// Its ELF type and flags.
    pub shape: Shape,
    /// The largest alignment among its inputs.
    pub input_align: u64,
    /// Whether any input section is in it.
    pub has_inputs: bool,
    /// Whether one of its rules matches an empty section that lld itself always creates. `SUBALIGN` applies to those
    /// too.
    pub takes_unused_synthetic: bool,
    /// How it takes part in the layout.
    pub presence: Presence,
    /// GNU ld: whether it has neither inputs nor data commands, like a stack. It is then allocated only if its size is
    /// not 0.
    pub only_reserves: bool,
    /// GNU ld: whether it becomes allocated if it advances `.`, although none of its inputs has `SHF_ALLOC`.
    pub may_reserve: bool,
    /// Whether it takes room in a region. In GNU ld an `(INFO)` section does too, if its inputs would have been loaded.
    pub takes_room: bool,
    /// Whether `--stable-from` has added it, after everything else in its region.
    pub is_spare: bool,
    /// Its address, if it was added after a trial layout, as MCUboot's header is.
    pub added_at: Option<u64>,
    /// The region of its address.
    pub region: Option<RegionId>,
    /// The region of its load address.
    pub load_region: Option<RegionId>,
    /// The entries of `PHDRS` that hold it.
    pub program_headers: Vec<usize>,
}

/// How an output section takes part in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It is dropped, as if the script did not have it.
    Absent,
    /// It is empty and not written, and does not move `.`. It still has an address, for `ADDR` to read.
    AddressOnly,
    /// It is empty and not written, but it defines symbols, so `.` moves to it.
    SymbolsOnly,
    /// It is in the image.
    Present,
}

impl SectionMap<'_> {
    /// The input sections of an output section, in order.
    pub fn inputs_of(&self, output: &Output) -> impl Iterator<Item = SectionId> {
        output.rules().flat_map(|rule| self.inputs[rule].iter().copied())
    }
}

/// Works out each output section's type, flags and regions, and inserts the orphans among the plan's statements.
pub(crate) fn map_sections<'a>(
    plan: &mut Plan<'a>,
    program: &Program<'a>,
    matches: &Matches,
    mut inputs: RuleInputs,
    contents: &Contents,
    log: &Log,
) -> Result<SectionMap<'a>> {
    inputs.iter_mut().for_each(|inputs| inputs.retain(|&input| contents.is_live(input)));
    orphans::report(plan, program, &inputs, contents, log)?;
    crate::load::resolve::gateways::require_place(plan, program, matches)?;
    let mut section_map = SectionMap { inputs, ..SectionMap::default() };
    let queried = queried_sections(plan, program);
    let describer = Describer { plan, program, contents, matches, queried };
    section_map.outputs = plan.outputs.iter().map(|output| describer.facts(output, &section_map)).collect();
    if program.options.dialect == Dialect::Lld {
        inherit_flags(plan, &mut section_map);
        if program.options.loaded_board.is_some() || program.options.stack_guard {
            // Tools would count the stack and the heap as constants if they were not writable.
            for (id, _) in plan.outputs.iter_enumerated().filter(|(_, output)| *output.kind == SectionKind::NoLoad) {
                let facts = &mut section_map.outputs[id];
                facts.shape = facts.shape.with(elf::SHF_WRITE, facts.shape.is_writable() || !facts.has_inputs);
            }
        }
    }
    for (id, output) in plan.outputs.iter_enumerated() {
        if section_map.outputs[id].presence != Presence::Absent {
            section_map.by_name.entry(output.name).or_insert(id);
        }
    }
    let anchors = orphans::place(plan, program, &section_map);
    regions::assign(plan, program, &mut section_map, &anchors)?;
    Ok(section_map)
}

struct Describer<'a, 'p> {
    plan: &'p Plan<'a>,
    program: &'p Program<'a>,
    contents: &'p Contents<'p>,
    matches: &'p Matches,
    queried: HashSet<&'a [u8]>,
}

impl Describer<'_, '_> {
    fn facts(&self, output: &Output, section_map: &SectionMap) -> OutputFacts {
        let gnu = self.program.options.dialect == Dialect::Gnu;
        let mut combined = None;
        let (mut input_align, mut has_content) = (1, false);
        for input in section_map.inputs_of(output) {
            let section = &self.program.sections[input];
            combined = Some(combined.map_or(section.shape, |shape| combine(shape, section.shape)));
            input_align = input_align.max(section.align());
            has_content =
                has_content || self.contents.bodies[input].size != 0 || !gnu || self.matches.sections[input].keep;
        }
        for unused in self.matches.unused_synthetic.iter().filter(|unused| unused.lies_in(output)) {
            input_align = input_align.max(unused.align);
            if self.program.options.dialect.empty_sections_lend_flags() {
                // An empty section of lld's own does not make an output section executable if it is the only input.
                let alone = unused.shape.with(elf::SHF_EXECINSTR, false);
                combined = Some(combined.map_or(alone, |shape| combine(shape, unused.shape)));
            }
        }
        let has_inputs = combined.is_some();
        let has_data = output.has_data();
        // To GNU ld, data commands alone are read-only only if no other statement comes first.
        let first_statement = output.items.iter().find(|item| !matches!(item, Item::Rule(_)));
        let starts_with_data = matches!(first_statement, Some(Item::Data(..) | Item::Bytes(_)));
        let data = Shape::CONSTANTS.with(elf::SHF_WRITE, gnu && !starts_with_data);
        let mut shape = combined.unwrap_or(if gnu && !has_data { Shape::ZEROS } else { data });
        if has_data {
            shape = combine(shape, Shape::new(elf::SHT_PROGBITS, &[]).with(elf::SHF_ALLOC, gnu));
        }
        let was_loaded = has_inputs && shape.is_loaded();
        let mut shape = typed(shape, output.kind, gnu);
        let may_reserve = gnu && !shape.is_allocated() && self.may_reserve(output, section_map);
        if may_reserve && !has_data && section_map.inputs_of(output).all(|input| self.is_all_zeros(input)) {
            // This is a heap or a stack. GNU ld reserves no room for it in the load region, but still stores its zeros
            // there. As `SHT_NOBITS` it stores nothing.
            shape.kind = elf::SHT_NOBITS;
        }
        let takes_room = shape.is_allocated() || (gnu && was_loaded);

        let is_disabled = output.rules().any(|rule| self.matches.disabled.get(rule) == Some(&true));
        let presence = if output.discards() || is_disabled {
            Presence::Absent
        } else if has_content || has_data {
            Presence::Present
        } else if gnu {
            self.presence_in_gnu(output, has_inputs)
        } else {
            self.presence_in_lld(output)
        };
        let only_reserves = gnu && !has_inputs && !has_data;
        let (region, load_region, program_headers) = Default::default();
        OutputFacts {
            shape,
            input_align,
            has_inputs,
            takes_unused_synthetic: !gnu
                && self.matches.unused_synthetic.iter().any(|own| own.rule.is_some() && own.lies_in(output)),
            presence,
            only_reserves,
            may_reserve,
            takes_room,
            is_spare: false,
            added_at: None,
            region,
            load_region,
            program_headers,
        }
    }

    fn may_reserve(&self, output: &Output, section_map: &SectionMap) -> bool {
        let moves_dot = |item: &Item| matches!(item, Item::Assign(id) if self.plan.assignments[*id].target.text == ".");
        *output.kind != SectionKind::NotAllocated
            && !self.program.options.relocatable
            && output.items.iter().any(moves_dot)
            && section_map.inputs_of(output).all(|input| self.program.sections[input].status != Status::Debug)
    }

    fn is_all_zeros(&self, section: SectionId) -> bool {
        let body = &self.contents.bodies[section];
        body.references.is_empty() && body.bytes.iter().all(|&byte| byte == 0)
    }

    /// What GNU ld does with an output section that has no contents.
    fn presence_in_gnu(&self, output: &Output, has_inputs: bool) -> Presence {
        let mut assignments = output.items.iter().filter_map(|item| match item {
            Item::Assign(id) => Some(*id),
            _ => None,
        });
        let mut moves = assignments.clone().map(|id| self.plan.assignments[id]).filter(|one| one.target.text == ".");
        let has_statements = output.items.iter().any(|item| !matches!(item, Item::Rule(_)));
        if moves.any(|assignment| !is_no_op_move(&assignment.value)) {
            Presence::Present
        } else if assignments.any(|id| self.program.assigned[id].is_some()) {
            Presence::SymbolsOnly
        } else if has_inputs || has_statements || output.overlay.is_some() || self.queried.contains(output.name) {
            Presence::AddressOnly
        } else {
            Presence::Absent
        }
    }

    /// What lld does with an output section that has no contents.
    fn presence_in_lld(&self, output: &Output) -> Presence {
        let does_something = output.items.iter().any(|item| match *item {
            Item::Assign(id) => self.program.assigned[id].is_some() || !self.plan.assignments[id].provide,
            Item::Assert(_) => true,
            _ => false,
        });
        let placement = output.placement;
        let mut clauses =
            placement.address.iter().chain(&placement.load_address).chain(output.align).chain(output.subalign);
        let uses_symbols = clauses.any(|clause| contains(clause, |part| matches!(part, ExprKind::Symbol(_))));
        let leads_overlay = output.overlay.is_some_and(|member| self.plan.outputs[member.first].name == output.name);
        let stays = does_something || uses_symbols || leads_overlay || self.queried.contains(output.name);
        if stays { Presence::Present } else { Presence::Absent }
    }
}

/// Whether an assignment to `.` has one of the forms that do not keep an empty section in GNU ld: `. = 0`, `. = . + 0`,
/// or `. = ALIGN(. != 0 ? n : 1)`.
fn is_no_op_move(value: &Expr) -> bool {
    match &value.kind {
        ExprKind::Number(0) => true,
        ExprKind::Binary(BinaryOp::Add, dot, zero) => dot.kind == ExprKind::Dot && zero.kind == ExprKind::Number(0),
        ExprKind::Unary(UnaryOp::Align, by) => {
            matches!(&by.kind, ExprKind::Choice(_, _, otherwise) if otherwise.kind == ExprKind::Number(1))
        }
        _ => false,
    }
}

/// The names of the sections whose addresses an expression or a supplied symbol asks for.
fn queried_sections<'a>(plan: &Plan<'a>, program: &Program<'a>) -> HashSet<&'a [u8]> {
    let mut names: HashSet<_> = program.bounds.iter().map(|bound| bound.section).collect();
    // `OVERLAY` defines `__load_start_X` and `__load_stop_X` implicitly, so they count only if something uses them.
    let is_unused_bound = |id: AssignmentId, assignment: &Assignment| {
        program.assigned[id].is_none() && assignment.target.text.starts_with("__load_")
    };
    let assignments = plan.assignments.iter_enumerated().filter(|(id, one)| !is_unused_bound(*id, one));
    for expression in assignments.map(|(_, one)| &one.value).chain(plan.other_expressions()) {
        visit(expression, &mut |part| {
            if let ExprKind::Query(Query::Addr | Query::LoadAddr, name) = part {
                names.insert(name.as_bytes());
            }
        });
    }
    names
}

/// The type and flags of an output section that holds inputs of both kinds.
pub(crate) fn combine(one: Shape, other: Shape) -> Shape {
    if one == other {
        return one;
    }
    let kind = if one.kind == other.kind || !other.has_bytes() {
        one.kind
    } else if one.has_bytes() {
        elf::SHT_PROGBITS
    } else {
        other.kind
    };
    let shape = Shape { kind, flags: one.flags | other.flags, entry_size: 0 };
    let is_pure = one.has(EXECUTE_ONLY) && other.has(EXECUTE_ONLY);
    shape.with(elf::SHF_MERGE, false).with(elf::SHF_STRINGS, false).with(EXECUTE_ONLY, is_pure)
}

/// Applies the type that the script gives to an output section, such as `(NOLOAD)` or `(INFO)`.
pub(crate) fn typed(shape: Shape, kind: &SectionKind, gnu: bool) -> Shape {
    let with_type = |shape: Shape, given: &Expr| match given.kind {
        ExprKind::Number(number) => Shape { kind: elf::SectionType(number as u32), ..shape },
        _ => shape,
    };
    match kind {
        SectionKind::Normal => shape,
        SectionKind::NoLoad => Shape { kind: elf::SHT_NOBITS, ..shape },
        SectionKind::NotAllocated if gnu => Shape { kind: elf::SHT_PROGBITS, ..shape }.with(elf::SHF_ALLOC, false),
        SectionKind::NotAllocated => shape.with(elf::SHF_ALLOC, false),
        SectionKind::ReadOnly(given) => given.iter().fold(shape.with(elf::SHF_WRITE, false), with_type),
        SectionKind::Typed(given) => with_type(shape, given),
    }
}

/// In lld, a section without inputs takes `SHF_ALLOC` and `SHF_WRITE` from the last one before it that has inputs.
fn inherit_flags(plan: &Plan, section_map: &mut SectionMap) {
    let mut previous = Shape::CONSTANTS;
    for statement in &plan.statements {
        let Statement::Output(id) = *statement else { continue };
        let facts = &mut section_map.outputs[id];
        if facts.has_inputs && facts.presence == Presence::Present {
            previous = facts.shape;
        } else {
            let is_allocated = facts.shape.is_allocated() && previous.is_allocated();
            facts.shape = facts.shape.with(elf::SHF_ALLOC, is_allocated).with(elf::SHF_WRITE, previous.is_writable());
        }
    }
}
