//! Finds the debug strings that are still in use.
//!
//! With `-g3`, nearly all of an object's strings are macro definitions. Their `.debug_macro` lists are COMDAT groups,
//! most of which are dropped because an earlier object has them too. Following the remaining relocations is then much
//! quicker than reading every string.

use crate::base::ids::SectionId;
use crate::model::contents::Contents;
use crate::model::input::{InputSection, Status};
use crate::model::program::Program;

/// A smaller section is read whole.
const SMALLEST: u32 = 8 << 10;
/// A macro's definition is about six times as long as its entry in a list. With this factor, the test is whether the
/// dropped lists account for a third of the strings.
const STRINGS_PER_LISTED_BYTE: u64 = 18;

/// Whether many of a section's strings belong to dropped lists, and only its own object can name the others.
pub(super) fn is_mostly_unused(program: &Program, id: SectionId) -> bool {
    let strings = &program.sections[id];
    let object = &program.objects[strings.object];
    if strings.size < SMALLEST
        || object.groups.is_empty()
        || strings.next_in_group.is_some()
        || strings.name != b".debug_str"
    {
        return false;
    }
    let is_dropped_list = |own: &&InputSection| {
        own.status == Status::Duplicate && !own.shape.is_allocated() && own.name == b".debug_macro"
    };
    let lists = object.section_ids().map(|id| &program.sections[id]).filter(is_dropped_list);
    // An emitted relocation may name the start of a section, which need not be in use.
    !program.options.emit_relocs
        && STRINGS_PER_LISTED_BYTE * lists.map(|list| u64::from(list.size)).sum::<u64>() > strings.size.into()
        && object.global_symbols().all(|symbol| object.section_of(&symbol) != Some(id))
}

/// The offsets in a section that live debug sections name, sorted.
/// Damaged relocations are reported when they are applied.
pub(super) fn offsets_in_use(program: &Program, contents: &Contents, strings: SectionId) -> Vec<u32> {
    let (arch, size) = (program.arch, program.sections[strings].size);
    let object = program.object_of(strings);
    let mut offsets = Vec::new();
    let users = object.section_ids().filter(|&id| contents.is_live(id)).map(|id| &program.sections[id]);
    for user in users.filter(|user| user.status == Status::Debug) {
        let Ok(relocations) = object.relocations(user) else { continue };
        _ = relocations.try_for_each(|raw| {
            let offset = || {
                let symbol = object.symbol(raw.symbol).filter(|symbol| object.section_of(symbol) == Some(strings))?;
                let addend = raw.addend_in(user.bytes, arch, program.options)?;
                u32::try_from(symbol.value.wrapping_add_signed(addend)).ok().filter(|&offset| offset < size)
            };
            offsets.extend(offset());
            Ok::<_, ()>(())
        });
    }
    offsets.sort_unstable();
    offsets
}
