//! The objects of a link, with their symbols resolved.

use super::archives::Archives;
use super::input::{InputSection, Object, ObjectName, Status};
use super::options::Options;
use super::plan::{Plan, Step};
use super::symbols::{Definition, Symbol, SymbolTable};
use super::synthetic::SyntheticSections;
use crate::base::ids::{AssignmentId, IndexVec, ObjectId, SectionId, SlotId, SymbolId};
use crate::base::names::{demangle, is_word, text};
use crate::model::reference::Reference;
use firmld_isa::Arch;
use object::elf;

/// The objects of a link, with their symbols resolved.
pub struct Program<'a> {
    /// The settings of the link.
    pub options: &'a Options,
    /// The architecture.
    pub arch: Arch,
    /// The objects, in load order. The last owns what the linker makes.
    pub objects: IndexVec<ObjectId, Object<'a>>,
    /// Their sections.
    pub sections: IndexVec<SectionId, InputSection<'a>>,
    /// The global symbols.
    pub symbols: SymbolTable<'a>,
    /// The symbols that the plan assigns.
    pub slots: IndexVec<SlotId, Slot>,
    /// The slot that each assignment sets. Moves of `.` and unused `PROVIDE`s have none.
    pub assigned: IndexVec<AssignmentId, Option<SlotId>>,
    /// Symbols that options and scripts need.
    pub roots: Vec<SymbolId>,
    /// Pairs `(x, y)` in which the plan's assignment to `x` reads `y`. Then `y` is needed only if `x` is.
    pub reads: Vec<(SymbolId, SymbolId)>,
    /// The symbols that the linker supplies, such as `__start_X`, sorted by the name of their section.
    pub bounds: Vec<Bound<'a>>,
    /// The sections that the linker fills.
    pub synthetic: SyntheticSections,
    /// The files and groups, in the order of reading.
    pub steps: Vec<Step<'a>>,
    /// The archives, with the members that were not loaded.
    pub archives: Archives<'a>,
}

/// A symbol whose value the layout computes: one that the plan assigns, or a `Bound`.
pub struct Slot {
    /// The symbol.
    pub symbol: SymbolId,
    /// The first assignment to it. A bound of a section has none.
    pub first_assignment: Option<AssignmentId>,
    /// Whether that assignment reads the symbol, and so an object's definition of it.
    pub reads_itself: bool,
    /// Whether a use of the symbol keeps the section in which an object defines it.
    pub keeps_section: bool,
}

impl<'a> Program<'a> {
    /// Whether a symbol that nothing defines is left for the module's host to supply.
    #[inline]
    pub fn imports(&self, symbol: SymbolId) -> bool {
        self.synthetic.module.is_some_and(|module| !module.relocates_itself)
            && !self.options.no_imports
            && self.symbols[symbol].visibility == elf::STV_DEFAULT
    }

    /// A symbol's name for a message.
    pub fn spell(&self, name: &[u8]) -> String {
        spell(self.options, name)
    }

    /// A section and its object, for a message.
    pub fn describe(&self, section: SectionId) -> String {
        let section = &self.sections[section];
        format!("{} in {}", text(section.name), self.objects[section.object].name)
    }

    /// The same, as lld's listings have it.
    pub fn describe_as_lld(&self, section: SectionId) -> String {
        format!("{}:({})", self.object_of(section).name, text(self.sections[section].name))
    }

    /// The object that a section comes from.
    #[inline]
    pub fn object_of(&self, section: SectionId) -> &Object<'a> {
        &self.objects[self.sections[section].object]
    }

    /// The name of the symbol that one of a section's references names.
    pub fn name_of_target(&self, section: SectionId, reference: &Reference) -> &'a [u8] {
        self.name_of(self.sections[section].object, reference.symbol)
    }

    /// The copy that the link keeps of a section in a discarded COMDAT group, if it has one, or else the section itself.
    pub fn kept_copy(&self, id: SectionId) -> SectionId {
        let section = &self.sections[id];
        section.parent.filter(|_| section.status == Status::Duplicate).unwrap_or(id)
    }

    /// The name of an object's symbol, or of its section if it stands for one.
    pub fn name_of(&self, object: ObjectId, index: u32) -> &'a [u8] {
        let object = &self.objects[object];
        if let Some(global) = object.global(index) {
            return self.symbols[global].name;
        }
        let name = object.symbol(index).and_then(|symbol| match symbol.kind() {
            object::elf::STT_SECTION => Some(self.sections[object.section_of(&symbol)?].name),
            _ => object.symbol_name(&symbol),
        });
        name.unwrap_or_default()
    }

    /// Lets the system reclaim the pages of a large part of an input that is no longer needed. It can still be read.
    pub fn release(&self, part: &[u8]) {
        // Unmapping a smaller part by itself takes longer than it would at exit.
        if part.len() >= 256 << 10 {
            for step in &self.steps {
                if let Step::Object(file) | Step::Archive(file) | Step::WholeArchive(file) = step {
                    file.release(part);
                }
            }
        }
    }

    /// Whether the linker supplies symbols for both ends of an output section of this name, which makes it a table.
    pub fn is_bounded(&self, name: &[u8]) -> bool {
        // `__global_pointer$` is measured from `.sdata`, but does not mark one of its ends.
        name != b".sdata" && self.bounds.binary_search_by_key(&name, |bound| bound.section).is_ok()
    }

    /// The symbol of this name, if anything defines it.
    pub fn defined(&self, name: impl AsRef<[u8]>) -> Option<SymbolId> {
        self.symbols.find(name).filter(|&id| self.symbols[id].is_defined())
    }

    /// The section that holds the symbol of this name.
    pub fn section_defining(&self, name: impl AsRef<[u8]>) -> Option<SectionId> {
        self.symbols[self.symbols.find(name)?].section()
    }

    /// The object that defines the symbol of this name.
    pub fn definer(&self, name: &str) -> Option<ObjectId> {
        let symbol = &self.symbols[self.symbols.find(name)?];
        symbol.object.filter(|_| symbol.definition != Definition::None)
    }

    /// The symbol at which the image starts, if anything defines it.
    pub fn entry(&self, plan: &Plan) -> Option<SymbolId> {
        let named = self.symbols.find(plan.entry.unwrap_or(self.options.dialect.default_entry()))?;
        let entry = if self.options.dialect.wraps_roots() { self.symbols.wrapped(named) } else { named };
        self.symbols[entry].is_defined().then_some(entry)
    }

    /// The symbols that options and scripts name.
    pub fn named_symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.roots.iter().copied().chain(self.reads.iter().map(|pair| pair.1))
    }

    /// The section that a reference to a symbol keeps alive. There is usually none if the plan assigns the symbol,
    /// since that replaces an object's definition.
    pub fn section_read_as(&self, symbol: SymbolId) -> Option<SectionId> {
        let Symbol { definition: Definition::Section(section), slot, .. } = self.symbols[symbol] else { return None };
        slot.is_none_or(|slot| self.slots[slot].keeps_section).then_some(section)
    }

    /// The archive members that define a symbol and were not loaded.
    pub fn unloaded_definitions(&self, symbol: SymbolId) -> Vec<(ObjectName<'a>, &'a [u8])> {
        self.archives.unloaded(&self.symbols[symbol])
    }
}

/// A symbol's name for a message.
pub(crate) fn spell(options: &Options, name: &[u8]) -> String {
    if options.no_demangle { text(name).into_owned() } else { demangle(name) }
}

/// A symbol whose value is measured from the output section that it names.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    /// Where its value is kept.
    pub slot: SlotId,
    /// The section's name.
    pub section: &'a [u8],
    /// What is measured.
    pub measure: Measure,
    /// Whether a missing section counts as an empty one at address 0. Otherwise the symbol is then undefined.
    pub is_optional: bool,
}

/// What a [`Bound`] says of its section.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// Its address, plus an offset.
    Start(u64),
    /// The address after its last byte.
    End,
    /// Its size.
    Size,
}

/// The section X that a symbol named `__start_X` or `__stop_X` bounds, and at which end.
pub(crate) fn bounded_by(name: &[u8]) -> Option<(&[u8], Measure)> {
    let start = name.strip_prefix(b"__start_").map(|section| (section, Measure::Start(0)));
    start.or_else(|| Some((name.strip_prefix(b"__stop_")?, Measure::End))).filter(|bound| is_word(bound.0))
}
