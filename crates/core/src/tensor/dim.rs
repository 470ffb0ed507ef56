//! The size of one axis, which may not be known yet.

use std::fmt;
use std::ops::{Add, Mul};

use smallvec::SmallVec;

use crate::error::{KernelError, KernelResult};

pub type Dims = SmallVec<[Dim; 4]>;

/// The size of an axis in a shape rule. Sums and products of unknown sizes are unknown; they never overflow.
///
/// An unknown size may have an identity, which it keeps wherever a rule copies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, bytemuck::TransparentWrapper)]
#[repr(transparent)]
pub struct Dim(usize);

/// Where arithmetic saturates. No tensor is this large, so making one fails with a clear error.
const MAX_SIZE: usize = isize::MAX as usize + 1;

impl Dim {
    /// A size that is not known.
    pub const UNKNOWN: Self = Self(usize::MAX);

    /// The size, if it is known.
    #[inline]
    pub fn get(self) -> Option<usize> {
        (self.0 <= MAX_SIZE).then_some(self.0)
    }

    /// An unknown size that has an identity. What the index means is up to the analysis that gives it.
    #[doc(hidden)]
    pub fn symbol(index: u32) -> Self {
        Self(MAX_SIZE + 1 + index as usize)
    }

    /// The index of a [`Self::symbol`].
    #[doc(hidden)]
    #[inline]
    pub fn symbol_index(self) -> Option<u32> {
        u32::try_from(self.0.checked_sub(MAX_SIZE + 1)?).ok()
    }

    /// The size. If it is not known, the error ends the rule and leaves all its results unknown.
    #[inline]
    pub fn known(self) -> KernelResult<usize> {
        self.get().ok_or(KernelError::UNKNOWN)
    }

    /// Whether the two can turn out equal.
    pub fn may_be(self, other: impl Into<Self>) -> bool {
        self.merge(other.into()).is_some()
    }

    /// What is known of two sizes that must be equal, or `None` if they differ.
    #[inline]
    pub fn merge(self, other: Self) -> Option<Self> {
        (self == other || self.0.max(other.0) > MAX_SIZE).then_some(Self(self.0.min(other.0)))
    }

    /// Applies `f` to a known size.
    #[doc(hidden)]
    pub fn map(self, f: impl FnOnce(usize) -> usize) -> Self {
        self.get().map_or(Self::UNKNOWN, |size| f(size).into())
    }

    /// The number of elements of a shape.
    #[inline]
    pub fn product(dims: &[Self]) -> Self {
        dims.iter().fold(Self(1), |product, &dim| product * dim)
    }

    /// As TensorFlow and MLIR store a size: any negative number is unknown.
    #[doc(hidden)]
    pub fn from_signed(size: i64) -> Self {
        usize::try_from(size).map_or(Self::UNKNOWN, Self::from)
    }

    /// A tensor's shape, as it is.
    #[doc(hidden)]
    #[inline]
    pub fn from_sizes(sizes: &[usize]) -> &[Self] {
        bytemuck::TransparentWrapper::wrap_slice(sizes)
    }

    /// The sizes, if all are known.
    #[doc(hidden)]
    #[inline]
    pub fn to_sizes(dims: &[Self]) -> KernelResult<&[usize]> {
        if dims.iter().any(|dim| dim.0 > MAX_SIZE) {
            Err(KernelError::UNKNOWN)
        } else {
            Ok(bytemuck::TransparentWrapper::peel_slice(dims))
        }
    }

    /// What is known of two shapes that must be equal, or `None` if they differ.
    #[doc(hidden)]
    pub fn merge_all(a: &[Self], b: &[Self]) -> Option<Dims> {
        if a.len() == b.len() { a.iter().zip(b).map(|(a, b)| a.merge(*b)).collect() } else { None }
    }

    /// The shape that two broadcast to, or `None` if they do not.
    #[doc(hidden)]
    pub fn broadcast(a: &[Self], b: &[Self]) -> Option<Dims> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut dims = Dims::from_slice(long);
        for (dim, &other) in dims.iter_mut().rev().zip(short.iter().rev()).filter(|pair| pair.1.0 != 1) {
            *dim = match (dim.get(), other.get()) {
                (Some(1), _) => other,
                // Either of two unknown sizes may be the 1.
                (None, None) if *dim != other => Self::UNKNOWN,
                _ => dim.merge(other)?,
            };
        }
        Some(dims)
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self(size.min(MAX_SIZE))
    }
}

impl<T: Into<Dim>> Add<T> for Dim {
    type Output = Self;

    fn add(self, other: T) -> Self {
        let other = other.into();
        match (self.get(), other.get()) {
            (Some(a), Some(b)) => a.saturating_add(b).into(),
            (Some(0), _) => other,
            (_, Some(0)) => self,
            _ => Self::UNKNOWN,
        }
    }
}

impl<T: Into<Dim>> Mul<T> for Dim {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let other = other.into();
        match (self.get(), other.get()) {
            (Some(a), Some(b)) => a.saturating_mul(b).into(),
            (Some(0), _) | (_, Some(1)) => self,
            (_, Some(0)) | (Some(1), _) => other,
            _ => Self::UNKNOWN,
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get() {
            Some(size) => size.fmt(f),
            None => f.write_str("?"),
        }
    }
}
