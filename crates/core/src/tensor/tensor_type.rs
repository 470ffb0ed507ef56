//! What is known of a tensor before it exists.

use std::fmt;

use super::{Bracketed, DType, Dim, Dims, Tensor};
use crate::error::{KernelError, KernelResult};

/// A dtype, with as much of a shape as is known. It displays as `f32[?,3]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    #[doc(hidden)]
    pub dtype: DType,
    #[doc(hidden)]
    pub dims: Option<Dims>,
}

impl TensorType {
    /// A type of known rank.
    pub fn new(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Self {
        Self { dtype, dims: Some(dims.into_iter().collect()) }
    }

    /// A type of unknown rank.
    #[inline]
    pub fn unranked(dtype: DType) -> Self {
        Self { dtype, dims: None }
    }

    /// The type of a tensor, in which everything is known.
    pub fn of(tensor: &Tensor) -> Self {
        Self { dtype: tensor.dtype(), dims: Some(Dim::from_sizes(tensor.shape()).into()) }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes, if the rank is known.
    #[inline]
    pub fn dims(&self) -> Option<&[Dim]> {
        self.dims.as_deref()
    }

    /// Whether the tensor is of this type.
    #[inline]
    pub fn admits(&self, tensor: &Tensor) -> bool {
        let fits = |dims: &[Dim]| {
            dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(|(dim, &size)| dim.may_be(size))
        };
        self.dtype == tensor.dtype() && self.dims().is_none_or(fits)
    }

    #[doc(hidden)]
    #[inline]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    #[doc(hidden)]
    #[inline]
    pub fn sizes(&self) -> KernelResult<&[usize]> {
        Dim::to_sizes(self.dims().ok_or(KernelError::UNKNOWN)?)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dims() {
            Some(dims) => write!(f, "{}{}", self.dtype, Bracketed(dims)),
            None => write!(f, "{}[...]", self.dtype),
        }
    }
}
