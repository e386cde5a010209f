//! A file that replaces the old one whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use tempfile::TempPath;

use crate::diagnostic::Diagnostic;

/// An output that is being written. Dropping it leaves the old file as it was.
pub struct OutputFile {
    path: PathBuf,
    file: Mutex<File>,
    /// Its name until it is complete. A device such as `/dev/null` is never replaced, and has none.
    temporary: Option<TempPath>,
}

/// Writes a small file whole.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    let file = OutputFile::create(path, false)?;
    file.put(0, bytes)?;
    file.finish()
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| Diagnostic::error("output", format!("cannot write {}: {error}", path.display()))
}

impl OutputFile {
    /// Starts the file that will take this path.
    pub fn create(path: &Path, is_executable: bool) -> Result<Self, Diagnostic> {
        let (file, temporary) = match fs::metadata(path) {
            Ok(existing) if !existing.is_file() => tempfile::tempfile().map(|file| (file, None)),
            _ => {
                let mut builder = tempfile::Builder::new();
                #[cfg(unix)]
                builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if is_executable {
                    0o777
                } else {
                    0o666
                }));
                #[cfg(not(unix))]
                let _ = is_executable;
                let made = builder.prefix(".firmld-").tempfile_in(path.parent().unwrap_or(Path::new("")));
                made.map(|made| made.into_parts()).map(|(file, name)| (file, Some(name)))
            }
        }
        .map_err(unwritable(path))?;
        Ok(Self { path: path.to_owned(), file: Mutex::new(file), temporary })
    }

    /// Announces the file's size. Linux's file systems then skip their bookkeeping for each block,
    /// and do not flush the file when it is renamed. It is only a hint, and `put` finds a full disk.
    pub fn reserve(&self, size: u64) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fallocate(&*self.lock(), rustix::fs::FallocateFlags::empty(), 0, size);
        #[cfg(not(target_os = "linux"))]
        let _ = size;
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().expect("no writer panics")
    }

    /// Writes bytes at an offset. What is never written reads as zeros.
    pub fn put(&self, offset: u64, bytes: &[u8]) -> Result<(), Diagnostic> {
        let mut file = self.lock();
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes)).map_err(unwritable(&self.path))
    }

    /// Gives the file its name.
    pub fn finish(self) -> Result<(), Diagnostic> {
        let mut file = self.file.into_inner().expect("no writer panics");
        match self.temporary {
            Some(temporary) => {
                drop(file);
                temporary.persist(&self.path).map_err(|failed| failed.error)
            }
            None => file.rewind().and_then(|()| io::copy(&mut file, &mut File::create(&self.path)?)).map(drop),
        }
        .map_err(unwritable(&self.path))
    }
}
