//! Extracts the archive members that a link needs.
//!
//! GNU ld searches an archive only where it stands on the command line, for the symbols that are undefined by then (GNU
//! ld manual, section 2.1, `--library` and `--start-group`). lld remembers every archive that it has seen, and extracts
//! a member as soon as anything refers to one of its symbols, depth first. The order of extraction decides the order of
//! sections, and sometimes which definition is used, so each dialect's order is reproduced.
//!
//! Both work from the same structure. Opening an archive reads only its index, and links each entry into a list on the
//! entry's symbol. A new reference then finds the members that define the symbol without a search, and the pages of
//! other members are never touched. In lld's dialect the reference goes on the stack `Archives::demanded`, and
//! `load_demanded` extracts the member from the earliest archive. In GNU ld's, it marks the symbol's entries as
//! *pending* in their archives, and `search` extracts them if it comes to those archives. Either way, a member is
//! extracted at most once.

mod search;

use firmld_isa::Arch;
use foldhash::HashSet;
use object::elf;
use object::read::archive::ArchiveFile;

use super::Resolver;
use super::intermediate::{SLIM_MARK, needs_index};
use super::objects::Reason;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::file_kind::FileKind;
use crate::base::ids::{ObjectId, SymbolId};
use crate::base::names::text;
use crate::base::store::InputFile;
use crate::model::archives::{Archive, IndexEntry, IndexEntryId, Member};
use crate::model::input::{Object, ObjectName, SymbolSection};
use crate::model::plan::Step;
use crate::model::symbols::{Definition, Demand};

/// How many entries an index has. Each takes more than four bytes, whatever a damaged one claims.
pub(super) fn index_length(archive: &InputFile) -> Option<usize> {
    let entries = ArchiveFile::parse(archive).ok()?.symbols().ok()??;
    Some(entries.size_hint().0.min(archive.bytes().len() / 4))
}

fn damaged(file: &InputFile) -> impl Fn(object::Error) -> Diagnostic {
    |error| ObjectName { path: &file.name, member: None }.damaged(error)
}

impl<'a> Resolver<'a, '_> {
    /// Reserves room for all the archives' index entries, and for their symbols and some more.
    pub(super) fn reserve_index_entries(&mut self, steps: &[Step]) {
        let archives = steps.iter().filter_map(|step| if let Step::Archive(file) = step { Some(*file) } else { None });
        let mut seen = HashSet::default();
        let distinct = archives.filter(|&file| seen.insert(file.bytes().as_ptr()));
        let count = distinct.filter_map(index_length).sum();
        self.archives.entries.reserve(count);
        self.symbols.reserve(count + count / 4);
    }

    /// Records a reference.
    pub(super) fn demand(&mut self, id: SymbolId, demand: Demand, by: Option<ObjectId>) {
        let symbol = &mut self.symbols[id];
        let is_new = demand > symbol.demand;
        symbol.demand = demand.max(symbol.demand);
        if symbol.definition != Definition::None {
            return;
        }
        if is_new {
            symbol.object = by;
        }
        match demand {
            // The symbol is pushed even if it is on the stack already. That puts a member's reference ahead of the same
            // one in the object that extracted the member, as lld's recursion does.
            Demand::Strong if self.options.dialect.archives_stay_open() => self.archives.demanded.push(id),
            Demand::Strong if is_new => self.archives.mark_pending(symbol),
            _ => {}
        }
    }

    /// Records a reference that comes from no object.
    pub(super) fn demand_now(&mut self, id: SymbolId) -> Result<()> {
        self.demand(id, Demand::Strong, None);
        self.load_demanded()
    }

    /// For each demanded symbol that is still undefined, extracts the member of its earliest index entry.
    pub(super) fn load_demanded(&mut self) -> Result<()> {
        while let Some(id) = self.archives.demanded.pop() {
            let symbol = &self.symbols[id];
            if symbol.definition == Definition::None
                && let Some(first) = { self.archives.entries_of(symbol).last() }
            {
                self.extract(first)?;
            }
        }
        Ok(())
    }

    fn open_archive(&mut self, file: &'a InputFile) -> Result<usize> {
        let reader = (file.kind() == FileKind::Archive).then(|| ArchiveFile::parse(file));
        let reader = reader.transpose().map_err(damaged(file))?;
        let archive = self.archives.opened.len();
        let (pending, loaded, unindexed) = Default::default();
        self.archives.opened.push(Archive { file, reader, pending, loaded, unindexed });
        self.archives.by_path.insert(&file.name, archive);
        let Some(reader) = reader else { return self.index_object(archive).map(|()| archive) };
        let Some(entries) = reader.symbols().map_err(damaged(file))? else {
            return self.index_members(archive, reader).map(|()| archive);
        };
        if let Some(mut known) = self.archives.indexes.get(&file.bytes().as_ptr().addr()).cloned() {
            let add_again = |index| {
                let IndexEntry { symbol, member, .. } = self.archives.entries.raw[index];
                self.add_entry(symbol, archive, member)
            };
            return known.try_for_each(add_again).map(|()| archive);
        }
        let first = self.archives.entries.len();
        for entry in entries {
            let entry = entry.map_err(damaged(file))?;
            let symbol = self.symbols.intern(entry.name());
            self.add_entry(symbol, archive, entry.offset().0)?;
        }
        self.archives.indexes.insert(file.bytes().as_ptr().addr(), first..self.archives.entries.len());
        Ok(archive)
    }

    /// Indexes an archive that has no index, by reading the symbols of every member.
    fn index_members(&mut self, archive: usize, reader: ArchiveFile<'a, &'a InputFile>) -> Result<()> {
        let file = self.archives.opened[archive].file;
        for member in reader.members() {
            let member = Member::new(file, member).map_err(damaged(file))?;
            let (name, bytes) = self.read_member(file, member)?;
            if FileKind::of(bytes) == FileKind::Bitcode {
                return Err(needs_index(name).into());
            }
            self.index_member(archive, member, Self::definitions_in(name, bytes)?)?;
        }
        Ok(())
    }

    /// Indexes an object after `--start-lib`, as an archive with one member.
    fn index_object(&mut self, archive: usize) -> Result<()> {
        let file = self.archives.opened[archive].file;
        let name = ObjectName { path: &file.name, member: None };
        let definitions = Self::definitions_in(name, file.bytes())?;
        if file.kind() == FileKind::Bitcode || definitions.iter().any(|own| own.0 == SLIM_MARK) {
            let message = format!("{name} holds intermediate code, so it cannot follow --start-lib");
            return Err(Diagnostic::error("lto", message).help("put it in an archive").into());
        }
        self.index_member(archive, Member { name, bytes: Some(file.bytes()) }, definitions)
    }

    fn index_member(&mut self, archive: usize, member: Member<'a>, definitions: Vec<(&'a [u8], bool)>) -> Result<()> {
        let unindexed = &mut self.archives.opened[archive].unindexed;
        let number = unindexed.len() as u64;
        unindexed.push(member);
        definitions.into_iter().try_for_each(|(name, _)| {
            let symbol = self.symbols.intern(name);
            self.add_entry(symbol, archive, number)
        })
    }

    /// The names that a member defines, and whether each is data that would replace a common.
    fn definitions_in(name: ObjectName<'a>, bytes: &'a [u8]) -> Result<Vec<(&'a [u8], bool)>> {
        let Ok(arch) = Arch::of_elf(bytes) else { return Ok(Vec::new()) };
        let object = Object::parse_symbols(name, bytes, arch)?;
        let definitions =
            object.global_symbols().filter(|raw| raw.section != SymbolSection::Undefined).filter_map(|raw| {
                let is_data = raw.section != SymbolSection::Common && raw.kind() != elf::STT_FUNC;
                Some((object.symbol_name(&raw)?, is_data && raw.binding() == elf::STB_GLOBAL))
            });
        Ok(definitions.collect())
    }

    /// Adds an index entry. If its symbol is needed already, the member is extracted or becomes pending.
    #[inline(always)]
    fn add_entry(&mut self, id: SymbolId, archive: usize, member: u64) -> Result<()> {
        let symbol = &mut self.symbols[id];
        let entry = IndexEntry { symbol: id, archive: archive as u32, member, previous: symbol.last_index_entry };
        let entry = self.archives.entries.push(entry);
        symbol.last_index_entry = Some(entry);
        let is_missing = symbol.definition == Definition::None && symbol.demand == Demand::Strong;
        if self.options.dialect.archives_stay_open() {
            if is_missing {
                self.extract(entry)?;
                self.load_demanded()?;
            }
        } else if is_missing || symbol.definition == Definition::Common {
            self.archives.opened[archive].pending.push(entry);
        }
        Ok(())
    }

    fn extract(&mut self, entry: IndexEntryId) -> Result<()> {
        let IndexEntry { symbol, archive, member, .. } = self.archives.entries[entry];
        if !self.archives.opened[archive as usize].loaded.insert(member) {
            return Ok(());
        }
        let (name, bytes) = self.member_of(entry)?;
        let reason: Reason = Some((self.symbols[symbol].object, symbol));
        self.add_object(name, bytes, reason)
    }

    fn member_of(&self, entry: IndexEntryId) -> Result<(ObjectName<'a>, &'a [u8])> {
        let IndexEntry { archive, member, .. } = self.archives.entries[entry];
        let archive = &self.archives.opened[archive as usize];
        self.read_member(archive.file, archive.member(member).map_err(damaged(archive.file))?)
    }

    fn read_member(
        &self,
        file: &'a InputFile,
        Member { name, bytes }: Member<'a>,
    ) -> Result<(ObjectName<'a>, &'a [u8])> {
        if let Some(bytes) = bytes {
            return Ok((name, bytes));
        }
        let path = file.path.with_file_name("").join(&*text(name.member.unwrap_or_default()));
        let unreadable = |error| Diagnostic::error("missing-file", format!("cannot read {name}: {error}"));
        Ok((name, self.store.open(&path).map_err(unreadable)?.bytes()))
    }

    pub(super) fn load_whole_archive(&mut self, file: &'a InputFile) -> Result<()> {
        for member in ArchiveFile::parse(file).map_err(damaged(file))?.members() {
            let (name, bytes) = self.read_member(file, Member::new(file, member).map_err(damaged(file))?)?;
            if FileKind::of(bytes) != FileKind::Other {
                self.load(name, bytes, None)?;
            }
        }
        Ok(())
    }
}
