//! Opens files through handles of their folders, since walking a long path is half of what an open costs Linux.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// This keeps the process below 64 file descriptors. Linux takes milliseconds to grow their table beyond that, once a
/// second thread runs.
const MOST_FOLDERS: usize = 24;

/// The folders in which files were opened most recently.
#[derive(Default)]
pub(super) struct Folders(RefCell<Vec<Folder>>);

struct Folder {
    path: Vec<u8>,
    /// It is opened when a second file in the folder is.
    handle: Option<OwnedFd>,
}

impl Folders {
    /// Does what [`File::open`] does.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        let bytes = path.as_os_str().as_bytes();
        let (folder, name) = bytes.split_at(bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1));
        if folder.is_empty() || name.is_empty() {
            return File::open(path);
        }
        let mut folders = self.0.borrow_mut();
        let Some(Folder { handle, .. }) = folders.iter_mut().rfind(|known| known.path == folder) else {
            if folders.len() == MOST_FOLDERS {
                folders.remove(0);
            }
            folders.push(Folder { path: folder.to_vec(), handle: None });
            return File::open(path);
        };
        let handle = match handle {
            Some(handle) => handle,
            None => handle.insert(rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?),
        };
        Ok(rustix::fs::openat(handle, OsStr::from_bytes(name), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }
}
