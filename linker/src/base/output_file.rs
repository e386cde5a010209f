//! A file that replaces the old one whole, or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::diagnostic::Diagnostic;

/// An output that is being written. Dropping it leaves the old file as it was.
pub(crate) struct OutputFile {
    path: PathBuf,
    file: File,
    draft: Draft,
    /// Whether there is an old file.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has drafts with no name"))]
    replaces: bool,
}

/// Where the bytes are until they are complete.
enum Draft {
    /// In a file with no name, which even a kill does not leave behind.
    #[cfg(target_os = "linux")]
    Unnamed { mode: u32 },
    /// Beside the output.
    Named(TempPath),
    /// In the temporary folder. A device such as `/dev/null` is written to, and never replaced. So is a stream
    /// that the process has open, such as `/dev/stdout`, even if the shell has pointed that at a file.
    ForDevice,
}

/// Writes a small file whole.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    OutputFile::holding(path, bytes)?.finish()
}

/// The file that writing to `path` would replace, however the path spells it. A device has none.
pub(crate) fn destination(path: &Path) -> Option<PathBuf> {
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return None;
    }
    let target = final_target(path).ok()??;
    Some(fs::canonicalize(folder_of(&target)).ok()?.join(target.file_name()?))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Diagnostic {
    move |error| Diagnostic::error("output", format!("cannot write {}: {error}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file that a chain of symbolic links leads to, which need not exist. A chain that passes through the
/// system's names for open streams has none.
fn final_target(path: &Path) -> io::Result<Option<PathBuf>> {
    /// As many as Linux follows.
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(Some(path)) };
        let folder = fs::canonicalize(folder_of(&path))?;
        path = folder.join(target);
        if folder.starts_with("/proc") || path.starts_with("/dev/fd") {
            return Ok(None);
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn draft_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".firmld-");
    builder
}

fn start_draft(folder: &Path, mode: u32) -> io::Result<(File, Draft)> {
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder, mode) {
        return Ok((file, Draft::Unnamed { mode }));
    }
    start_named(folder, mode).map(|(file, name)| (file, Draft::Named(name)))
}

#[cfg_attr(not(unix), expect(unused_variables))]
fn start_named(folder: &Path, mode: u32) -> io::Result<(File, TempPath)> {
    // Opening the file here keeps its random name out of the error.
    let made = draft_names().make_in(folder, |name| {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        options.write(true).create_new(true).open(name)
    });
    made.map(|made| made.into_parts())
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// Creates a file with `O_TMPFILE`, which not every file system supports.
    pub(super) fn create(folder: &Path, mode: u32) -> Option<File> {
        rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(mode))
            .ok()
            .map(File::from)
    }

    /// Links an unnamed file into a folder. `AT_EMPTY_PATH` needs a privilege before Linux 6.10, so the path in `/proc`
    /// is the fallback. That can fail too, since a container may lack `/proc`.
    pub(super) fn give_name(file: &File, name: &Path) -> io::Result<()> {
        let own = || format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(match rustix::fs::linkat(file, "", CWD, name, AtFlags::EMPTY_PATH) {
            Err(rustix::io::Errno::NOENT) => rustix::fs::linkat(CWD, own(), CWD, name, AtFlags::SYMLINK_FOLLOW),
            linked => linked,
        }?)
    }
}

impl OutputFile {
    /// Starts the file that will take this path.
    pub(crate) fn create(path: &Path, is_executable: bool) -> Result<Self, Diagnostic> {
        let existing = match fs::metadata(path) {
            // Otherwise only the rename would find this out.
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => return Err(unwritable(path)(error)),
            existing => existing,
        };
        let is_device = existing.as_ref().is_ok_and(|existing| !existing.is_file());
        let target = if is_device { None } else { final_target(path).map_err(unwritable(path))? };
        let (file, draft) = match &target {
            None => tempfile::tempfile().map(|file| (file, Draft::ForDevice)),
            Some(target) => start_draft(folder_of(target), if is_executable { 0o777 } else { 0o666 }),
        }
        .map_err(unwritable(path))?;
        let path = target.unwrap_or_else(|| path.to_owned());
        Ok(Self { path, file, draft, replaces: existing.is_ok() })
    }

    /// A file with these bytes, which has yet to take this path.
    pub(crate) fn holding(path: &Path, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let file = Self::create(path, false)?;
        file.reserve(0..bytes.len() as u64);
        file.put(0, bytes)?;
        Ok(file)
    }

    /// Starts a file that is only to be read back.
    pub(crate) fn scratch() -> Result<Self, Diagnostic> {
        let path = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(unwritable(&path))?;
        Ok(Self { path, file, draft: Draft::ForDevice, replaces: false })
    }

    /// All that was written to a scratch file.
    pub(crate) fn into_bytes(mut self) -> Result<Vec<u8>, Diagnostic> {
        let mut bytes = Vec::new();
        self.file.rewind().and_then(|()| self.file.read_to_end(&mut bytes)).map_err(unwritable(&self.path))?;
        Ok(bytes)
    }

    /// Preallocates a part of the file. Linux's file systems then skip their bookkeeping for each block, and ext4 does
    /// not flush the file when it is renamed. Errors are ignored here, since `put` reports a full disk.
    pub(crate) fn reserve(&self, part: Range<u64>) {
        #[cfg(target_os = "linux")]
        let _ =
            rustix::fs::fallocate(&self.file, rustix::fs::FallocateFlags::empty(), part.start, part.end - part.start);
        #[cfg(not(target_os = "linux"))]
        let _ = part;
    }

    /// Writes bytes at an offset, from any thread. What is never written reads as zeros.
    pub(crate) fn put(&self, offset: u64, bytes: &[u8]) -> Result<(), Diagnostic> {
        #[cfg(unix)]
        let written = std::os::unix::fs::FileExt::write_all_at(&self.file, bytes, offset);
        #[cfg(windows)]
        let written = std::os::windows::fs::FileExt::seek_write(&self.file, bytes, offset)
            .and_then(|count| if count == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) });
        written.map_err(unwritable(&self.path))
    }

    /// Gives the file its name.
    pub(crate) fn finish(self) -> Result<(), Diagnostic> {
        #[cfg(target_os = "linux")]
        if matches!(self.draft, Draft::Unnamed { .. })
            && !self.replaces
            && unnamed::give_name(&self.file, &self.path).is_ok()
        {
            return Ok(());
        }
        self.complete()?.map_or(Ok(()), Complete::rename)
    }

    /// Gives several files their names. All that a full disk or a wrong path can fail comes before the first rename,
    /// so that such a failure replaces none of the old files.
    pub(crate) fn finish_all(mut files: Vec<Self>) -> Result<(), Diagnostic> {
        if files.len() == 1 {
            return files.remove(0).finish();
        }
        // What is written to a device cannot be taken back.
        files.sort_by_key(|file| matches!(file.draft, Draft::ForDevice));
        let complete: Vec<_> = files.into_iter().map(Self::complete).collect::<Result<_, _>>()?;
        complete.into_iter().flatten().try_for_each(Complete::rename)
    }

    /// Does all but the rename. A device needs none, and gets its bytes now.
    fn complete(self) -> Result<Option<Complete>, Diagnostic> {
        let (mut file, path) = (self.file, self.path);
        let draft = match self.draft {
            // Only a rename replaces a file in one step, so it needs another name first.
            #[cfg(target_os = "linux")]
            Draft::Unnamed { mode } => {
                match draft_names().make_in(folder_of(&path), |name| unnamed::give_name(&file, name)) {
                    Ok(named) => Ok(Some(named.into_temp_path())),
                    Err(_) => start_named(folder_of(&path), mode)
                        .and_then(|(mut copy, name)| io::copy(&mut file, &mut copy).map(|_| Some(name))),
                }
            }
            Draft::Named(draft) => Ok(Some(draft)),
            Draft::ForDevice => {
                // What the build has already printed to a redirected stream must stay.
                let open = || File::options().write(true).append(path.is_file()).open(&path);
                file.rewind().and_then(|()| io::copy(&mut file, &mut open()?)).map(|_| None)
            }
        };
        Ok(draft.map_err(unwritable(&path))?.map(|draft| Complete { draft, path }))
    }
}

/// A file that is written and closed, beside the one that it will replace.
struct Complete {
    draft: TempPath,
    path: PathBuf,
}

impl Complete {
    fn rename(self) -> Result<(), Diagnostic> {
        self.draft.persist(&self.path).map_err(|failed| unwritable(&self.path)(failed.error))
    }
}

/// Writes a report to standard output.
pub(crate) fn print(bytes: &[u8]) -> Result<(), Diagnostic> {
    std::io::Write::write_all(&mut std::io::stdout(), bytes)
        .map_err(|error| Diagnostic::error("output", format!("cannot print: {error}")))
}
