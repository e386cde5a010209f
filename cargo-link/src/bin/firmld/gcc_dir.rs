//! A folder in which gcc's `-B` finds this program under the name `ld`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{env, fs, io};

/// Makes the folder if it is missing, and returns its path with the separator that gcc expects.
pub fn prepare() -> io::Result<String> {
    let firmld = env::current_exe()?;
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("there is no cache folder"))?;
    // Each installed copy has a folder of its own.
    let folder =
        cache.join("firmld").join(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&firmld)));
    fs::create_dir_all(&folder)?;
    let ld = folder.join("ld").with_extension(env::consts::EXE_EXTENSION);
    #[cfg(unix)]
    let made = std::os::unix::fs::symlink(&firmld, ld);
    #[cfg(not(unix))]
    let made = fs::copy(&firmld, ld).map(drop);
    match made {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(format!("{}/", folder.display())),
    }
}
