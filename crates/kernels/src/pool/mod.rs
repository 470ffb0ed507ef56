//! The thread pool. `tests/pool_model.rs` compiles `scheduler.rs` against shuttle's version of `sync`.

mod scheduler;

use std::io;
use std::sync::OnceLock;

pub use scheduler::Lane;

use crate::PerProcess;

/// One pool for whole tasks and for the loops inside kernels. After a `fork` the child starts workers of its own.
pub struct Pool {
    threads: usize,
    workers: PerProcess<Workers>,
}

struct Workers {
    pool: scheduler::Pool,
    has_stand_in: OnceLock<bool>,
}

impl Pool {
    /// `threads` counts the caller, so one thread starts no worker.
    pub fn new(threads: usize) -> io::Result<Self> {
        let (pool, workers) = (scheduler::Pool::new(threads)?, PerProcess::new());
        let threads = pool.threads();
        workers.get_or_init(|| Workers { pool, has_stand_in: OnceLock::new() });
        Ok(Self { threads, workers })
    }

    #[inline]
    fn workers(&self) -> &Workers {
        self.workers.get_or_init(|| {
            let pool = scheduler::Pool::new(self.threads).or_else(|_| scheduler::Pool::new(1));
            Workers { pool: pool.expect("one thread starts no other"), has_stand_in: OnceLock::new() }
        })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Makes sure of a worker in the caller's place, for tasks that no thread waits for. `false` if none can start.
    pub fn stand_in_for_caller(&self) -> bool {
        let workers = self.workers();
        *workers.has_stand_in.get_or_init(|| workers.pool.add_worker(0).is_ok())
    }

    /// Queues a task for a worker, or for a thread in [`Self::work_until`]. It must not panic.
    pub fn spawn(&self, lane: &Lane, task: impl FnOnce() + Send + 'static) {
        self.workers().pool.spawn(lane, task);
    }

    /// The serial number of the task that has waited longest for a thread, if any task waits.
    pub fn next_in_queue(&self) -> Option<u64> {
        self.workers().pool.next_in_queue()
    }

    /// Works, or waits for work, until `is_done`. Whoever makes that true must call [`Self::notify`] afterwards.
    pub fn work_until(&self, is_done: impl Fn() -> bool) {
        self.workers().pool.work_until(is_done);
    }

    pub fn notify(&self) {
        self.workers().pool.notify();
    }

    /// Calls `body` with each index below `count`, on this thread and on any that are idle.
    pub fn for_each(&self, count: usize, body: &(dyn Fn(usize) + Sync)) {
        self.workers().pool.for_each(count, body);
    }
}

mod sync {
    use std::time::{Duration, Instant};

    pub use std::sync::atomic::AtomicUsize;
    pub use std::sync::{Condvar, Mutex, MutexGuard};
    pub use std::thread::yield_now;

    /// Long enough to bridge the gaps between the kernels of one call.
    const SPIN: Duration = Duration::from_micros(300);
    pub const LOCK_ATTEMPTS: usize = 100;

    pub fn spawn_worker(index: usize, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        let flushing = move || {
            let _flush = crate::denormals::Flush::begin();
            work();
        };
        std::thread::Builder::new().name(format!("chainrt-{index}")).spawn(flushing).map(drop)
    }

    /// Polls for a short while. It yields now and then, in case the thread that it waits for needs this core.
    pub fn spin_until(is_ready: impl Fn() -> bool) -> bool {
        let mut start = None;
        loop {
            for _ in 0..256 {
                if is_ready() {
                    return true;
                }
                std::hint::spin_loop();
            }
            if start.get_or_insert_with(Instant::now).elapsed() > SPIN {
                return false;
            }
            yield_now();
        }
    }
}
