//! A folder in which gcc's `-B` finds this program as `ld` and `ld.bfd`, and a build finds `ar`, `ranlib` and the CMake
//! module.
//!
//! An archive or a wheel brings the folder along. `cargo install` copies only executables, so there it is made in the
//! user's cache. Builds keep its path, and links that run at once ask for it, so a program in it is never replaced.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{env, fs, io};

use firmld_linker::ar::Tool;

/// Where an installation has the folder, seen from the folder above its executables.
const SHIPPED: &str = "libexec/firmld";
const CMAKE_MODULE: (&str, &str) = ("firmld.cmake", include_str!("firmld.cmake"));

/// Makes the folder if it is missing, and returns its path with the separator that gcc expects.
pub fn prepare() -> io::Result<String> {
    let firmld = env::current_exe()?;
    let folder = shipped(&firmld).map_or_else(|| cached(&firmld), Ok)?;
    // Make's shell would eat backslashes, and Windows takes either.
    Ok(format!("{}/", folder.display()).replace(MAIN_SEPARATOR, "/"))
}

fn program(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}{}", env::consts::EXE_SUFFIX))
}

/// The installation's own folder, unless another version has left it there.
fn shipped(firmld: &Path) -> Option<PathBuf> {
    let folder = firmld.parent()?.parent()?.join(SHIPPED);
    let length = |path: &Path| Some(fs::metadata(path).ok()?.len());
    (length(&program(&folder, "ld"))? == length(firmld)?).then_some(folder)
}

fn cached(firmld: &Path) -> io::Result<PathBuf> {
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("there is no cache folder"))?;
    // Each installed copy has a folder of its own.
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(firmld);
    let folder = cache.join("firmld").join(format!("{hash:016x}"));
    fs::create_dir_all(&folder)?;
    write_if_changed(&folder, CMAKE_MODULE.0, CMAKE_MODULE.1.as_bytes())?;
    #[cfg(not(unix))]
    write_if_changed(&folder, copies::ORIGINAL, firmld.to_string_lossy().as_bytes())?;
    for name in Tool::ALL.map(|(_, name)| name).into_iter().chain(["ld", "ld.bfd"]) {
        let alias = program(&folder, name);
        #[cfg(unix)]
        let make = || std::os::unix::fs::symlink(firmld, &alias);
        #[cfg(not(unix))]
        let make = || copies::make(firmld, &folder, &alias);
        // Another process may be first.
        if !alias.exists() {
            make().or_else(|error| if alias.exists() { Ok(()) } else { Err(error) })?;
        }
    }
    Ok(folder)
}

/// CMake configures again whenever a module is written.
fn write_if_changed(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let is_current = || fs::read(folder.join(name)).is_ok_and(|present| present == contents);
    if is_current() {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.persist(folder.join(name)).map(drop).or_else(|failure| if is_current() { Ok(()) } else { Err(failure.error) })
}

/// Windows lets few users make symbolic links, so there the folder holds copies.
#[cfg(not(unix))]
pub mod copies {
    use std::path::{Path, PathBuf};
    use std::process::{Command, ExitCode};
    use std::{env, fs, io};

    use firmld_linker::ar::Tool;

    /// The file beside the copies that holds the path of their original.
    pub(super) const ORIGINAL: &str = "original.txt";

    /// The copy gets its name only once it is whole, and has the time of its original.
    pub(super) fn make(original: &Path, folder: &Path, copy: &Path) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        io::copy(&mut fs::File::open(original)?, &mut file)?;
        file.as_file().set_modified(fs::metadata(original)?.modified()?)?;
        file.into_temp_path().persist_noclobber(copy).map_err(|failure| failure.error)
    }

    /// If this program is a copy whose original has been upgraded or removed since, runs that in its place.
    pub fn defer_to_original() -> Option<ExitCode> {
        let this = env::current_exe().ok()?;
        let original = PathBuf::from(fs::read_to_string(this.with_file_name(ORIGINAL)).ok()?);
        let version = |path: &Path| fs::metadata(path).and_then(|facts| Ok((facts.len(), facts.modified()?))).ok();
        if version(&this) == version(&original) {
            return None;
        }
        let tool = Tool::ALL.map(|(_, name)| name).into_iter().find(|name| this.file_stem() == Some(name.as_ref()));
        let status = Command::new(&original).args(tool).args(env::args_os().skip(1)).status();
        let status =
            status.map_err(|error| crate::console::refuse(format!("cannot start {}: {error}", original.display())));
        Some(if status.is_ok_and(|status| status.success()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
