//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.

/// Asks for one large heap that all threads share and that is never returned.
/// If any request is refused, nothing is lost.
#[expect(unsafe_code, reason = "the C library has no safe interface to its heap")]
pub fn use_huge_pages() {
    /// Untouched address space costs nothing.
    const HEAP: usize = 256 << 20;
    const HUGE_PAGE: usize = 2 << 20;
    /// More than the heap holds at first.
    const GROWS_THE_HEAP: usize = 192 << 10;
    // SAFETY: these calls only tune the allocator and advise the kernel, before any thread starts.
    // The blocks that are allocated are never read.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_ARENA_MAX, 1);
        let start = std::hint::black_box(libc::malloc(GROWS_THE_HEAP));
        libc::free(start);
        let first = (start as usize + GROWS_THE_HEAP + 64).next_multiple_of(HUGE_PAGE);
        libc::madvise(first as *mut _, (libc::sbrk(0) as usize).saturating_sub(first), libc::MADV_HUGEPAGE);
        // A block that is never used fills the heap up to its first huge page.
        std::hint::black_box(libc::malloc(first - start as usize));
    }
}
