//! How a server is set up.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{Limits, Tls};
use crate::{Error, ImportOptions, LoadOptions, Result, SessionOptions};

/// How a [`Server`](super::Server) is set up.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The name in requests of the model that [`Server::start`](super::Server::start) is given. By default it answers to
    /// the name of its file or folder, without an extension, and to `default`.
    pub name: Option<String>,
    /// The default is `127.0.0.1`.
    pub host: String,
    /// The default is 8500, and 0 takes any that is free.
    pub grpc_port: u16,
    /// The default is 8501, and 0 takes any that is free.
    pub rest_port: u16,
    /// Whether there is a REST port. The default is that there is.
    pub serves_rest: bool,
    /// A Unix socket on which gRPC is served too.
    pub grpc_socket: Option<PathBuf>,
    /// A gRPC client is asked to reconnect after about this long, so that a balancer can spread the load again.
    pub max_connection_age: Option<Duration>,
    /// Lets a page from any origin call the REST port.
    pub allow_cors: bool,
    /// Lets any client replace the config, and so load any path. Without this, that needs a token or a loopback address.
    pub allow_reload_rpc: bool,
    /// Lets a config give a new label to a version that is not available yet.
    pub allow_labels_for_unavailable: bool,
    /// Refuses a request whose signature in a SavedModel states a method other than the request's.
    pub check_method_names: bool,
    /// Puts the numbers of `Predict`'s answers in `tensor_content`, and not in the list of their type.
    pub answer_with_tensor_content: bool,
    /// A route of the metrics besides `/metrics`. The default is `/monitoring/prometheus/metrics`.
    pub metrics_path: Option<String>,
    /// How a version is called before it is served.
    pub warm_up: WarmUp,
    /// How requests are gathered into batches. By default each request runs by itself.
    pub batching: Option<Batching>,
    /// What a request may take.
    pub limits: Limits,
    /// The certificate and key with which the server speaks TLS.
    pub tls: Option<Tls>,
    /// What the header `Authorization: Bearer` must give. Health, readiness and metrics do not need it.
    pub token: Option<String>,
    /// How often a folder of versions is looked at. The default is a second. With zero, only a new config causes a look.
    pub poll_interval: Duration,
    /// How often a config file is read again. The default is zero, which is never.
    pub config_poll_interval: Duration,
    /// Makes a server whose models have no version yet wait for one, with its ports closed. By default that is an error.
    pub wait_for_version: bool,
    /// How often a version that has failed is tried again although its files are unchanged. The default is 5.
    pub max_load_retries: u32,
    /// The time between those tries. The default is a minute.
    pub load_retry_interval: Duration,
    /// How long it still takes requests once it has said that it is not ready. The default is no time.
    pub drain_delay: Duration,
    /// How long it then waits for those in progress. The default is 30 seconds.
    pub drain_timeout: Duration,
    /// How each version is imported.
    pub import: ImportOptions,
    /// How each version is lowered to a program.
    pub load: LoadOptions,
    /// The options of each version's session. All share one pool of threads, and its log gets the server's messages too.
    pub session: SessionOptions,
}

pub(super) const DEFAULT_METRICS_PATH: &str = "/monitoring/prometheus/metrics";

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            name: None,
            host: "127.0.0.1".to_owned(),
            grpc_port: 8500,
            rest_port: 8501,
            serves_rest: true,
            grpc_socket: None,
            max_connection_age: None,
            allow_cors: false,
            allow_reload_rpc: false,
            allow_labels_for_unavailable: false,
            check_method_names: false,
            answer_with_tensor_content: false,
            metrics_path: Some(DEFAULT_METRICS_PATH.to_owned()),
            warm_up: WarmUp::Records { repeats: 1 },
            batching: None,
            limits: Limits::default(),
            tls: None,
            token: None,
            poll_interval: Duration::from_secs(1),
            config_poll_interval: Duration::ZERO,
            wait_for_version: false,
            max_load_retries: 5,
            load_retry_interval: Duration::from_secs(60),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(30),
            import: ImportOptions::default(),
            load: LoadOptions::default(),
            session: SessionOptions::default(),
        }
    }
}

impl ServerOptions {
    /// Whether the clients of a server that listens at `address` may replace its config.
    pub(super) fn allows_reload_at(&self, address: IpAddr) -> bool {
        self.allow_reload_rpc || self.token.is_some() || address.is_loopback()
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_unfit = |token: &String| token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic());
        let fault = if self.token.as_ref().is_some_and(is_unfit) {
            "the token must be printable ASCII, without spaces, and not empty"
        } else if self.batching.as_ref().is_some_and(|batching| batching.max_batch_size == 0) {
            "the size of a batch must be positive"
        } else if self.batching.as_ref().is_some_and(|batching| batching.max_running_batches == Some(0)) {
            "the number of batches that run at once must be positive"
        } else if self.limits.connections == 0 {
            "the number of connections must be positive"
        } else if cfg!(not(unix)) && self.grpc_socket.is_some() {
            "this system has no Unix sockets"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault.to_owned()))
    }
}

/// How a version is called before it is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarmUp {
    /// It is not called.
    Off,
    /// With the requests in its `assets.extra/tf_serving_warmup_requests`, each of which must succeed. An entry that
    /// none of them calls, and that has no effects, is called once on made-up inputs.
    Records {
        /// How often each request is made.
        repeats: usize,
    },
}

/// Concurrent requests are joined along their first axis, for the entries whose rows are independent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Batching {
    /// The most rows in a batch. The default is 32.
    pub max_batch_size: usize,
    /// How long the first request of a batch waits for others. The default is a millisecond.
    pub timeout: Duration,
    /// The entries that may be batched. The default is those that are proved to have independent rows.
    pub independent_rows: IndependentRows,
    /// A batch is padded, with copies of its first row, to the least of these sizes that holds it.
    pub padded_sizes: Vec<usize>,
    /// A request that is too large for a batch is cut across several if it has at most this many rows. Otherwise it runs
    /// by itself.
    pub max_split_rows: usize,
    /// The most batches of one version that run at once. The next one goes on filling while it waits.
    pub max_running_batches: Option<usize>,
    /// The most batches of one entry and shape that may wait. A request that needs one more gets `UNAVAILABLE`.
    pub max_waiting_batches: Option<usize>,
    /// Takes the sizes and times from each version's `batching_params.pbtxt`. A version without one is not batched.
    pub is_set_per_version: bool,
    /// The label `thread_pool_name` of the metrics of batches.
    pub pool_name: String,
}

/// Which entries compute each row of their outputs from the same row of their inputs alone.
///
/// If that is assumed of an entry where it is false, a client's answer can depend on, or hold, another client's data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndependentRows {
    /// Only the entries for which independence is proved.
    #[default]
    Proved,
    /// The proved entries, and on the caller's word the entries of these names.
    AssumedOf(Vec<String>),
    /// Every entry, on the caller's word.
    AssumedOfAll,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            max_batch_size: 32,
            timeout: Duration::from_millis(1),
            independent_rows: IndependentRows::Proved,
            padded_sizes: Vec::new(),
            max_split_rows: 0,
            max_running_batches: None,
            max_waiting_batches: None,
            is_set_per_version: false,
            pool_name: "shared_batch_threads".to_owned(),
        }
    }
}

#[test]
fn strangers_may_not_replace_the_config() {
    let [local, everywhere] = ["127.0.0.1", "0.0.0.0"].map(|address| address.parse().unwrap());
    let plain = ServerOptions::default();
    let with_token = ServerOptions { token: Some("secret".to_owned()), ..plain.clone() };
    let allowed = ServerOptions { allow_reload_rpc: true, ..plain.clone() };
    assert_eq!(
        [&plain, &with_token, &allowed].map(|options| options.allows_reload_at(everywhere)),
        [false, true, true]
    );
    assert!(plain.allows_reload_at(local));
}
