//! Why a model cannot be imported.

use chainrt_core::kernel::KernelError;

pub(super) type Imported<T> = Result<T, ImportError>;

#[derive(Debug, thiserror::Error)]
pub(super) enum ImportError {
    /// The caller adds the model's path.
    #[error("{0}")]
    Model(String),
    /// An error that already names its file.
    #[error(transparent)]
    File(#[from] chainrt_core::Error),
}

impl From<KernelError> for ImportError {
    fn from(error: KernelError) -> Self {
        Self::Model(error.to_string())
    }
}

/// Returns an [`ImportError::Model`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::ImportError::Model(format!($($message)+)))
    };
}

pub(super) use refuse;
