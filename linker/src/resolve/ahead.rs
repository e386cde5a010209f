//! Decodes inputs on a second thread, before resolution asks for them.
//!
//! Resolution goes through the inputs from the first, and this thread from the last, so they share the
//! work wherever they meet. Nothing depends on who decodes what: an input that fails here is left to
//! resolution, which reports the error if it needs that input.

use std::sync::Mutex;

use foldhash::HashMap;
use object::read::archive::{ArchiveFile, ArchiveOffset};

use super::archives::{Index, index_length, read_entries};
use super::symbols::Name;
use crate::arch::Target;
use crate::ids::{IndexVec, ObjectId, SectionId};
use crate::input::{FileKind, Object, ObjectName, Section};
use crate::options::{Input, Options};
use crate::parallel::{self, Wanted};
use crate::store::{InputFile, Store, is_rlib};

/// Smaller members are built-in routines, of which a link uses few.
const SMALLEST_MEMBER: u64 = 16 << 10;

/// What was decoded before resolution came to it.
#[derive(Default)]
pub struct ReadAhead<'a> {
    pub(super) objects: Shelf<Decoded<'a>>,
    pub(super) indices: Shelf<Index<'a>>,
}

/// Results by the address of their input. An empty entry is one that resolution has passed.
pub(super) struct Shelf<T>(Mutex<HashMap<usize, Option<T>>>);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Shelf<T> {
    /// The result for these bytes, if it is ready. If not, it is now the caller's to make.
    pub fn take(&self, bytes: &[u8]) -> Option<T> {
        self.0.lock().ok()?.insert(bytes.as_ptr().addr(), None)?
    }

    fn fill(&self, bytes: &[u8], make: impl FnOnce() -> Option<T>) {
        let key = bytes.as_ptr().addr();
        if self.0.lock().is_ok_and(|known| !known.contains_key(&key))
            && let Some(made) = make()
            && let Ok(mut known) = self.0.lock()
        {
            known.entry(key).or_insert(Some(made));
        }
    }
}

/// An object whose ids count from 0.
pub(super) struct Decoded<'a> {
    pub object: Object<'a>,
    pub sections: IndexVec<SectionId, Section<'a>>,
    pub names: Vec<Name<'a>>,
}

/// Runs `resolve` while the files of the command line are read for it.
pub fn reading_ahead<'a, T>(options: &'a Options, store: &'a Store, resolve: impl FnOnce(&ReadAhead<'a>) -> T) -> T {
    let paths = options.inputs.iter().filter_map(|input| match input {
        Input::File(path, _) => Some(path),
        _ => None,
    });
    let files: Vec<_> = paths.map_while(|path| store.open_early(path)).collect();
    let threads = parallel::threads_for(options, files.iter().map(|file| weight(file)).sum());
    let ahead = ReadAhead::default();
    let read =
        |wanted: &Wanted| files.iter().rev().take_while(|_| wanted.still()).for_each(|&file| ahead.read(file, wanted));
    parallel::meanwhile(threads, || resolve(&ahead), read)
}

/// Roughly how many of a file's bytes resolution reads. An rlib's size says little, since most of it is for rustc.
fn weight(file: &InputFile) -> usize {
    index_length(file).map_or(file.bytes().len() / 32, |length| length * 128)
}

impl<'a> ReadAhead<'a> {
    fn read(&self, file: &'a InputFile, wanted: &Wanted) {
        let bytes = file.bytes();
        let name = ObjectName { path: &file.name, member: None };
        if file.kind() != FileKind::Archive {
            return self.decode(name, bytes);
        }
        let Ok(archive) = ArchiveFile::parse(file) else { return };
        self.indices.fill(bytes, || {
            let mut index = Index::with_capacity(index_length(file)?);
            read_entries(archive.symbols().ok()??, &mut index).ok().map(|_| index)
        });
        // A link uses little of other archives.
        if !is_rlib(&file.path) {
            return;
        }
        // The index tells the members' sizes too, so the pages of small ones stay untouched.
        let entries = archive.symbols().into_iter().flatten().flatten().map_while(Result::ok);
        let mut starts: Vec<_> = entries.map(|entry| entry.offset().0).chain([bytes.len() as u64]).collect();
        starts.dedup();
        let large = starts.windows(2).filter(|pair| pair[1].saturating_sub(pair[0]) >= SMALLEST_MEMBER);
        for member in
            large.take_while(|_| wanted.still()).filter_map(|pair| archive.member(ArchiveOffset(pair[0])).ok())
        {
            let name = ObjectName { member: Some(member.name()), ..name };
            member.data(bytes).into_iter().for_each(|bytes| self.decode(name, bytes));
        }
    }

    fn decode(&self, name: ObjectName<'a>, bytes: &'a [u8]) {
        self.objects.fill(bytes, || {
            let (target, mut sections) = (Target::of_elf(bytes).ok()?, IndexVec::new());
            let object = Object::parse(name, bytes, target, Some(ObjectId::new(0)), &mut sections, None).ok()?;
            let names = Name::of_globals(&object).ok()?;
            Some(Decoded { object, sections, names })
        });
    }
}

impl<'a> Decoded<'a> {
    /// Gives the object an id, and appends its sections to those of the link.
    pub fn number(self, id: ObjectId, all: &mut IndexVec<SectionId, Section<'a>>) -> (Object<'a>, Vec<Name<'a>>) {
        let (Self { mut object, sections, names }, first) = (self, all.next_idx());
        let shifted = |own: Option<SectionId>| own.map(|own| SectionId::new(first.index() + own.index()));
        all.extend(sections.iter().map(|own| Section { object: id, parent: shifted(own.parent), ..*own }));
        object.by_index.iter_mut().for_each(|own| *own = shifted(*own));
        object.sections = first..all.next_idx();
        (object, names)
    }
}
