//! Starting a server, and stopping it without the loss of a request.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use chainrt_net::reactor;
use chainrt_net::rpc::{Gate, Listener, Refusal, Site, TcpPort};
use tokio_rustls::TlsAcceptor;
use tonic::codec::CompressionEncoding;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::config::ConfigFile;
use super::metrics::Metrics;
use super::models::{Models, Progress};
use super::{Context, ModelConfig, ServerOptions, grpc, rest};
use crate::{Code, Device, Error, Result, ThreadPool};

/// The most bytes of a gRPC health check. It passes no gate, and holds just the name of a service.
const MAX_HEALTH_REQUEST: usize = 1024;

/// Serves models until it is [drained](Self::drain) or dropped.
pub struct Server {
    shared: Arc<Shared>,
    first_name: String,
    grpc_address: SocketAddr,
    rest_address: SocketAddr,
    listeners: Vec<Listener>,
    health: HealthReporter,
    /// Dropping it ends the thread that reads the config file again.
    _polling: Option<mpsc::Sender<()>>,
}

/// What the handlers of all ports share.
pub(super) struct Shared {
    pub context: Arc<Context>,
    pub models: Arc<Models>,
    pub gate: Arc<Gate>,
    pub is_ready: AtomicBool,
    pub allows_reload: bool,
}

/// A server whose options have been checked, and which has no models yet.
struct Prepared {
    context: Arc<Context>,
    models: Arc<Models>,
    grpc_tls: Option<TlsAcceptor>,
    rest_tls: Option<TlsAcceptor>,
}

impl Server {
    /// Loads and warms a model, and begins to answer. `path` is anything that [`Program::load`](crate::Program::load)
    /// takes, or a folder of numbered versions, of which the latest that can answer is served.
    pub fn start(path: impl AsRef<Path>, options: ServerOptions) -> Result<Self> {
        let path = path.as_ref();
        std::fs::metadata(path).map_err(Error::reading(path))?;
        let stem = || std::path::absolute(path).ok()?.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        let name = options.name.clone().or_else(stem).unwrap_or_else(|| Models::DEFAULT_NAME.to_owned());
        let prepared = Prepared::new(options)?;
        if prepared.context.options.name.is_none() {
            prepared.models.make_default(&name);
        }
        let progress = prepared.models.apply(vec![ModelConfig::new(name, path)])?;
        prepared.listen(progress)
    }

    /// Loads several models, and begins to answer once each is available, has failed, or is found to have no version.
    /// It fails only if none can be served.
    pub fn start_models(models: Vec<ModelConfig>, options: ServerOptions) -> Result<Self> {
        let prepared = Prepared::new(options)?;
        let progress = prepared.models.apply(models)?;
        prepared.listen(progress)
    }

    /// As [`Self::start_models`], with the models of TensorFlow Serving's `ModelServerConfig` in a text file. The file
    /// is read again at each [`ServerOptions::config_poll_interval`].
    pub fn start_from_config(file: impl AsRef<Path>, options: ServerOptions) -> Result<Self> {
        let prepared = Prepared::new(options)?;
        let config = ConfigFile::new(file.as_ref(), &prepared.context, &prepared.models);
        let server = prepared.listen(config.apply()?)?;
        Ok(Self { _polling: config.poll()?, ..server })
    }

    /// Replaces the list of models, and returns when those that are new or changed are available.
    ///
    /// A list that breaks a rule changes nothing. If a model fails to load, the rest of the list holds all the same.
    pub fn reload(&self, models: Vec<ModelConfig>) -> Result<()> {
        wait_for(self.shared.models.apply(models)?.until_available())?
    }

    /// The name of the model that the server was started with, or of the first of them.
    pub fn name(&self) -> &str {
        &self.first_name
    }

    /// The latest version of that model that is served now, or 0 if there is none. A model that is not in a folder of
    /// versions is version 1.
    pub fn version(&self) -> i64 {
        self.versions(self.name()).last().copied().unwrap_or(0)
    }

    /// The names of the models in the current config.
    pub fn models(&self) -> Vec<String> {
        self.shared.models.configured().iter().map(|model| model.name.clone()).collect()
    }

    /// The versions of a model that are served now, in rising order.
    pub fn versions(&self, model: &str) -> Vec<i64> {
        self.shared.models.get(model).map_or_else(Vec::new, |model| model.available())
    }

    /// The address of the gRPC listener, with the port that the system chose if that was left to it.
    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc_address
    }

    /// The address of the REST listener, likewise. Its port is 0 unless [`ServerOptions::serves_rest`].
    pub fn rest_address(&self) -> SocketAddr {
        self.rest_address
    }

    /// Reports that it is not ready, goes on for [`ServerOptions::drain_delay`], closes its ports, and returns when
    /// the requests in progress are answered.
    pub fn drain(self) {
        self.report(ServingStatus::NotServing);
        std::thread::sleep(self.shared.context.options.drain_delay);
        let ended: Vec<_> = self.listeners.into_iter().map(Listener::stop).collect();
        let mut health = self.health;
        let _ = wait_for(async move {
            // That ends the streams of those who watch the health, which would keep their connections open.
            for service in grpc::SERVICES {
                health.clear_service_status(service).await;
            }
            futures_util::future::join_all(ended).await;
        });
    }

    fn report(&self, status: ServingStatus) {
        self.shared.is_ready.store(status == ServingStatus::Serving, Relaxed);
        let _ = wait_for(set_health(self.health.clone(), status));
    }
}

impl Prepared {
    fn new(mut options: ServerOptions) -> Result<Self> {
        options.check()?;
        let grpc_tls = options.tls.as_ref().map(super::Tls::acceptor).transpose()?;
        let rest_tls = grpc_tls.clone().filter(|_| options.tls.as_ref().is_some_and(super::Tls::covers_rest));
        // The ports stay closed while the models load, but one that is taken is reported at once.
        bind(&options)?;
        if options.session.pool.is_none() {
            options.session.pool = Some(ThreadPool::new(options.session.threads)?);
        }
        let context = Arc::new(Context { options, metrics: Metrics::new() });
        Ok(Self { models: Arc::new(Models::new(&context)), context, grpc_tls, rest_tls })
    }

    fn listen(self, progress: Progress) -> Result<Server> {
        let Self { context, models, grpc_tls, rest_tls } = self;
        wait_for(progress.until_any_can_serve(Arc::clone(&context)))??;
        let options = &context.options;
        let (grpc_port, rest_port) = bind(options)?;
        let grpc_address = grpc_port.address;
        let rest_address = rest_port.as_ref().map_or(SocketAddr::new(grpc_address.ip(), 0), |port| port.address);
        let (health, health_service) = tonic_health::server::health_reporter();
        let shared = Arc::new(Shared {
            gate: gate(&context, health.clone()),
            is_ready: AtomicBool::new(true),
            allows_reload: options.allows_reload_at(grpc_address.ip()),
            context: Arc::clone(&context),
            models,
        });
        wait_for(set_health(health.clone(), ServingStatus::Serving))?;

        let health_service = health_service
            .max_decoding_message_size(MAX_HEALTH_REQUEST)
            .accept_compressed(CompressionEncoding::Gzip)
            .accept_compressed(CompressionEncoding::Deflate);
        let grpc_site = || Site {
            router: grpc::routes(&shared).route_service("/grpc.health.v1.Health/{*method}", health_service.clone()),
            gate: Arc::clone(&shared.gate),
            tls: grpc_tls.clone(),
            grace: options.drain_timeout,
            max_connection_age: options.max_connection_age,
        };
        let mut listeners = Vec::new();
        #[cfg(unix)]
        if let Some(path) = &options.grpc_socket {
            listeners.push(Listener::start(chainrt_net::rpc::UnixPort::bind(path)?, grpc_site())?);
        }
        listeners.push(Listener::start(grpc_port, grpc_site())?);
        if let Some(port) = rest_port {
            let site = Site { router: rest::routes(&shared), tls: rest_tls, max_connection_age: None, ..grpc_site() };
            listeners.push(Listener::start(port, site)?);
        }
        let first_name = shared.models.configured().first().map(|model| model.name.clone()).unwrap_or_default();
        Ok(Server { shared, first_name, grpc_address, rest_address, listeners, health, _polling: None })
    }
}

/// The ports for gRPC and for REST.
fn bind(options: &ServerOptions) -> Result<(TcpPort, Option<TcpPort>)> {
    let bind = |port| TcpPort::bind((&*options.host, port), &format!("{}:{port}", options.host));
    Ok((bind(options.grpc_port)?, options.serves_rest.then(|| bind(options.rest_port)).transpose()?))
}

fn gate(context: &Arc<Context>, health: HealthReporter) -> Arc<Gate> {
    let observed = Arc::clone(context);
    let observer = Box::new(move |kind, code: Option<Code>, time| {
        observed.metrics.count_request(kind, code, time);
        // gRPC's health is pushed to its clients, and a fault shows first in a request that fails.
        if code.is_some()
            && check_gpus().is_err()
            && let Ok(handle) = reactor::handle()
        {
            handle.spawn(set_health(health.clone(), ServingStatus::NotServing));
        }
    });
    Gate::new(context.options.limits.clone(), context.options.token.clone(), Some(observer))
}

async fn set_health(health: HealthReporter, status: ServingStatus) {
    for service in grpc::SERVICES {
        health.set_service_status(service, status).await;
    }
}

/// A server whose GPU is lost sends its clients to another replica.
pub(super) fn check_gpus() -> Result<(), Refusal> {
    Device::check_gpus().map_err(|error| Refusal::new(Code::Unavailable, error.to_string()))
}

/// Unlike `block_on`, it does not mind a caller who is within a runtime of their own.
fn wait_for<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    reactor::handle()?.spawn(async move { drop(sender.send(future.await)) });
    receiver.recv().map_err(|_| Error::Cancelled)
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("models", &self.models()).finish_non_exhaustive()
    }
}
