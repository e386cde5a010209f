//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.
//! If any request is refused, nothing is lost.
//!
//! An idle virtual machine may have given its free huge pages back to its host, and each then takes as long
//! as a small link. So a slow first one ends their use. After a quick one, links are following each other,
//! and a few slow pages will serve the next link too.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heap")]

mod ahead;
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

/// The start of the huge pages, once they are asked for.
static FIRST: AtomicUsize = AtomicUsize::new(usize::MAX);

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
    advise(first, HEAP - 2 * HUGE_PAGE, libc::MADV_HUGEPAGE);
    let start = Instant::now();
    black_box(Vec::<u8>::with_capacity(first - top)).leak();
    if start.elapsed() > TOO_SLOW {
        advise(first, HEAP - 2 * HUGE_PAGE, libc::MADV_NOHUGEPAGE);
    }
    FIRST.store(first, Relaxed);
}

/// Passes on a block from the system's allocator.
#[inline]
fn watch(size: usize, block: *mut u8) -> *mut u8 {
    let kept_end = FIRST.load(Relaxed).saturating_add(KEPT);
    if block.addr() + size > kept_end {
        ahead::follow(kept_end, block.addr() + size);
    }
    block
}

fn advise(start: usize, length: usize, advice: libc::c_int) -> bool {
    // SAFETY: advice on which pages to use and when changes no contents, and fails where nothing is mapped.
    unsafe { libc::madvise(start as *mut _, length, advice) == 0 }
}
