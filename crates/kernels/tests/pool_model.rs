//! The pool's own source, run under shuttle's exploration of thread schedules.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use scheduler::{Lane, Pool};
use shuttle::sync::atomic::AtomicUsize;

#[path = "../src/pool/scheduler.rs"]
mod scheduler;

/// No spinning: every wait goes to sleep, where a lost wake-up shows as a deadlock.
mod sync {
    pub use shuttle::sync::atomic::AtomicUsize;
    pub use shuttle::sync::{Condvar, Mutex, MutexGuard};
    pub use shuttle::thread::yield_now;

    pub const LOCK_ATTEMPTS: usize = 1;

    pub fn spawn_worker(_index: usize, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        shuttle::thread::spawn(work);
        Ok(())
    }

    pub fn spin_until(is_ready: impl Fn() -> bool) -> bool {
        is_ready()
    }
}

fn explore(scenario: fn()) {
    shuttle::check_random_with_seed(scenario, 1, 1500);
    shuttle::check_pct(scenario, 1500, 3);
}

fn visit_each_once(pool: &Pool, count: usize) {
    let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
    pool.for_each(count, &|index| assert_eq!(visits[index].fetch_add(1, SeqCst), 0));
    assert!(visits.iter().all(|visits| visits.load(SeqCst) == 1));
}

#[test]
fn a_loop_has_visited_each_index_once_when_it_returns() {
    explore(|| {
        let pool = Pool::new(3).unwrap();
        assert_eq!(pool.threads(), 3);
        visit_each_once(&pool, 5);
        visit_each_once(&pool, 2);
    });
}

#[test]
fn a_task_is_in_the_queue_until_it_starts() {
    // A pool of one thread has no workers, and so only one schedule.
    let scenario = || {
        let pool = Pool::new(1).unwrap();
        pool.spawn(&Lane::default(), || ());
        assert!(pool.next_in_queue().is_some());
        let is_finished = Arc::new(AtomicUsize::new(0));
        let flag = Arc::clone(&is_finished);
        pool.spawn(&Lane::default(), move || flag.store(1, SeqCst));
        pool.work_until(|| is_finished.load(SeqCst) == 1);
        assert_eq!(pool.next_in_queue(), None);
    };
    shuttle::check_dfs(scenario, None);
}

#[test]
fn loops_nest() {
    explore(|| {
        let pool = Pool::new(2).unwrap();
        pool.for_each(2, &|_| visit_each_once(&pool, 2));
    });
}

#[test]
fn a_waiting_caller_wakes_when_tasks_that_run_loops_are_done() {
    explore(|| {
        let (pool, finished) = (Arc::new(Pool::new(2).unwrap()), Arc::new(AtomicUsize::new(0)));
        for _ in 0..2 {
            let (inner, finished) = (Arc::clone(&pool), Arc::clone(&finished));
            pool.spawn(&Lane::default(), move || {
                visit_each_once(&inner, 2);
                finished.fetch_add(1, SeqCst);
                inner.notify();
            });
        }
        pool.work_until(|| finished.load(SeqCst) == 2);
    });
}

#[test]
fn without_workers_the_caller_runs_a_task_that_arrives_from_outside() {
    explore(|| {
        let (pool, finished) = (Arc::new(Pool::new(1).unwrap()), Arc::new(AtomicUsize::new(0)));
        let (outside, flag) = (Arc::clone(&pool), Arc::clone(&finished));
        shuttle::thread::spawn(move || outside.spawn(&Lane::default(), move || flag.store(1, SeqCst)));
        pool.work_until(|| finished.load(SeqCst) == 1);
    });
}

#[test]
fn a_backlog_in_one_lane_delays_another_by_one_task() {
    let scenario = || {
        let pool = Pool::new(1).unwrap();
        let order = Arc::new(std::sync::Mutex::new(String::new()));
        let (busy, quiet) = (Lane::default(), Lane::default());
        for (lane, letter) in [(&busy, 'a'), (&busy, 'b'), (&busy, 'c'), (&quiet, 'X'), (&quiet, 'Y')] {
            let order = Arc::clone(&order);
            pool.spawn(lane, move || order.lock().unwrap().push(letter));
        }
        pool.work_until(|| order.lock().unwrap().len() == 5);
        assert_eq!(*order.lock().unwrap(), "aXbYc");
    };
    // A pool of one thread has one schedule.
    shuttle::check_random_with_seed(scenario, 1, 1);
}
