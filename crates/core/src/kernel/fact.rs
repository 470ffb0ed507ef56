//! What a shape rule knows of its operands, and says of its results.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Dim, Dims, KernelError, KernelResult, TensorType, ensure};
use crate::tensor::{Bracketed, DType, Tensor};

pub type Ints = SmallVec<[i64; 6]>;

/// What is known of one operand. Asking for more gives an error that a rule passes on with `?`: that leaves the
/// results unknown, and is no failure. It displays as `bias (f32[3])`.
#[derive(Clone, Copy, Debug)]
pub struct Fact<'a> {
    pub(super) name: &'static str,
    dtype: DType,
    dims: Option<&'a [Dim]>,
    value: Option<&'a Tensor>,
    /// The flag that is set when the value is asked for.
    was_read: Option<&'a AtomicBool>,
}

impl<'a> Fact<'a> {
    #[doc(hidden)]
    #[inline]
    pub fn of(tensor: &'a Tensor) -> Self {
        Self {
            name: "the operand",
            dtype: tensor.dtype(),
            dims: Some(Dim::from_sizes(tensor.shape())),
            value: tensor.on_gpu().is_none().then_some(tensor),
            was_read: None,
        }
    }

    #[doc(hidden)]
    pub fn of_type(ty: &'a TensorType) -> Self {
        Self { name: "the operand", dtype: ty.dtype, dims: ty.dims(), value: None, was_read: None }
    }

    #[doc(hidden)]
    #[inline]
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn noting_reads(self, flag: &'a AtomicBool) -> Self {
        Self { was_read: Some(flag), ..self }
    }

    /// The type of the elements, which is always known.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The sizes, some of which may be unknown.
    #[inline]
    pub fn dims(&self) -> KernelResult<&'a [Dim]> {
        self.dims.ok_or(KernelError::UNKNOWN)
    }

    /// The sizes, if all are known.
    #[doc(hidden)]
    pub fn shape(&self) -> Option<&'a [usize]> {
        Dim::to_sizes(self.dims?).ok()
    }

    /// The sizes of an operand that must have the rank `N`.
    pub fn of_rank<const N: usize>(&self) -> KernelResult<[Dim; N]> {
        let Some(dims) = self.dims else { return Ok([Dim::UNKNOWN; N]) };
        dims.try_into().map_err(|_| KernelError::new(format!("{self} must have rank {N}")))
    }

    /// The operand itself.
    #[inline]
    pub fn value(&self) -> KernelResult<&'a Tensor> {
        if let Some(flag) = self.was_read {
            flag.store(true, Relaxed);
        }
        self.value.ok_or(KernelError::UNKNOWN)
    }

    /// The same dtype and shape, for a result.
    pub fn to_type(&self) -> TensorType {
        TensorType { dtype: self.dtype, dims: self.dims.map(Dims::from_slice) }
    }

    /// The same dtype with other sizes, for a result.
    pub fn shaped(&self, dims: impl IntoIterator<Item = Dim>) -> TensorType {
        TensorType::new(self.dtype, dims)
    }

    #[doc(hidden)]
    #[inline]
    pub fn rank(&self) -> KernelResult<usize> {
        self.dims().map(<[Dim]>::len)
    }

    #[doc(hidden)]
    pub fn of_rank_at_least(&self, rank: usize) -> KernelResult<&'a [Dim]> {
        ensure!(self.rank()? >= rank, "{self} must have at least rank {rank}");
        self.dims()
    }

    /// The elements of an integer operand of any shape.
    #[doc(hidden)]
    pub fn ints(&self) -> KernelResult<Ints> {
        let value = self.value()?;
        match self.dtype {
            DType::I32 => Ok(value.values::<i32>().iter().map(|&int| i64::from(int)).collect()),
            _ => Ok(Ints::from_slice(value.cast(DType::I64)?.values())),
        }
    }

    /// The elements of an integer operand that must be a vector.
    #[doc(hidden)]
    pub fn vector(&self) -> KernelResult<Ints> {
        self.of_rank::<1>()?;
        self.ints()
    }

    /// As in TensorFlow, a vector of one will do.
    #[doc(hidden)]
    pub fn check_scalar(&self) -> KernelResult<()> {
        ensure!(
            self.dims.is_none_or(|dims| dims.len() <= 1 && Dim::product(dims).may_be(1)),
            "{self} must be a scalar"
        );
        Ok(())
    }

    /// The one element of an integer operand.
    #[doc(hidden)]
    pub fn int(&self) -> KernelResult<i64> {
        self.check_scalar()?;
        Ok(self.ints()?[0])
    }

    /// An integer vector, read as a shape. If only its length is known, that is the rank.
    #[doc(hidden)]
    pub fn as_shape(&self) -> KernelResult<Dims> {
        let [rank] = self.of_rank()?;
        ensure!(rank.known()? <= chainrt_dialect::limits::MAX_RANK, "{self} is too long for a shape");
        if self.value().is_ok() { self.sizes() } else { Ok(Dims::from_elem(Dim::UNKNOWN, rank.known()?)) }
    }

    /// The elements of an integer operand, none of which may be negative.
    #[doc(hidden)]
    pub fn sizes(&self) -> KernelResult<Dims> {
        let sizes = self.ints()?;
        ensure!(sizes.iter().all(|&size| size >= 0), "{} has a negative size: {}", self.name, Bracketed(&sizes));
        Ok(sizes.iter().map(|&size| Dim::from(size as usize)).collect())
    }

    /// An axis of this operand, which may count from the end.
    #[doc(hidden)]
    pub fn axis(&self, axis: i64) -> KernelResult<usize> {
        self.axis_among(axis, self.rank()?)
    }

    /// As [`Self::axis`], for a result with `count` axes.
    #[doc(hidden)]
    pub fn axis_among(&self, axis: i64, count: usize) -> KernelResult<usize> {
        let count = count as i64;
        ensure!((-count..count).contains(&axis), "axis {axis} is not in [{}, {count}), as {self} requires", -count);
        Ok(axis.rem_euclid(count) as usize)
    }
}

impl fmt::Display for Fact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.to_type())
    }
}
