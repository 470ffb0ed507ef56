//! The results of a kernel.

use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

/// A list that needs no allocation for one item. Make it with `.into()` from an item or an array, or collect it.
#[derive(Clone, Debug)]
pub struct List<T>(pub SmallVec<[T; 1]>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T> From<T> for List<T> {
    fn from(item: T) -> Self {
        Self(SmallVec::from_buf([item]))
    }
}

impl<T, const N: usize> From<[T; N]> for List<T> {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
