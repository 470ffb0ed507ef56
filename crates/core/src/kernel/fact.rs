//! What a shape rule knows of its operands, and says of its results.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Dim, Dims, KernelError, KernelResult, TensorType, ensure};
use crate::tensor::{Bracketed, DType, Tensor};

pub type Ints = SmallVec<[i64; 6]>;

/// An element of a small tensor of integers that is computed from shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Int {
    Known(i64),
    /// The element is this symbol, or [`Dim::UNKNOWN`]. A symbol that a shape rule is given is never negative.
    Open(Dim),
}

pub type PartialInts = SmallVec<[Int; 4]>;

impl Int {
    pub fn get(self) -> Option<i64> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }

    /// The element as a size. A negative one is unknown.
    pub fn to_dim(self) -> Dim {
        match self {
            Self::Known(value) => Dim::from_signed(value),
            Self::Open(dim) => dim,
        }
    }
}

impl From<Dim> for Int {
    fn from(dim: Dim) -> Self {
        dim.get().and_then(|size| i64::try_from(size).ok()).map_or(Self::Open(dim), Self::Known)
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Open(dim) => dim.fmt(f),
        }
    }
}

/// What is known of one operand. Asking for more gives an error that a rule passes on with `?`: that leaves the
/// results unknown, and is no failure. It displays as `bias (f32[3])`.
#[derive(Clone, Copy, Debug)]
pub struct Fact<'a> {
    pub(super) name: &'static str,
    dtype: DType,
    dims: Option<&'a [Dim]>,
    value: Option<&'a Tensor>,
    /// What is known of the elements of an integer operand whose value is not.
    partial: Option<&'a PartialInts>,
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
            partial: None,
            was_read: None,
        }
    }

    #[doc(hidden)]
    pub fn of_type(ty: &'a TensorType) -> Self {
        Self { name: "the operand", dtype: ty.dtype, dims: ty.dims(), value: None, partial: None, was_read: None }
    }

    #[doc(hidden)]
    pub fn with_partial_ints(self, partial: &'a PartialInts) -> Self {
        Self { partial: Some(partial), ..self }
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

    /// As [`Self::ints`], but some of the elements may be unknown.
    #[doc(hidden)]
    pub fn partial_ints(&self) -> KernelResult<PartialInts> {
        match self.partial {
            Some(partial) => Ok(partial.clone()),
            None => Ok(self.ints()?.into_iter().map(Int::Known).collect()),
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
        self.sizes_as_far_as_known(rank.known()?)
    }

    /// As [`Self::sizes`] for an operand of `len` elements, but those that are not known are unknown sizes.
    #[doc(hidden)]
    pub fn sizes_as_far_as_known(&self, len: usize) -> KernelResult<Dims> {
        let has_elements = self.value().is_ok() || self.partial.is_some();
        if has_elements { self.sizes() } else { Ok(Dims::from_elem(Dim::UNKNOWN, len)) }
    }

    /// The first element of an integer operand that has one, as a size that may be unknown.
    #[doc(hidden)]
    pub fn size(&self) -> KernelResult<Dim> {
        Ok(self.sizes_as_far_as_known(1)?[0])
    }

    /// The elements of an integer operand, none of which may be negative.
    #[doc(hidden)]
    pub fn sizes(&self) -> KernelResult<Dims> {
        let sizes = self.partial_ints()?;
        let has_negative = sizes.iter().filter_map(|size| size.get()).any(i64::is_negative);
        ensure!(!has_negative, "{} has a negative size: {}", self.name, Bracketed(&sizes));
        Ok(sizes.iter().map(|size| size.to_dim()).collect())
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
