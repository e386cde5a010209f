//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.

/// Asks for one large heap that is never returned. If any request is refused, nothing is lost.
#[expect(unsafe_code, reason = "the C library has no safe interface to its heap")]
pub fn use_huge_pages() {
    /// Untouched address space costs nothing.
    const HEAP: usize = 256 << 20;
    const HUGE_PAGE: usize = 2 << 20;
    const PAGE: usize = 64 << 10;
    /// What every link touches. It is cheaper to ask for at once.
    const ALWAYS_USED: usize = 448 << 10;
    /// What a small link needs, for which a huge page would only have to be cleared.
    const SMALL_LINK: usize = 1280 << 10;
    // SAFETY: these calls only tune the allocator and advise the kernel, before any thread starts.
    // The block that is allocated is freed at once and never read.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        let start = libc::sbrk(0) as usize;
        libc::free(std::hint::black_box(libc::malloc(HUGE_PAGE)));
        let small = start.next_multiple_of(PAGE);
        libc::madvise(small as *mut _, ALWAYS_USED, libc::MADV_POPULATE_WRITE);
        let first = (start + SMALL_LINK).next_multiple_of(HUGE_PAGE);
        libc::madvise(first as *mut _, (libc::sbrk(0) as usize).saturating_sub(first), libc::MADV_HUGEPAGE);
    }
}
