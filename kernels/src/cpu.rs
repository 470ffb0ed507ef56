//! What a kernel computes with: an instruction set, and perhaps more threads.

use crate::{Level, Pool};

/// Below this many simple operations on elements, waking another thread costs more than it saves.
const WORK_PER_TASK: usize = 1 << 14;
/// More tasks than threads, so that one slow thread does not hold up the rest.
const TASKS_PER_THREAD: usize = 8;

#[derive(Clone, Copy)]
pub struct Cpu<'a> {
    pool: Option<&'a Pool>,
    level: Level,
}

impl<'a> Cpu<'a> {
    pub fn new(pool: &'a Pool, level: Level) -> Self {
        Self { pool: Some(pool).filter(|pool| pool.threads() > 1), level }
    }

    /// Computes on the calling thread alone.
    pub fn serial(level: Level) -> Self {
        Self { pool: None, level }
    }

    pub fn level(self) -> Level {
        self.level
    }

    pub fn threads(self) -> usize {
        self.pool.map_or(1, Pool::threads)
    }

    /// How many tasks to cut `work` simple operations into.
    pub fn tasks_for(self, work: usize) -> usize {
        if self.pool.is_none() { 1 } else { (work / WORK_PER_TASK).clamp(1, self.threads() * TASKS_PER_THREAD) }
    }

    /// Calls `task` with each index below `count`, in any order.
    pub fn for_each(self, count: usize, task: impl Fn(usize) + Sync) {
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
        let tasks =
            if self.pool.is_some() { self.tasks_for(items.len().div_ceil(row_len).saturating_mul(cost)) } else { 1 };
        if tasks == 1 { task(0, items) } else { self.split_rows(items, row_len, tasks, &task) }
    }

    /// Not generic over the task, so that it is compiled once for each element type.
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
