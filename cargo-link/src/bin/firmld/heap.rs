//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.
//! If any request is refused, nothing is lost.
//!
//! A virtual machine may have given its free huge pages back to its host, and each then takes as long
//! as a small link. So allocations that may reach a new one are timed, and a slow one ends their use.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heap")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const HUGE_PAGE: usize = 2 << 20;
/// Untouched address space costs nothing.
const HEAP: usize = 256 << 20;
/// More than the heap holds at first.
const PROBE: usize = 192 << 10;
/// More than the allocator writes beyond an allocation.
const OVERHEAD: usize = 64;
/// Twice what the small pages in a huge one take.
const TOO_SLOW: Duration = Duration::from_micros(1500);

/// The end of the highest allocation so far.
static TOP: AtomicUsize = AtomicUsize::new(0);
/// The end of the huge pages, or 0 if they are not in use.
static END: AtomicUsize = AtomicUsize::new(0);

/// Asks for one large heap that is never returned. Call it before any thread starts.
pub fn use_huge_pages() {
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
    let (first, end) = ((top + PROBE + OVERHEAD).next_multiple_of(HUGE_PAGE), (top + HEAP) / HUGE_PAGE * HUGE_PAGE);
    advise(first, end, libc::MADV_HUGEPAGE);
    TOP.store(top, Relaxed);
    END.store(end, Relaxed);
    black_box(Vec::<u8>::with_capacity(first - top)).leak();
}

/// Lets the threads that are yet to start use that heap too. They then wait for each other's allocations.
pub fn share() {
    // SAFETY: this only tunes the allocator, and no other thread exists yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

fn advise(start: usize, end: usize, advice: libc::c_int) {
    // SAFETY: advice on the size of pages changes no contents, and fails for addresses that are not mapped.
    unsafe { libc::madvise(start as *mut _, end.saturating_sub(start), advice) };
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        watch(layout.size(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        watch(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        watch(size, || unsafe { System.realloc(old, layout, size) })
    }

    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        unsafe { System.dealloc(old, layout) }
    }
}

#[inline(never)]
fn watch(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let (top, end) = (TOP.load(Relaxed), END.load(Relaxed));
    let start = (top % HUGE_PAGE + size + OVERHEAD >= HUGE_PAGE && top < end).then(Instant::now);
    let allocation = allocate();
    if (top..end).contains(&(allocation.addr() + size)) {
        // Another thread's store may be lost, which only times more allocations.
        TOP.store(allocation.addr() + size, Relaxed);
    }
    // A byte takes less than half a nanosecond to copy or to clear.
    if start.is_some_and(|start| start.elapsed() > TOO_SLOW + Duration::from_nanos(size as u64 / 2)) {
        advise(top / HUGE_PAGE * HUGE_PAGE + HUGE_PAGE, END.swap(0, Relaxed), libc::MADV_NOHUGEPAGE);
    }
    allocation
}
