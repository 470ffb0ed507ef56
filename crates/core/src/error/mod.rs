//! Errors: that of the public interface, and that of a kernel.

mod kernel;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use chainrt_dialect::Code;
pub use chainrt_dialect::diagnostic::{Diagnostic, Diagnostics, Severity};
pub use kernel::{KernelError, KernelResult};

pub use crate::{bail, ensure};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a program could not be read, loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program is wrong: it does not parse, verify or load.
    #[error("{0}")]
    Program(Diagnostics),
    /// Ops failed while the program ran. There is a diagnostic for each that failed by itself.
    #[error("{0}")]
    Run(Diagnostics),
    /// An eager op failed.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// The run was cancelled because it took longer than this.
    #[error("the run timed out after {0:?}")]
    TimedOut(Duration),
    /// The caller's request is wrong: an unknown function, a missing argument, data that does not fit its shape.
    #[error("{0}")]
    Invalid(String),
    /// A device is absent or has failed, or the transfer guard has refused a copy.
    #[error("{0}")]
    Device(String),
    /// A data file is damaged, or holds something that is not supported.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    Format {
        /// The file that is refused.
        path: PathBuf,
        /// What is wrong with the file.
        message: String,
    },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The action that failed: `read` or `write`.
        action: &'static str,
        /// The file that was to be read or written.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
}

impl Error {
    #[doc(hidden)]
    pub fn format(path: impl Into<PathBuf>, message: impl ToString) -> Self {
        Self::Format { path: path.into(), message: message.to_string() }
    }

    #[doc(hidden)]
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { action: "read", path: path.to_owned(), source }
    }

    #[doc(hidden)]
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io { action: "write", path: path.to_owned(), source }
    }

    /// The kind of failure. For a run it is that of the first op that failed.
    pub fn code(&self) -> Code {
        match self {
            Self::Program(diagnostics) | Self::Run(diagnostics) => {
                diagnostics.first().map_or(Code::Unknown, |first| first.code())
            }
            Self::Kernel(error) => error.code(),
            Self::Cancelled => Code::Cancelled,
            Self::TimedOut(_) => Code::DeadlineExceeded,
            Self::Invalid(_) | Self::Device(_) => Code::InvalidArgument,
            Self::Format { .. } => Code::DataLoss,
            Self::Io { source, .. } => match source.kind() {
                io::ErrorKind::NotFound => Code::NotFound,
                io::ErrorKind::PermissionDenied => Code::PermissionDenied,
                _ => Code::Unknown,
            },
        }
    }

    /// Whether a device, its placement or the transfer guard is at fault. As in TensorFlow, the code does not say so.
    #[doc(hidden)]
    pub fn is_about_a_device(&self) -> bool {
        match self {
            Self::Device(_) => true,
            Self::Kernel(error) => error.is_about_a_device(),
            Self::Run(diagnostics) => diagnostics.first().is_some_and(Diagnostic::is_about_a_device),
            _ => false,
        }
    }

    /// The located messages of [`Error::Program`] and [`Error::Run`].
    pub fn diagnostics(&self) -> Option<&Diagnostics> {
        match self {
            Self::Program(diagnostics) | Self::Run(diagnostics) => Some(diagnostics),
            _ => None,
        }
    }
}

/// The choice of that name. The error lists them all.
pub fn choose<T: Copy>(noun: &str, choices: &[(&str, T)], name: &str) -> Result<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|choice| choice.0).collect();
        Error::Invalid(format!("the {noun} {name:?} must be one of: {}", names.join(", ")))
    })
}
