//! The synthetic sections that GNU ld and lld create in every link, even when they stay empty.
//!
//! Both linkers match their own sections against the script before they know whether those are needed, and drop the
//! empty ones afterwards. By then each has passed its alignment on to an output section, and scripts rely on that: in
//! CMSIS's, lld's empty `.ARM.exidx` is all that aligns the initial values of `.data` to a word. firmld does not create
//! these sections, but matches them so that it can apply the same alignment.

use firmld_isa::{Arch, Machine};
use object::elf::{self, SectionFlags, SectionType};

use super::Matcher;
use crate::base::dialect::Dialect;
use crate::base::ids::RuleId;
use crate::model::input::{InputSection, Shape};
use crate::model::plan::{Output, Plan};
use crate::model::program::Program;

/// One such section.
#[derive(Clone)]
pub(crate) struct UnusedSynthetic {
    name: &'static [u8],
    /// The rule that takes it.
    pub rule: Option<RuleId>,
    /// Its type and flags.
    pub shape: Shape,
    /// Its alignment.
    pub align: u64,
}

impl UnusedSynthetic {
    /// Whether it goes into an output section, by a rule or as an orphan of the same name.
    pub(crate) fn lies_in(&self, output: &Output) -> bool {
        match self.rule {
            Some(rule) => output.rules().any(|own| own == rule),
            None => output.name == self.name && !output.is_orphan,
        }
    }
}

type Row = (&'static str, SectionType, &'static [SectionFlags], u64);

/// The name, type, flags and alignment of each, after `createSyntheticSections` in lld's SyntheticSections.cpp and
/// `bfd_elf32_arm_add_glue_sections_to_bfd` in GNU's elf32-arm.c.
fn table(arch: Arch, dialect: Dialect) -> Vec<Row> {
    use elf::{SHT_ARM_EXIDX, SHT_NOBITS, SHT_PROGBITS};
    const CONSTANT: &[SectionFlags] = &[elf::SHF_ALLOC];
    const VARIABLE: &[SectionFlags] = &[elf::SHF_ALLOC, elf::SHF_WRITE];
    const CODE: &[SectionFlags] = &[elf::SHF_ALLOC, elf::SHF_EXECINSTR];
    let word = arch.word_size();
    let shared = [
        (".bss", SHT_NOBITS, VARIABLE, 1),
        (".bss.rel.ro", SHT_NOBITS, VARIABLE, 1),
        (".eh_frame", SHT_PROGBITS, CONSTANT, 1),
        (".got", SHT_PROGBITS, VARIABLE, word),
        (".got.plt", SHT_PROGBITS, VARIABLE, word),
        (".plt", SHT_PROGBITS, CODE, 16),
        (".iplt", SHT_PROGBITS, CODE, 16),
    ];
    let glue = [".glue_7", ".glue_7t", ".vfp11_veneer", ".v4_bx"].map(|name| (name, SHT_PROGBITS, CODE, 4));
    let own = match (dialect, arch.machine) {
        (Dialect::Gnu, Machine::Arm) => return glue.into(),
        (Dialect::Gnu, Machine::RiscV) => return Vec::new(),
        (Dialect::Lld, Machine::Arm) => vec![
            (".ARM.exidx", SHT_ARM_EXIDX, CONSTANT, 4),
            (".gnu.sgstubs", SHT_PROGBITS, CODE, 32),
            (".rel.dyn", SHT_PROGBITS, CONSTANT, word),
            (".rel.plt", SHT_PROGBITS, CONSTANT, word),
        ],
        (Dialect::Lld, Machine::RiscV) => {
            vec![(".rela.dyn", SHT_PROGBITS, CONSTANT, word), (".rela.plt", SHT_PROGBITS, CONSTANT, word)]
        }
    };
    shared.into_iter().chain(own).collect()
}

/// Matches each such section against the rules that are allowed.
pub(crate) fn find(plan: &Plan, program: &Program, allowed: impl Fn(RuleId) -> bool) -> Vec<UnusedSynthetic> {
    let rows = table(program.arch, program.options.dialect);
    if rows.is_empty() || program.options.relocatable {
        return Vec::new();
    }
    let mut matcher = Matcher::new(plan, program);
    let unused = |(name, kind, flags, align): Row| {
        let (name, shape) = (name.as_bytes(), Shape::new(kind, flags));
        let rule = matcher.first(&InputSection::synthetic(program.synthetic.object, name, shape, align), &allowed).rule;
        UnusedSynthetic { name, rule, shape, align }
    };
    rows.into_iter().map(unused).collect()
}
