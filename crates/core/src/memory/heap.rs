//! Memory that comes from the heap and not from an allocator, but counts against the budget of the process all the same.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;

use super::OutOfMemory;
use super::machine::{self, COUNTED_FROM, PROMISED, STRINGS};

/// What a string takes beside its bytes: two reference counts, and the heap's own header and rounding.
pub const STRING_OVERHEAD: usize = 32;
/// A thread reports its strings in steps of this many bytes, so that threads do not contend for the counter.
const REPORTED_FROM: usize = 64 << 10;

/// Room that is set aside for code that cannot fail to allocate, such as a decoder, until this is dropped.
#[must_use]
pub struct Reservation(usize);

impl Reservation {
    #[inline]
    pub fn new(bytes: usize) -> Result<Self, OutOfMemory> {
        if bytes < COUNTED_FROM {
            return Ok(Self(0));
        }
        reserve(bytes)?;
        PROMISED.fetch_add(bytes, Relaxed);
        Ok(Self(bytes))
    }
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            PROMISED.fetch_sub(self.0, Relaxed);
            machine::release(self.0);
        }
    }
}

fn reserve(bytes: usize) -> Result<(), OutOfMemory> {
    if machine::reserve(bytes) { Ok(()) } else { Err(OutOfMemory::of_heap(bytes)) }
}

/// Fails unless `bytes` more could be had now.
#[inline]
pub fn check_room(bytes: usize) -> Result<(), OutOfMemory> {
    Reservation::new(bytes).map(drop)
}

/// A vector whose capacity is counted. It should grow only through [`Self::make_room`], which can fail.
///
/// It is `pub` only so that a sealed trait can name it; the module is private.
#[derive(Default)]
pub struct CountedVec<T> {
    items: Vec<T>,
    counted_bytes: usize,
}

impl<T> CountedVec<T> {
    pub fn with_capacity(capacity: usize) -> Result<Self, OutOfMemory> {
        let mut vector = Self::from(Vec::new());
        vector.make_room(capacity)?;
        Ok(vector)
    }

    /// Makes sure that `additional` more items fit.
    #[inline]
    pub fn make_room(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        if self.items.capacity() - self.items.len() >= additional { Ok(()) } else { self.grow(additional) }
    }

    fn grow(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        let capacity = self.items.len().saturating_add(additional).max(self.items.capacity().saturating_mul(2));
        let bytes = capacity.saturating_mul(size_of::<T>());
        reserve(bytes)?;
        if self.items.try_reserve_exact(capacity - self.items.len()).is_err() {
            machine::release(bytes);
            return Err(OutOfMemory::of_heap(bytes));
        }
        machine::release(std::mem::replace(&mut self.counted_bytes, bytes));
        Ok(())
    }
}

impl<T: Clone> CountedVec<T> {
    #[inline]
    pub fn try_extend(&mut self, items: &[T]) -> Result<(), OutOfMemory> {
        self.make_room(items.len())?;
        self.items.extend_from_slice(items);
        Ok(())
    }
}

impl<T> From<Vec<T>> for CountedVec<T> {
    /// Takes a vector that is too small to be counted.
    fn from(items: Vec<T>) -> Self {
        Self { items, counted_bytes: 0 }
    }
}

impl<T> Deref for CountedVec<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.items
    }
}

impl<T> DerefMut for CountedVec<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.items
    }
}

impl<T> AsRef<[T]> for CountedVec<T> {
    fn as_ref(&self) -> &[T] {
        &self.items
    }
}

impl<T> Drop for CountedVec<T> {
    fn drop(&mut self) {
        machine::release(self.counted_bytes);
    }
}

/// The bytes of the strings that a thread has made, less those that it has freed, since it last reported.
struct Unreported(Cell<isize>);

impl Drop for Unreported {
    fn drop(&mut self) {
        STRINGS.fetch_add(self.0.get(), Relaxed);
    }
}

thread_local! {
    static UNREPORTED: Unreported = const { Unreported(Cell::new(0)) };
    /// The bytes of the strings that this thread has asked for since it last looked at the budget.
    static UNCHECKED: Cell<usize> = const { Cell::new(0) };
}

/// Notes that strings have taken `bytes` more, or fewer.
#[inline]
pub fn count_string_bytes(bytes: isize) {
    let to_report = UNREPORTED.try_with(|unreported| {
        let total = unreported.0.get() + bytes;
        let kept = if total.unsigned_abs() < REPORTED_FROM { total } else { 0 };
        unreported.0.set(kept);
        total - kept
    });
    // The thread's own counter is gone only while the thread exits.
    let to_report = to_report.unwrap_or(bytes);
    if to_report != 0 {
        STRINGS.fetch_add(to_report, Relaxed);
    }
}

/// Fails if there is no room for a string of `len` bytes. Short strings look at the budget once they add up.
#[inline]
pub fn check_room_for_string(len: usize) -> Result<(), OutOfMemory> {
    let unchecked = UNCHECKED.get().saturating_add(len).saturating_add(STRING_OVERHEAD);
    UNCHECKED.set(if unchecked < COUNTED_FROM { unchecked } else { 0 });
    check_room(unchecked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_the_machine_has_is_an_error() {
        assert!(check_room(1 << 60).is_err() && check_room_for_string(usize::MAX).is_err());
        let mut vector = CountedVec::<u64>::with_capacity(1 << 18).unwrap();
        vector.try_extend(&[7]).unwrap();
        assert!(vector.make_room(1 << 58).is_err() && vector.make_room(usize::MAX).is_err());
        assert_eq!(**vector, [7]);
    }
}
