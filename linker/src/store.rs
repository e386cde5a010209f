//! Owns every byte that a link reads, so that the stages can borrow names and contents.

use std::any::{Any, TypeId};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use elsa::{FrozenMap, FrozenVec};
use memmap2::Mmap;

/// Below this size, reading a file costs less than mapping it and faulting its pages in.
const SMALLEST_MAPPED: u64 = 16 * 1024;

/// An append-only arena of files and other values.
#[derive(Default)]
pub struct Store {
    by_path: FrozenMap<PathBuf, Box<InputFile>>,
    paths: FrozenVec<PathBuf>,
    sources: FrozenVec<Box<SourceText>>,
    values: FrozenVec<Box<dyn Any>>,
    singles: FrozenMap<TypeId, Box<dyn Any>>,
}

/// A file's contents.
pub struct InputFile {
    /// The path by which it was opened.
    pub path: PathBuf,
    /// The same, for messages and file patterns.
    pub name: String,
    contents: Box<dyn AsRef<[u8]> + Sync>,
}

impl InputFile {
    /// Everything in the file.
    pub fn bytes(&self) -> &[u8] {
        (*self.contents).as_ref()
    }
}

/// A text that spans point into.
pub struct SourceText {
    /// Its path, or the option that gave it.
    pub name: String,
    /// Its characters.
    pub text: String,
}

impl Store {
    /// Reads a file, once however often it is named.
    pub fn open(&self, path: &Path) -> io::Result<&InputFile> {
        if let Some(file) = self.by_path.get(path) {
            return Ok(file);
        }
        let name = path.display().to_string();
        let file = InputFile { path: path.to_owned(), name, contents: contents_of(path)? };
        self.paths.push(path.to_owned());
        Ok(self.by_path.insert(path.to_owned(), Box::new(file)))
    }

    /// Every file that was read, in order.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter()
    }

    /// Registers a text, and returns the number for its spans.
    pub fn add_source(&self, name: &str, bytes: &[u8]) -> (u32, &str) {
        let text = String::from_utf8_lossy(bytes).into_owned();
        let source = self.sources.push_get(Box::new(SourceText { name: name.to_owned(), text }));
        (self.sources.len() as u32 - 1, &source.text)
    }

    /// The text of this number.
    pub fn source(&self, id: u32) -> &SourceText {
        &self.sources[id as usize]
    }

    /// The one value of this type, which outlasts an attempt at the link.
    pub fn single<T: Any + Default>(&self) -> &T {
        let value = self.singles.get(&TypeId::of::<T>());
        let value = value.unwrap_or_else(|| self.singles.insert(TypeId::of::<T>(), Box::new(T::default())));
        value.downcast_ref().expect("its type is its key")
    }

    /// Keeps a value for as long as the store lives.
    pub fn keep<T: Any>(&self, value: T) -> &T {
        self.values.push_get(Box::new(value)).downcast_ref().expect("it was just stored")
    }
}

fn contents_of(path: &Path) -> io::Result<Box<dyn AsRef<[u8]> + Sync>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
        // SAFETY: like every linker, we rely on the build not rewriting an input during the link.
        #[expect(unsafe_code)]
        return Ok(Box::new(unsafe { Mmap::map(&file) }?));
    }
    // A pipe has no length, and a device may have no end.
    const LONGEST_STREAM: u64 = 64 << 20;
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    if file.take(LONGEST_STREAM).read_to_end(&mut bytes)? as u64 == LONGEST_STREAM {
        return Err(io::Error::other("it is not a file, and is longer than 64 MiB"));
    }
    Ok(Box::new(bytes))
}
