//! Why a kernel failed.

use crate::memory::OutOfMemory;
use crate::tensor::AllocationError;

/// The result of a kernel's methods.
pub type KernelResult<T> = Result<T, KernelError>;

/// Why a kernel could not be created, refused its operands, or failed. The runtime adds the op and its location.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.as_deref().unwrap_or("a shape or a value that the op needs is not known yet"))]
pub struct KernelError(Option<Box<str>>);

impl KernelError {
    /// Not a failure: a shape rule has asked for more than is known before the program runs.
    pub(crate) const UNKNOWN: Self = Self(None);

    pub(crate) fn is_unknown(&self) -> bool {
        self.0.is_none()
    }

    /// The message should name the values at fault.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Some(message.into().into()))
    }
}

macro_rules! from_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for KernelError {
            fn from(error: $error) -> Self {
                Self::new(error.to_string())
            }
        }
    )*};
}

from_errors!(crate::Error, OutOfMemory, AllocationError, chainrt_kernels::cuda::Error);

/// Returns a [`KernelError`] with a formatted message.
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::kernel::KernelError::new(format!($($message)+)))
    };
}

/// Bails unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::kernel::bail!($($message)+),
        }
    };
}

pub(crate) use {bail, ensure};
