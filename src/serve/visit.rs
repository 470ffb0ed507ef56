//! One request's use of a model: its share of the queue, and its line in the metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use chainrt_net::rpc::{Refusal, Ticket};

use super::metrics::Api;
use super::models::{Choice, Model};
use super::server::{Shared, check_gpus};
use super::version::Version;
use crate::Code;

/// What the requests to one model hold.
#[derive(Default)]
pub(super) struct Usage {
    requests: AtomicUsize,
    bytes: AtomicUsize,
}

/// A request that has been admitted to a version. It is counted when it is dropped, however it has ended.
pub(super) struct Visit {
    pub version: Arc<Version>,
    shared: Arc<Shared>,
    model: Arc<Model>,
    api: Api,
    bytes: usize,
    start: Instant,
    deadline: Option<Instant>,
    /// How the request has ended, if it was not dropped before that.
    outcome: Option<Result<(), Code>>,
}

impl Visit {
    pub fn begin(
        shared: &Arc<Shared>,
        api: Api,
        name: &str,
        choice: Choice<'_>,
        ticket: &Ticket,
    ) -> Result<Self, Refusal> {
        let metrics = &shared.context.metrics;
        // No label takes its value from a request, so a client cannot make the metrics grow.
        let model = shared.models.find(name, choice).inspect_err(|refusal| metrics.count_failure("", refusal.code))?;
        let version = check_gpus().and_then(|()| check_share(shared, &model)).and_then(|()| model.version(choice));
        let version = version.inspect_err(|refusal| metrics.count_failure(&model.name, refusal.code))?;
        let bytes = ticket.bytes();
        model.usage.requests.fetch_add(1, Relaxed);
        model.usage.bytes.fetch_add(bytes, Relaxed);
        let (start, deadline) = (Instant::now(), ticket.deadline());
        Ok(Self { version, shared: Arc::clone(shared), model, api, bytes, start, deadline, outcome: None })
    }

    /// Waits for the model's own work, and records how long that took.
    pub async fn time<T>(&self, call: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
        let start = Instant::now();
        let outputs = call.await?;
        self.shared.context.metrics.count_run(&self.model.name, self.api, start.elapsed());
        Ok(outputs)
    }

    pub fn count_examples(&self, count: usize) {
        self.shared.context.metrics.count_examples(&self.model.name, count);
    }

    pub fn end<T>(mut self, outcome: Result<T, Refusal>) -> Result<T, Refusal> {
        self.outcome = Some(outcome.as_ref().map(drop).map_err(|refusal| refusal.code));
        outcome
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.model.usage.requests.fetch_sub(1, Relaxed);
        self.model.usage.bytes.fetch_sub(self.bytes, Relaxed);
        let metrics = &self.shared.context.metrics;
        let is_late = || self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        match self.outcome.unwrap_or_else(|| Err(if is_late() { Code::DeadlineExceeded } else { Code::Cancelled })) {
            Ok(()) => metrics.count_success(&self.model.name, self.api, self.start.elapsed()),
            Err(code) => metrics.count_failure(&self.model.name, code),
        }
    }
}

/// Keeps the last quarter of the queue for the models that hold little of it, so that a flood on one refuses no other.
fn check_share(shared: &Shared, model: &Model) -> Result<(), Refusal> {
    let limits = shared.gate.limits();
    for (held, own, limit) in [
        (shared.gate.requests_in_progress(), &model.usage.requests, limits.queue_length),
        (shared.gate.bytes_held(), &model.usage.bytes, limits.queue_bytes),
    ] {
        if held > limit - limit / 4 {
            let models = shared.models.configured().len();
            if models > 1 && own.load(Relaxed) >= (limit / 8 / models).max(1) {
                return Err(Refusal::queue_is_full(format_args!("requests to {:?}", model.name)));
            }
        }
    }
    Ok(())
}
