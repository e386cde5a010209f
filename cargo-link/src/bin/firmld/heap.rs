//! Page faults on a fresh heap take a fifth of a link, so glibc's heaps are put on huge pages.
//! If any request is refused, nothing is lost.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heaps")]

use std::hint::black_box;

const HUGE_PAGE: usize = 2 << 20;
/// The size and the alignment of a heap that glibc makes for a thread.
const THREAD_HEAP: usize = 64 << 20;
/// More than a heap holds at first.
const PROBE: usize = 192 << 10;

/// Asks for large heaps that are never returned. Call it before any thread starts.
pub fn use_huge_pages() {
    /// Untouched address space costs nothing.
    const HEAP: usize = 256 << 20;
    // SAFETY: these calls only tune the allocator, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
    }
    let top = top_of_heap();
    skip_to_huge_pages(top, top + HEAP);
    firmld_linker::on_thread_start(|| {
        let top = top_of_heap();
        // A thread may take over the heap of one that has ended.
        if top % THREAD_HEAP < PROBE {
            skip_to_huge_pages(top, top.next_multiple_of(THREAD_HEAP));
        }
    });
}

/// Makes this thread's heap grow, and gives the address at which its free room starts.
fn top_of_heap() -> usize {
    let probe = black_box(Vec::<u8>::with_capacity(PROBE));
    probe.as_ptr().addr()
}

fn skip_to_huge_pages(top: usize, end: usize) {
    // The allocator has written just beyond the probe, so that page is a small one.
    let first = (top + PROBE + 64).next_multiple_of(HUGE_PAGE);
    // SAFETY: this advice changes no contents, and fails for addresses that are not mapped.
    unsafe { libc::madvise(first as *mut _, (end - first) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
    black_box(Vec::<u8>::with_capacity(first - top)).leak();
}
