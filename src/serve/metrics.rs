//! What Prometheus scrapes: the server's own metrics, and those that TensorFlow Serving's dashboards know by name.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chainrt_net::rpc::Gate;
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use super::models::Model;
use crate::Code;

/// A kind of request to a model, as the labels `API` and `entrypoint` spell it.
#[derive(Clone, Copy)]
pub(super) enum Api {
    Grpc(&'static str),
    Rest(&'static str),
}

impl Api {
    fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Grpc(name) => [name, "GRPC"],
            Self::Rest(name) => [name, "REST"],
        }
    }
}

pub(super) struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    durations: HistogramVec,
    loads: IntCounterVec,
    model_requests: IntCounterVec,
    request_latency: HistogramVec,
    runtime_latency: HistogramVec,
    example_total: IntCounterVec,
    example_counts: HistogramVec,
    warm_up_latency: HistogramVec,
    warm_up_records: IntCounterVec,
    queuing_latency: HistogramVec,
    batches: IntCounterVec,
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let register = |collector: C| registry.register(Box::new(collector.clone())).map(|()| collector);
    collector.and_then(register).expect("the names are valid and distinct")
}

/// The bounds of a histogram's buckets.
fn growing(first: f64, factor: f64, count: i32) -> Vec<f64> {
    (0..count).map(|power| first * factor.powi(power)).collect()
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

fn status(code: Option<Code>) -> String {
    code.map_or_else(|| "OK".to_owned(), |code| code.to_string())
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            registered(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let histogram = |name: &str, help: &str, labels: &[&str], bounds| {
            registered(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(bounds), labels))
        };
        let theirs = |name| format!(":tensorflow:serving:{name}");
        let latency = |name, help, labels: &[&str]| histogram(&theirs(name), help, labels, growing(10.0, 1.8, 33));
        Self {
            requests: counter("chainrt_requests_total", "Requests that have ended.", &["api", "code"]),
            loads: counter("chainrt_model_loads_total", "Attempts to load a version.", &["outcome"]),
            durations: histogram(
                "chainrt_request_duration_seconds",
                "Time from a request's head to its answer.",
                &["api"],
                growing(1e-4, 2.0, 20),
            ),
            model_requests: counter(&theirs("request_count"), "Requests to a model.", &["model_name", "status"]),
            request_latency: latency(
                "request_latency",
                "Microseconds of a request that succeeded.",
                &["model_name", "API", "entrypoint"],
            ),
            runtime_latency: latency(
                "runtime_latency",
                "Microseconds of a model's own work.",
                &["model_name", "API", "runtime"],
            ),
            example_total: counter(&theirs("request_example_count_total"), "Examples in all requests.", &["model"]),
            example_counts: histogram(
                &theirs("request_example_counts"),
                "Examples in one request.",
                &["model"],
                growing(1.0, 2.0, 15),
            ),
            warm_up_latency: latency(
                "model_warmup_latency",
                "Microseconds of a version's warm-up.",
                &["model_path", "status"],
            ),
            warm_up_records: counter(
                &theirs("model_warmup_records_read"),
                "Warm-up records that were read.",
                &["model_path", "status"],
            ),
            queuing_latency: latency(
                "batching_session:queuing_latency",
                "Microseconds that a request waited in its batch.",
                &["thread_pool_name"],
            ),
            batches: counter(&theirs("batching_session:wrapped_run_count"), "Batches that have run.", &[]),
            registry,
        }
    }

    /// Counts any request that has come to the gate.
    pub fn count_request(&self, api: &str, code: Option<Code>, time: Duration) {
        self.requests.with_label_values(&[api, &status(code)]).inc();
        self.durations.with_label_values(&[api]).observe(time.as_secs_f64());
    }

    pub fn count_success(&self, model: &str, api: Api, time: Duration) {
        let [api, entrypoint] = api.labels();
        self.model_requests.with_label_values(&[model, "OK"]).inc();
        self.request_latency.with_label_values(&[model, api, entrypoint]).observe(micros(time));
    }

    pub fn count_failure(&self, model: &str, code: Code) {
        self.model_requests.with_label_values(&[model, &code.to_string()]).inc();
    }

    pub fn count_run(&self, model: &str, api: Api, time: Duration) {
        let [api, _] = api.labels();
        self.runtime_latency.with_label_values(&[model, api, "TF1"]).observe(micros(time));
    }

    pub fn count_examples(&self, model: &str, count: usize) {
        self.example_total.with_label_values(&[model]).inc_by(count as u64);
        self.example_counts.with_label_values(&[model]).observe(count as f64);
    }

    pub fn count_load(&self, has_succeeded: bool) {
        self.loads.with_label_values(&[if has_succeeded { "success" } else { "failure" }]).inc();
    }

    pub fn count_warm_up(&self, folder: &Path, code: Option<Code>, records: usize, time: Duration) {
        let labels = [folder.display().to_string(), status(code)];
        self.warm_up_records.with_label_values(&labels).inc_by(records as u64);
        self.warm_up_latency.with_label_values(&labels).observe(micros(time));
    }

    pub fn count_batch(&self, pool_name: &str, waits: impl Iterator<Item = Duration>) {
        self.batches.with_label_values::<&str>(&[]).inc();
        let latency = self.queuing_latency.with_label_values(&[pool_name]);
        waits.for_each(|wait| latency.observe(micros(wait)));
    }

    pub fn render(&self, models: &[Arc<Model>], gate: &Gate) -> String {
        let current = Registry::new();
        let gauge = |name, help, labels: &[&str]| registered(&current, IntGaugeVec::new(Opts::new(name, help), labels));
        for (name, help, value) in [
            (
                "chainrt_requests_in_progress",
                "Requests that are admitted and not yet answered.",
                gate.requests_in_progress(),
            ),
            ("chainrt_queue_bytes", "Bytes that requests and unread answers hold.", gate.bytes_held()),
            ("chainrt_connections", "Connections that are open.", gate.open_connections()),
        ] {
            gauge(name, help, &[]).with_label_values::<&str>(&[]).set(value as i64);
        }
        // One model needs no label to tell it from others.
        let labels = usize::from(models.len() > 1);
        let versions = gauge("chainrt_model_version", "The latest version that is served.", &["model"][..labels]);
        for model in models {
            if let Some(&latest) = model.available().last() {
                versions.with_label_values(&[&model.name][..labels]).set(latest);
            }
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), current.gather()].concat()).unwrap_or_default()
    }
}
