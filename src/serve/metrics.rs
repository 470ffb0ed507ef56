//! What Prometheus scrapes.

use std::time::Duration;

use chainrt_net::rpc::Gate;
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

use crate::Code;

/// No label takes its value from a request, so a client cannot make them grow.
pub(super) struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    durations: HistogramVec,
    loads: IntCounterVec,
    version: IntGauge,
    in_progress: IntGauge,
    queue_bytes: IntGauge,
    connections: IntGauge,
}

fn registered<C: Collector + Clone + 'static>(registry: &Registry, collector: prometheus::Result<C>) -> C {
    let register = |collector: C| registry.register(Box::new(collector.clone())).map(|()| collector);
    collector.and_then(register).expect("the names are valid and distinct")
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help, labels| registered(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        let gauge = |name, help| registered(&registry, IntGauge::new(name, help));
        let durations = HistogramOpts::new("chainrt_request_duration_seconds", "From a request's head to its answer.")
            .buckets((0..20).map(|power| 1e-4 * f64::from(1 << power)).collect());
        Self {
            requests: counter("chainrt_requests_total", "Requests that have ended.", &["api", "code"]),
            loads: counter("chainrt_model_loads_total", "Attempts to load a version.", &["outcome"]),
            durations: registered(&registry, HistogramVec::new(durations, &["api"])),
            version: gauge("chainrt_model_version", "The version that is served."),
            in_progress: gauge("chainrt_requests_in_progress", "Requests that are admitted and not yet answered."),
            queue_bytes: gauge("chainrt_queue_bytes", "Bytes that requests and unread answers hold."),
            connections: gauge("chainrt_connections", "Connections that are open."),
            registry,
        }
    }

    pub fn count_request(&self, api: &str, code: Option<Code>, time: Duration) {
        let code = code.map(|code| code.to_string());
        self.requests.with_label_values(&[api, code.as_deref().unwrap_or("OK")]).inc();
        self.durations.with_label_values(&[api]).observe(time.as_secs_f64());
    }

    pub fn count_load(&self, has_succeeded: bool) {
        self.loads.with_label_values(&[if has_succeeded { "success" } else { "failure" }]).inc();
    }

    pub fn render(&self, version: i64, gate: &Gate) -> String {
        self.version.set(version);
        self.in_progress.set(gate.requests_in_progress() as i64);
        self.queue_bytes.set(gate.bytes_held() as i64);
        self.connections.set(gate.open_connections() as i64);
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}
