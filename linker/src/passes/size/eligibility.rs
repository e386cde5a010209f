//! Decides which sections the size passes may reorder, fold or pool.
//!
//! A script can give meaning to a section's position, by putting symbols around it or by collecting a table, and
//! assembly code can run on into the next section. Such sections must stay as they are. Every other section gets a
//! *rule group*: a run of adjacent rules with no other statement between them. No symbol can tell in which of those
//! rules a section lies, so it may move or be shared anywhere in its group. `docs/size.md` lists the conditions.

use firmld_grammar::{InputRule, Order};
use firmld_isa::Usage;
use object::elf;

use crate::base::ids::{IndexVec, RuleId, SectionId, index_vec};
use crate::load::rules::Matches;
use crate::model::input::{InputSection, Object, Status};
use crate::model::plan::{Item, Plan};
use crate::model::program::Program;
use crate::model::reference::Reference;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// The names that compilers give to ordinary code and data. A more specific pattern is assumed to collect a table.
const ORDINARY: &str = ".text .text.unlikely .text.startup .text.hot .text.exit .rodata .rodata.str .rodata.cst \
    .srodata .srodata.cst .data .data.rel.ro .sdata .sdata2 .gcc_except_table .ARM.extab";
/// The prefixes of rustc's anonymous constants, whose addresses are not significant. A `static` has another name.
const RUST_CONSTANTS: [&[u8]; 3] = [b"anon.", b"alloc_", b"vtable."];

/// What the size passes may do with each section.
pub(super) struct Eligibility {
    sections: IndexVec<SectionId, Facts>,
}

#[derive(Clone, Copy, Default)]
struct Facts {
    rule_group: Option<RuleId>,
    starts_with_function: bool,
    has_name: bool,
    /// Whether its own name, flags or contents show that the compiler made it up.
    is_literal: bool,
    is_rust: bool,
}

impl Eligibility {
    /// Examines all sections. Returns `None` if neither `--icf` nor `--optimize-size` is given.
    pub(super) fn find(plan: &Plan, sections: &Sections, inputs: &RuleInputs) -> Option<Self> {
        let Sections { program, matches, contents } = sections;
        if !program.options.optimize_size && program.options.fold.is_none() {
            return None;
        }
        let mut eligibility = Self { sections: index_vec![Facts::default(); program.sections.len()] };
        eligibility.read_plan(plan, program, matches, inputs);
        for object in &program.objects {
            if object.section_ids().any(|id| eligibility.rule_group(id).is_some()) {
                eligibility.read_symbols(program, object);
            }
        }
        for id in contents.live() {
            let section = &program.sections[id];
            if eligibility.rule_group(id).is_some() && !section.shape.is_executable() {
                eligibility.sections[id].is_literal = section.shape.is_mergeable()
                    || is_named_after_label(section, eligibility.is_rust(id))
                    || is_jump_table(program, id, contents.references_of(id));
            }
            // Code that is not a function may run on into the next section.
            if section.shape.is_executable() && !eligibility.sections[id].starts_with_function && section.size != 0 {
                eligibility.sections[id].rule_group = None;
            }
            // A table with `SHF_LINK_ORDER` has an entry for this section, so the section must not be folded or moved.
            let is_table = section.shape.is_allocated() && !section.shape.is_unwind_index();
            if let Some(parent) = section.parent.filter(|_| is_table) {
                eligibility.sections[parent].rule_group = None;
            }
            // A short branch between two sections reaches only while they stay close together.
            let near = contents.references_of(id).iter().filter(|own| program.arch.usage_of(own.kind) == Usage::Near);
            for target in near.filter_map(|reference| reference.target.section()).filter(|&target| target != id) {
                (eligibility.sections[id].rule_group, eligibility.sections[target].rule_group) = (None, None);
            }
        }
        if let Some(entry) = program.entry(plan).and_then(|id| program.symbols[id].section()) {
            eligibility.sections[entry].rule_group = None;
        }
        Some(eligibility)
    }

    /// A section's rule group, named by its first rule. `None` if the section must stay as it is.
    pub(super) fn rule_group(&self, section: SectionId) -> Option<RuleId> {
        self.sections[section].rule_group
    }

    /// Whether a section holds nothing that the source code names, like a string literal. That it has no symbols is not
    /// enough, since they may have been stripped.
    pub(super) fn is_anonymous(&self, section: SectionId) -> bool {
        self.sections[section].is_literal && !self.sections[section].has_name
    }

    /// Whether rustc made a section.
    pub(super) fn is_rust(&self, section: SectionId) -> bool {
        self.sections[section].is_rust
    }

    fn read_plan(&mut self, plan: &Plan, program: &Program, matches: &Matches, inputs: &RuleInputs) {
        for output in plan.outputs.iter().filter(|output| !program.is_bounded(output.name)) {
            let is_symbol = |item: &Item| matches!(item, Item::Assign(id) if plan.assignments[*id].target.text != ".");
            // With `--gc-sections`, a table would need `KEEP`, and symbols to find it by. So an output section without
            // symbols is assumed to hold none.
            let has_no_table = program.options.gc_sections && !output.items.iter().any(is_symbol);
            for run in output.items.split(|item| !matches!(item, Item::Rule(_))) {
                let rules = run.iter().filter_map(|item| if let Item::Rule(rule) = item { Some(*rule) } else { None });
                let mut rule_group = None;
                for rule in rules.filter(|&rule| !plan.rules[rule].pattern.is_some_and(is_sorted)) {
                    let rule_group = *rule_group.get_or_insert(rule);
                    let is_general: Vec<_> = plan.rules[rule].pattern.into_iter().flat_map(general_patterns).collect();
                    for &id in &inputs[rule] {
                        let (section, found) = (&program.sections[id], matches.sections[id]);
                        let is_not_table = is_general.get(usize::from(found.pattern)) == Some(&true)
                            || (has_no_table && is_code_or_constant(section));
                        let is_synthetic = section.object == program.synthetic.object;
                        let is_eligible = is_not_table && !found.keep && is_plain(section) && !is_synthetic;
                        self.sections[id].rule_group = is_eligible.then_some(rule_group);
                    }
                }
            }
        }
    }

    fn read_symbols(&mut self, program: &Program, object: &Object) {
        let mut sections = object.section_ids().rev().map(|id| &program.sections[id]);
        let comment = sections.find(|section| section.name == b".comment");
        let is_rust = comment.is_some_and(|comment| memchr::memmem::find(comment.bytes, b"rustc version").is_some());
        object.section_ids().for_each(|id| self.sections[id].is_rust = is_rust);
        for symbol in (1..object.symbols.count()).filter_map(|index| object.symbol(index)) {
            let Some(facts) = object.section_of(&symbol).map(|id| &mut self.sections[id]) else { continue };
            facts.starts_with_function |= symbol.kind() == elf::STT_FUNC && symbol.value < 2 && symbol.size != 0;
            if facts.rule_group.is_some() && !facts.has_name && symbol.kind() != elf::STT_SECTION {
                let starts = |prefix: &[u8]| object.name_starts_with(&symbol, prefix);
                let is_label = symbol.binding() == elf::STB_LOCAL
                    && (starts(b"$") || (starts(b".L") && !starts(b".L_MergedGlobals")));
                facts.has_name = !(is_label || (is_rust && RUST_CONSTANTS.into_iter().any(starts)));
            }
        }
    }
}

/// LLVM names the section of a constant after its symbol, as in `.rodata..L.str`.
fn is_named_after_label(section: &InputSection, is_rust: bool) -> bool {
    let prefixes: [&[u8]; 3] = [b".rodata.", b".srodata.", b".data.rel.ro."];
    prefixes.into_iter().find_map(|prefix| section.name.strip_prefix(prefix)).is_some_and(|symbol| {
        (symbol.starts_with(b".L") && !symbol.starts_with(b".L_MergedGlobals"))
            || (is_rust && RUST_CONSTANTS.into_iter().any(|prefix| symbol.starts_with(prefix)))
    })
}

/// Whether each word of a section leads to a label in code.
fn is_jump_table(program: &Program, id: SectionId, references: &[Reference]) -> bool {
    let leads_to_label = |reference: &&Reference| {
        let symbol = program.object_of(id).symbol(reference.symbol);
        reference.target.section().is_some_and(|code| program.sections[code].shape.is_executable())
            && symbol.is_some_and(|symbol| symbol.binding() == elf::STB_LOCAL && symbol.kind() != elf::STT_FUNC)
    };
    let width = |reference: &Reference| program.arch.width_of(reference.kind).unwrap_or(0);
    references.iter().filter(leads_to_label).map(width).sum::<usize>() == program.sections[id].size as usize
}

fn is_sorted(rule: &InputRule) -> bool {
    rule.file_order != Order::default() || rule.patterns.iter().any(|pattern| pattern.order != Order::default())
}

/// Whether a pattern takes ordinary code or data, rather than picking out a table.
pub(crate) fn is_ordinary(glob: &str) -> bool {
    let stem = glob.trim_matches('*').trim_end_matches('.');
    let is_sized = |name: &str| name.ends_with(".cst") && stem.trim_end_matches(|c: char| c.is_ascii_digit()) == name;
    ORDINARY.split(' ').any(|name| name == stem || is_sized(name))
}

/// Whether each of a rule's patterns takes ordinary sections from any file.
fn general_patterns(rule: &InputRule) -> impl Iterator<Item = bool> {
    rule.patterns.iter().map(|pattern| rule.file == "*" && is_ordinary(&pattern.glob))
}

fn is_code_or_constant(section: &InputSection) -> bool {
    let starts = |prefix: &str| section.name.starts_with(prefix.as_bytes());
    starts(".rodata") || (section.shape.is_executable() && !starts(".init") && !starts(".fini"))
}

fn is_plain(section: &InputSection) -> bool {
    let shape = section.shape;
    section.status == Status::Ordinary
        && section.parent.is_none()
        && shape.kind == elf::SHT_PROGBITS
        && shape.is_allocated()
        && !shape.is_thread_local()
        && !shape.has(elf::SHF_GNU_RETAIN)
}
