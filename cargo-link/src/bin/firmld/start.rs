//! The entry point with glibc, where starting is a third of a small link.
#![expect(unsafe_code, reason = "the C library has no safe interface to a process's set-up")]

use std::ffi::c_int;
use std::fs::File;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::process::{ExitCode, exit};

const HUGE_PAGE: usize = 2 << 20;
/// Untouched address space costs nothing.
const HEAP: usize = 256 << 20;
/// More than the heap holds at first.
const PROBE: usize = 192 << 10;

/// Does what Rust's own entry point does, but for reading the process's map to report stack overflows.
// SAFETY: the crate is `no_main`, so nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    use_huge_pages();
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

/// Lets the threads that are yet to start use the first one's heap. They then wait for each other's allocations.
pub fn share_heap() {
    // SAFETY: this only tunes the allocator, and no other thread exists yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

/// Page faults on a fresh heap take a fifth of a link, so this asks for one large heap on huge pages,
/// which is never returned. If any request is refused, nothing is lost.
fn use_huge_pages() {
    // SAFETY: these calls only tune the allocator, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
    }
    // The probe makes the heap grow. The allocator writes just beyond it, so that page is a small one.
    let probe = black_box(Vec::<u8>::with_capacity(PROBE));
    let top = probe.as_ptr().addr();
    drop(probe);
    let first = (top + PROBE + 64).next_multiple_of(HUGE_PAGE);
    // SAFETY: this advice changes no contents, and fails for addresses that are not mapped.
    unsafe { libc::madvise(first as *mut _, (top + HEAP - first) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    black_box(Vec::<u8>::with_capacity(first - top)).leak();
}
