//! Threads that outlive their jobs, since waking one takes a tenth of the time of starting one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

static WORKERS: Mutex<Vec<Arc<Worker>>> = Mutex::new(Vec::new());

/// One thread. Each is a pool of its own, so that a link starts only as many as it comes to need.
pub(super) struct Worker {
    pool: ThreadPool,
    is_busy: AtomicBool,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux places threads"))]
    thread: JoinHandle<()>,
    /// The core that it is kept away from.
    #[cfg(target_os = "linux")]
    avoided: std::sync::atomic::AtomicUsize,
}

fn workers() -> MutexGuard<'static, Vec<Arc<Worker>>> {
    WORKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many workers have a job, and how many have none.
pub(super) fn count() -> (usize, usize) {
    let workers = workers();
    let busy = workers.iter().filter(|worker| worker.is_busy.load(Ordering::Relaxed)).count();
    (busy, workers.len() - busy)
}

impl Worker {
    /// An idle worker or a new one, unless the system has no thread to give.
    pub(super) fn hire() -> Option<Arc<Self>> {
        let mut workers = workers();
        match workers.iter().find(|worker| !worker.is_busy.swap(true, Ordering::Relaxed)) {
            Some(idle) => Some(idle.clone()),
            None => Some(workers.push_mut(Arc::new(Self::start()?)).clone()),
        }
    }

    fn start() -> Option<Self> {
        let mut handle = None;
        let spawn = |thread: rayon_core::ThreadBuilder| {
            thread::Builder::new().spawn(|| thread.run()).map(|started| handle = Some(started))
        };
        let pool = ThreadPoolBuilder::new().num_threads(1).spawn_handler(spawn).build().ok()?;
        Some(Self {
            pool,
            is_busy: true.into(),
            thread: handle?,
            #[cfg(target_os = "linux")]
            avoided: usize::MAX.into(),
        })
    }

    /// Runs `aside` while the caller runs `here`. The worker is idle again as soon as its own part is done.
    pub(super) fn join(&self, here: &mut dyn FnMut(), aside: &mut (dyn FnMut() + Send)) {
        #[cfg(target_os = "linux")]
        self.avoid_this_core();
        self.pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                aside();
                self.is_busy.store(false, Ordering::Relaxed);
            });
            here();
        })
    }

    /// Linux may leave a thread queued behind the one that woke it for longer than a whole link takes. Keeping the
    /// worker off this core saves 4 to 8% of a large link.
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "only the C library can place a thread that has not yet run")]
    fn avoid_this_core(&self) {
        use std::os::unix::thread::JoinHandleExt;
        // SAFETY: it only reads. rustix's own way to the answer crashes under Valgrind.
        let core = unsafe { libc::sched_getcpu() } as usize;
        if self.avoided.swap(core, Ordering::Relaxed) == core || core >= libc::CPU_SETSIZE as usize {
            return;
        }
        // SAFETY: a set of cores is plain bits, its size goes with it, and the handle keeps the thread's id valid.
        unsafe {
            let mut others: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&others), &mut others);
            libc::CPU_CLR(core, &mut others);
            libc::pthread_setaffinity_np(self.thread.as_pthread_t() as _, size_of_val(&others), &others);
        }
    }
}
