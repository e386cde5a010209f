//! Threads for the few jobs that are large enough to pay for them.

mod worker;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use self::worker::Worker;

/// The bytes of work that pay for starting one thread.
const BYTES_PER_THREAD: usize = 256 << 10;
/// The bytes of work that pay for waking one.
const BYTES_PER_WAKING: usize = 48 << 10;
/// More threads than this only queue for the output file.
const MOST_THREADS: usize = 8;

fn cores() -> usize {
    // The standard library would also read the quota from several files, and that spans more time than a link.
    #[cfg(target_os = "linux")]
    return rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count() as usize);
    #[cfg(not(target_os = "linux"))]
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many threads to use on this many bytes, unless a number is `requested`.
pub(crate) fn threads_for(requested: Option<usize>, bytes: usize) -> usize {
    requested.unwrap_or_else(|| {
        let (busy, idle) = worker::count();
        match (bytes / BYTES_PER_THREAD).min(MOST_THREADS).max((bytes / BYTES_PER_WAKING).min(1 + idle)) {
            0 | 1 => 1,
            useful => useful.min(cores().saturating_sub(busy)).max(1),
        }
    })
}

/// Runs `aside` on a second thread, if there is one, while `here` runs on this one.
pub(crate) fn join<A, B: Send>(threads: usize, here: impl FnOnce() -> A, aside: impl FnOnce() -> B + Send) -> (A, B) {
    let (mut here, mut aside, mut own, mut theirs) = (Some(here), Some(aside), None, None);
    // Through these, the pool's code is compiled once and not for each caller.
    let here: &mut dyn FnMut() = &mut || own = here.take().map(|work| work());
    let aside: &mut (dyn FnMut() + Send) = &mut || theirs = aside.take().map(|work| work());
    match (threads > 1).then(Worker::hire).flatten() {
        Some(worker) => worker.join(here, aside),
        None => _ = (here(), aside()),
    }
    own.zip(theirs).expect("both have run")
}

/// The results of `work` for each number below `count`, each from a thread of its own.
fn spread<T: Send>(count: usize, work: &(dyn Fn(usize) -> T + Sync)) -> Vec<T> {
    if count < 2 {
        return vec![work(0)];
    }
    let (mut results, last) = join(count, || spread(count - 1, work), || work(count - 1));
    results.push(last);
    results
}

/// Whether work that only saves time is still of use.
pub(crate) struct Wanted(AtomicBool);

impl Wanted {
    pub(crate) fn still(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Runs `here`. A second thread, if there is one, does as much of `helpful` as it can in that time.
pub(crate) fn meanwhile<T>(threads: usize, here: impl FnOnce() -> T, helpful: impl FnOnce(&Wanted) + Send) -> T {
    let wanted = Wanted(AtomicBool::new(true));
    if threads < 2 {
        return here();
    }
    join(threads, || (here(), wanted.0.store(false, Ordering::Relaxed)).0, || helpful(&wanted)).0
}

/// The results of `work` for each item, in order.
pub(crate) fn map<Item: Sync, T: Send>(threads: usize, items: &[Item], work: impl Fn(&Item) -> T + Sync) -> Vec<T> {
    map_parts(threads, items, |part| part.iter().map(&work).collect())
}

/// As `map`, for items that take unequal times. `State` and the error are as in `for_each`.
pub(crate) fn map_unequal<Item: Sync, State: Default, T: Send + Sync, Error: Send>(
    threads: usize,
    items: &[Item],
    work: impl Fn(&mut State, &Item) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let jobs: Vec<_> = items.iter().map(|item| (item, OnceLock::new())).collect();
    let run =
        |state: &mut State, (item, result): &(_, OnceLock<T>)| work(state, *item).map(|made| _ = result.set(made));
    in_runs(threads, &jobs, State::default, run, |_| Ok(()))?;
    Ok(jobs.into_iter().filter_map(|(_, result)| result.into_inner()).collect())
}

/// As `map`, for `work` that takes all of a thread's items at once.
pub(crate) fn map_parts<Item: Sync, T: Send>(
    threads: usize,
    items: &[Item],
    work: impl Fn(&[Item]) -> Vec<T> + Sync,
) -> Vec<T> {
    let size = items.len().div_ceil(threads.max(1)).max(1);
    let parts = spread(items.len().div_ceil(size), &|nth| work(items.chunks(size).nth(nth).unwrap_or_default()));
    parts
        .into_iter()
        .reduce(|mut all, part| {
            all.extend(part);
            all
        })
        .unwrap_or_default()
}

/// Runs `work` on each job. A thread keeps one `State` for all the jobs it takes.
/// The error is that of the first job that fails, on any number of threads.
pub(crate) fn for_each<Job: Sync, State: Default, Error: Send>(
    threads: usize,
    jobs: &[Job],
    work: impl Fn(&mut State, &Job) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    share(threads, jobs, 0, State::default, work, |_| Ok(()))
}

/// As `for_each`, but the threads start far apart, so that most of a thread's jobs follow each other.
pub(crate) fn in_runs<Job: Sync, State, Error: Send>(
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
    let worker = |nth: usize| {
        let (first, mut state) = (nth * spacing, start());
        let free = (first..jobs.len()).chain(0..first).filter(|&index| !is_taken[index].swap(true, Ordering::Relaxed));
        let failures = free.filter_map(|index| Some((index, work(&mut state, &jobs[index]).err()?)));
        failures.min_by_key(|failure| failure.0).or_else(|| Some((jobs.len(), finish(state).err()?)))
    };
    let failures = spread(threads.min(jobs.len()), &worker).into_iter().flatten();
    failures.min_by_key(|failure| failure.0).map_or(Ok(()), |failure| Err(failure.1))
}
