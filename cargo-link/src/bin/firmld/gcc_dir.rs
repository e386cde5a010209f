//! A folder in which gcc's `-B` finds this program as `ld` and `ld.bfd`, and a build finds `ar` and `ranlib`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::{env, fs, io};

use firmld_linker::ar::Tool;

/// Makes the folder if it is missing, and returns its path with the separator that gcc expects.
pub fn prepare() -> io::Result<String> {
    let firmld = env::current_exe()?;
    let cache = dirs::cache_dir().ok_or_else(|| io::Error::other("there is no cache folder"))?;
    // Each installed copy has a folder of its own.
    let folder =
        cache.join("firmld").join(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&firmld)));
    fs::create_dir_all(&folder)?;
    for name in Tool::ALL.map(|(_, name)| name).into_iter().chain(["ld", "ld.bfd"]) {
        let link = folder.join(format!("{name}{}", env::consts::EXE_SUFFIX));
        #[cfg(unix)]
        let made = std::os::unix::fs::symlink(&firmld, link);
        #[cfg(not(unix))]
        let made = fs::copy(&firmld, link).map(drop);
        made.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
    }
    Ok(format!("{}/", folder.display()))
}
