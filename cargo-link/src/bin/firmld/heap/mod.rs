//! Page faults on a fresh heap take a fifth of a link, so glibc's heap is put on huge pages.
//! If any request is refused, nothing is lost.
//!
//! An idle virtual machine may have given its free huge pages back to its host, and each then takes as long
//! as a small link. So a slow first one ends their use. After a quick one, links are following each other,
//! and a few slow pages will serve the next link too.
#![expect(unsafe_code, reason = "the C library has no safe interface to its heap")]

mod ahead;
mod pools;

use std::fs;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use firmld_linker::options::Input;

const HUGE_PAGE: usize = 2 << 20;
/// Untouched address space costs nothing, unless there is a limit on it.
const HEAP: usize = 256 << 20;
/// More than the heap holds at first.
const PROBE: usize = 192 << 10;
/// More than the allocator writes beyond an allocation.
const OVERHEAD: usize = 64;
/// Twice what the small pages in a huge one take.
const TOO_SLOW: Duration = Duration::from_micros(1500);
/// About as much as stays at hand from one link to the next.
const KEPT: usize = 16 << 20;
/// From about here on, GNU ld takes more memory than a link on huge pages.
const TINY_BYTES: u64 = 512 << 10;
/// Asking for the sizes of more files would slow larger links.
const TINY_INPUTS: usize = 16;

/// The start of the huge pages, once they are asked for.
static FIRST: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static ALLOCATOR: pools::Pools = pools::Pools;

/// Asks for one large heap that all threads share and that is never returned. Call it before any thread starts.
#[cfg_attr(test, expect(dead_code))]
pub fn reserve() {
    // SAFETY: these calls only tune the allocator, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        if !is_limited() {
            libc::mallopt(libc::M_TOP_PAD, HEAP as i32);
            libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
            libc::mallopt(libc::M_MMAP_MAX, 0);
        }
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

/// Chooses the pages for a link. Call it before any thread starts.
pub fn prepare_for(inputs: &[Input]) {
    if !is_tiny(inputs) && !is_limited() {
        use_huge_pages();
    }
}

/// Whether a link would leave most of a huge page empty. A wrong guess costs only time or memory.
fn is_tiny(inputs: &[Input]) -> bool {
    let add = |size: u64, input: &Input| match input {
        Input::File(path, _) => size.checked_add(fs::metadata(path).ok()?.len()).filter(|&size| size <= TINY_BYTES),
        _ => Some(size),
    };
    // Archives come last, and one of them usually decides.
    inputs.len() <= TINY_INPUTS
        && !inputs.iter().any(|input| matches!(input, Input::Library(..)))
        && inputs.iter().rev().try_fold(0, add).is_some()
}

/// Puts all later allocations on huge pages. Call it before any thread starts.
pub fn use_huge_pages() {
    pools::leave_chunk();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_few_small_files_are_tiny() {
        let folder = tempfile::tempdir().unwrap();
        let file = |size: u64| {
            let path = folder.path().join(size.to_string());
            fs::File::create(&path).unwrap().set_len(size).unwrap();
            Input::File(path, Default::default())
        };
        let half = file(TINY_BYTES / 2);
        assert!(is_tiny(&[Input::Script("link.ld".into()), half.clone(), half.clone()]));
        assert!(!is_tiny(&[half.clone(), half, file(1)]));
        assert!(!is_tiny(&[Input::Library("c".into(), Default::default()), file(1)]));
        assert!(!is_tiny(&vec![file(1); TINY_INPUTS + 1]));
    }
}
