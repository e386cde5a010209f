//! GNU ld's order of extraction. It goes through an index again and again while it stands at that archive,
//! and through a group's archives in the same way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;

use crate::base::diagnostic::Result;
use crate::base::parallel;
use crate::base::store::InputFile;
use crate::load::resolve::Resolver;
use crate::load::resolve::ahead::{MEMBER_WEIGHT, reading_members};
use crate::model::archives::IndexEntryId;
use crate::model::symbols::Definition;

/// With fewer entries wanted, a search does not ask for a thread.
const FEW: usize = 8;

/// GNU ld's way through one index.
#[derive(Default)]
struct Search {
    archive: usize,
    /// The wanted entries, each with the pass that comes to it.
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

    /// Does what passes over these archives would, and visits only those that have something to give.
    fn search_until_done(&mut self, archives: &[usize]) -> Result<()> {
        let is_pending = |&place: &usize| !self.archives.opened[archives[place]].pending.is_empty();
        let mut queue: BinaryHeap<_> =
            (0..archives.len()).filter(is_pending).map(|place| Reverse((0, place))).collect();
        if queue.is_empty() {
            return Ok(());
        }
        let mut places: HashMap<usize, Vec<usize>> = HashMap::default();
        archives.iter().enumerate().for_each(|(place, &archive)| places.entry(archive).or_default().push(place));
        self.archives.woken.clear();
        while let Some(Reverse((pass, place))) = queue.pop() {
            self.search(archives[place])?;
            let woken = self.archives.woken.drain(..).filter_map(|archive| places.get(&archive)).flatten();
            queue.extend(woken.map(|&next| Reverse((pass + usize::from(next <= place), next))));
        }
        Ok(())
    }

    /// Does what passes over the index would, and visits only the entries that are wanted.
    fn search(&mut self, archive: usize) -> Result<()> {
        if self.options.dialect.archives_stay_open() {
            self.archives.opened[archive].pending.clear();
        }
        let mut search = Search { archive, ..Search::default() };
        while self.search_on(&mut search, |_| {})? {
            let threads = match search.queue.len() {
                ..FEW => 1,
                waiting => parallel::threads_for(self.options.threads, MEMBER_WEIGHT * waiting),
            };
            if threads > 1 {
                return reading_members(threads, self.archives.opened[archive].file, |announce| {
                    let mut waiting: Vec<_> = search.queue.iter().map(|waiting| waiting.0).collect();
                    waiting.sort_unstable();
                    waiting.iter().for_each(|&(_, entry)| announce(self.archives.entries[entry].member));
                    while self.search_on(&mut search, &mut *announce)? {}
                    Ok(())
                });
            }
        }
        Ok(())
    }

    /// Visits the next entry that is wanted, if there is one. `announce` is told of members that may follow.
    fn search_on(&mut self, search: &mut Search, mut announce: impl FnMut(u64)) -> Result<bool> {
        for entry in self.archives.opened[search.archive].pending.drain(..) {
            search.queue.push(Reverse((search.pass + u32::from(Some(entry) <= search.position), entry)));
            announce(self.archives.entries[entry].member);
        }
        let Some(Reverse((pass, entry))) = search.queue.pop() else { return Ok(false) };
        (search.pass, search.position) = (pass, Some(entry));
        let symbol = self.symbols[self.archives.entries[entry].symbol];
        let is_wanted = match symbol.definition {
            Definition::None => !symbol.is_promised,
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
