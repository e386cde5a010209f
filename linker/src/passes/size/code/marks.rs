//! Finds the sections that may be rewritten, and what symbols and references say about their insides.

use firmld_isa::Machine;
use object::elf;

use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::is_in_family;
use crate::model::contents::Contents;
use crate::model::input::{InputSection, Object, Status};
use crate::model::program::Program;
use crate::passes::synthetic::Synthesized;

/// A section larger than this could put its own code out of reach of the outlined functions.
const LARGEST_SECTION: u32 = 128 << 10;

/// Something that is known about an offset in a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    /// Instructions start here.
    Code,
    /// Data starts here.
    Data,
    /// A function of this size starts here.
    Function(u32),
    /// A symbol or a reference leads here.
    Label,
}

/// The marks of each section that may be rewritten, sorted by offset.
pub(super) struct Marks(IndexVec<SectionId, Option<Vec<(u32, Mark)>>>);

impl Marks {
    pub(super) fn of(&self, section: SectionId) -> Option<&[(u32, Mark)]> {
        self.0.get(section)?.as_deref()
    }
}

/// Finds the marks. Also moves the offset in each reference to such a section from its addend to its target, since only
/// targets follow the code when it moves.
pub(super) fn collect(program: &Program, contents: &mut Contents, synthesized: &Synthesized) -> Marks {
    let mut marks: IndexVec<SectionId, Option<Vec<(u32, Mark)>>> = index_vec![None; program.sections.len()];
    for (id, object) in program.objects.iter_enumerated() {
        if !program.arch.can_rewrite(synthesized.attributes.of(id))
            || !is_plain_compiler_output(object, program, contents)
        {
            continue;
        }
        let candidates = object
            .section_ids()
            .filter(|&id| contents.is_live(id) && !contents.was_moved(id) && is_function_text(&program.sections[id]));
        if candidates.map(|id| marks[id] = Some(Vec::new())).count() != 0 {
            add_symbols(object, &mut marks);
        }
    }
    let holders: Vec<_> = contents.live().filter(|&id| !program.sections[id].is_eh_frame()).collect();
    for holder in holders {
        let (section, indices) = (&program.sections[holder], contents.indices_of(holder));
        for reference in &mut contents.references[indices] {
            // An exception table holds offsets in its function, and no relocations for them.
            if section.shape.is_unwind_index() && reference.offset % 8 == 4 {
                section.parent.into_iter().for_each(|function| marks[function] = None);
            }
            let Some(target) = reference.target.section().filter(|&target| marks[target].is_some()) else { continue };
            let bias = program.arch.bias_of(reference.kind);
            let hides_an_offset = match program.arch.machine {
                // With the Thumb bit, the symbol is a function, and the reference means its start.
                Machine::Arm => bias.is_none() && reference.target.value & 1 == 0,
                Machine::RiscV => reference.addend != 0 && section.shape.is_executable(),
            };
            if let Some(bias) = bias {
                reference.target.value =
                    reference.target.value.wrapping_add_signed(reference.addend.wrapping_add(bias));
                reference.addend = -bias;
            }
            if reference.target.value > program.sections[target].size.into() || hides_an_offset {
                marks[target] = None;
            }
            marks[target].iter_mut().for_each(|marks| marks.push((reference.target.value as u32 & !1, Mark::Label)));
        }
    }
    for marks in marks.iter_mut().flatten() {
        marks.sort_unstable();
        marks.dedup();
    }
    Marks(marks)
}

/// Compilers leave a `.comment` in their objects, and assemblers do not. Hand-written code may count bytes or cycles.
/// Exception tables for `.eh_frame` cannot be told apart by function, so they rule out the object.
fn is_plain_compiler_output(object: &Object, program: &Program, contents: &Contents) -> bool {
    let name = |id: SectionId| program.sections[id].name;
    let has_landing_pads =
        object.section_ids().any(|id| contents.is_live(id) && name(id).starts_with(b".gcc_except_table"));
    !has_landing_pads && object.section_ids().any(|id| name(id) == b".comment")
}

/// Only `.text` and `.text.*` qualify. Code in a section such as `.ramfunc` may depend on its place or its timing.
fn is_function_text(section: &InputSection) -> bool {
    is_in_family(section.name, &[b".text"])
        && section.shape.is_executable()
        && section.status == Status::Ordinary
        && (1..=LARGEST_SECTION).contains(&section.size)
}

fn add_symbols(object: &Object, marks: &mut IndexVec<SectionId, Option<Vec<(u32, Mark)>>>) {
    for raw in (1..object.symbols.count()).filter_map(|index| object.symbol(index)) {
        let Some(own) = object.section_of(&raw).and_then(|id| marks[id].as_mut()) else { continue };
        let starts = |prefix: &[u8]| object.name_starts_with(&raw, prefix);
        let mark = match raw.kind() {
            elf::STT_FUNC => Mark::Function(raw.size as u32),
            elf::STT_SECTION => continue,
            _ if starts(b"$t") || starts(b"$x") => Mark::Code,
            _ if starts(b"$") => Mark::Data,
            // An assembler's label matters only if something refers to it.
            _ if starts(b".L") || starts(b"\0") => continue,
            _ => Mark::Label,
        };
        own.push((if mark == Mark::Data { raw.value } else { raw.value & !1 } as u32, mark));
    }
}
