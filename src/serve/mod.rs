//! A model server that TensorFlow Serving's clients, and TensorFlow's RPC client, can call.
//!
//! ```
//! use chainrt::serve::{Server, ServerOptions};
//!
//! let mut options = ServerOptions::default();
//! (options.grpc_port, options.rest_port) = (0, 0);
//! let server = Server::start("examples/digits/model.mlir", options)?;
//! println!("POST to http://{}/v1/models/model:predict", server.rest_address());
//! server.drain();
//! # Ok::<(), chainrt::Error>(())
//! ```

mod batching;
mod files;
mod grpc;
mod json;
mod metrics;
mod model;
mod options;
mod rest;
mod versions;
mod warmup;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::{fmt, io};

use chainrt_net::reactor;
use chainrt_net::rpc::{self, Gate, Listener, Refusal, Site, abridged};
use parking_lot::RwLock;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use crate::{Code, Device, Error, Result};
use metrics::Metrics;
use model::Model;
use versions::Versions;

pub use chainrt_net::rpc::Limits;
pub use options::{Batching, IndependentRows, ServerOptions, Tls};

/// The most bytes of a gRPC health check. It passes no gate, and holds just the name of a service.
const MAX_HEALTH_REQUEST: usize = 1024;

/// Serves one model until it is [drained](Self::drain) or dropped.
pub struct Server {
    shared: Arc<Shared>,
    grpc: Listener,
    rest: Listener,
    health: HealthReporter,
    /// Dropping it ends the thread that looks for new versions.
    _watching: mpsc::Sender<()>,
}

/// What the handlers of both ports share.
struct Shared {
    name: String,
    options: ServerOptions,
    /// A request keeps the version that it began with.
    current: RwLock<Arc<Model>>,
    is_ready: AtomicBool,
    gate: Arc<Gate>,
    metrics: Arc<Metrics>,
}

impl Shared {
    fn model(&self) -> Arc<Model> {
        Arc::clone(&self.current.read())
    }

    /// The model that a request names.
    fn find(&self, name: &str, version: Option<i64>) -> Result<Arc<Model>, Refusal> {
        check_gpus()?;
        let model = self.model();
        if name == self.name && version.is_none_or(|version| version == model.version) {
            return Ok(model);
        }
        let name = abridged(name);
        let request =
            version.map_or_else(|| format!("Latest({name})"), |version| format!("Specific({name}, {version})"));
        Err(Refusal::new(Code::NotFound, format!("Servable not found for request: {request}")))
    }
}

impl Server {
    /// Loads and warms a model, and begins to answer. `path` is anything that [`Program::load`](crate::Program::load)
    /// takes, or a folder of numbered versions, of which the latest that can answer is served.
    pub fn start(path: impl AsRef<Path>, options: ServerOptions) -> Result<Self> {
        options.check()?;
        let tls = options.tls.as_ref().map(Tls::acceptor).transpose()?;
        let bind = |port| rpc::bind((&*options.host, port), &format!("{}:{port}", options.host));
        let grpc = bind(options.grpc_port)?;
        let rest = bind(options.rest_port)?;
        let path = path.as_ref();
        let metrics = Arc::new(Metrics::new());
        let (versions, model) = Versions::open(path, &options, &metrics)?;
        let (health, health_service) = tonic_health::server::health_reporter();
        let (observed, reporter) = (Arc::clone(&metrics), health.clone());
        let observer = Box::new(move |kind, code: Option<Code>, time| {
            observed.count_request(kind, code, time);
            // gRPC's health is pushed to its clients, and a fault shows first in a request that fails.
            if code.is_some()
                && check_gpus().is_err()
                && let Ok(handle) = reactor::handle()
            {
                handle.spawn(set_health(reporter.clone(), ServingStatus::NotServing));
            }
        });
        let stem = || std::path::absolute(path).ok()?.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        let shared = Arc::new(Shared {
            name: options.name.clone().or_else(stem).unwrap_or_else(|| "default".to_owned()),
            current: RwLock::new(Arc::new(model)),
            is_ready: AtomicBool::new(true),
            gate: Gate::new(options.limits.clone(), options.token.clone(), Some(observer)),
            metrics,
            options,
        });
        let health_service = health_service.max_decoding_message_size(MAX_HEALTH_REQUEST);
        let routes = grpc::routes(&shared).route_service("/grpc.health.v1.Health/{*method}", health_service);
        let grace = shared.options.drain_timeout;
        let site = |router| Site { router, gate: Arc::clone(&shared.gate), tls: tls.clone(), grace };
        let grpc = Listener::start(grpc, site(routes))?;
        let rest = Listener::start(rest, site(rest::routes(&shared)))?;
        let _watching = versions.watch(Arc::clone(&shared)).map_err(cannot_start)?;
        let server = Self { shared, grpc, rest, health, _watching };
        server.report(ServingStatus::Serving);
        Ok(server)
    }

    /// The name that requests must give.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// The version that is served now. A model that is not in a folder of versions is version 1.
    pub fn version(&self) -> i64 {
        self.shared.model().version
    }

    /// The address of the gRPC listener, with the port that the system chose if that was left to it.
    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc.address
    }

    /// The address of the REST listener, with the port that the system chose if that was left to it.
    pub fn rest_address(&self) -> SocketAddr {
        self.rest.address
    }

    /// Reports that it is not ready, goes on for [`ServerOptions::drain_delay`], closes its ports, and returns when
    /// the requests in progress are answered.
    pub fn drain(self) {
        self.report(ServingStatus::NotServing);
        std::thread::sleep(self.shared.options.drain_delay);
        let ended = [self.grpc.stop(), self.rest.stop()];
        let mut health = self.health;
        wait_for(async move {
            // That ends the streams of those who watch the health, which would keep their connections open.
            for service in grpc::SERVICES {
                health.clear_service_status(service).await;
            }
            futures_util::future::join_all(ended).await;
        });
    }

    fn report(&self, status: ServingStatus) {
        self.shared.is_ready.store(status == ServingStatus::Serving, Relaxed);
        wait_for(set_health(self.health.clone(), status));
    }
}

async fn set_health(health: HealthReporter, status: ServingStatus) {
    for service in grpc::SERVICES {
        health.set_service_status(service, status).await;
    }
}

/// A server whose GPU is lost sends its clients to another replica.
fn check_gpus() -> Result<(), Refusal> {
    Device::check_gpus().map_err(|error| Refusal::new(Code::Unavailable, error.to_string()))
}

/// Unlike `block_on`, it does not mind a caller who is within a runtime of their own.
fn wait_for(future: impl Future<Output = ()> + Send + 'static) {
    let (sender, receiver) = mpsc::channel::<()>();
    if let Ok(handle) = reactor::handle() {
        handle.spawn(async move {
            future.await;
            drop(sender);
        });
        let _ = receiver.recv();
    }
}

fn cannot_start(error: io::Error) -> Error {
    Error::Invalid(format!("cannot start the thread that looks for new versions: {error}"))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("name", &self.name()).field("version", &self.version()).finish_non_exhaustive()
    }
}
