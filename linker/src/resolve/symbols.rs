//! The table of global symbols.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use object::elf;

use crate::ids::{IndexVec, ObjectId, SectionId, SlotId, SymbolId};
use crate::input::RawSymbol;

/// A global symbol.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// Its name.
    pub name: &'a [u8],
    /// What the objects say. A `slot` overrides it.
    pub definition: Definition,
    /// Its offset in the section, its address, or the alignment of a common.
    pub value: u64,
    /// Its size.
    pub size: u32,
    /// The object that defines it or, failing that, the first that needs it.
    pub object: Option<ObjectId>,
    /// The file of intermediate code that it was compiled from.
    pub source: Option<ObjectId>,
    /// Where its value is kept if the plan assigns it.
    pub slot: Option<SlotId>,
    /// Its ELF type.
    pub kind: elf::SymbolType,
    /// The strictest visibility that any object gives it.
    pub visibility: elf::SymbolVisibility,
    /// Whether its definition is weak.
    pub is_weak: bool,
    /// How much it is wanted.
    pub demand: Demand,
    /// Whether the plan gives it a value, so that no archive member need be loaded for it.
    pub(super) is_promised: bool,
    /// The latest archive index entry that names it.
    pub(super) last_offer: Option<super::archives::OfferId>,
}

/// Where an object defines a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// Nowhere.
    None,
    /// At a fixed address.
    Absolute,
    /// In space that is yet to be allocated.
    Common,
    /// In this section.
    Section(SectionId),
}

/// How much a symbol is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// Nothing refers to it.
    None,
    /// Only weak references do.
    Weak,
    /// It is needed.
    Strong,
}

impl Demand {
    /// How much an object's undefined symbol is wanted.
    pub(super) fn of(reference: &RawSymbol) -> Self {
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
    /// Each entry keeps its hash, so that growing the table does not read the names again.
    by_name: HashTable<(u32, SymbolId)>,
}

fn short_hash(name: &[u8]) -> u32 {
    FixedState::default().hash_one(name) as u32
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<'a> SymbolTable<'a> {
    /// Makes room for so many more symbols at once.
    pub fn reserve(&mut self, count: usize) {
        self.symbols.reserve(count);
        self.by_name.reserve(count, |entry| spread(entry.0));
    }

    /// The symbol of this name, which is added if it is new.
    pub fn intern(&mut self, name: &'a [u8]) -> SymbolId {
        let hash = short_hash(name);
        let is_same = |&(other, id): &(u32, SymbolId)| other == hash && self.symbols[id].name == name;
        let entry = self.by_name.entry(spread(hash), is_same, |entry| spread(entry.0));
        let added = || {
            let symbol = Symbol {
                name,
                definition: Definition::None,
                value: 0,
                size: 0,
                object: None,
                source: None,
                slot: None,
                kind: elf::STT_NOTYPE,
                visibility: elf::STV_DEFAULT,
                is_weak: false,
                demand: Demand::None,
                is_promised: false,
                last_offer: None,
            };
            (hash, self.symbols.push(symbol))
        };
        entry.or_insert_with(added).get().1
    }

    /// The symbol of this name.
    pub fn find(&self, name: impl AsRef<[u8]>) -> Option<SymbolId> {
        let (name, hash) = (name.as_ref(), short_hash(name.as_ref()));
        let is_same = |&(other, id): &(u32, SymbolId)| other == hash && self.symbols[id].name == name;
        self.by_name.find(spread(hash), is_same).map(|entry| entry.1)
    }

    /// Every symbol, in the order of first mention.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (SymbolId, &Symbol<'a>)> {
        self.symbols.iter_enumerated()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Symbol<'a>> {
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
