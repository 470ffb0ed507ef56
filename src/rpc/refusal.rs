//! What a client is told when its request fails.

use crate::error::KernelError;
use crate::memory::OutOfMemory;
use crate::{Code, Error};

/// Why a request is not answered.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub code: Code,
    pub message: String,
    /// HTTP tells a request that is too large from a server that is too busy.
    pub is_too_large: bool,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        /// A gRPC status travels in a header, which clients allow 8 KiB, and escaping can triple it.
        const MAX_MESSAGE: usize = 2000;
        let message = message.into();
        Self { code, message: message[..message.floor_char_boundary(MAX_MESSAGE)].to_owned(), is_too_large: false }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub(super) fn deadline_exceeded() -> Self {
        Self::new(Code::DeadlineExceeded, "Deadline Exceeded")
    }

    pub(super) fn queue_is_full(with: impl std::fmt::Display) -> Self {
        Self::new(Code::ResourceExhausted, format!("the queue is full, with {with}"))
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self {
            is_too_large: true,
            ..Self::new(Code::ResourceExhausted, format!("{what} more than the limit of {limit} bytes"))
        }
    }
}

impl From<Error> for Refusal {
    /// A client has no business with the paths and the text of the server's program.
    fn from(error: Error) -> Self {
        let first = error.diagnostics().and_then(|all| all.first());
        Self::new(error.code(), first.map_or_else(|| error.to_string(), |first| first.message().to_owned()))
    }
}

impl From<Refusal> for KernelError {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.message).with_code(refusal.code)
    }
}

impl From<KernelError> for Refusal {
    fn from(error: KernelError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl From<OutOfMemory> for Refusal {
    fn from(error: OutOfMemory) -> Self {
        KernelError::from(error).into()
    }
}

/// The start of a name from a request, which is all of it that a refusal should quote.
pub(crate) fn abridged(name: &str) -> &str {
    const MAX_QUOTED: usize = 200;
    &name[..name.floor_char_boundary(MAX_QUOTED)]
}
