//! Emptied containers that each thread keeps, so that a call which repeats an earlier one needs no allocation.

use std::cell::RefCell;
use std::thread::LocalKey;

const MAX_KEPT: usize = 64;

/// A thread's stack of them. Once the thread has begun to exit, it neither keeps nor gives any.
pub struct FreeList<T: 'static>(pub &'static LocalKey<RefCell<Vec<T>>>);

impl<T> FreeList<T> {
    #[inline]
    pub fn take(&self) -> Option<T> {
        self.0.try_with(|spares| spares.borrow_mut().pop()).ok().flatten()
    }

    /// `spare` owns nothing but its own memory.
    #[inline]
    pub fn keep(&self, spare: T) {
        let _ = self.0.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < MAX_KEPT {
                spares.push(spare);
            }
        });
    }
}

/// Declares the [`FreeList`] of a type.
#[macro_export]
macro_rules! free_list {
    ($name:ident: $ty:ty) => {
        const $name: $crate::memory::free_list::FreeList<$ty> = {
    thread_local!(static STACK: std::cell::RefCell<Vec<$ty>> = const { std::cell::RefCell::new(Vec::new()) });
            $crate::memory::free_list::FreeList(&STACK)
        };
    };
}
