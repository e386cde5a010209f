//! Finds the sections whose addresses are *significant*: the program may compare them with other addresses, so folding
//! two such sections could change its behaviour.
//!
//! Clang lists such symbols in `.llvm_addrsig`. For an object without that section, any reference other than a call
//! makes its target significant, with the exceptions below.

use firmld_isa::Usage;
use object::elf;

use super::Eligibility;
use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::model::contents::Contents;
use crate::model::input::{InputSection, Object};
use crate::model::options::Fold;
use crate::model::program::Program;
use crate::model::reference::Reference;

/// For each section, whether its address must differ from that of every other such section.
pub(super) fn find(program: &Program, contents: &Contents, eligibility: &Eligibility) -> IndexVec<SectionId, bool> {
    let mut is_significant = index_vec![false; program.sections.len()];
    for object in &program.objects {
        listed(program, object).for_each(|id| is_significant[id] = true);
    }
    for referrer in contents.live().chain(contents.discarded_referrers.iter().copied()) {
        let section = &program.sections[referrer];
        let object = &program.objects[section.object];
        if object.significant_addresses.is_some() || is_compiler_table(section) {
            continue;
        }
        for reference in contents.references_of(referrer) {
            let Some(target) = reference.target.section() else { continue };
            if matches!(program.arch.usage_of(reference.kind), Usage::Nothing | Usage::Call) || is_significant[target] {
                continue;
            }
            is_significant[target] = if program.sections[target].shape.is_executable() {
                // Rust promises nothing about the address of a function.
                !(eligibility.is_rust(referrer) && eligibility.is_rust(target) || is_label(object, referrer, reference))
            } else {
                !eligibility.is_anonymous(target) && !is_compiler_table(&program.sections[target])
            };
        }
    }
    let named = program.named_symbols().filter_map(|id| program.symbols[id].section());
    named.for_each(|id| is_significant[id] = true);
    if program.options.fold == Some(Fold::All) {
        for (own, section) in is_significant.iter_mut().zip(&program.sections) {
            *own &= !section.shape.is_executable();
        }
    }
    let unique = program.options.kept_unique.iter().filter_map(|name| program.section_defining(name));
    unique.for_each(|id| is_significant[id] = true);
    is_significant
}

/// The sections of the symbols in an object's `.llvm_addrsig`, which is a list of symbol indices in ULEB128.
fn listed(program: &Program, object: &Object) -> impl Iterator<Item = SectionId> {
    let numbers = object.significant_addresses.unwrap_or_default().split_inclusive(|byte| byte & 0x80 == 0);
    let indices = numbers.map(|bytes| bytes.iter().rev().fold(0u32, |value, byte| value << 7 | u32::from(byte & 0x7f)));
    indices.filter_map(|index| program.target_in(object, index)?.0.section())
}

/// Whether a section is a virtual table or an unwind table. Source code cannot compare the pointers in those.
fn is_compiler_table(section: &InputSection) -> bool {
    let tables: [&[u8]; 4] = [b".rodata._ZTV", b".rodata._ZTC", b".ARM.extab", b".gcc_except_table"];
    section.shape.is_unwind_index() || section.is_eh_frame() || tables.iter().any(|name| section.name.starts_with(name))
}

/// Whether a reference is to a place within a function, as from a branch or a jump table.
fn is_label(object: &Object, referrer: SectionId, reference: &Reference) -> bool {
    object.symbol(reference.symbol).is_some_and(|symbol| match symbol.kind() {
        elf::STT_NOTYPE => reference.symbol < object.first_global && object.name_starts_with(&symbol, b".L"),
        elf::STT_SECTION => {
            reference.target.section() == Some(referrer)
                && reference.target.value.wrapping_add_signed(reference.addend) > 1
        }
        _ => false,
    })
}
