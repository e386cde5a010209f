//! Threads for the few jobs that are large enough to pay for them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Scope, ScopedJoinHandle};

use crate::options::Options;

/// The bytes of work that pay for starting one thread.
const BYTES_PER_THREAD: usize = 256 << 10;
/// More threads than this only queue for the output file.
const MOST_THREADS: usize = 8;

/// How many threads are at work beside the first.
static WORKERS: AtomicUsize = AtomicUsize::new(0);

static THREAD_START: OnceLock<fn()> = OnceLock::new();

/// Has each thread that a link starts call `prepare` first. Only the first such function counts.
pub fn on_thread_start(prepare: fn()) {
    THREAD_START.get_or_init(|| prepare);
}

fn cores() -> usize {
    // The standard library would also read the quota from several files, and that spans more time than a link.
    #[cfg(target_os = "linux")]
    return rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize);
    #[cfg(not(target_os = "linux"))]
    thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads to use on this many bytes.
pub fn threads_for(options: &Options, bytes: usize) -> usize {
    options.threads.unwrap_or_else(|| match (bytes / BYTES_PER_THREAD).min(MOST_THREADS) {
        0 | 1 => 1,
        useful => useful.min(cores().saturating_sub(WORKERS.load(Ordering::Relaxed))).max(1),
    })
}

/// Starts a thread on another core. Linux may leave a new thread queued behind its parent for longer
/// than a whole link takes, so the thread is given a turn, and moves itself.
fn spawn<'s, T: Send + 's>(scope: &'s Scope<'s, '_>, work: impl FnOnce() -> T + Send + 's) -> ScopedJoinHandle<'s, T> {
    let work = move || {
        THREAD_START.get().inspect(|prepare| prepare());
        (work(), WORKERS.fetch_sub(1, Ordering::Relaxed)).0
    };
    #[cfg(target_os = "linux")]
    let work = {
        use rustix::thread::{sched_getaffinity, sched_getcpu, sched_setaffinity};
        let parent = sched_getcpu();
        move || {
            if let Ok(mut others) = sched_getaffinity(None) {
                others.unset(parent);
                let _ = sched_setaffinity(None, &others);
            }
            work()
        }
    };
    WORKERS.fetch_add(1, Ordering::Relaxed);
    let handle = scope.spawn(work);
    thread::yield_now();
    handle
}

/// Runs `aside` on a second thread, if there is one, while `here` runs on this one.
pub fn join<A, B: Send>(threads: usize, here: impl FnOnce() -> A, aside: impl FnOnce() -> B + Send) -> (A, B) {
    if threads < 2 {
        return (here(), aside());
    }
    thread::scope(|scope| {
        let aside = spawn(scope, aside);
        (here(), aside.join().expect("a worker panicked"))
    })
}

/// Whether work that only saves time is still of use.
pub struct Wanted(AtomicBool);

impl Wanted {
    pub fn still(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Runs `here`. A second thread, if there is one, does as much of `helpful` as it can in that time.
pub fn meanwhile<T>(threads: usize, here: impl FnOnce() -> T, helpful: impl FnOnce(&Wanted) + Send) -> T {
    let wanted = Wanted(AtomicBool::new(true));
    join(threads, || (here(), wanted.0.store(false, Ordering::Relaxed)).0, || helpful(&wanted)).0
}

/// The results of `work` for each item, in order.
pub fn map<Item: Sync, T: Send>(threads: usize, items: &[Item], work: impl Fn(&Item) -> T + Sync) -> Vec<T> {
    let each = |part: &[Item]| part.iter().map(&work).collect::<Vec<_>>();
    let mut parts = items.chunks(items.len().div_ceil(threads.max(1)).max(1));
    thread::scope(|scope| {
        let first = parts.next().unwrap_or_default();
        let others: Vec<_> = parts.map(|part| spawn(scope, move || each(part))).collect();
        let mut results = each(first);
        others.into_iter().for_each(|other| results.extend(other.join().expect("a worker panicked")));
        results
    })
}

/// Runs `work` on each job. A thread keeps one `State` for all the jobs it takes.
/// The error is that of the first job that fails, on any number of threads.
pub fn for_each<Job: Sync, State: Default, Error: Send>(
    threads: usize,
    jobs: &[Job],
    work: impl Fn(&mut State, &Job) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    share(threads, jobs, 0, State::default, work, |_| Ok(()))
}

/// As `for_each`, but the threads start far apart, so that most of a thread's jobs follow each other.
pub fn in_runs<Job: Sync, State, Error: Send>(
    threads: usize,
    jobs: &[Job],
    start: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, &Job) -> Result<(), Error> + Sync,
    finish: impl Fn(State) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    share(threads, jobs, jobs.len() / threads.max(1), start, work, finish)
}

/// Each thread starts `spacing` jobs after the one before, and takes every job that is still free.
fn share<Job: Sync, State, Error: Send>(
    threads: usize,
    jobs: &[Job],
    spacing: usize,
    start: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, &Job) -> Result<(), Error> + Sync,
    finish: impl Fn(State) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let is_taken: Vec<_> = jobs.iter().map(|_| AtomicBool::new(false)).collect();
    let worker = &|first: usize| {
        let mut state = start();
        let free = (first..jobs.len()).chain(0..first).filter(|&index| !is_taken[index].swap(true, Ordering::Relaxed));
        let failures = free.filter_map(|index| Some((index, work(&mut state, &jobs[index]).err()?)));
        failures.min_by_key(|failure| failure.0).or_else(|| Some((jobs.len(), finish(state).err()?)))
    };
    thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads.min(jobs.len())).map(|nth| spawn(scope, move || worker(nth * spacing))).collect();
        let own = worker(0);
        let theirs = others.into_iter().filter_map(|other| other.join().expect("a worker panicked"));
        theirs.chain(own).min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
    })
}
