//! The functions whose part in a program the stack analysis knows by their names.
//!
//! Rust's are spelled as they are demangled, less the angle brackets that the two manglings put in different places.

/// The prefixes of code that a compiler or the linker has cut out of functions. It works on its caller's registers.
pub const OUTLINED_PREFIXES: &[&str] = &["__outlined_", "OUTLINED_FUNCTION_"];

/// The prefix of libgcc's helpers for `switch` on Armv6-M, which a table follows.
pub const SWITCH_HELPER_PREFIX: &str = "__gnu_thumb1_case_";

/// Functions that copy memory, given the destination, the source and the length.
pub const COPIERS: &[&str] = &[
    "memcpy",
    "memmove",
    "__aeabi_memcpy",
    "__aeabi_memcpy4",
    "__aeabi_memcpy8",
    "__aeabi_memmove",
    "__aeabi_memmove4",
    "__aeabi_memmove8",
];

/// Functions that fill memory with a byte, and may return their first argument.
pub const FILLERS: &[&str] = &["memset"];

/// Functions that return new memory.
pub const ALLOCATORS: &[&str] = &[
    "malloc",
    "calloc",
    "_malloc_r",
    "_calloc_r",
    "pvPortMalloc",
    "_Znwj",
    "_Znaj",
    "_Znwm",
    "_Znam",
    "__rust_alloc",
    "__rustc::__rust_alloc",
];

/// Functions that resize such memory, each with the position of the argument that points to it.
pub const REALLOCATORS: &[(&str, u8)] = &[("realloc", 0), ("_realloc_r", 1)];

/// Functions that take it back.
pub const DEALLOCATORS: &[&str] = &["free", "_free_r", "vPortFree", "__rust_dealloc", "__rustc::__rust_dealloc"];

/// How the names of a compiler's routines for division and floating point start, and how others end that start with
/// `__`. Like the instructions that they stand for, they give no address.
pub const ARITHMETIC: (&[&str], &[&str]) = (
    &["__aeabi_uldiv", "__aeabi_ldiv", "__aeabi_uidiv", "__aeabi_idiv", "__aeabi_d", "__aeabi_f"],
    &["divsi3", "modsi3", "divdi3", "moddi3", "divmoddi4", "sf2", "sf3", "df2", "df3", "tf2", "tf3"],
);

/// A function of newlib or picolibc that calls itself.
pub struct LibraryRecursion {
    /// Its symbol.
    pub function: &'static str,
    /// How often it can be on the stack at once.
    pub times: u64,
    /// A function of that name with fewer words in its frame is another implementation.
    pub least_words: u64,
    /// Why, as the end of a sentence.
    pub reason: &'static str,
}

const fn quicksort(function: &'static str) -> LibraryRecursion {
    // It goes on with the smaller part, keeps eight larger ones in its frame, and only then calls itself. So each call
    // has at most a 512th of its caller's elements.
    let reason = "as newlib's and picolibc's is for fewer than 2^27 elements";
    LibraryRecursion { function, times: 3, least_words: 16, reason }
}

/// Those whose depth does not depend on the program.
pub const LIBRARY_RECURSION: &[LibraryRecursion] = &[
    quicksort("qsort"),
    quicksort("qsort_r"),
    LibraryRecursion { function: "__sfp", times: 2, least_words: 0, reason: "since newlib sets up its streams once" },
];

/// How the labels end that bound the tables of constructors and destructors. No code changes those.
pub const FIXED_TABLE_SUFFIXES: &[&str] = &["_array_start", "_array_end"];

/// The output sections that hold unrelated things, so that a label at the start of one does not mark a table.
pub const MIXED_SECTIONS: &[&str] = &[".text", ".rodata", ".data", ".sdata", ".bss", ".sbss", "bss", "datas", "noinit"];

/// The functions by which Rust reports a panic, in the order in which they call each other. With LTO the last, which is
/// the handler, may be part of another.
pub const PANIC_ENTRIES: &[&str] = &[
    "core::str::slice_error_fail",
    "core::str::slice_error_fail_rt",
    "core::panicking::panic_nounwind_fmt",
    "core::panicking::panic_fmt",
    "rust_begin_unwind",
    "__rustc::rust_begin_unwind",
];

/// The prefixes of the functions in `core` that lead there, and keep nothing that they are given.
pub const PANIC_PREFIXES: &[&str] =
    &["core::panicking::", "core::result::unwrap_failed", "core::option::expect_failed", "core::option::unwrap_failed"];

/// The function that makes a `Formatter` and hands it to each argument of a format string.
pub const FORMAT_DRIVER: &str = "core::fmt::write";

/// The prefix of all of `core::fmt`.
pub const FORMAT_LIBRARY: &str = "core::fmt::";

/// The prefixes of those of its functions that call the formatters of values.
pub const FORMAT_BUILDERS: &[&str] = &[FORMAT_DRIVER, "core::fmt::Formatter::debug_", "core::fmt::builders::Debug"];

/// The prefixes of those whose only calls through pointers go to the writer, unless they are among the builders.
pub const FORMAT_PRINTERS: &[&str] = &["core::fmt::Formatter", "core::fmt::num::", "core::fmt::float::", INDENTER];

/// The writer that `{:#?}` puts in front of another for each level of indentation.
pub const INDENTER: &str = "core::fmt::builders::PadAdapter";

/// The trait of writers.
pub const WRITER_TRAIT: &str = "core::fmt::Write";

/// The traits whose method `fmt` formats a value.
pub const FORMAT_TRAITS: &[&str] =
    &["Debug", "Display", "LowerHex", "UpperHex", "Binary", "Octal", "LowerExp", "UpperExp", "Pointer"];

/// The prefix of the function that polls one of Embassy's tasks, and how it ends.
pub const TASK_POLL: (&str, &str) = ("embassy_executor::raw::TaskStorage", "::poll");

/// The prefixes of the functions that call it.
pub const EXECUTORS: &[&str] = &[
    "embassy_executor::raw::Executor::",
    "embassy_executor::raw::SyncExecutor::",
    "embassy_executor::raw::run_queue::",
];

/// How the name of the variable ends that holds a task, after the task's own.
pub const TASK_POOL_SUFFIX: &str = "::POOL";

/// What the names of the C library's functions for text contain. The bytes that those move are no part of a pointer.
pub const TEXT_FUNCTION_PARTS: &[&str] = &["printf", "scanf", "sprint_r", "puts", "putc", "__swbuf", "__file_str_"];

/// The whole names of others.
pub const TEXT_FUNCTIONS: &[&str] = &[
    "__sfvwrite_r",
    "__swrite",
    "_write",
    "__ultoa_invert",
    "__dtoa_engine",
    "__ftoa_engine",
    "strlen",
    "strnlen",
    "strcpy",
    "strncpy",
    "strlcpy",
    "stpcpy",
    "strcat",
    "strncat",
    "strlcat",
    "strcmp",
    "strncmp",
];

/// The prefixes of the symbols that LLVM gives to constants which have no name in the source.
pub const NAMELESS_PREFIXES: &[&str] = &["anon.", "vtable.", ".L"];
