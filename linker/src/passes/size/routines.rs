//! Puts compact memory routines in the place of the toolchain's, which are built for speed.
//!
//! A routine is replaced only on evidence that it is the toolchain's and does nothing but its standard job: it comes
//! from a known library, its section defines nothing else, it is entered only at its start, and all that it calls lies
//! in the same library and the same output section. So a program's own or wrapped routine stays in use, and so does
//! code that a script has put in RAM.
//!
//! The routines of one rule are replaced together by one new section in that rule, and their global symbols move there.
//! The old sections leave the image as if they had been collected, along with what only they called.

use firmld_boards::conventions::{C_LIBRARY_LANDMARKS, Provenance, provenance};
use firmld_isa::routines::Routine;
use firmld_isa::{Tags, Usage, arm};
use foldhash::{HashMap, HashSet};
use object::elf;

use super::insertion::{describe_leaves, insert_after};
use super::unwinding::UNWINDERS;
use crate::base::ids::{RuleId, SectionId, SymbolId};
use crate::base::store::FileStore;
use crate::model::contents::SyntheticSymbol;
use crate::model::input::{InputSection, Object, Status};
use crate::model::plan::Plan;
use crate::model::program::Program;
use crate::model::reference::{Reference, Referent, Target};
use crate::model::symbols::Definition;
use crate::passes::Sections;
use crate::passes::place::RuleInputs;

/// The name of the section that holds the compact routines.
pub(crate) const NAME: &[u8] = b".text.compact_routines";
/// Each kind of routine has to save this much. That pays for padding, for an unwind entry, and for what rewriting would
/// have taken from the original.
const LEAST_GAIN: u64 = 24;
/// The routines that stay or go together.
const KINDS: [&[Routine]; 3] =
    [&[Routine::Copy], &[Routine::Move], &[Routine::Clear, Routine::SetCountFirst, Routine::Set]];
/// Arm's unwinding instructions for a function without a frame: three times "finish".
const NO_FRAME: u32 = 0x80b0_b0b0;

/// One of the toolchain's routines that may be replaced.
struct Original {
    section: SectionId,
    rule: RuleId,
    routine: Routine,
    symbols: Vec<SymbolId>,
    /// Its section, and all that it calls, directly or not.
    closure: Vec<SectionId>,
}

/// For each section of a closure, the code and data that refer to it.
type Referrers = HashMap<SectionId, Vec<SectionId>>;

pub(super) fn replace<'a>(plan: &Plan, sections: &mut Sections<'a>, inputs: &mut RuleInputs, store: &'a FileStore) {
    let mut originals = find(plan, sections, inputs);
    // Emitted relocations may be used to link the image again, with the original's debug information.
    if originals.is_empty() || sections.program.options.emit_relocs {
        return;
    }
    let referrers = find_referrers(sections, &mut originals);

    let (mut added, mut saved) = (Vec::new(), 0);
    originals.sort_by_key(|original| original.rule);
    for of_rule in originals.chunk_by(|one, other| one.rule == other.rule) {
        let Some((chosen, gain)) = choose(sections, of_rule, &referrers) else { continue };
        let freed = freed_by(sections, &chosen, &referrers);
        added.push(install(sections, inputs, &chosen, &freed, store));
        saved += gain;
    }
    describe_leaves(&added, sections, inputs, store);
    inputs.iter_mut().for_each(|members| members.retain(|&id| sections.contents.is_live(id)));
    sections.contents.record_saving("compact memory routines", saved);
}

fn find(plan: &Plan, sections: &Sections, inputs: &RuleInputs) -> Vec<Original> {
    let Sections { program, contents, .. } = sections;
    let stems = ["memcpy", "memmove", "memset", "memclr"].into_iter();
    let names = stems
        .flat_map(|stem| ["", "4", "8"].map(|align| format!("__aeabi_{stem}{align}")).into_iter().chain([stem.into()]));
    let mut defining: Vec<_> = names.filter_map(|name| program.section_defining(name)).collect();
    defining.retain(|&id| contents.is_live(id) && is_toolchains(program, program.object_of(id)));
    defining.sort_unstable();
    defining.dedup();
    let rule_of =
        |id: SectionId| inputs.iter_enumerated().find(|(_, members)| members.contains(&id)).map(|found| found.0);
    let output_of =
        |id: SectionId| Some(plan.rules[sections.matches.sections[id].rule.or_else(|| rule_of(id))?].output);
    let examine = |section: SectionId| {
        let (routine, symbols) = routine_in(program, section)?;
        let closure = closure_of(sections, section)?;
        closure.iter().all(|&id| output_of(id) == output_of(section)).then_some(())?;
        Some(Original { section, rule: rule_of(section)?, routine, symbols, closure })
    };
    defining.into_iter().filter(|&id| is_free(sections, id)).filter_map(examine).collect()
}

/// Whether an object is a member of compiler_builtins, newlib or picolibc.
fn is_toolchains(program: &Program, object: &Object) -> bool {
    let archives = &program.archives;
    let is_in_archive = |name: &str| {
        let mut entries =
            program.symbols.find(name).into_iter().flat_map(|id| archives.entries_of(&program.symbols[id]));
        entries.any(|entry| archives.opened[archives.entries[entry].archive as usize].file.name == object.name.path)
    };
    match object.name.member.and_then(|member| provenance(object.name.path, member)) {
        Some(Provenance::CompilerBuiltins) => true,
        Some(Provenance::CLibrary) => C_LIBRARY_LANDMARKS.split(' ').any(is_in_archive),
        None => false,
    }
}

/// Whether nothing but references holds a section as it is, and the compact routines could run in its place.
fn is_free(Sections { program, matches, contents }: &Sections, id: SectionId) -> bool {
    let (section, object) = (&program.sections[id], program.object_of(id));
    let is_protected = matches.sections[id].keep || section.shape.has(elf::SHF_GNU_RETAIN);
    let attributes = Tags::parse(object.attributes, program.arch.machine).unwrap_or_default();
    // The replacement has no record in `.eh_frame`, which an unwinder would miss.
    let has_record = || contents.frames.iter().flat_map(|frames| &frames.records).any(|own| own.function == Some(id));
    let has_unwinder =
        UNWINDERS.iter().filter_map(|name| program.section_defining(name)).any(|id| contents.is_live(id));
    section.shape.is_executable()
        && section.next_in_group.is_none()
        && !is_protected
        // Properties announce landing pads and shadow stacks.
        && object.properties.is_empty()
        && program.arch.suits_compact_routines(object.flags, &attributes)
        && !(has_unwinder && has_record())
}

/// The routine that a section holds, and its symbols, if all its global symbols are names of that one routine.
fn routine_in(program: &Program, section: SectionId) -> Option<(Routine, Vec<SymbolId>)> {
    let object = program.object_of(section);
    let is_here = |&id: &SymbolId| program.symbols[id].definition == Definition::Section(section);
    let symbols: Vec<_> = object.globals.iter().copied().filter(is_here).collect();
    let routine_of = |&id: &SymbolId| {
        let symbol = &program.symbols[id];
        let is_plain = symbol.slot.is_none() && symbol.kind == elf::STT_FUNC && symbol.value < 2;
        Routine::named(program.arch.machine, symbol.name).filter(|_| is_plain && program.symbols.wrapped(id) == id)
    };
    let routine = routine_of(symbols.first()?)?;
    symbols.iter().all(|id| routine_of(id) == Some(routine)).then_some((routine, symbols))
}

/// A section and all that it refers to, if that is only code of the same library.
fn closure_of(Sections { program, contents, .. }: &Sections, section: SectionId) -> Option<Vec<SectionId>> {
    let library = program.object_of(section).name.path;
    let (mut closure, mut done) = (vec![section], 0);
    while let Some(&next) = closure.get(done) {
        done += 1;
        for reference in contents.references_of(next) {
            let target = match reference.target.referent {
                Referent::Section(target) => target,
                // Marks such as `R_RISCV_ALIGN` name no symbol.
                Referent::Absolute if reference.symbol == 0 => continue,
                _ => return None,
            };
            let object = program.object_of(target);
            let is_library_code = object.name.path == library && program.sections[target].shape.is_executable();
            (is_library_code && is_toolchains(program, object)).then_some(())?;
            if !closure.contains(&target) {
                closure.push(target);
            }
        }
    }
    Some(closure)
}

/// Finds the referrers, and drops the originals that are entered elsewhere than at their start or by a short branch.
fn find_referrers(Sections { program, contents, .. }: &Sections, originals: &mut Vec<Original>) -> Referrers {
    let closures = originals.iter().flat_map(|original| &original.closure);
    let mut referrers: Referrers = closures.map(|&id| (id, Vec::new())).collect();
    let is_table = |id: SectionId| program.sections[id].is_eh_frame() || program.sections[id].shape.is_unwind_index();
    for holder in contents.live().filter(|&id| !is_table(id)).chain(contents.discarded_referrers.iter().copied()) {
        for reference in contents.references_of(holder) {
            let Some(target) = reference.target.section().filter(|&target| target != holder) else { continue };
            let Some(known) = referrers.get_mut(&target) else { continue };
            known.push(holder);
            let offset = reference.addend + program.arch.bias_of(reference.kind).unwrap_or(0);
            if reference.target.value >= 2 || offset != 0 || program.arch.usage_of(reference.kind) == Usage::Near {
                originals.retain(|original| original.section != target);
            }
        }
    }
    referrers
}

/// The kinds of routine whose replacement saves most, and the bytes saved. They are tried in every combination, since
/// `memmove` includes `memcpy`.
fn choose<'o>(
    sections: &Sections,
    originals: &'o [Original],
    referrers: &Referrers,
) -> Option<(Vec<&'o Original>, u64)> {
    let attempt = |set: u32| {
        let is_chosen =
            |routine| KINDS.iter().zip(0..).any(|(kind, bit)| set >> bit & 1 != 0 && kind.contains(&routine));
        let chosen: Vec<_> = originals.iter().filter(|original| is_chosen(original.routine)).collect();
        let routines: Vec<_> = chosen.iter().map(|original| original.routine).collect();
        let freed = freed_by(sections, &chosen, referrers);
        let old: u64 = freed.iter().map(|&id| u64::from(sections.contents.bodies[id].size)).sum();
        let gain = old.checked_sub(sections.program.arch.compact_routines(&routines).bytes.len() as u64)?;
        Some((gain.checked_sub(LEAST_GAIN * u64::from(set.count_ones()))?, (chosen, gain)))
    };
    (1..1 << KINDS.len()).filter_map(attempt).max_by_key(|(surplus, _)| *surplus).map(|(_, choice)| choice)
}

/// The sections of these originals, and those that only they use.
fn freed_by(sections: &Sections, chosen: &[&Original], referrers: &Referrers) -> HashSet<SectionId> {
    let mut freed: HashSet<_> = chosen.iter().map(|original| original.section).collect();
    let may_go = |id: SectionId| {
        let is_held = sections.contents.bodies[id].is_root || sections.program.sections[id].next_in_group.is_some();
        sections.contents.is_live(id) && !is_held
    };
    let callees = || chosen.iter().flat_map(|original| &original.closure).copied().filter(|&id| may_go(id));
    while let Some(id) = callees().find(|id| !freed.contains(id) && referrers[id].iter().all(|by| freed.contains(by))) {
        freed.insert(id);
    }
    freed
}

/// Adds the section of compact routines, leads every symbol and reference there, and removes what is freed.
fn install<'a>(
    sections: &mut Sections<'a>,
    inputs: &mut RuleInputs,
    chosen: &[&Original],
    freed: &HashSet<SectionId>,
    store: &'a FileStore,
) -> SectionId {
    let (arch, object) = (sections.program.arch, sections.program.synthetic.object);
    let code = arch.compact_routines(&Vec::from_iter(chosen.iter().map(|original| original.routine)));
    let last = chosen[chosen.len() - 1];
    let new = InputSection::synthetic(object, NAME, sections.program.sections[last.section].shape, 2);
    let section = sections.add(new.with_bytes(store.keep(code.bytes)), [], Some(last.section));
    insert_after(inputs, last.section, section);

    let is_child = |&id: &SectionId| sections.program.sections[id].parent.is_some_and(|parent| freed.contains(&parent));
    let children: Vec<_> = sections.contents.live().filter(is_child).collect();
    if let Some(&model) = children.iter().find(|&&id| sections.program.sections[id].shape.is_unwind_index()) {
        let old = sections.program.sections[model];
        let index = InputSection { parent: Some(section), ..InputSection::synthetic(object, old.name, old.shape, 4) };
        let bytes = store.keep([0, NO_FRAME].map(u32::to_le_bytes).concat());
        let start = Reference::synthetic(0, arm::UNWIND_POINTER, Target::within(section, 0));
        insert_after(inputs, model, sections.add(index.with_bytes(bytes), [start], Some(model)));
    }

    let Sections { program, contents, .. } = sections;
    freed.iter().chain(&children).for_each(|&id| contents.remove(id));
    contents.synthetic_symbols.push(SyntheticSymbol::start_of_code(arch, section));
    let mut starts = HashMap::default();
    for (routine, place) in code.places {
        let originals: Vec<_> = chosen.iter().filter(|original| original.routine == routine).collect();
        for original in &originals {
            starts.insert(original.section, place.start);
            contents.bodies[section].is_root |= contents.bodies[original.section].is_root;
            for &id in &original.symbols {
                let symbol = &mut program.symbols[id];
                symbol.definition = Definition::Section(section);
                (symbol.value, symbol.size) = (symbol.value + place.start, (place.end - place.start) as u32);
            }
        }
        if originals.is_empty() {
            let name = format!("__compact_{}", routine.name());
            contents.synthetic_symbols.push(SyntheticSymbol::function(arch, name, section, place));
        }
    }
    contents.redirect(|old, thumb_bit| Some((section, starts.get(&old)? + thumb_bit)));

    // An assembler describes a function by its global symbol, and so would lay the original's size over the new code.
    for object in chosen.iter().map(|original| program.object_of(original.section)) {
        let is_in_image = |id: SectionId| {
            let section = &program.sections[id];
            contents.is_live(id) && section.size != 0 && section.shape.is_allocated() && !section.is_eh_frame()
        };
        if !object.section_ids().any(is_in_image) {
            let is_own_debug = |&id: &SectionId| {
                let section = &program.sections[id];
                section.status == Status::Debug && section.next_in_group.is_none() && !section.shape.is_strings()
            };
            object.section_ids().filter(is_own_debug).for_each(|id| contents.set_live(id, false));
        }
    }
    section
}
