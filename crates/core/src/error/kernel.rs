//! Why a kernel failed.

use std::any::Any;
use std::fmt;

use chainrt_dialect::diagnostic::Cause;

use super::Code;

/// The result of a kernel's methods.
pub type KernelResult<T> = Result<T, KernelError>;

/// Why a kernel could not be created, refused its operands, or failed. The runtime adds the op and its location.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.message())]
pub struct KernelError(Option<Box<Reason>>);

#[derive(Clone, Debug)]
struct Reason {
    code: Code,
    message: String,
    details: String,
    is_about_a_device: bool,
}

impl KernelError {
    /// The answer of a shape rule that asks for more than is known before the program runs. It is no failure.
    #[doc(hidden)]
    pub const UNKNOWN: Self = Self(None);

    #[doc(hidden)]
    pub fn is_unknown(&self) -> bool {
        self.0.is_none()
    }

    /// One line, which should name the values at fault. The code is [`Code::InvalidArgument`].
    pub fn new(message: impl Into<String>) -> Self {
        let code = Code::InvalidArgument;
        Self(Some(Box::new(Reason { code, message: message.into(), details: String::new(), is_about_a_device: false })))
    }

    /// Gives the error another code.
    pub fn with_code(self, code: Code) -> Self {
        self.changed(|reason| reason.code = code)
    }

    /// Adds any number of further lines to the error, such as a traceback.
    pub fn with_details(self, details: impl Into<String>) -> Self {
        self.changed(|reason| reason.details = details.into())
    }

    /// The kind of failure.
    pub fn code(&self) -> Code {
        self.0.as_ref().map_or(Code::InvalidArgument, |reason| reason.code)
    }

    /// What [`Self::with_details`] has added.
    pub fn details(&self) -> &str {
        self.0.as_ref().map_or("", |reason| &reason.details)
    }

    #[doc(hidden)]
    pub fn is_about_a_device(&self) -> bool {
        self.0.as_ref().is_some_and(|reason| reason.is_about_a_device)
    }

    /// What a diagnostic keeps of this error.
    #[doc(hidden)]
    pub fn cause(&self) -> Cause {
        Cause { code: self.code(), details: self.details().to_owned(), is_about_a_device: self.is_about_a_device() }
    }

    fn message(&self) -> &str {
        self.0.as_ref().map_or("a shape or a value that the op needs is not known yet", |reason| &reason.message)
    }

    fn changed(self, change: impl FnOnce(&mut Reason)) -> Self {
        let mut error = if self.is_unknown() { Self::new(self.message()) } else { self };
        error.0.as_deref_mut().map(change);
        error
    }

    /// Puts `context: ` before the error's message.
    #[cold]
    #[doc(hidden)]
    pub fn within(self, context: impl fmt::Display) -> Self {
        self.changed(|reason| reason.message = format!("{context}: {}", reason.message))
    }

    /// Code that panics, a user's perhaps, fails its own op and no more.
    #[cold]
    #[doc(hidden)]
    pub fn of_panic(culprit: &str, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::new(format!("{culprit} panicked: {}", text.unwrap_or("no message"))).with_code(Code::Internal)
    }
}

impl From<crate::Error> for KernelError {
    fn from(error: crate::Error) -> Self {
        match error {
            crate::Error::Kernel(error) => error,
            _ => {
                let text = error.to_string();
                let (message, details) = text.split_once('\n').unwrap_or((&text, ""));
                let converted = Self::new(message).with_code(error.code()).with_details(details);
                converted.changed(|reason| reason.is_about_a_device = error.is_about_a_device())
            }
        }
    }
}

impl From<chainrt_kernels::cuda::Error> for KernelError {
    fn from(error: chainrt_kernels::cuda::Error) -> Self {
        Self::new(error.to_string()).with_code(Code::Internal)
    }
}

/// Returns a [`KernelError`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::error::KernelError::new(format!($($message)+)))
    };
}

/// Bails unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => $crate::error::bail!($($message)+),
        }
    };
}
