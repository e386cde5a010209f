//! In a very large link, a thread of its own gets the heap's pages before they are needed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Instant;

use super::{HEAP, HUGE_PAGE, TOO_SLOW, advise};

/// The furthest that it gets beyond the last allocation.
const LONGEST_LEAD: usize = 16 << 20;

/// The end of the highest allocation, or 0 until the thread is wanted.
static TOP: AtomicUsize = AtomicUsize::new(0);
static THREAD: OnceLock<Thread> = OnceLock::new();

/// Notes that the heap reaches this far. The thread looks after it from `start` on.
#[cold]
pub fn follow(start: usize, end: usize) {
    match TOP.fetch_max(end, Relaxed) {
        // Starting a thread allocates, and so may come back here.
        0 => _ = thread::Builder::new().spawn(move || run(start)).map(|started| THREAD.set(started.thread().clone())),
        top if top / HUGE_PAGE < end / HUGE_PAGE => THREAD.get().into_iter().for_each(Thread::unpark),
        _ => {}
    }
}

fn run(start: usize) {
    let mut was_slow = false;
    for page in (start..).step_by(HUGE_PAGE) {
        while page > TOP.load(Relaxed) + ((page - start) / 3).min(LONGEST_LEAD) {
            thread::park();
        }
        // A huge page is worth the wait while nothing needs it, and will be at hand for the next link.
        if page > TOP.load(Relaxed) {
            advise(page, HUGE_PAGE, libc::MADV_HUGEPAGE);
        }
        let asked = Instant::now();
        // The heap has ended, or Linux is older than 5.14.
        if !advise(page, HUGE_PAGE, libc::MADV_POPULATE_WRITE) {
            return;
        }
        if asked.elapsed() > TOO_SLOW && !std::mem::replace(&mut was_slow, true) {
            advise(page + HUGE_PAGE, HEAP, libc::MADV_NOHUGEPAGE);
        }
    }
}
