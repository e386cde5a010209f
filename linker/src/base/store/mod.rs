//! Owns every byte that a link reads, so that the stages can borrow names and contents.

mod file;

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::Ordering;

use elsa::{FrozenMap, FrozenVec};

pub use self::file::{InputFile, is_rlib, read_stream};
use super::diagnostic::Diagnostic;

type Watcher = Box<dyn Fn(&InputFile)>;

/// An append-only arena of files and other values.
#[derive(Default)]
pub struct FileStore {
    by_path: FrozenMap<OsString, Box<InputFile>, foldhash::fast::RandomState>,
    paths: FrozenVec<PathBuf>,
    mappings: file::Mappings,
    /// The errors of `open_early`, kept for `open` to report. Trying again would read only the rest of a pipe.
    early_errors: RefCell<foldhash::HashMap<OsString, io::Error>>,
    sources: FrozenVec<Box<SourceText>>,
    values: FrozenVec<Box<dyn Any>>,
    singles: FrozenMap<TypeId, Box<dyn Any>>,
    /// Under `--replay`, the folder of the unpacked link, which stands in for the file system.
    pack: Option<PathBuf>,
    watcher: Option<Watcher>,
    /// The contents of the keys that were read.
    secrets: FrozenVec<Vec<u8>>,
}

/// A text that spans point into.
pub struct SourceText {
    /// Its path, or the option that gave it.
    pub name: String,
    /// Its characters.
    pub text: String,
}

impl FileStore {
    /// A store that reads nothing outside this folder, where each file lies under its [`packed_name`].
    pub fn replaying(pack: &Path) -> Self {
        Self { pack: Some(pack.to_owned()), ..Self::default() }
    }

    /// Shows each file to `watcher` as it is first read.
    pub fn watch(&mut self, watcher: impl Fn(&InputFile) + 'static) {
        self.watcher = Some(Box::new(watcher));
    }

    /// Reads a file, once however often it is named.
    pub fn open(&self, path: &Path) -> io::Result<&InputFile> {
        let file = self.early_errors.borrow_mut().remove(path.as_os_str()).map_or_else(|| self.read(path), Err)?;
        if !file.is_listed.swap(true, Ordering::Relaxed) {
            if let Some(watcher) = &self.watcher {
                watcher(file);
            }
            self.paths.push(path.to_owned());
        }
        Ok(file)
    }

    /// Reads a key. It is among the link's inputs, but the watcher never sees it. From now on, a file with the same
    /// contents cannot be read in any other way, since a message might quote it.
    pub(crate) fn open_secret(&self, path: &Path) -> io::Result<&InputFile> {
        let file = self.read_any(path)?;
        self.secrets.push(file.bytes().to_vec());
        self.paths.push(path.to_owned());
        Ok(file)
    }

    /// As `open`, for a file that the link cannot do without.
    pub(crate) fn require(&self, path: &Path) -> Result<&InputFile, Diagnostic> {
        self.open(path).map_err(|error| unreadable(path, &error))
    }

    /// Reads a file ahead of its use. It is listed among the link's inputs only once `open` asks for it.
    pub(crate) fn open_early(&self, path: &Path) -> Option<&InputFile> {
        self.read(path).map_err(|error| self.early_errors.borrow_mut().insert(path.into(), error)).ok()
    }

    fn read(&self, path: &Path) -> io::Result<&InputFile> {
        let file = self.read_any(path)?;
        let is_secret = self.secrets.iter().any(|secret| secret == file.bytes());
        if is_secret { Err(io::Error::other("it is the signing key")) } else { Ok(file) }
    }

    fn read_any(&self, path: &Path) -> io::Result<&InputFile> {
        match self.by_path.get(path.as_os_str()) {
            Some(file) => Ok(file),
            None => Ok(self
                .by_path
                .insert(path.into(), InputFile::read(path, File::open(self.locate(path))?, &self.mappings)?)),
        }
    }

    /// The same file, under another name for messages and file patterns.
    pub(crate) fn renamed<'s>(&'s self, file: &'s InputFile, name: &str) -> &'s InputFile {
        if file.name == name { file } else { self.keep(file.renamed(name)) }
    }

    /// Reads a file that only a message needs, so that it is neither a dependency nor packed.
    pub fn peek(&self, path: &Path) -> Option<Vec<u8>> {
        let path = self.locate(path);
        // Opening a pipe could wait for ever.
        fs::metadata(&path).ok().filter(Metadata::is_file)?;
        read_stream(File::open(path).ok()?).ok()
    }

    /// Where the file of this path really lies.
    pub fn locate<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        self.pack.as_ref().map_or(path.into(), |pack| pack.join(packed_name(path)).into())
    }

    /// Fails if writing one of these would replace a file that was read.
    pub fn refuse_to_overwrite_inputs<'p>(
        &self,
        outputs: impl IntoIterator<Item = &'p Path>,
    ) -> Result<(), Diagnostic> {
        for output in outputs {
            let Some(existing) = fs::metadata(output).ok().filter(Metadata::is_file) else { continue };
            // Resolving a path takes many system calls, so only the inputs of the same size are compared.
            let is_alike = |path: &&Path| self.by_path[path.as_os_str()].bytes().len() as u64 == existing.len();
            if let Some(input) = self.paths().filter(is_alike).find(|path| is_same_file(output, &self.locate(path))) {
                let message = format!("cannot write {}: it is also the input {}", output.display(), input.display());
                return Err(Diagnostic::error("output", message));
            }
        }
        Ok(())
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

    /// The store's single value of this type, which is created on first use. It survives when the link is tried again.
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

/// The error for an input that cannot be read.
pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error("missing-file", format!("cannot read {}: {error}", path.display()))
}

/// Where a packed link keeps the file that was opened by this path. It depends only on the path's
/// spelling, so that the paths in scripts and thin archives need no rewriting, and it never leads upwards.
pub fn packed_name(path: &Path) -> PathBuf {
    let mut name = PathBuf::from(if path.has_root() { "absolute" } else { "relative" });
    for component in path.components() {
        match component {
            Component::Prefix(drive) => {
                name.push(drive.as_os_str().to_string_lossy().replace(|c: char| !c.is_alphanumeric(), "_"))
            }
            Component::RootDir | Component::CurDir => {}
            Component::ParentDir => name.push("_parent_"),
            Component::Normal(part) => name.push(part),
        }
    }
    name
}

/// Whether both paths lead to one file that exists.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!([one, other].map(fs::canonicalize), [Ok(one), Ok(other)] if one == other)
}
