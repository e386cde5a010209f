//! GNU ld's order of extraction.
//!
//! GNU ld passes over an archive's index from start to end, extracts each member that defines a needed symbol, and
//! repeats until a pass extracts nothing. It passes over the archives of a group in the same way. Doing that literally
//! takes quadratic time, so only the pending entries are visited here, from a priority queue ordered by pass and
//! position. An entry that becomes pending ahead of the current position belongs to the current pass, and one behind it
//! to the next. That gives the order that the real passes would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::base::diagnostic::Result;
use crate::base::store::InputFile;
use crate::load::resolve::Resolver;
use crate::model::archives::IndexEntryId;
use crate::model::symbols::Definition;

/// The state of the search of one archive.
#[derive(Default)]
struct Search {
    archive: usize,
    /// The pending entries, each with the pass that will reach it.
    queue: BinaryHeap<Reverse<(u32, IndexEntryId)>>,
    pass: u32,
    position: Option<IndexEntryId>,
}

impl<'a> Resolver<'a, '_> {
    pub(in crate::load) fn search_archive(&mut self, file: &'a InputFile) -> Result<()> {
        let archive = match self.archives.by_path.get(file.name.as_str()) {
            Some(&known) => known,
            None => self.open_archive(file)?,
        };
        if !self.archives.group_starts.is_empty() {
            self.archives.grouped.push(archive);
        }
        self.search(archive)
    }

    pub(in crate::load) fn end_group(&mut self) -> Result<()> {
        let start = self.archives.group_starts.pop().unwrap_or(0);
        let members = self.archives.grouped[start..].to_vec();
        self.search_until_done(&members)
    }

    /// Searches every archive as if all were in one group.
    pub(in crate::load) fn search_all_again(&mut self) -> Result<()> {
        self.search_until_done(&Vec::from_iter(0..self.archives.opened.len()))
    }

    /// Searches a group of archives until none has a pending entry, in the order of repeated passes over the group.
    fn search_until_done(&mut self, archives: &[usize]) -> Result<()> {
        let is_pending = |&place: &usize| !self.archives.opened[archives[place]].pending.is_empty();
        let mut queue: BinaryHeap<_> =
            (0..archives.len()).filter(is_pending).map(|place| Reverse((0, place))).collect();
        if queue.is_empty() {
            return Ok(());
        }
        let mut places: HashMap<usize, Vec<usize>> = HashMap::default();
        archives.iter().enumerate().for_each(|(place, &archive)| places.entry(archive).or_default().push(place));
        self.archives.newly_pending.clear();
        while let Some(Reverse((pass, place))) = queue.pop() {
            self.search(archives[place])?;
            let newly_pending =
                self.archives.newly_pending.drain(..).filter_map(|archive| places.get(&archive)).flatten();
            queue.extend(newly_pending.map(|&next| Reverse((pass + usize::from(next <= place), next))));
        }
        Ok(())
    }

    /// Searches one archive until it has no pending entry.
    fn search(&mut self, archive: usize) -> Result<()> {
        if self.options.dialect.archives_stay_open() {
            self.archives.opened[archive].pending.clear();
        }
        let mut search = Search { archive, ..Search::default() };
        while self.search_on(&mut search)? {}
        Ok(())
    }

    /// Visits the next pending entry, and returns whether there was one.
    fn search_on(&mut self, search: &mut Search) -> Result<bool> {
        for entry in self.archives.opened[search.archive].pending.drain(..) {
            search.queue.push(Reverse((search.pass + u32::from(Some(entry) <= search.position), entry)));
        }
        let Some(Reverse((pass, entry))) = search.queue.pop() else { return Ok(false) };
        (search.pass, search.position) = (pass, Some(entry));
        let symbol = self.symbols[self.archives.entries[entry].symbol];
        let is_wanted = match symbol.definition {
            Definition::None => !symbol.will_be_assigned,
            // A common symbol extracts a member only if that defines it as global data.
            Definition::Common => {
                let (name, bytes) = self.member_of(entry)?;
                Self::definitions_in(name, bytes)?.contains(&(symbol.name, true))
            }
            _ => false,
        };
        if is_wanted {
            self.extract(entry)?;
        }
        Ok(true)
    }
}
