//! What every request goes through before a model sees it: the token, the limits and the deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, header};

use http_body_util::BodyExt;
use prost::Message;
use subtle::ConstantTimeEq;

use crate::error::KernelError;
use crate::limits::MAX_RPC_BYTES;
use crate::tensor::proto::TensorProto;
use crate::{ByteString, Code, Error, Tensor};

/// A gRPC message begins with a flag and its length.
pub(super) const PREFIX: usize = 5;

/// Past these a request is refused at once, with `RESOURCE_EXHAUSTED`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Of one request as it is sent. The default is 64 MiB.
    pub message_bytes: usize,
    /// Of all the tensors of one request and of its answer. The default is 256 MiB.
    pub tensor_bytes: usize,
    /// How many requests may be in progress. The default is 1,024.
    pub queue_length: usize,
    /// Of the messages and tensors of all those together. The default is 2 GiB.
    pub queue_bytes: usize,
    /// A request that takes longer, from its first byte, gets `DEADLINE_EXCEEDED`. The default is a minute.
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        let timeout = Some(Duration::from_secs(60));
        Self {
            message_bytes: 64 << 20,
            tensor_bytes: 256 << 20,
            queue_length: 1024,
            queue_bytes: MAX_RPC_BYTES,
            timeout,
        }
    }
}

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
        const LONGEST: usize = 2000;
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST));
        Self { code, message, is_too_large: false }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    fn too_large(what: &str, limit: usize) -> Self {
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

type Observer = Box<dyn Fn(&'static str, Option<Code>, Duration) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Gate {
    limits: Limits,
    token: Option<String>,
    /// It is told of each request: its kind, how it ended, and how long it took.
    observer: Option<Observer>,
    requests: AtomicUsize,
    bytes: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    Grpc,
    Plain,
}

/// A request's place in the queue, and its share of the memory.
pub(crate) struct Ticket {
    gate: Arc<Gate>,
    bytes: usize,
    tensor_bytes: usize,
}

/// A request that is dropped was cancelled by its client.
struct Observation<'a>(&'a Gate, &'static str, Option<Code>, Instant);

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        self.0.observer.iter().for_each(|observe| observe(self.1, self.2, self.3.elapsed()));
    }
}

impl Gate {
    pub fn new(limits: Limits, token: Option<String>, observer: Option<Observer>) -> Arc<Self> {
        Arc::new(Self { limits, token, observer, ..Self::default() })
    }

    pub fn requests_in_progress(&self) -> usize {
        self.requests.load(Relaxed)
    }

    /// Gives `answer` the whole body of a request that is admitted. It is dropped at the deadline.
    pub async fn pass<T, F: Future<Output = Result<T, Refusal>>>(
        self: &Arc<Self>,
        (kind, framing): (&'static str, Framing),
        request: Request,
        answer: impl FnOnce(Bytes, Ticket) -> F,
    ) -> Result<T, Refusal> {
        let mut observation = Observation(self, kind, Some(Code::Cancelled), Instant::now());
        let (parts, body) = request.into_parts();
        let timeout = stated_timeout(&parts.headers).into_iter().chain(self.limits.timeout).min();
        let work = async {
            let mut ticket = self.admit(&parts.headers)?;
            answer(ticket.read(body, framing).await?, ticket).await
        };
        let outcome = match timeout {
            Some(timeout) => tokio::time::timeout(timeout, work).await.ok(),
            None => Some(work.await),
        };
        let outcome = outcome.unwrap_or_else(|| Err(Refusal::new(Code::DeadlineExceeded, "Deadline Exceeded")));
        observation.2 = outcome.as_ref().err().map(|refusal| refusal.code);
        outcome
    }

    fn admit(self: &Arc<Self>, headers: &HeaderMap) -> Result<Ticket, Refusal> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|given| given.0.eq_ignore_ascii_case("bearer")).map_or("", |given| given.1.trim());
        if self.token.as_ref().is_some_and(|token| !bool::from(token.as_bytes().ct_eq(given.as_bytes()))) {
            return Err(Refusal::new(
                Code::Unauthenticated,
                "the request needs the header 'Authorization: Bearer TOKEN', with this server's token",
            ));
        }
        let (earlier, limit) = (self.requests.fetch_add(1, Relaxed), self.limits.queue_length);
        let ticket = Ticket { gate: Arc::clone(self), bytes: 0, tensor_bytes: 0 };
        if earlier >= limit {
            return Err(Refusal::new(Code::ResourceExhausted, format!("the queue is full, with {limit} requests")));
        }
        Ok(ticket)
    }
}

/// gRPC's: at most eight digits, and a unit.
fn stated_timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let units = [
        ("n", 1),
        ("u", 1_000),
        ("m", 1_000_000),
        ("S", 1_000_000_000),
        ("M", 60_000_000_000),
        ("H", 3_600_000_000_000),
    ];
    Duration::from_nanos(units.iter().find(|known| known.0 == unit)?.1).checked_mul(digits.parse().ok()?)
}

impl Ticket {
    fn charge(&mut self, bytes: usize) -> Result<(), Refusal> {
        let limit = self.gate.limits.queue_bytes;
        let grow = |total: usize| total.checked_add(bytes).filter(|&total| total <= limit);
        let full = |_| Refusal::new(Code::ResourceExhausted, format!("the queue is full, with up to {limit} bytes"));
        self.gate.bytes.fetch_update(Relaxed, Relaxed, grow).map_err(full)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Before memory is taken for a tensor.
    pub fn charge_tensor(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.tensor_bytes = self.tensor_bytes.saturating_add(bytes);
        if self.tensor_bytes > self.gate.limits.tensor_bytes {
            return Err(Refusal::too_large(
                "the tensors of the request and its answer have",
                self.gate.limits.tensor_bytes,
            ));
        }
        self.charge(bytes)
    }

    /// Before they are encoded, which takes several times their memory.
    pub fn charge_answer(&mut self, outputs: &[Tensor]) -> Result<(), Refusal> {
        let bytes = |tensor: &Tensor| match tensor.as_slice::<ByteString>() {
            Some(texts) => texts.iter().map(|text| text.len() + size_of::<ByteString>()).fold(0, usize::saturating_add),
            None => tensor.len() * tensor.dtype().size().unwrap_or(0),
        };
        outputs.iter().try_for_each(|output| self.charge_tensor(bytes(output)))
    }

    /// From an encoded `TensorProto`.
    pub fn decode(&mut self, bytes: Bytes) -> Result<Tensor, Refusal> {
        let malformed =
            |why: &dyn std::fmt::Display| Refusal::invalid(format!("Failed to parse input tensor from proto. ({why})"));
        let proto = TensorProto::decode(bytes).map_err(|error| malformed(&error))?;
        self.charge_tensor(proto.expanded_bytes().saturating_add(size_of::<Tensor>()))?;
        proto.to_tensor().map_err(|error| malformed(&error))
    }

    async fn read(&mut self, mut body: Body, framing: Framing) -> Result<Bytes, Refusal> {
        let (limit, prefix) = (self.gate.limits.message_bytes, if framing == Framing::Grpc { PREFIX } else { 0 });
        let mut bytes = Vec::new();
        loop {
            let coming = usize::try_from(axum::body::HttpBody::size_hint(&body).lower()).unwrap_or(usize::MAX);
            let stated =
                bytes.get(1..prefix).and_then(|length: &[u8]| length.try_into().ok()).map_or(0, u32::from_be_bytes);
            if bytes.len().saturating_add(coming).saturating_sub(prefix).max(stated as usize) > limit {
                return Err(Refusal::too_large("the request has", limit));
            }
            let Some(frame) = body.frame().await else { return Ok(bytes.into()) };
            let frame =
                frame.map_err(|error| Refusal::new(Code::Cancelled, format!("the request broke off: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            self.charge(data.len())?;
            bytes.extend_from_slice(&data);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.gate.requests.fetch_sub(1, Relaxed);
        self.gate.bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// Encoding or decoding many `bytes` would hold up every other connection of this thread.
pub(crate) fn off_the_reactor<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > 256 << 10 { tokio::task::block_in_place(work) } else { work() }
}
