//! What every request goes through before a model sees it: the token, the limits and the deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use chainrt_core::Code;
use chainrt_core::memory::machine;
use chainrt_dialect::limits::MAX_RPC_BYTES;
use subtle::ConstantTimeEq;
use tokio::sync::Semaphore;

use super::compression::message_of;
use super::connections::{Connection, Connections};
use super::{Refusal, Reply, Ticket};

/// What requests may take. Past a limit on sizes or numbers, one is refused at once with `RESOURCE_EXHAUSTED`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes of one request, as it is sent and once it is inflated. The default is 64 MiB.
    pub message_bytes: usize,
    /// The most bytes of the tensors of one request and of its answer. The default is 256 MiB.
    pub tensor_bytes: usize,
    /// How many requests may be in progress, counting those whose large answer is not read yet. The default is 1,024.
    pub queue_length: usize,
    /// The most bytes that the messages, tensors and unread answers of all requests may hold. The default is 2 GiB.
    /// It is never more than half of the memory that the process may use.
    pub queue_bytes: usize,
    /// How many connections may be open. One more closes the one that has been idle longest. The default is 10,000.
    /// It is never more than seven eighths of the files that the process may open.
    pub connections: usize,
    /// A request that takes longer, from its head on, gets `DEADLINE_EXCEEDED`. Its client then has as long again to
    /// read the answer, before its connection is closed. The default is a minute.
    pub timeout: Option<Duration>,
    /// Takes the place of [`Self::timeout`] for requests over REST.
    pub rest_timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            tensor_bytes: 256 << 20,
            queue_length: 1024,
            queue_bytes: MAX_RPC_BYTES,
            connections: 10_000,
            timeout: Some(Duration::from_secs(60)),
            rest_timeout: None,
        }
    }
}

type Observer = Box<dyn Fn(&'static str, Option<Code>, Duration) + Send + Sync>;

/// Admits the requests of one server, and counts what they hold.
pub struct Gate {
    pub(super) limits: Limits,
    token: Option<String>,
    /// A callback that is told of each request: its API, how it ended, and how long it took.
    observer: Option<Observer>,
    pub(super) requests: AtomicUsize,
    pub(super) bytes: AtomicUsize,
    pub(super) connections: Arc<Connections>,
    /// Bounds the threads that encode and decode large messages, so that they do not crowd out the network's own.
    pub(super) coders: Semaphore,
}

/// A kind of request.
#[derive(Clone, Copy)]
pub struct Api {
    /// The label of its metrics.
    pub name: &'static str,
    pub framing: Framing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Grpc,
    Plain,
}

/// Tells the gate's observer of a request when it is dropped, however the request has ended.
struct Observation<'a> {
    gate: &'a Gate,
    api: &'static str,
    failure: Option<Code>,
    start: Instant,
}

impl Drop for Observation<'_> {
    fn drop(&mut self) {
        if let Some(observe) = &self.gate.observer {
            observe(self.api, self.failure, self.start.elapsed());
        }
    }
}

impl Gate {
    pub fn new(mut limits: Limits, token: Option<String>, observer: Option<Observer>) -> Arc<Self> {
        limits.queue_bytes = limits.queue_bytes.min(machine::budget() / 2);
        if let Some(files) = machine::resource_limit("Max open files") {
            limits.connections = limits.connections.min(files - files / 8);
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Self {
            connections: Connections::new(limits.connections),
            limits,
            token,
            observer,
            requests: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            coders: Semaphore::new(cores.max(4)),
        })
    }

    /// The limits, as the machine has lowered them.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn requests_in_progress(&self) -> usize {
        self.requests.load(Relaxed)
    }

    pub fn bytes_held(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn open_connections(&self) -> usize {
        self.connections.count()
    }

    /// Gives `answer` the whole message of a request that is admitted. It is dropped at the deadline.
    pub async fn pass<F: Future<Output = Result<Reply, Refusal>>>(
        self: &Arc<Self>,
        api: Api,
        request: Request,
        answer: impl FnOnce(Bytes, Ticket) -> F,
    ) -> Result<Bytes, Refusal> {
        let start = Instant::now();
        // A request that is dropped before its end was cancelled by its client.
        let mut observation = Observation { gate: self, api: api.name, failure: Some(Code::Cancelled), start };
        let (mut parts, body) = request.into_parts();
        let connection = parts.extensions.remove::<Arc<Connection>>().expect("the listener adds it to each request");
        let own_timeout = self.limits.rest_timeout.filter(|_| api.framing == Framing::Plain).or(self.limits.timeout);
        let timeout = stated_timeout(&parts.headers).into_iter().chain(own_timeout).min();
        let deadline = timeout.and_then(|timeout| start.checked_add(timeout));
        let work = async {
            self.check_token(&parts.headers)?;
            let mut ticket = Ticket::new(self, connection, deadline)?;
            let body = ticket.read(body, api.framing).await?;
            answer(message_of(body, api.framing, &parts.headers, &mut ticket).await?, ticket).await
        };
        let outcome = match deadline {
            Some(deadline) => tokio::time::timeout_at(deadline.into(), work).await.ok(),
            None => Some(work.await),
        };
        let outcome = outcome.unwrap_or_else(|| Err(Refusal::deadline_exceeded()));
        observation.failure = outcome.as_ref().err().map(|refusal| refusal.code);
        outcome.map(Bytes::from_owner)
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|given| given.0.eq_ignore_ascii_case("bearer")).map_or("", |given| given.1.trim());
        if self.token.as_ref().is_some_and(|token| !bool::from(token.as_bytes().ct_eq(given.as_bytes()))) {
            return Err(Refusal::new(
                Code::Unauthenticated,
                "the request needs the header 'Authorization: Bearer TOKEN', with this server's token",
            ));
        }
        Ok(())
    }
}

/// The client's deadline, which gRPC writes as at most eight digits, and a unit.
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
