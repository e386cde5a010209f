//! The standard libraries' files, and those of their features that cost much flash.

use super::Names;

/// What the path of a file of Rust's, C's or C++'s standard library holds, with `/` between its steps.
const STANDARD_FOLDERS: Names = "/rustlib/src/rust/ /rust/deps/ /include/c++/ /newlib/ /picolibc/ /libstdc++-v3/ \
                                 /libstdc++/ /libcxx/ /libgcc/ -none-eabi/include/ -elf/include/";

/// Whether a source file belongs to a standard library.
pub fn is_standard_library(path: &str) -> bool {
    let path = path.replace('\\', "/");
    // Rust's released libraries have the paths `/rustc/COMMIT/library`.
    path.starts_with("/rustc/") || STANDARD_FOLDERS.split(' ').any(|folder| path.contains(folder))
}

/// Whether a symbol is a program's `main`, or the function into which a runtime's macro moves its body.
pub fn is_main(symbol: &str) -> bool {
    symbol == "main" || ["__cortex_m_rt_main", "__risc_v_rt_"].iter().any(|name| symbol.contains(name))
}

/// The task whose future a name mentions. Embassy's macro turns the task `app::blink` into `app::__blink_task`.
pub fn task_of_future(name: &str) -> Option<String> {
    let mut paths = name.split(['<', '>', ',', ' ']);
    paths.find_map(|path| {
        let (module, rest) = path.split_once("::__")?;
        Some(format!("{module}::{}", rest.split("::").next()?.strip_suffix("_task")?))
    })
}

/// A feature of a library that firmware often carries without needing it.
pub struct Passenger {
    /// What it is called.
    pub name: &'static str,
    /// How the demangled names of its entry points start.
    prefixes: &'static [&'static str],
    /// With less flash than this, it is not worth a mention.
    pub least_flash: u64,
    /// How to do without it.
    pub remedy: &'static str,
}

impl Passenger {
    /// Whether a function is one of its entry points.
    pub fn includes(&self, function: &str) -> bool {
        self.prefixes.iter().any(|prefix| function.starts_with(prefix))
    }
}

/// The known ones.
pub const PASSENGERS: &[Passenger] = &[
    Passenger {
        name: "float formatting",
        prefixes: &["core::fmt::float::", "<f32 as core::fmt::", "<f64 as core::fmt::"],
        least_flash: 1024,
        remedy: "log floats through defmt, or print them as scaled integers",
    },
    Passenger {
        name: "floats in printf",
        prefixes: &["_dtoa_r", "_ldtoa_r", "_printf_float", "__dtoa_engine", "__ftoa_engine"],
        least_flash: 1024,
        remedy: "use newlib-nano without `-u _printf_float`, or picolibc's integer printf",
    },
    Passenger {
        name: "printf",
        prefixes: &["_vfprintf_r", "_vfiprintf_r", "_svfprintf_r", "_svfiprintf_r", "vfprintf", "__d_vfprintf"],
        least_flash: 1024,
        remedy: "write with `puts` or `fputs`; with newlib, `--specs=nano.specs` has a smaller printf",
    },
    Passenger {
        name: "unwinding",
        prefixes: &["__cxa_throw", "__cxa_rethrow", "__gxx_personality_v0", "__aeabi_unwind_cpp_pr", "_Unwind_"],
        least_flash: 1024,
        remedy: "compile with `-fno-exceptions`, and link a C++ library that is built so, such as newlib-nano's",
    },
    Passenger {
        name: "panic messages",
        prefixes: &[
            "core::panicking::",
            "core::option::expect_failed",
            "core::option::unwrap_failed",
            "core::result::unwrap_failed",
            "core::slice::index::slice_",
            "core::str::slice_error_fail",
            "core::cell::panic_already",
        ],
        least_flash: 1024,
        remedy: "use a panic handler that does not print its argument, with `lto = true`",
    },
];
