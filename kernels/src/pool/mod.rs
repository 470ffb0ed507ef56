//! The thread pool. `tests/pool_model.rs` compiles `scheduler.rs` against shuttle's version of `sync`.

mod scheduler;

pub use scheduler::Pool;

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
