//! In a very large link, a thread of its own gets the heap's pages before they are needed.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};

use super::{HUGE_PAGE, get_page};

/// How far it keeps beyond the last allocation.
const LEAD: usize = 8 << 20;

/// The end of the highest allocation, or 0 until the thread is wanted.
static TOP: AtomicUsize = AtomicUsize::new(0);
static THREAD: OnceLock<Thread> = OnceLock::new();

/// Notes that these addresses were allocated.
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
    for page in (start.next_multiple_of(HUGE_PAGE)..).step_by(HUGE_PAGE) {
        while page > TOP.load(Relaxed) + LEAD {
            thread::park();
        }
        get_page(page);
    }
}
