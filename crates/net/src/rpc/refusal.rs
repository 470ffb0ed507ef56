//! What a client is told when its request fails.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use chainrt_core::error::KernelError;
use chainrt_core::memory::OutOfMemory;
use chainrt_core::{Code, Error};
use serde_json::json;

/// The status that nginx has made usual for a request that its client has given up.
const CLIENT_CLOSED_REQUEST: u16 = 499;

/// Why a request is not answered.
#[derive(Clone, Debug)]
pub struct Refusal {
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

    pub fn queue_is_full(with: impl std::fmt::Display) -> Self {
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

/// The status and the body are those of TensorFlow Serving's REST API.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.code {
            _ if self.is_too_large => StatusCode::PAYLOAD_TOO_LARGE,
            Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Cancelled => StatusCode::from_u16(CLIENT_CLOSED_REQUEST).expect("it has three digits"),
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let challenge = (self.code == Code::Unauthenticated).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        let content_type = [(header::CONTENT_TYPE, "application/json")];
        (status, content_type, challenge, format!("{}\n", json!({ "error": self.message }))).into_response()
    }
}

/// The start of a name from a request, which is all of it that a refusal should quote.
pub fn abridged(name: &str) -> &str {
    const MAX_QUOTED: usize = 200;
    &name[..name.floor_char_boundary(MAX_QUOTED)]
}
