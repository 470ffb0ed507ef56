//! What a kernel computes with: an instruction set, and perhaps more threads.

use crate::{Level, Pool};

/// Below this many simple operations on elements, waking another thread costs more than it saves.
const WORK_PER_TASK: usize = 1 << 14;
/// More tasks than threads, so that one slow thread does not hold up the rest.
const TASKS_PER_THREAD: usize = 8;
/// Longer work is cut up even for one thread, because an interrupt is noticed only between tasks.
const MAX_WORK_PER_TASK: usize = 1 << 26;

/// Tells a long kernel that nobody wants its result any more.
pub trait Interrupt: Sync {
    fn is_requested(&self) -> bool;
}

/// The payload with which an interrupted kernel unwinds. Unlike an early return, unwinding lets no caller go on with
/// a half-written result, or put one in a cache.
pub struct Interrupted;

#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pool: Option<&'a Pool>,
    level: Level,
    interrupt: Option<&'a dyn Interrupt>,
}

impl<'a> Cpu<'a> {
    #[inline]
    pub fn new(pool: &'a Pool, level: Level) -> Self {
        Self { pool: Some(pool).filter(|pool| pool.threads() > 1), level, interrupt: None }
    }

    /// Computes on the calling thread alone.
    #[inline]
    pub fn serial(level: Level) -> Self {
        Self { pool: None, level, interrupt: None }
    }

    /// The same, with loops that unwind with [`Interrupted`] once `interrupt` asks for that. The caller catches it.
    #[inline]
    pub fn interrupted_by(self, interrupt: &'a dyn Interrupt) -> Self {
        Self { interrupt: Some(interrupt), ..self }
    }

    /// The same, for work that must not be left half done, such as an update of a variable.
    #[inline]
    pub fn uninterrupted(self) -> Self {
        Self { interrupt: None, ..self }
    }

    /// Unwinds if an interrupt is requested. A long loop that does not go through [`Self::for_each`] calls this.
    #[inline]
    pub fn check_interrupt(self) {
        if cfg!(panic = "unwind") && self.interrupt.is_some_and(Interrupt::is_requested) {
            std::panic::resume_unwind(Box::new(Interrupted));
        }
    }

    #[inline]
    pub fn level(self) -> Level {
        self.level
    }

    #[inline]
    pub fn threads(self) -> usize {
        self.pool.map_or(1, Pool::threads)
    }

    /// How many tasks to cut `work` simple operations into.
    #[inline]
    pub fn tasks_for(self, work: usize) -> usize {
        let for_threads =
            if self.pool.is_none() { 1 } else { (work / WORK_PER_TASK).clamp(1, self.threads() * TASKS_PER_THREAD) };
        for_threads.max(work / MAX_WORK_PER_TASK)
    }

    /// Calls `task` with each index below `count`, in any order.
    pub fn for_each(self, count: usize, task: impl Fn(usize) + Sync) {
        let task = |index| {
            self.check_interrupt();
            task(index);
        };
        match self.pool {
            Some(pool) if count > 1 => pool.for_each(count, &task),
            _ => (0..count).for_each(task),
        }
    }

    /// Cuts `items` into runs of whole rows, and calls `task` with the index of a run's first row and the run.
    /// `cost` is the number of simple operations that one row takes.
    pub fn for_rows<T: Send>(
        self,
        items: &mut [T],
        row_len: usize,
        cost: usize,
        task: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if items.is_empty() {
            return;
        }
        let may_split = self.pool.is_some() || items.len().saturating_mul(cost) > MAX_WORK_PER_TASK;
        let tasks = if may_split { self.tasks_for(items.len().div_ceil(row_len).saturating_mul(cost)) } else { 1 };
        if tasks == 1 { task(0, items) } else { self.split_rows(items, row_len, tasks, &task) }
    }

    /// Shares rows among tasks. It is not generic over the task, so that it is compiled once for each element type.
    fn split_rows<T: Send>(
        self,
        items: &mut [T],
        row_len: usize,
        tasks: usize,
        task: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let (len, rows) = (items.len(), items.len().div_ceil(row_len));
        let (tasks, start) = (tasks.min(rows), SharedPointer(items.as_mut_ptr()));
        self.for_each(tasks, |index| {
            let (first, next) = (index * rows / tasks, (index + 1) * rows / tasks);
            let (from, to) = (first * row_len, len.min(next * row_len));
            // SAFETY: the ranges of different indices are disjoint and inside `items`, which stays borrowed.
            task(first, unsafe { std::slice::from_raw_parts_mut(start.get().add(from), to - from) });
        });
    }

    /// Runs `work` compiled for this instruction set, so that its loops vectorise as widely as they can. Mark the
    /// closure `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorized<R>(self, work: impl FnOnce() -> R) -> R {
        use crate::simd::{Simd, with_simd};
        // SAFETY: a `Level` exists only for an instruction set that this processor has.
        with_simd!(self.level, S => unsafe { S::enabled(work) })
    }
}

/// A pointer that tasks share, each touching only its own part of what it points at.
pub(crate) struct SharedPointer<T>(pub *mut T);

// SAFETY: whoever dereferences it promises that no two threads touch the same element.
unsafe impl<T: Send> Sync for SharedPointer<T> {}

impl<T> SharedPointer<T> {
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// Part `index` of `parts` nearly equal parts of `0..total`.
pub(crate) fn share(total: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    if parts == 1 { 0..total } else { index * total / parts..(index + 1) * total / parts }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    /// Asks for an interrupt once a task has run.
    struct Tasks(AtomicUsize);

    impl Interrupt for Tasks {
        fn is_requested(&self) -> bool {
            self.0.load(SeqCst) > 0
        }
    }

    #[test]
    fn a_long_loop_unwinds_between_its_tasks() {
        for threads in [1, 3] {
            let pool = Pool::new(threads).unwrap();
            let tasks = Tasks(AtomicUsize::new(0));
            let cpu = Cpu::new(&pool, Level::best()).interrupted_by(&tasks);
            let run = |cpu: Cpu<'_>| {
                cpu.for_rows(&mut [0; 100], 1, MAX_WORK_PER_TASK, |_, _| _ = tasks.0.fetch_add(1, SeqCst))
            };
            assert!(catch_unwind(AssertUnwindSafe(|| run(cpu))).unwrap_err().is::<Interrupted>());
            assert!(tasks.0.swap(0, SeqCst) <= threads);
            run(cpu.uninterrupted());
            assert_eq!(tasks.0.load(SeqCst), 100);
        }
    }
}
