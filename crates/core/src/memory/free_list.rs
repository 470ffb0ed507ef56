//! Emptied containers that each thread keeps, so that a call which repeats an earlier one needs no allocation.

use std::cell::RefCell;
use std::thread::LocalKey;

/// A thread's stack of spare containers. Once the thread has begun to exit, it neither keeps nor gives any.
pub struct FreeList<T: 'static> {
    pub stack: &'static LocalKey<RefCell<Vec<T>>>,
    /// The most containers that one thread keeps.
    pub capacity: usize,
}

impl<T> FreeList<T> {
    #[inline]
    pub fn take(&self) -> Option<T> {
        self.stack.try_with(|stack| stack.borrow_mut().pop()).ok().flatten()
    }

    /// `spare` owns nothing but its own memory.
    #[inline]
    pub fn keep(&self, spare: T) {
        let _ = self.stack.try_with(|stack| {
            let mut stack = stack.borrow_mut();
            if stack.len() < self.capacity {
                stack.push(spare);
            }
        });
    }
}

/// Makes a [`FreeList`] of a type, with a capacity.
#[macro_export]
macro_rules! free_list {
    ($ty:ty, $capacity:expr) => {{
        thread_local!(static STACK: std::cell::RefCell<Vec<$ty>> = const { std::cell::RefCell::new(Vec::new()) });
        $crate::memory::free_list::FreeList { stack: &STACK, capacity: $capacity }
    }};
}
