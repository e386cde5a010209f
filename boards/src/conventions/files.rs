//! The names of libraries and memory regions.

use super::Names;

/// The libraries that come with a compiler, without `lib` and any suffix after `_` or `-`.
const TOOLCHAIN_LIBRARIES: Names =
    "c g m gcc nosys rdimon semihost stdc++ supc++ c++ c++abi unwind clang compiler core alloc";

/// Words in the name of a region that the program erases and writes.
const STORAGE_WORDS: Names = "storage settings state eeprom nvs fs littlefs dfu scratch";

/// Whether an archive comes with the compiler, and so has nothing that is particular to a chip.
pub fn is_toolchain_library(path: &str) -> bool {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let stem = file.strip_prefix("lib").and_then(|rest| rest.split(['_', '-', '.']).next());
    TOOLCHAIN_LIBRARIES.split(' ').any(|name| Some(name) == stem)
}

/// Whether a region's name says that the program keeps data of its own there.
pub fn is_storage_region(name: &str) -> bool {
    name.split('_').any(|word| STORAGE_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word)))
}
