//! Working memory that each thread keeps, so that a kernel's temporaries stay in its cache and cost no allocation.

use std::cell::RefCell;

const ALIGNMENT: usize = 16;
/// A larger buffer is freed after use.
const MAX_KEPT_SIZE: usize = 4 << 20;

thread_local! {
    /// A stack, since one kernel may call another.
    static IDLE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` floats of arbitrary value that start on a cache line.
#[inline(always)]
pub(crate) fn with_scratch<R>(len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    let mut buffer = take(len + ALIGNMENT);
    let start = (buffer.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % ALIGNMENT;
    let result = work(&mut buffer[start..][..len]);
    give_back(buffer);
    result
}

fn take(len: usize) -> Vec<f32> {
    let idle = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten();
    idle.filter(|buffer| buffer.len() >= len).unwrap_or_else(|| vec![0.0; len])
}

fn give_back(buffer: Vec<f32>) {
    if buffer.len() <= MAX_KEPT_SIZE {
        // It fails only while the thread exits.
        let _ = IDLE.try_with(|idle| idle.borrow_mut().push(buffer));
    }
}
