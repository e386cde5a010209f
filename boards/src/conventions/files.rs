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

/// Symbols of which newlib or picolibc defines at least one, and a project's own `libc.a` none.
pub const C_LIBRARY_LANDMARKS: Names = "_impure_ptr __d_vfprintf";

/// A toolchain's library that has `memcpy` and its like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// Rust's.
    CompilerBuiltins,
    /// newlib or picolibc, if the archive also has one of [`C_LIBRARY_LANDMARKS`].
    CLibrary,
}

/// The library whose build gives such names to an archive and to one of its members.
pub fn provenance(path: &str, member: &[u8]) -> Option<Provenance> {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    if file.starts_with("libcompiler_builtins-") && member.starts_with(b"compiler_builtins-") {
        return Some(Provenance::CompilerBuiltins);
    }
    let is_c_library = "libc.a libg.a libc_nano.a libg_nano.a".split(' ').any(|name| name == file);
    let is_its_member = "lib_a- libc_".split(' ').any(|start| member.starts_with(start.as_bytes()))
        || ".c.o .S.o".split(' ').any(|end| member.ends_with(end.as_bytes()));
    (is_c_library && is_its_member).then_some(Provenance::CLibrary)
}
