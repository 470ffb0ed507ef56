//! Keeping long calls from starving short ones, in a pool that runs calls for callers who do not work themselves.
//!
//! A long loop goes to the back of the queue now and then. A long op cannot, so when the queue stands still a spare
//! thread joins the pool for a while, and the operating system shares the cores out.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use chainrt_kernels::denormals::Flush;

use super::threads::Threads;
use super::timer;

/// The queue stands still if no task has left it for this long.
const STALL: Duration = Duration::from_millis(50);
/// A spare thread takes no new task after this long, so that an overloaded pool returns to its size.
const SPARE_LIFETIME: Duration = Duration::from_secs(1);
/// Each spare thread may hold the memory of one more call.
const MAX_SPARE_THREADS: usize = 8;

#[derive(Default)]
pub(super) struct Fairness {
    is_enabled: AtomicBool,
    /// Whether an alarm is set to look at the queue.
    is_watching: AtomicBool,
    spare_threads: AtomicUsize,
}

impl Fairness {
    pub(super) fn enable(&self) {
        self.is_enabled.store(true, Relaxed);
    }
}

/// Whether a loop that has run for a while should let the queued tasks go first.
pub(super) fn should_yield(threads: &Threads) -> bool {
    threads.fairness.is_enabled.load(Relaxed) && threads.pool.next_in_queue().is_some()
}

/// Makes sure that the queue is watched. It is called after a task has been queued.
pub(super) fn watch(threads: &Arc<Threads>) {
    if threads.fairness.is_enabled.load(Relaxed) && !threads.fairness.is_watching.swap(true, SeqCst) {
        let (weak, next) = (Arc::downgrade(threads), threads.pool.next_in_queue());
        if timer::after(STALL, move || look_again(&weak, next)).is_err() {
            threads.fairness.is_watching.store(false, SeqCst);
        }
    }
}

fn look_again(threads: &Weak<Threads>, next_before: Option<u64>) {
    let Some(threads) = threads.upgrade() else { return };
    // The flag falls first, so that a task which is queued from now on is either seen below or sets the alarm itself.
    threads.fairness.is_watching.store(false, SeqCst);
    let Some(next) = threads.pool.next_in_queue() else { return };
    if Some(next) == next_before && threads.fairness.spare_threads.load(Relaxed) < MAX_SPARE_THREADS {
        add_spare_thread(&threads);
    }
    watch(&threads);
}

fn add_spare_thread(threads: &Arc<Threads>) {
    let own = Arc::clone(threads);
    let work = move || {
        let _flush = Flush::begin();
        let end = Instant::now() + SPARE_LIFETIME;
        let woken = Arc::clone(&own);
        if timer::after(SPARE_LIFETIME, move || woken.pool.notify()).is_ok() {
            own.pool.work_until(|| Instant::now() >= end);
        }
        own.fairness.spare_threads.fetch_sub(1, Relaxed);
    };
    threads.fairness.spare_threads.fetch_add(1, Relaxed);
    if std::thread::Builder::new().name("chainrt-spare".to_owned()).spawn(work).is_err() {
        threads.fairness.spare_threads.fetch_sub(1, Relaxed);
    }
}
