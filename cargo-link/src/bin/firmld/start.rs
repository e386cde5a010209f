//! The entry point with glibc, where starting is a third of a small link.
#![expect(unsafe_code, reason = "the C library has no safe interface to a process's set-up")]

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{ExitCode, exit};

/// Does what Rust's own entry point does, but for reading the process's map to report stack overflows.
// SAFETY: the crate is `no_main`, so nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    crate::heap::reserve();
    // SAFETY: no handler is installed, and no other thread exists yet.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // An output must not take the number of a closed standard stream.
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        std::mem::forget(null);
    }
    exit((crate::main() != ExitCode::SUCCESS).into())
}
