//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.
//! If any request is refused, nothing is lost.
//!
//! An idle virtual machine may have given its free huge pages back to its host, and each then takes as long
//! as a small link. So a slow one ends their use, unless it is among the few after a quick first one. Links are
//! then following each other, and those pages will serve the next link too.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heap")]

mod pools;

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
/// About as much as stays at hand from one link to the next.
const KEPT: usize = 16 << 20;

/// The start of the huge pages, or 0 if they are not in use.
static FIRST: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: pools::Pools = pools::Pools;

/// Asks for one large heap that all threads share and that is never returned. Call it before any thread starts.
#[cfg_attr(test, expect(dead_code))]
pub fn use_huge_pages() {
    // SAFETY: these calls only tune the allocator, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // The probe makes the heap grow. The allocator writes just beyond it, so that page is a small one.
    let probe = black_box(Vec::<u8>::with_capacity(PROBE));
    let top = probe.as_ptr().addr();
    drop(probe);
    let first = (top + PROBE + OVERHEAD).next_multiple_of(HUGE_PAGE);
    advise(first, libc::MADV_HUGEPAGE);
    let start = Instant::now();
    black_box(Vec::<u8>::with_capacity(first - top)).leak();
    if start.elapsed() > TOO_SLOW { advise(first, libc::MADV_NOHUGEPAGE) } else { FIRST.store(first, Relaxed) }
}

/// Times an allocation that is likely to reach a new huge page.
#[inline]
fn watch(size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let first = FIRST.load(Relaxed);
    let start = (size >= HUGE_PAGE / 2 && first != 0).then(Instant::now);
    let block = allocate();
    // A byte takes less than half a nanosecond to copy or to clear.
    let is_slow = |start: Instant| start.elapsed() > TOO_SLOW + Duration::from_nanos(size as u64 / 2);
    if block.addr() + size > first + KEPT && start.is_some_and(is_slow) {
        FIRST.store(0, Relaxed);
        advise(first, libc::MADV_NOHUGEPAGE);
    }
    block
}

fn advise(first: usize, advice: libc::c_int) {
    // SAFETY: advice on the size of pages changes no contents, and fails for addresses that are not mapped.
    unsafe { libc::madvise(first as *mut _, HEAP - 2 * HUGE_PAGE, advice) };
}
