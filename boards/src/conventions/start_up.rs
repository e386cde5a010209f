//! The names that tell what a program expects of its start-up code, where following that code cannot.

use super::Names;

/// The input sections whose variables start as zeros, each also with a suffix.
pub const ZEROED_SECTIONS: Names = ".bss .sbss COMMON";

/// The patterns with which a script gathers all of those, rather than picks some for a purpose of its own.
pub const ZEROED_PATTERNS: Names = ".bss .bss* .bss.* .sbss .sbss* .sbss.* COMMON";

/// A section whose name holds one of these is meant to keep what memory held.
pub const KEEPING_WORDS: Names = "noinit no_init uninit persist preserve retain retention backup shared";

/// How the names of the toolchain's files start. Firmware works without the constructors in them.
pub const TOOLCHAIN_FILES: Names = "crt clang_rt. libc. libc_ libg. libg_ libgcc libm. libstdc++ libsupc++ libc++";

/// What scripts call the start of the heap.
pub const HEAP_START_SYMBOLS: Names =
    "end _end __end__ __heap_start _heap_start __heap_start__ __HeapBase __sheap _sheap";

/// The section that Linux's remoteproc finds by name, and writes to its run address itself.
pub const RESOURCE_TABLE: &str = ".resource_table";
