//! Joining tensors along their first axis, and taking rows out again.

use std::ops::Range;
use std::sync::Arc;

use super::{Shape, Tensor, with_slot};
use crate::Device;
use crate::error::{Error, KernelError, Result};
use crate::memory::Metered;

impl Tensor {
    /// Joins some rows of each of the `parts`. Those are on the host, and alike but for their first size.
    ///
    /// ```
    /// use chainrt_core::Tensor;
    ///
    /// let (a, b) = (Tensor::new(&[2], &[1, 2])?, Tensor::new(&[1], &[3])?);
    /// assert_eq!(Tensor::join_rows(&[(&b, 0..1), (&a, 1..2)])?, Tensor::new(&[2], &[3, 2])?);
    /// # Ok::<(), chainrt_core::Error>(())
    /// ```
    pub fn join_rows(parts: &[(&Self, Range<usize>)]) -> Result<Self> {
        Self::join_rows_in(parts, Metered::system())
    }

    #[doc(hidden)]
    pub fn join_rows_in(parts: &[(&Self, Range<usize>)], allocator: &Arc<Metered>) -> Result<Self> {
        let fits = |first: &Self, (part, rows): &(&Self, Range<usize>)| {
            let has_rows = part.shape().first().is_some_and(|&size| rows.start <= rows.end && rows.end <= size);
            has_rows
                && part.device() == Device::HOST
                && part.dtype() == first.dtype()
                && part.shape().get(1..) == first.shape().get(1..)
        };
        let Some((first, _)) = parts.first().filter(|(first, _)| parts.iter().all(|part| fits(first, part))) else {
            return Err(Error::Invalid(
                "the tensors to join differ in type, lack the rows, or are not on the host".to_owned(),
            ));
        };
        let mut shape = Shape::from_slice(first.shape());
        shape[0] = parts.iter().map(|(_, rows)| rows.len()).fold(0, usize::saturating_add);
        let mut joined = Self::allocate(first.dtype(), &shape, allocator).map_err(KernelError::from)?;
        if joined.is_empty() {
            return Ok(joined);
        }
        let row_len = joined.len() / shape[0];
        with_slot!(first.dtype(), T => {
            let mut rest = joined.slots_mut::<T>();
            for (part, rows) in parts {
                let taken = &part.slots::<T>()[rows.start * row_len..rows.end * row_len];
                rest.split_off_mut(..taken.len()).expect("the rows were counted").clone_from_slice(taken);
            }
        });
        Ok(joined)
    }
}
