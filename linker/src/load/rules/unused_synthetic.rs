//! The synthetic sections that GNU ld and lld create in every link, even when they stay empty.
//!
//! Both linkers match their own sections against the script before they know whether those are needed, and drop the
//! empty ones afterwards. By then each has passed its alignment on to an output section, and scripts rely on that: in
//! CMSIS's, lld's empty `.ARM.exidx` is all that aligns the initial values of `.data` to a word. firmld does not create
//! these sections, but matches them so that it can apply the same alignment.

use firmld_isa::{Arch, Machine};
use object::elf::{self};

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

type Row = (&'static str, Shape, u64);

/// The name, shape and alignment of each, after `createSyntheticSections` in lld's SyntheticSections.cpp and
/// `bfd_elf32_arm_add_glue_sections_to_bfd` in GNU's elf32-arm.c.
fn table(arch: Arch, dialect: Dialect) -> Vec<Row> {
    let word = arch.word_size();
    let shared = [
        (".bss", Shape::ZEROS, 1),
        (".bss.rel.ro", Shape::ZEROS, 1),
        (".eh_frame", Shape::CONSTANTS, 1),
        (".got", Shape::DATA, word),
        (".got.plt", Shape::DATA, word),
        (".plt", Shape::CODE, 16),
        (".iplt", Shape::CODE, 16),
    ];
    let glue = [".glue_7", ".glue_7t", ".vfp11_veneer", ".v4_bx"].map(|name| (name, Shape::CODE, 4));
    let own = match (dialect, arch.machine) {
        (Dialect::Gnu, Machine::Arm) => return glue.into(),
        (Dialect::Gnu, Machine::RiscV) => return Vec::new(),
        (Dialect::Lld, Machine::Arm) => vec![
            (".ARM.exidx", Shape::new(elf::SHT_ARM_EXIDX, &[elf::SHF_ALLOC]), 4),
            (".gnu.sgstubs", Shape::CODE, 32),
            (".rel.dyn", Shape::CONSTANTS, word),
            (".rel.plt", Shape::CONSTANTS, word),
        ],
        (Dialect::Lld, Machine::RiscV) => {
            vec![(".rela.dyn", Shape::CONSTANTS, word), (".rela.plt", Shape::CONSTANTS, word)]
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
    let unused = |(name, shape, align): Row| {
        let name = name.as_bytes();
        let rule = matcher.first(&InputSection::synthetic(program.synthetic.object, name, shape, align), &allowed).rule;
        UnusedSynthetic { name, rule, shape, align }
    };
    rows.into_iter().map(unused).collect()
}
