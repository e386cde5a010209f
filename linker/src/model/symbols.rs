//! The table of global symbols.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use object::elf;
use xxhash_rust::xxh3::xxh3_64;

use super::input::RawSymbol;
use crate::base::ids::{IndexVec, ObjectId, SectionId, SlotId, SymbolId};

/// A global symbol.
#[derive(Clone, Copy, Default)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// Its definition in the objects. If it has a `slot`, the plan's assignment overrides this.
    pub definition: Definition,
    /// Its offset in the section, its address, or the alignment of a common.
    pub value: u64,
    /// Its size.
    pub size: u32,
    /// The object that defines it or, failing that, the first that needs it.
    pub object: Option<ObjectId>,
    /// Under LTO, the file of intermediate code that it was compiled from.
    pub source: Option<ObjectId>,
    /// Where its value is kept if the plan assigns it.
    pub slot: Option<SlotId>,
    /// Its ELF type.
    pub kind: elf::SymbolType,
    /// The strictest visibility that any object gives it.
    pub visibility: elf::SymbolVisibility,
    /// Whether its definition is weak.
    pub is_weak: bool,
    /// The strongest reference to it.
    pub demand: Demand,
    /// Whether the plan gives it a value, so that no archive member need be loaded for it.
    pub will_be_assigned: bool,
    /// The head of the list of archive index entries that name it, which runs from the latest to the earliest.
    pub last_index_entry: Option<super::archives::IndexEntryId>,
}

/// Where an object defines a symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definition {
    /// Nowhere.
    #[default]
    None,
    /// At a fixed address.
    Absolute,
    /// In space that is yet to be allocated.
    Common,
    /// In this section.
    Section(SectionId),
}

/// How strongly a symbol is referred to. Only a strong reference extracts an archive member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// Nothing refers to it.
    #[default]
    None,
    /// Only weak references do.
    Weak,
    /// At least one reference is not weak.
    Strong,
}

impl Demand {
    /// The strength of an object's reference to an undefined symbol.
    pub fn of(reference: &RawSymbol) -> Self {
        if reference.binding() == elf::STB_WEAK { Self::Weak } else { Self::Strong }
    }
}

impl Symbol<'_> {
    /// Whether an object or the plan defines it.
    pub fn is_defined(&self) -> bool {
        self.definition != Definition::None || self.slot.is_some()
    }

    /// The section that holds it.
    pub fn section(&self) -> Option<SectionId> {
        match self.definition {
            Definition::Section(section) if self.slot.is_none() => Some(section),
            _ => None,
        }
    }

    /// Whether it is invisible outside the image.
    pub fn is_hidden(&self) -> bool {
        matches!(self.visibility, elf::STV_HIDDEN | elf::STV_INTERNAL)
    }
}

/// Global symbols by id and by name.
#[derive(Default)]
pub struct SymbolTable<'a> {
    symbols: IndexVec<SymbolId, Symbol<'a>>,
    /// Each symbol with its name's hash, so that the table grows, and most look-ups miss, without reading a name.
    by_name: HashTable<(u64, SymbolId)>,
    /// What `--wrap` turns references into.
    pub wraps: foldhash::HashMap<SymbolId, SymbolId>,
}

impl<'a> SymbolTable<'a> {
    /// Makes room for so many more symbols at once.
    pub fn reserve(&mut self, count: usize) {
        self.symbols.reserve(count);
        self.by_name.reserve(count, |entry| entry.0);
    }

    /// The symbol of this name, which is added if it is new.
    pub fn intern(&mut self, name: &'a [u8]) -> SymbolId {
        let hash = xxh3_64(name);
        let is_it = |&(own, id): &(u64, SymbolId)| own == hash && self.symbols[id].name == name;
        let entry = self.by_name.entry(hash, is_it, |entry| entry.0);
        let added = || (hash, self.symbols.push(Symbol { name, ..Symbol::default() }));
        entry.or_insert_with(added).get().1
    }

    /// The symbol of this name.
    pub fn find(&self, name: impl AsRef<[u8]>) -> Option<SymbolId> {
        let (name, hash) = (name.as_ref(), xxh3_64(name.as_ref()));
        self.by_name.find(hash, |&(own, id)| own == hash && self.symbols[id].name == name).map(|entry| entry.1)
    }

    /// The symbol that a reference to this one means, which differs under `--wrap`.
    pub fn wrapped(&self, id: SymbolId) -> SymbolId {
        self.wraps.get(&id).copied().unwrap_or(id)
    }

    /// The symbol that a script's expression means by this name. Like any reference, it is subject to `--wrap`.
    pub fn find_read(&self, name: &str) -> Option<SymbolId> {
        self.find(name).map(|id| self.wrapped(id))
    }

    /// As `find_read`, but adds the symbol if it is new.
    pub fn intern_read(&mut self, name: &'a str) -> SymbolId {
        let id = self.intern(name.as_bytes());
        self.wrapped(id)
    }

    /// Every symbol, in the order of first mention.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SymbolId, &Symbol<'a>)> {
        self.symbols.iter_enumerated()
    }

    /// Every symbol, to be changed.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Symbol<'a>> {
        self.symbols.iter_mut()
    }
}

impl<'a> Index<SymbolId> for SymbolTable<'a> {
    type Output = Symbol<'a>;

    fn index(&self, id: SymbolId) -> &Symbol<'a> {
        &self.symbols[id]
    }
}

impl IndexMut<SymbolId> for SymbolTable<'_> {
    fn index_mut(&mut self, id: SymbolId) -> &mut Self::Output {
        &mut self.symbols[id]
    }
}
