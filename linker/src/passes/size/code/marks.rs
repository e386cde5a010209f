//! Finds the sections that may be rewritten, and what symbols and references say about their insides.

use firmld_isa::relaxation::Part;
use firmld_isa::{Machine, Usage};
use object::elf;

use crate::base::ids::{IndexVec, SectionId, index_vec};
use crate::base::names::is_in_family;
use crate::model::contents::Contents;
use crate::model::input::{InputSection, Object, Status};
use crate::model::program::Program;
use crate::model::reference::Reference;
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
    /// A symbol names this place, or a reference from another section that cannot be a jump table leads here.
    Label,
    /// The address is taken for something other than a branch.
    Address,
    /// An entry of a table in this section leads here. It holds either the address or a distance.
    Entry { table: SectionId, is_distance: bool },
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
    for own in contents.rewritable.chunk_by(|&one, &next| program.sections[one].object == program.sections[next].object)
    {
        let id = program.sections[own[0]].object;
        let object = &program.objects[id];
        if !program.arch.can_rewrite(synthesized.attributes.of(id))
            || !is_plain_compiler_output(object, program, contents)
        {
            continue;
        }
        let has_marks = program.arch.abi().relaxes && has_relaxation_marks(object, program);
        let candidates = own.iter().copied().filter(|&id| {
            let forbids_relaxation = has_marks && lacks_a_relaxation_mark(program, contents.references_of(id));
            contents.is_live(id)
                && !contents.was_moved(id)
                && is_function_text(&program.sections[id])
                && !forbids_relaxation
        });
        if candidates.map(|id| marks[id] = Some(Vec::new())).count() != 0 {
            add_symbols(object, &mut marks);
        }
    }
    // A discarded section counts too, so that a second link that discards a table rewrites what the first one did.
    let holders = contents.live().chain(contents.discarded_referrers.iter().copied());
    let holders: Vec<_> = holders.filter(|&id| !program.sections[id].is_eh_frame()).collect();
    for holder in holders {
        let (section, indices) = (&program.sections[holder], contents.indices_of(holder));
        for index in indices.clone() {
            // A label's address on its own may be the base of a computation.
            let has_neighbour = || {
                let around =
                    &contents.references[index.saturating_sub(2).max(indices.start)..indices.end.min(index + 3)];
                let own = &contents.references[index];
                around.iter().any(|other| {
                    other.target.referent == own.target.referent && matches!(other.offset.abs_diff(own.offset), 4 | 8)
                })
            };
            let is_in_table = section.shape.is_allocated() && !section.shape.is_executable() && has_neighbour();
            let reference = &mut contents.references[index];
            // An exception table holds offsets in its function, and no relocations for them.
            if section.shape.is_unwind_index() && reference.offset % 8 == 4 {
                section.parent.into_iter().for_each(|function| marks[function] = None);
            }
            let Some(target) = reference.target.section().filter(|&target| marks[target].is_some()) else { continue };
            let bias = program.arch.bias_of(reference.kind);
            let hides_an_offset = match program.arch.machine {
                // With the Thumb bit, the symbol is a function, and the reference means its start.
                Machine::Arm => bias.is_none() && (reference.target.value & 1 == 0 || reference.addend != 0),
                Machine::RiscV => reference.addend != 0,
            };
            if let Some(bias) = bias {
                reference.target.value =
                    reference.target.value.wrapping_add_signed(reference.addend.wrapping_add(bias));
                reference.addend = -bias;
            }
            if reference.target.value > program.sections[target].size.into() || hides_an_offset {
                marks[target] = None;
            }
            // A section's references to itself are examined along with its instructions.
            if let Some(marks) = marks[target].as_mut().filter(|_| holder != target) {
                let is_distance = program.arch.is_distance(reference.kind);
                let mark = if is_in_table { Mark::Entry { table: holder, is_distance } } else { Mark::Label };
                let offset = reference.target.value as u32 & !1;
                marks.push((offset, mark));
                let is_branch = matches!(program.arch.usage_of(reference.kind), Usage::Nothing | Usage::Call);
                marks.extend((!is_branch && !section.shape.is_unwind_index()).then_some((offset, Mark::Address)));
            }
        }
    }
    for named in program.named_symbols().filter_map(|id| program.symbols[id].section()) {
        marks[named].iter_mut().for_each(|marks| marks.push((0, Mark::Address)));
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

/// Whether an object was assembled for relaxation.
fn has_relaxation_marks(object: &Object, program: &Program) -> bool {
    let code = object.section_ids().map(|id| &program.sections[id]).filter(|section| section.shape.is_executable());
    code.filter_map(|section| object.relocations(section).ok()).any(|relocations| {
        relocations.try_for_each(|raw| if program.arch.is_relax_marker(raw.kind) { Err(()) } else { Ok(()) }).is_err()
    })
}

/// In an object that was assembled for relaxation, this shows code under `.option norelax`.
fn lacks_a_relaxation_mark(program: &Program, references: &[Reference]) -> bool {
    let mut unmarked = references.iter().filter(|reference| !reference.is_relaxable);
    unmarked.any(|reference| matches!(program.arch.part_of(reference.kind), Some(Part::Call | Part::Upper(_))))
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
