//! Threads for the few jobs that are large enough to pay for them.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::options::Options;

/// The bytes of work that pay for starting one thread.
const BYTES_PER_THREAD: usize = 256 << 10;
/// More threads than this only queue for the output file.
const MOST_THREADS: usize = 8;

/// Finding this out reads several files.
static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// How many threads to use on this many bytes.
pub fn threads_for(options: &Options, bytes: usize) -> usize {
    options.threads.unwrap_or_else(|| match (bytes / BYTES_PER_THREAD).min(MOST_THREADS) {
        0 | 1 => 1,
        useful => useful.min(*CORES),
    })
}

/// Runs `aside` on a second thread, if there is one, while `here` runs on this one.
pub fn join<A, B: Send>(threads: usize, here: impl FnOnce() -> A, aside: impl FnOnce() -> B + Send) -> (A, B) {
    if threads < 2 {
        return (here(), aside());
    }
    thread::scope(|scope| {
        let aside = scope.spawn(aside);
        (here(), aside.join().expect("a worker panicked"))
    })
}

/// Runs `work` on each job. A thread keeps one `State` for all the jobs it takes.
/// The error is that of the first job that fails, on any number of threads.
pub fn for_each<Job: Sync, State: Default, Error: Send>(
    threads: usize,
    jobs: &[Job],
    work: impl Fn(&mut State, &Job) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut state = State::default();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if let Err(error) = work(&mut state, jobs.get(index)?) {
                return Some((index, error));
            }
        }
    };
    thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(jobs.len())).map(|_| scope.spawn(worker)).collect();
        let own = worker();
        let theirs = others.into_iter().filter_map(|other| other.join().expect("a worker panicked"));
        theirs.chain(own).min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
    })
}
