//! One input's bytes, read or mapped.

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use memmap2::{Mmap, MmapOptions};
use object::ReadRef;

use crate::base::file_kind::FileKind;

/// Below this size, reading a file costs less than mapping it and faulting its pages in.
const SMALLEST_MAPPED: u64 = 40 * 1024;
/// How much of an rlib is read as well as mapped. Most have an index shorter than this, so one from which no member is
/// extracted is never faulted in.
const RLIB_HEAD: u64 = 4 * 1024;
/// A pipe has no length, and a device may have no end.
const LONGEST_STREAM: u64 = 64 << 20;

/// A file's contents.
pub struct InputFile {
    /// The path by which it was opened.
    pub path: PathBuf,
    /// The same, for messages and file patterns.
    pub name: String,
    /// All of the file, or if it is mapped a copy of its start, which may be empty.
    head: Vec<u8>,
    mapped: Option<Arc<Mmap>>,
    /// Whether it is among the store's `paths`.
    pub(super) is_listed: AtomicBool,
}

impl InputFile {
    /// Reads the file that was opened for this path.
    pub(super) fn read(path: &Path, file: File, mappings: &Mappings) -> io::Result<Box<Self>> {
        let metadata = file.metadata()?;
        let start = |length: u64| {
            let mut bytes = vec![0; length as usize];
            (&file).read_exact(&mut bytes).map(|()| bytes)
        };
        let length = if metadata.is_file() { metadata.len() } else { 0 };
        let (head, mapped) = match length {
            0 => (read_stream(file)?, None),
            1..SMALLEST_MAPPED => (start(length)?, None),
            _ => (start(if is_rlib(path) { RLIB_HEAD } else { 0 })?, Some(mappings.map(&file, &metadata)?)),
        };
        let name = path.to_string_lossy().into_owned();
        Ok(Box::new(Self { path: path.to_owned(), name, head, mapped, is_listed: false.into() }))
    }

    pub(super) fn renamed(&self, name: &str) -> Self {
        let (path, head, mapped) = (self.path.clone(), self.head.clone(), self.mapped.clone());
        Self { path, name: name.to_owned(), head, mapped, is_listed: true.into() }
    }

    /// Everything in the file.
    pub fn bytes(&self) -> &[u8] {
        self.mapped.as_ref().map_or(&self.head, |mapped| mapped)
    }

    /// Whether its pages are faulted in as they are read.
    pub fn is_mapped(&self) -> bool {
        self.mapped.is_some()
    }

    /// Gives back the memory of these bytes, if they are a mapped part of it. They can still be read.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn release(&self, part: &[u8]) {
        #[cfg(unix)]
        #[expect(unsafe_code, reason = "the advice would lose the changes to a private mapping")]
        if let Some(mapped) = &self.mapped
            && let Some(start) = part.first().and_then(|first| mapped.element_offset(first))
        {
            // SAFETY: the mapping is never written, so its pages come back from the file as they were.
            _ = unsafe { mapped.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, part.len()) };
        }
    }

    /// What its first bytes say it is.
    pub fn kind(&self) -> FileKind {
        FileKind::of(if self.head.is_empty() { self.bytes() } else { &self.head })
    }
}

/// The mapped files, by device and inode. One that has two names, as newlib's libc.a and libg.a do, is mapped once.
#[derive(Default)]
pub(super) struct Mappings(RefCell<foldhash::HashMap<[u64; 4], Arc<Mmap>>>);

impl Mappings {
    fn map(&self, file: &File, metadata: &Metadata) -> io::Result<Arc<Mmap>> {
        // Some shared file systems invent inode numbers, so the size and the change time must agree too.
        let identity = cfg_select! {
            unix => {
                (metadata.nlink() > 1).then(|| [metadata.dev(), metadata.ino(), metadata.len(), metadata.ctime() as u64])
            }
            _ => { None }
        };
        if let Some(known) = identity.and_then(|identity| self.0.borrow().get(&identity).cloned()) {
            return Ok(known);
        }
        let length = metadata.len().try_into().map_err(io::Error::other)?;
        // SAFETY: like every linker, we rely on the build not rewriting an input during the link.
        #[expect(unsafe_code)]
        let mapped = Arc::new(unsafe { MmapOptions::new().len(length).map(file) }?);
        self.0.borrow_mut().extend(identity.map(|identity| (identity, mapped.clone())));
        Ok(mapped)
    }
}

/// Whether a file is named as Rust's libraries are. This affects only speed, and never the output.
pub fn is_rlib(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".rlib")
}

/// Serves reads from `head` where it can, so that the mapping is not faulted in.
impl<'a> ReadRef<'a> for &'a InputFile {
    fn len(self) -> Result<u64, ()> {
        Ok(self.bytes().len() as u64)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.head.as_slice().read_bytes_at(offset, size).or_else(|()| self.bytes().read_bytes_at(offset, size))
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        self.bytes().read_bytes_at_until(range, delimiter)
    }
}

/// Reads a small file, a pipe or a device to its end.
pub fn read_stream(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(LONGEST_STREAM + 1).read_to_end(&mut bytes)? as u64 {
        ..=LONGEST_STREAM => Ok(bytes),
        _ => Err(io::Error::other("it is longer than 64 MiB")),
    }
}
