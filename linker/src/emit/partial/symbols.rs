//! The symbols of a partial link, and what each input's symbol becomes.

use object::elf::{self, SymbolOther};
use object::write::elf::Sym;

use super::arrange::Group;
use crate::base::diagnostic::Diagnostic;
use crate::base::ids::{IndexVec, ObjectId, OutputId, SectionId, SymbolId, index_vec};
use crate::emit::write::SymbolTable;
use crate::layout::Layout;
use crate::model::input::{Object, RawSymbol, SymbolSection, plain_symbol};
use crate::model::options::Locals;
use crate::model::reference::bad_relocation;
use crate::model::symbols::{Definition, Demand};

/// What a relocation against an input's symbol refers to now.
#[derive(Clone, Copy, Default)]
pub(super) struct Renumbered {
    /// The output's symbol; 0 if there is none.
    pub(super) index: u32,
    /// For a section symbol, the input section's offset in its output section, which has to be added to the addend.
    pub(super) shift: u32,
    /// A local symbol at that offset, or 0. It serves the relocations whose fields cannot hold the larger addend.
    pub(super) label: u32,
    /// Whether it lay in a section that was dropped.
    pub(super) is_dead: bool,
}

/// How the live relocations use a symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    Some,
    FixedAddend,
}

/// The output's symbol table, and the mapping to it from the inputs' symbols.
pub(super) struct Symbols {
    pub(super) table: SymbolTable,
    /// By object and symbol index.
    pub(super) renumbered: IndexVec<ObjectId, Vec<Renumbered>>,
    /// The symbol that names each group.
    pub(super) signatures: Vec<u32>,
    /// How many relocations each section has.
    pub(super) relocation_counts: IndexVec<SectionId, u32>,
}

struct Numberer<'n> {
    layout: &'n Layout<'n>,
    /// The index of each output section's header.
    indices: &'n IndexVec<OutputId, Option<u32>>,
    section_symbols: IndexVec<OutputId, u32>,
    table: SymbolTable,
}

/// Numbers the symbols. The groups' headers are the first in the file.
pub(super) fn number(
    layout: &Layout,
    indices: &IndexVec<OutputId, Option<u32>>,
    groups: &[Group],
) -> Result<Symbols, Diagnostic> {
    let program = layout.program;
    let mut table = SymbolTable::new(program.arch);
    let section_symbols = indices.iter().map(|index| index.map_or(0, |index| table.push_section(index, 0))).collect();
    let mut numberer = Numberer { layout, indices, section_symbols, table };
    let mut relocation_counts = index_vec![0; program.sections.len()];
    // The type of each global symbol that must be written even if nothing defines it.
    let mut wanted: IndexVec<SymbolId, Option<elf::SymbolType>> = index_vec![None; program.symbols.iter().len()];
    let mut renumbered = IndexVec::<ObjectId, Vec<Renumbered>>::new();
    for object in &program.objects {
        let uses = scan(layout, object, &mut relocation_counts)?;
        for (&global, index) in object.globals.iter().zip(object.first_global..) {
            let is_wanted = uses[index as usize] != Use::None || !program.options.gc_sections;
            if is_wanted && wanted[global].is_none_or(|kind| kind == elf::STT_NOTYPE) {
                wanted[global] = object.symbol(index).map(|raw| raw.kind());
            }
        }
        let mut own = Vec::with_capacity(uses.len());
        own.push(Renumbered::default());
        own.extend(object.locals().zip(&uses[1..]).map(|(raw, &used)| numberer.local(object, &raw, used)));
        renumbered.push(own);
    }
    let named = program.options.undefined.iter().chain(&program.options.entry);
    for id in named.filter_map(|name| program.symbols.find(name)) {
        wanted[id].get_or_insert(elf::STT_NOTYPE);
    }

    let signatures: Vec<Result<u32, SymbolId>> =
        groups.iter().zip(1..).map(|(group, header)| numberer.signature(group, header)).collect();
    for id in signatures.iter().filter_map(|signature| signature.err()) {
        wanted[id].get_or_insert(elf::STT_NOTYPE);
    }
    let globals: IndexVec<SymbolId, u32> =
        wanted.iter_enumerated().map(|(id, &kind)| numberer.global(id, kind).unwrap_or(0)).collect();
    for (object, own) in program.objects.iter().zip(&mut renumbered) {
        let renumber =
            |&id: &SymbolId| Renumbered { index: globals[id], is_dead: globals[id] == 0, shift: 0, label: 0 };
        own.extend(object.globals.iter().map(renumber));
    }
    let signatures = signatures.into_iter().map(|signature| signature.unwrap_or_else(|id| globals[id])).collect();
    Ok(Symbols { table: numberer.table, renumbered, signatures, relocation_counts })
}

/// Counts an object's live relocations, and finds how they use each of its symbols.
fn scan(layout: &Layout, object: &Object, counts: &mut IndexVec<SectionId, u32>) -> Result<Vec<Use>, Diagnostic> {
    let mut uses = vec![Use::None; object.symbols.count().max(1) as usize];
    let arch = layout.program.arch;
    for id in object.section_ids() {
        let section = &layout.program.sections[id];
        if section.relocation_index == 0
            || !layout.output_of[id].is_some_and(|output| layout.shape_of(output).has_bytes())
        {
            continue;
        }
        let mut count = 0;
        object.relocations(section)?.try_for_each(|raw| {
            let used = uses.get_mut(raw.symbol as usize);
            let used = used.ok_or_else(|| bad_relocation(object, section, "names no symbol"))?;
            *used = (*used).max(if arch.takes_any_addend(raw.kind) { Use::Some } else { Use::FixedAddend });
            count += 1;
            Ok::<_, Diagnostic>(())
        })?;
        counts[id] = count;
    }
    Ok(uses)
}

impl Numberer<'_> {
    /// The output section of a live section, and its offset there.
    fn place_of(&self, section: SectionId) -> Option<(OutputId, u64)> {
        let (addresses, output) = (&self.layout.addresses, self.layout.output_of[section]?);
        Some((output, addresses.sections[section].wrapping_sub(addresses.outputs[output].address)))
    }

    fn local(&mut self, object: &Object, raw: &RawSymbol, used: Use) -> Renumbered {
        let (program, mut result) = (self.layout.program, Renumbered::default());
        let is_listed = match program.options.locals {
            _ if raw.kind() == elf::STT_SECTION || program.options.strip_symbols => false,
            Locals::All => true,
            Locals::Named => used == Use::None && !object.name_starts_with(raw, b".L"),
            Locals::None => false,
        };
        if used == Use::None && !is_listed {
            return result;
        }
        let (mut section, mut value) = (None, raw.value);
        if let SymbolSection::Section(index) = raw.section {
            // A relocation against a debug section of a discarded group is redirected to the copy that is kept.
            let kept = |id: SectionId| if used == Use::None { id } else { program.kept_copy(id) };
            let Some((output, offset)) = object.section(index).and_then(|id| self.place_of(kept(id))) else {
                return Renumbered { is_dead: true, ..result };
            };
            (section, value) = (self.indices[output], value.wrapping_add(offset));
            if raw.kind() == elf::STT_SECTION {
                (result.index, result.shift) = (self.section_symbols[output], value as u32);
                if used == Use::FixedAddend && value != 0 {
                    let label = plain_symbol(elf::STB_LOCAL, elf::STT_NOTYPE, section, value);
                    result.label = self.table.push(b".Lsection", label);
                }
                return result;
            }
        }
        let symbol = plain_symbol(elf::STB_LOCAL, raw.kind(), section, value);
        let name = object.symbol_name(raw).unwrap_or_default();
        result.index = self.table.push(name, Sym { st_other: raw.other, st_size: raw.size, ..symbol });
        result
    }

    /// Adds a local symbol as a group's signature, and returns its index. If a global symbol serves as the signature,
    /// returns that as the `Err`, since globals are numbered later.
    fn signature(&mut self, group: &Group, header: u32) -> Result<u32, SymbolId> {
        let program = self.layout.program;
        let object = &program.objects[group.object];
        let name = match object.global(group.signature) {
            None => program.name_of(group.object, group.signature),
            Some(id) => {
                // `--wrap` may have turned the reference to another symbol.
                let name = object.symbol(group.signature).and_then(|raw| object.symbol_name(&raw)).unwrap_or_default();
                let is_dropped = program.symbols[id].section().is_some_and(|section| self.place_of(section).is_none());
                if program.symbols[id].name == name && !is_dropped {
                    return Err(id);
                }
                name
            }
        };
        Ok(self.table.push(name, plain_symbol(elf::STB_LOCAL, elf::STT_NOTYPE, Some(header), 0)))
    }

    /// Adds a global symbol and returns its index. An undefined one is added only if `wanted` gives its type.
    fn global(&mut self, id: SymbolId, wanted: Option<elf::SymbolType>) -> Option<u32> {
        let (layout, symbol) = (self.layout, &self.layout.program.symbols[id]);
        let binding = |is_weak| if is_weak { elf::STB_WEAK } else { elf::STB_GLOBAL };
        let defined = |section, value| Sym {
            st_size: symbol.size.into(),
            ..plain_symbol(binding(symbol.is_weak), symbol.kind, section, value)
        };
        let undefined =
            |kind, is_weak| Sym { st_shndx: elf::SHN_UNDEF, ..plain_symbol(binding(is_weak), kind, None, 0) };
        let entry = match (symbol.slot.and_then(|slot| layout.addresses.slots[slot]), symbol.definition) {
            (Some(assigned), _) => {
                let output = assigned.value.section().filter(|&output| self.indices[output].is_some());
                let start = output.map_or(0, |output| layout.addresses.outputs[output].address);
                let section = output.and_then(|output| self.indices[output]);
                plain_symbol(elf::STB_GLOBAL, assigned.kind, section, assigned.address().wrapping_sub(start))
            }
            (None, Definition::Section(section)) => {
                let (output, offset) = self.place_of(section)?;
                defined(self.indices[output], symbol.value.wrapping_add(offset))
            }
            (None, Definition::Absolute) => defined(None, symbol.value),
            (None, Definition::Common) => Sym { st_shndx: elf::SHN_COMMON, ..defined(None, symbol.value) },
            (None, Definition::None) => undefined(wanted?, symbol.demand == Demand::Weak),
        };
        Some(self.table.push(symbol.name, Sym { st_other: SymbolOther(symbol.visibility.0), ..entry }))
    }
}
