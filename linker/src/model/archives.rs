//! The archives of a link, and the entries of their indices.

use super::input::ObjectName;
use super::plan::Step;
use super::symbols::Symbol;
use crate::base::ids::{IndexVec, SymbolId};
use crate::base::store::InputFile;
use foldhash::{HashMap, HashSet};
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};
use std::ops::Range;

oxc_index::define_nonmax_u32_index_type! { pub struct IndexEntryId; }

/// The archives that were opened.
#[derive(Default)]
pub struct Archives<'a> {
    pub opened: Vec<Archive<'a>>,
    /// The index in `opened` of each archive, by its path.
    pub by_path: HashMap<&'a str, usize>,
    pub entries: IndexVec<IndexEntryId, IndexEntry>,
    /// The range of `entries` for each index that was read, by the address of its file's bytes. A file with two names,
    /// such as newlib's `libc.a` and `libg.a`, is thus parsed once.
    pub indexes: HashMap<usize, Range<usize>>,
    /// The archives met since the outermost open group began, and where each open group starts.
    pub grouped: Vec<usize>,
    pub group_starts: Vec<usize>,
    /// The archives that have gained their first pending entry since this list was last emptied.
    pub newly_pending: Vec<usize>,
    /// Symbols whose members lld would load next, the most urgent last.
    pub demanded: Vec<SymbolId>,
    /// Inputs that come after all others.
    pub postponed: Vec<Step<'a>>,
}

pub struct Archive<'a> {
    pub file: &'a InputFile,
    /// An object after `--start-lib` has none, and is its own only member.
    pub reader: Option<ArchiveFile<'a, &'a InputFile>>,
    /// The index entries whose symbols have been needed since the archive was last searched.
    pub pending: Vec<IndexEntryId>,
    /// The members that are loaded.
    pub loaded: HashSet<u64>,
    /// The members of an archive that has no index. `IndexEntry::member` is then an index into this list.
    pub unindexed: Vec<Member<'a>>,
}

/// An entry of an archive's index: a symbol, and the member that defines it.
#[derive(Clone, Copy)]
pub struct IndexEntry {
    pub symbol: SymbolId,
    pub archive: u32,
    /// The member's offset in the archive.
    pub member: u64,
    /// The previous entry for the same symbol, in any archive.
    pub previous: Option<IndexEntryId>,
}

impl<'a> Archives<'a> {
    pub fn start_group(&mut self) {
        self.group_starts.push(self.grouped.len());
    }

    /// A symbol's index entries, from the latest to the earliest.
    pub fn entries_of(&self, symbol: &Symbol) -> impl Iterator<Item = IndexEntryId> {
        std::iter::successors(symbol.last_index_entry, |&entry| self.entries[entry].previous)
    }

    /// Marks a symbol's index entries as pending, for their archives' next search.
    pub fn mark_pending(&mut self, symbol: &Symbol) {
        let mut next = symbol.last_index_entry;
        while let Some(entry) = next {
            let archive = self.entries[entry].archive as usize;
            if self.opened[archive].pending.is_empty() {
                self.newly_pending.push(archive);
            }
            self.opened[archive].pending.push(entry);
            next = self.entries[entry].previous;
        }
    }

    /// The name and bytes of each member that defines a symbol and was not extracted.
    pub fn unloaded(&self, symbol: &Symbol) -> Vec<(ObjectName<'a>, &'a [u8])> {
        let unloaded = self.entries_of(symbol).filter_map(|entry| {
            let IndexEntry { archive, member, .. } = self.entries[entry];
            let archive = &self.opened[archive as usize];
            let found = archive.member(member).ok().filter(|_| !archive.loaded.contains(&member))?;
            Some((found.name, found.bytes?))
        });
        unloaded.collect()
    }
}

impl<'a> Archive<'a> {
    pub fn member(&self, key: u64) -> object::Result<Member<'a>> {
        match &self.reader {
            Some(reader) if self.unindexed.is_empty() => Member::new(self.file, reader.member(ArchiveOffset(key))),
            _ => Ok(self.unindexed[key as usize]),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: ObjectName<'a>,
    /// A thin archive holds only its members' paths.
    pub bytes: Option<&'a [u8]>,
}

impl<'a> Member<'a> {
    pub fn new(file: &'a InputFile, member: object::Result<ArchiveMember<'a>>) -> object::Result<Self> {
        let member = member?;
        let bytes = (!member.is_thin()).then(|| member.data(file.bytes())).transpose()?;
        Ok(Self { name: ObjectName { path: &file.name, member: Some(member.name()) }, bytes })
    }
}
