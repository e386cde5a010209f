//! Puts glibc's heap on huge pages, since page faults on small ones take a fifth of a link.
//! If any request is refused, only that time is lost.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heap")]

use std::hint::black_box;

const HUGE_PAGE: usize = 2 << 20;
/// How much the heap grows by. Untouched address space costs nothing, unless there is a limit on it.
const STEP: usize = 256 << 20;
/// An allocation that is larger than the heap's first free room.
const PROBE: usize = 1 << 20;

/// Asks for one large heap that all threads share and that is never returned. Call it before any thread starts.
pub fn reserve() {
    // SAFETY: these calls only tune the allocator and advise the kernel. They change no memory's contents.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        if is_limited() {
            return;
        }
        libc::mallopt(libc::M_TOP_PAD, STEP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        // The heap grows to hold the probe. A tiny link ends before it reaches the first huge page, beyond the probe.
        let probe = black_box(Vec::<u8>::with_capacity(PROBE));
        let first = (probe.as_ptr().addr() + PROBE).next_multiple_of(HUGE_PAGE);
        libc::madvise(first as *mut _, STEP - HUGE_PAGE, libc::MADV_HUGEPAGE);
    }
}

/// Whether `ulimit -v` or `ulimit -d` is set. Untouched address space counts against both, so the heap must then take
/// only what it uses, and leave the rest for mapped files and threads' stacks.
fn is_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|resource| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only writes to `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) == 0 && limit.rlim_cur != libc::RLIM_INFINITY }
    })
}
