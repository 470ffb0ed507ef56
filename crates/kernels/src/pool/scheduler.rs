//! The queue and the workers of a [`super::Pool`], in one process. The thread that calls it works too.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};

use super::sync::{self, AtomicUsize, Condvar, Mutex, MutexGuard};

/// A loop's indices are cut into at most this many ranges. Each thread starts on a range of its own, so that
/// successive kernels find their data in the same core's cache, and then helps with the others.
const MAX_RANGES: usize = 8;

type Task = Box<dyn FnOnce() + Send>;

/// A source of tasks. Lanes take turns, so that a backlog in one delays another by one task at most.
#[derive(Default)]
pub struct Lane {
    /// The earliest turn of the lane's next task. It changes only while the pool is locked.
    next_turn: AtomicU64,
}

pub struct Pool {
    shared: Arc<Shared>,
    threads: usize,
}

struct Shared {
    state: Mutex<State>,
    /// Changes, with `state` locked, whenever a waiting thread has reason to look again.
    epoch: OwnLine<AtomicUsize>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The tasks with their turns, which never fall.
    tasks: VecDeque<(u64, Task)>,
    /// The turn of the task that left the queue last.
    turn: u64,
    /// How many tasks have left the queue.
    started: u64,
    loops: Vec<OpenLoop>,
    sleepers: usize,
    is_closed: bool,
}

#[repr(align(128))]
struct OwnLine<T>(T);

/// A loop in progress. It lives on the stack of the thread that began it.
struct Loop<'a> {
    body: &'a (dyn Fn(usize) + Sync),
    count: usize,
    ranges: usize,
    /// How many indices of each range have been claimed.
    claimed: [OwnLine<AtomicUsize>; MAX_RANGES],
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

struct OpenLoop {
    pointer: *const Loop<'static>,
    /// How many helpers have joined it.
    joined: usize,
}

// SAFETY: a `Loop` is `Sync`, and `Pool::for_each` keeps it alive for as long as the pointer can be used.
unsafe impl Send for OpenLoop {}

impl Loop<'_> {
    fn range(&self, index: usize) -> std::ops::Range<usize> {
        index * self.count / self.ranges..(index + 1) * self.count / self.ranges
    }

    fn has_work(&self) -> bool {
        (0..self.ranges).any(|index| self.claimed[index].0.load(Relaxed) < self.range(index).len())
    }

    fn work(&self, home: usize) {
        let claim_all = || {
            for index in (home..home + self.ranges).map(|index| index % self.ranges) {
                while let Some(item) = self.range(index).nth(self.claimed[index].0.fetch_add(1, Relaxed)) {
                    (self.body)(item);
                }
            }
        };
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(claim_all)) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(payload);
        }
    }
}

impl Pool {
    /// `threads` counts the caller, so one thread starts no worker.
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let shared = Shared {
            state: Mutex::new(State::default()),
            epoch: OwnLine(AtomicUsize::new(0)),
            changed: Condvar::new(),
        };
        let pool = Self { shared: Arc::new(shared), threads: threads.max(1) };
        (1..threads).try_for_each(|index| pool.add_worker(index))?;
        Ok(pool)
    }

    pub fn add_worker(&self, index: usize) -> std::io::Result<()> {
        let shared = Arc::clone(&self.shared);
        sync::spawn_worker(index, move || shared.work_until(|state| state.is_closed))
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn spawn(&self, lane: &Lane, task: impl FnOnce() + Send + 'static) {
        self.shared.update(|state| {
            let turn = lane.next_turn.load(Relaxed).max(state.turn);
            lane.next_turn.store(turn + 1, Relaxed);
            let place = state.tasks.partition_point(|(earlier, _)| *earlier <= turn);
            state.tasks.insert(place, (turn, Box::new(task)));
        });
    }

    pub fn next_in_queue(&self) -> Option<u64> {
        let state = self.shared.lock();
        (!state.tasks.is_empty()).then_some(state.started)
    }

    pub fn work_until(&self, is_done: impl Fn() -> bool) {
        self.shared.work_until(|_| is_done());
    }

    pub fn notify(&self) {
        self.shared.update(|_| ());
    }

    /// Calls `body` with each index. The loop never waits for a thread to start, so it also finishes when all are busy.
    pub fn for_each(&self, count: usize, body: &(dyn Fn(usize) + Sync)) {
        let shared_loop = Loop {
            body,
            count,
            ranges: self.threads.min(MAX_RANGES),
            claimed: std::array::from_fn(|_| OwnLine(AtomicUsize::new(0))),
            helpers: AtomicUsize::new(0),
            panic: Mutex::new(None),
        };
        let pointer = std::ptr::from_ref(&shared_loop).cast::<Loop<'static>>();
        self.shared.update(|state| state.loops.push(OpenLoop { pointer, joined: 0 }));
        shared_loop.work(0);
        self.shared.lock().loops.retain(|open| open.pointer != pointer);
        while !sync::spin_until(|| shared_loop.helpers.load(Acquire) == 0) {
            sync::yield_now();
        }
        if let Some(payload) = shared_loop.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Pool {
    /// Does not join the workers: the last owner of a pool may be one of its own tasks.
    fn drop(&mut self) {
        self.shared.update(|state| state.is_closed = true);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        // The lock is only ever held for a few instructions, so sleeping on it would be the slower way.
        for _ in 0..sync::LOCK_ATTEMPTS {
            if let Ok(state) = self.state.try_lock() {
                return state;
            }
            std::hint::spin_loop();
        }
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        self.epoch.0.fetch_add(1, Release);
        let has_sleepers = state.sleepers > 0;
        drop(state);
        if has_sleepers {
            self.changed.notify_all();
        }
    }

    fn work_until(&self, is_done: impl Fn(&State) -> bool) {
        loop {
            let mut state = self.lock();
            let seen = self.epoch.0.load(Relaxed);
            if is_done(&state) {
                return;
            }
            if let Some((turn, task)) = state.tasks.pop_front() {
                state.turn = turn;
                state.started += 1;
                drop(state);
                task();
            } else if let Some((pointer, home)) = join_a_loop(&mut state) {
                drop(state);
                // SAFETY: the loop's owner waits for `helpers` to fall to 0, and that is the last access here.
                unsafe {
                    (*pointer).work(home);
                    (*pointer).helpers.fetch_sub(1, Release);
                }
            } else {
                drop(state);
                self.wait_for_change(seen);
            }
        }
    }

    fn wait_for_change(&self, seen: usize) {
        let has_changed = || self.epoch.0.load(Acquire) != seen;
        if sync::spin_until(has_changed) {
            return;
        }
        let mut state = self.lock();
        state.sleepers += 1;
        while !has_changed() {
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state.sleepers -= 1;
    }
}

/// Registers as a helper of a loop that has indices left, and gives the range to start on.
fn join_a_loop(state: &mut State) -> Option<(*const Loop<'static>, usize)> {
    state.loops.iter_mut().find_map(|open| {
        // SAFETY: the owner takes a loop off the list, under the lock that the caller holds, before dropping it.
        let shared_loop = unsafe { &*open.pointer };
        shared_loop.has_work().then(|| {
            shared_loop.helpers.fetch_add(1, Relaxed);
            open.joined += 1;
            (open.pointer, open.joined)
        })
    })
}
